"""Backups on S3 and Azure, on real servers."""

import pytest

import stores
from harness import Server, eventually
from stores import S3_KEY, S3_SECRET
from test_stores import S3_IDENTITY, cloud, server, store  # noqa: F401

pytestmark = pytest.mark.skipif(
    not (stores.TOOLS / "installed").exists(), reason="needs micromamba"
)

CONTENTS = "SELECT count(*), sum(n), max(s) FROM t"
LAST_RUN = "SELECT TOP 1 bytes_transferred FROM sys.pdw_loader_backup_runs ORDER BY run_id DESC"


def test_another_server_restores_an_incremental_backup(cloud, db, store, tmp_path):  # noqa: F811
    name, url = db.value("SELECT current_database()"), f"URL = '{store.url}/backups/a b'"
    backup = f"BACKUP DATABASE {name} TO {url} WITH CREDENTIAL = c"
    db.run("CREATE TABLE t AS SELECT n, md5(n::text) AS s FROM generate_series(1, 110000) n")
    db.run(backup)
    first, pieces = db.value(LAST_RUN), set(store.names("backups/a b/pieces/"))
    db.run("DELETE FROM t WHERE n % 100 = 0")
    db.run(backup)
    assert db.value(LAST_RUN) < first / 20
    assert pieces - set(store.names("backups/a b/pieces/")), "what is stale goes"

    with Server(tmp_path, cloud.settings) as other:
        admin, credential = other.connect(), f"WITH (CREDENTIAL = ({store.identity}))"
        admin.fails(f"RESTORE DATABASE back FROM {url}", "42501")
        admin.fails(f"RESTORE DATABASE back FROM URL = '{store.url}/none' {credential}", "58P01")
        admin.run(f"RESTORE DATABASE back FROM {url} {credential}")
        assert any("under another server's key: c" in notice for notice in admin.notices)
        assert other.connect("back").rows(CONTENTS) == db.rows(CONTENTS)
        commands = admin.rows("SELECT command FROM sys.pdw_loader_backup_runs")
        assert store.identity.split("SECRET = ")[1] not in str(commands) + other.log()


def test_the_schedule_reads_its_secret_from_a_file(cloud, tmp_path):  # noqa: F811
    (tmp_path / "secret").write_text(f"{S3_KEY}:{S3_SECRET}\n")
    schedule = (
        '[backup]\nurl = "s3://lake/daily"\nidentity = "S3 Access Key"\nsecret_file = "secret"'
    )
    runs = "SELECT name FROM sys.pdw_loader_backup_runs WHERE status = 'COMPLETED'"
    with Server(tmp_path, cloud.settings + schedule) as scheduled:
        admin = scheduled.connect()
        [(url,)] = eventually(lambda: admin.rows(runs))
        assert url.startswith("s3://lake/daily/warehouse-")
        admin.run(f"RESTORE VERIFYONLY FROM URL = '{url}' WITH (CREDENTIAL = ({S3_IDENTITY}))")
