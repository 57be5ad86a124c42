"""S3 and Azure, on real servers."""

import io
import json
import random
import threading
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pyarrow as pa
import pytest
from azure.storage.blob import BlobServiceClient, generate_container_sas
from deltalake import write_deltalake
from minio import Minio

import stores
from harness import Server, eventually
from stores import AZURE_KEY, S3_KEY, S3_SECRET

pytestmark = pytest.mark.skipif(
    not (stores.TOOLS / "installed").exists(), reason="needs micromamba"
)

S3_IDENTITY = f"IDENTITY = 'S3 Access Key', SECRET = '{S3_KEY}:{S3_SECRET}'"
AZURE_IDENTITY = f"IDENTITY = 'Storage Account Key', SECRET = '{AZURE_KEY}'"
AZURE = "abfss://lake@acme.dfs.core.windows.net"


def s3_client(port):
    client = Minio(f"127.0.0.1:{port}", S3_KEY, S3_SECRET, secure=False, region="us-east-1")
    client.make_bucket("lake")
    return client


def bucket_settings(port):
    return f'[[external.s3]]\nbucket = "lake"\nendpoint = "http://127.0.0.1:{port}"\n'


@pytest.fixture(scope="module")
def cloud(tmp_path_factory):
    s3_port, azure_port = stores.free_port(), stores.free_port()
    with (
        stores.minio(tmp_path_factory.mktemp("minio"), s3_port),
        stores.azurite(tmp_path_factory.mktemp("azurite"), azure_port),
        stores.token_service() as tokens,
    ):
        endpoint = f"http://127.0.0.1:{azure_port}/acme"
        service = BlobServiceClient(endpoint, {"account_name": "acme", "account_key": AZURE_KEY})
        settings = f'token_hosts = ["{tokens}"]\n{bucket_settings(s3_port)}'
        for account, address in [("acme", endpoint), ("mock", tokens)]:
            settings += f'[[external.azure]]\naccount = "{account}"\nendpoint = "{address}"\n'
        yield SimpleNamespace(
            s3=s3_client(s3_port),
            azure=service.create_container("lake"),
            settings=settings,
            tokens=tokens,
            endpoints={"s3": f"http://127.0.0.1:{s3_port}", "azure": endpoint},
        )


@pytest.fixture(scope="module")
def server(cloud, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), cloud.settings) as server:
        yield server


@pytest.fixture(params=["s3", "azure"])
def store(request, cloud, db):
    if request.param == "s3":
        store = SimpleNamespace(url="s3://lake", identity=S3_IDENTITY)
        store.put = lambda name, data: cloud.s3.put_object(
            "lake", name, io.BytesIO(data), len(data)
        )
        store.names = lambda prefix: [
            it.object_name for it in cloud.s3.list_objects("lake", prefix, recursive=True)
        ]
    else:
        store = SimpleNamespace(url=AZURE, identity=AZURE_IDENTITY, put=cloud.azure.upload_blob)
        store.names = lambda prefix: list(cloud.azure.list_blob_names(name_starts_with=prefix))
    db.run(f"""CREATE DATABASE SCOPED CREDENTIAL c WITH {store.identity};
        CREATE EXTERNAL DATA SOURCE remote WITH (LOCATION = '{store.url}', CREDENTIAL = c, TYPE = HADOOP)""")
    return store


def copy(url, identity=None, options="MAXERRORS = 0"):
    credential = f", CREDENTIAL = ({identity})" if identity else ""
    return f"CREATE TABLE IF NOT EXISTS t (n int, s text); COPY INTO t FROM '{url}' WITH ({options}{credential})"


def test_loading(db, store):
    for name, data in [
        ("in/a b.csv", b"1,a\n"),
        ("in/d/c.csv", b"2,b\nx\n"),
        ("in/_skip.csv", b"x"),
        ("inner.csv", b"x"),
    ]:
        store.put(name, data)
    for path in ["in", "in/*.csv", "in/a b.csv"]:
        db.run(copy(f"{store.url}/{path}", store.identity, "MAXERRORS = 1, ERRORFILE = '/errors'"))
    assert db.value("SELECT sum(n) FROM t") == 7
    assert len(store.names("errors/_rejectedrows/")) == 4
    db.fails(copy(f"{store.url}/nothing", store.identity), "58P01")
    db.fails(copy(f"{store.url}/in/a b.csv"), "42501")


@pytest.mark.parametrize("format_name", ["parquet", "pipes"])
def test_export_and_external_tables(db, store, format_name):
    where = (
        f"WITH (LOCATION = 'out/{format_name}', DATA_SOURCE = remote, FILE_FORMAT = {format_name})"
    )
    rows = "SELECT n, repeat(md5(n::text), 4) AS s FROM generate_series(1, 140000) n"
    db.fails(f"CREATE EXTERNAL TABLE e {where} AS {rows} WHERE 1 / (140000 - n) >= 0", "22012")
    assert store.names(f"out/{format_name}") == []
    db.run(f"CREATE EXTERNAL TABLE e {where} AS {rows}")
    assert db.value("SELECT count(DISTINCT n) FROM e WHERE s LIKE md5(n::text) || '%'") == 140_000
    db.fails(f"CREATE EXTERNAL TABLE again {where} AS SELECT 1 AS n", "58P02")


def test_delta(db, store, tmp_path):
    write_deltalake(tmp_path, pa.table({"n": [1, 2], "k": ["a b", "c"]}), partition_by=["k"])
    for path in filter(lambda it: it.is_file(), tmp_path.rglob("*")):
        store.put(f"delta/{path.relative_to(tmp_path)}", path.read_bytes())
    query = "SELECT n, k FROM OPENROWSET(BULK 'delta', DATA_SOURCE = 'remote', FORMAT = 'DELTA') r ORDER BY n"
    assert db.rows(query) == [(1, "a b"), (2, "c")]


def test_ways_into_azure(db, cloud):
    cloud.azure.upload_blob("one file", b"1,a\n")
    expiry = datetime.now(UTC) + timedelta(days=1)
    token = generate_container_sas("acme", "lake", AZURE_KEY, permission="rl", expiry=expiry)
    signed = "IDENTITY = 'SHARED ACCESS SIGNATURE', SECRET = '{}'"
    db.run(copy("https://acme.blob.core.windows.net/lake/one%20file", signed.format(token)))
    db.run(copy("https://acme.dfs.core.windows.net/lake/one*", signed.format("?" + token)))
    db.run(copy("wasbs://lake@acme.blob.core.windows.net/one file", AZURE_IDENTITY))
    assert db.value("SELECT count(*) FROM t") == 3
    assert "forged" not in db.fails(
        copy(f"{AZURE}/one file", signed.format(token.replace("sig=", "sig=forged"))), "42501"
    )
    assert "no key" not in db.fails(
        copy(AZURE, "IDENTITY = 'Storage Account Key', SECRET = 'no key'"), "22023"
    )


def test_a_service_principal(db, cloud):
    url, identity = (
        "abfss://c@mock.dfs.core.windows.net/f",
        "IDENTITY = 'app@{}/tenant/oauth2/token', SECRET = '{}'",
    )
    db.run(copy(url, identity.format(cloud.tokens, "right")))
    assert db.rows("SELECT * FROM t") == [(7, "x")]
    assert "wrong" not in db.fails(copy(url, identity.format(cloud.tokens, "wrong")), "58030")
    db.fails(
        copy(url, identity.format(cloud.tokens.replace("http:", "https:"), "right")),
        "42501",
        "token_hosts",
    )


def test_rejected_rows_with_a_credential_of_their_own(db, cloud, folder):
    options = f"MAXERRORS = 1, ERRORFILE = '{AZURE}/own', ERRORFILE_CREDENTIAL = ({AZURE_IDENTITY})"
    db.run(copy(folder.write("f", "x\n"), options=options))
    assert len(list(cloud.azure.list_blob_names(name_starts_with="own/"))) == 2


def test_public_buckets_and_unlisted_ones(db, cloud):
    cloud.s3.put_object("lake", "public/f", io.BytesIO(b"1,a"), 3)
    anyone = {
        "Effect": "Allow",
        "Principal": {"AWS": ["*"]},
        "Action": ["s3:GetObject"],
        "Resource": ["arn:aws:s3:::lake/public/*"],
    }
    cloud.s3.set_bucket_policy("lake", json.dumps({"Version": "2012-10-17", "Statement": [anyone]}))
    db.run(copy("s3://lake/public/f"))
    assert db.rows("SELECT * FROM t") == [(1, "a")]
    db.fails(copy("s3://other/f", S3_IDENTITY), "42501", "external.s3")
    db.fails(
        copy("abfss://c@other.dfs.core.windows.net/f", AZURE_IDENTITY), "42501", "external.azure"
    )
    db.fails(copy("s3://lake/f", "IDENTITY = 'Managed Identity'"), "42501", "use_server_identity")


def test_the_servers_identity_and_stored_secrets_after_a_restart(cloud, tmp_path):
    cloud.s3.put_object("lake", "mine", io.BytesIO(b"1,a"), 3)
    cloud.azure.upload_blob("mine", b"2,b")
    # With keys in its environment, neither client asks a metadata service.
    variables = {
        "AWS_ACCESS_KEY_ID": S3_KEY,
        "AWS_SECRET_ACCESS_KEY": S3_SECRET,
        "AZURE_STORAGE_ACCOUNT_KEY": AZURE_KEY,
    }
    with Server(tmp_path, "use_server_identity = true\n" + cloud.settings, variables) as server:
        db = server.connect()
        for url in ["s3://lake", AZURE]:
            db.run(copy(f"{url}/mine", "IDENTITY = 'Managed Identity'"))
        assert db.value("SELECT sum(n) FROM t") == 3
        db.run(f"""CREATE DATABASE SCOPED CREDENTIAL c WITH IDENTITY = 'anyone', SECRET = 'd3Jvbmc=';
            CREATE EXTERNAL DATA SOURCE s WITH (LOCATION = '{AZURE}', CREDENTIAL = c)""")
        query = "SELECT * FROM OPENROWSET(BULK 'mine', DATA_SOURCE = 's', FORMAT = 'CSV') r"
        db.fails(query, "42501")
        db.run(
            f"ALTER DATABASE SCOPED CREDENTIAL c WITH IDENTITY = 'anyone', SECRET = '{AZURE_KEY}'"
        )
        db.run("ALTER SERVICE MASTER KEY REGENERATE")
        server.stop()
        server.start()
        assert server.connect().rows(query) == [(2, "b")]


def test_a_store_that_goes_away_in_mid_load(tmp_path_factory):
    port, chance = stores.free_port(), random.Random(60)
    with (
        stores.minio(tmp_path_factory.mktemp("minio"), port) as minio,
        Server(tmp_path_factory.mktemp("server"), bucket_settings(port)) as server,
    ):
        data = b"".join(b"%d,a\n" % chance.randrange(10**9) for _ in range(100_000)) * 100
        s3_client(port).put_object("lake", "f", io.BytesIO(data), len(data))
        db, watcher = server.connect(), server.connect()
        db.run("CREATE TABLE t (n int, s text)")

        def interrupt():
            eventually(
                lambda: watcher.rows(
                    "SELECT 1 FROM pg_stat_progress_copy WHERE tuples_processed > 1200000"
                )
            )
            minio.kill()

        threading.Thread(target=interrupt, daemon=True).start()
        db.fails(copy("s3://lake/f", S3_IDENTITY), "58030", "s3://lake/f")
        assert db.value("SELECT count(*) FROM t") == 0
        eventually(lambda: not server.rowgroup_files())
