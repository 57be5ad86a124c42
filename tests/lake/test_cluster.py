"""Compute nodes whose rowgroups are on S3 or Azure, on real servers."""

import subprocess
from contextlib import ExitStack

import pytest

import stores
from harness import BINARY, Server, eventually
from stores import AZURE_KEY, S3_KEY, S3_SECRET
from test_stores import AZURE, cloud  # noqa: F401

pytestmark = pytest.mark.skipif(
    not (stores.TOOLS / "installed").exists(), reason="needs micromamba"
)


@pytest.mark.parametrize("service", ["s3", "azure"])
def test_nodes_write_and_read_rowgroups(cloud, service, tmp_path):  # noqa: F811
    url, identity, secret = {
        "s3": ("s3://lake", "S3 Access Key", f"{S3_KEY}:{S3_SECRET}"),
        "azure": (AZURE, "Storage Account Key", AZURE_KEY),
    }[service]

    def files():
        names = cloud.azure.list_blob_names(name_starts_with="shared/")
        if service == "s3":
            names = [it.object_name for it in cloud.s3.list_objects("lake", "shared/", True)]
        return sum(name.endswith(".parquet") for name in names)

    (tmp_path / "secret").write_text(secret)
    subprocess.run([BINARY, "cluster-certificates", tmp_path / "keys"], check=True)
    ports = [stores.free_port() for _ in range(3)]
    settings = f"""[cluster]
        nodes = {[f"127.0.0.1:{port}" for port in ports]}
        listen = "127.0.0.1:0"
        certificates = "keys"
        storage = "{url}/shared"
        endpoint = "{cloud.endpoints[service]}"
        identity = "{identity}"
        secret_file = "secret"
        min_rows = 0
        timeout_seconds = 60
        sweep_seconds = 1"""
    with ExitStack() as stack:
        db = stack.enter_context(Server(tmp_path, settings)).connect()
        for port in ports:
            stack.enter_context(stores.compute_node(tmp_path, port))
        up = "SELECT count(*) FROM sys.dm_pdw_compute_processes WHERE status = 'Up'"
        eventually(lambda: db.value(up) == 3)
        db.run("ALTER DATABASE warehouse MODIFY (SERVICE_OBJECTIVE = 'DW1500c')")
        db.run(
            "CREATE TABLE t WITH (DISTRIBUTION = HASH(n)) AS SELECT generate_series(1, 330000) n"
        )
        db.run("CREATE TABLE u AS SELECT n + 1 AS n FROM t")
        assert files() == 4, "one from the control node, and one from each compute node"
        assert db.rows("SELECT count(*), max(n) FROM t JOIN u USING (n)") == [(329999, 330000)]
        db.run("DROP TABLE u")
        eventually(lambda: files() == 1)
