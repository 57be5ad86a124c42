"""What a statement may reach, who may run it, and where secrets stay out of."""

import os

from harness import Server


def read(url):
    return f"SELECT * FROM OPENROWSET(BULK '{url}', FORMAT = 'CSV') r"


def test_files_stay_inside_the_allowed_directory(server, db, folder):
    outside = server.folder / "lake-next-door"
    outside.mkdir()
    (outside / "private.csv").write_text("1\n")
    folder.write("real/f.csv", "1\n")
    for name, target in [
        ("inside", folder.path / "real"),
        ("to/folder", outside),
        ("file/f.csv", outside / "private.csv"),
    ]:
        folder.place(name).symlink_to(target)
    assert db.rows(read(f"{folder.url}/inside/../inside/f.csv")) == [(1,)]
    for url in [
        f"file://{outside}/private.csv",
        f"file://{outside}/missing",
        "file:///*",
        "file:///../x",
    ]:
        db.fails(read(url), "42501")
    for path in [
        "../../lake-next-door/private.csv",
        "to/folder/private.csv",
        "to/**",
        "file/f.csv",
        "file/",
    ]:
        db.fails(read(f"{folder.url}/{path}"), "42501")
    assert "private" not in db.fails(read(f"{folder.url}/to/*/*"), "42501")
    export = "CREATE EXTERNAL TABLE e WITH (LOCATION = '{}', DATA_SOURCE = here, FILE_FORMAT = pipes) AS SELECT 1 AS n"
    for path in ["to/folder/new", "../sibling"]:
        db.fails(export.format(path), "42501")
    db.run("CREATE TABLE t (d date)")
    db.fails(
        f"COPY INTO t FROM '{folder.url}/real' WITH (MAXERRORS = 1, ERRORFILE = 'file://{outside}')",
        "42501",
    )
    assert [it.name for it in outside.iterdir()] == ["private.csv"]
    os.mkfifo(folder.path / "pipe")
    db.fails(read(f"{folder.url}/pipe"), "42809")


def test_permissions(db, folder):
    url = folder.write("f", "1\n")
    where = "WITH (LOCATION = '{}', DATA_SOURCE = here, FILE_FORMAT = pipes)"
    db.run(
        f"CREATE USER u WITHOUT LOGIN; CREATE TABLE t (n int); CREATE EXTERNAL TABLE e (n int) {where.format('f')}"
    )
    bulk = "ADMINISTER DATABASE BULK OPERATIONS"
    define = [
        "CREATE TABLE",
        "ALTER ANY SCHEMA",
        "ALTER ANY EXTERNAL DATA SOURCE",
        "ALTER ANY EXTERNAL FILE FORMAT",
    ]
    for statement, needs in [
        ("SELECT * FROM e", ["SELECT ON e"]),
        (read(url), [bulk]),
        (f"COPY INTO t FROM '{url}'", [bulk, "INSERT ON t"]),
        (f"CREATE EXTERNAL TABLE e2 (n int) {where.format('f')}", define),
        (
            f"CREATE EXTERNAL TABLE e3 {where.format('out')} AS SELECT 1 AS n",
            [*define, "ADMINISTER BULK OPERATIONS"],
        ),
        ("CREATE EXTERNAL FILE FORMAT f WITH (FORMAT_TYPE = PARQUET)", define[3:]),
        ("CREATE EXTERNAL DATA SOURCE s WITH (LOCATION = 's3://b')", ["CONTROL"]),
        ("CREATE DATABASE SCOPED CREDENTIAL c WITH IDENTITY = 'i', SECRET = 's'", ["CONTROL"]),
        ("ALTER DATABASE SCOPED CREDENTIAL c WITH IDENTITY = 'j', SECRET = 's'", ["CONTROL"]),
        ("DROP EXTERNAL DATA SOURCE s", ["CONTROL"]),
        ("CREATE MASTER KEY", ["CONTROL"]),
    ]:
        for missing in [*needs, None]:
            for need in needs:
                db.run(f"REVOKE {need} FROM u" if need == missing else f"GRANT {need} TO u")
            db.run("EXECUTE AS USER = 'u'")
            if missing:
                db.fails(statement, "42501")
            else:
                db.run(statement)
            db.run("REVERT")
        for need in needs:
            db.run(f"REVOKE {need} FROM u")


def test_secrets_are_nowhere(tmp_path):
    with Server(tmp_path) as server:
        db = server.connect()
        db.run("ALTER DATABASE warehouse SET AUDITING ON")
        db.run("CREATE MASTER KEY ENCRYPTION BY PASSWORD = 'hunter2'")
        db.run(
            "CREATE DATABASE SCOPED CREDENTIAL c WITH IDENTITY = 'Shared Access Signature', SECRET = 'sig=hunter2'"
        )
        db.run("CREATE TABLE t (n int)")
        source = "COPY INTO t FROM 'https://a.blob.core.windows.net/c/f"
        reports = [
            db.fails(
                f"{source}' WITH (CREDENTIAL = (IDENTITY = 'Storage Account Key', SECRET = 'hunter2'))",
                "42501",
            ),
            db.fails(f"{source}?sv=1&sig=hunter2'", "22023"),
        ]
        shown = db.rows("SELECT * FROM sys.dm_pdw_exec_requests") + db.rows(
            "SELECT * FROM sys.database_credentials"
        )
        assert "Shared Access Signature" in str(shown) and "hunter2" not in str([shown, reports])
    assert [
        path for path in tmp_path.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()
    ] == []


def test_a_secret_in_a_procedure_is_not_shown(db):
    db.run(
        "CREATE PROCEDURE p AS COPY INTO t FROM 's3://b' WITH (CREDENTIAL = (IDENTITY = 'S3 Access Key', SECRET = 'a:hunter2'))"
    )
    for view in [
        "sys.sql_modules",
        "information_schema.routines WHERE routine_name = 'p'",
        "pg_proc WHERE proname = 'p'",
    ]:
        assert "hunter2" not in str(db.rows(f"SELECT * FROM {view}"))
