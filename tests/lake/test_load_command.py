"""`threescore load`."""

import os
import subprocess
from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import BINARY, PASSWORD


@pytest.fixture
def load(server, db, folder, tmp_path):
    def load(files, *flags):
        """The files are outside the directory that the server may read."""
        for name, contents in files.items():
            if contents is not None:
                (tmp_path / name).write_bytes(
                    contents.encode() if isinstance(contents, str) else contents
                )
        login = {
            "PGHOST": "127.0.0.1",
            "PGPORT": server.port,
            "PGUSER": "admin",
            "PGPASSWORD": PASSWORD,
        }
        variables = {**os.environ, **login, "PGDATABASE": folder.path.name}
        return subprocess.run(
            [BINARY, "load", *files, *flags],
            cwd=tmp_path,
            env=variables,
            capture_output=True,
            text=True,
        )

    return load


def test_it_creates_the_table_and_then_appends(db, load):
    first = (
        'Id,"Odd ""name"");",Day\n1,"a\\\tb\nc",2024-02-01\n' + "2,,\n" * 1_200_000 + "2.5,\\N,\n"
    )
    result = load({"a.csv": first}, "--table", 'public."My Table"')
    assert result.stdout == '1200002 rows loaded into public."My Table"\n', result.stderr
    assert "100%" in result.stderr
    assert load({"b*.tsv": "DAY\tid\n\t\n2024-03-01\t3\n"}, "-t", '"My Table"').returncode == 0
    query = 'SELECT * FROM "My Table" WHERE id <> 2 ORDER BY id'
    assert db.names(query) == ["id", 'odd "name");', "day"]
    assert db.rows(query) == [
        (1, "a\\\tb\nc", date(2024, 2, 1)),
        (2.5, "\\N", None),
        (3, None, date(2024, 3, 1)),
    ]


def test_parquet(db, load, tmp_path):
    pq.write_table(pa.table({"n": [1], "b": [b"\\\x00"], "l": [[1]]}), tmp_path / "f.parquet")
    assert load({"f.parquet": None}, "-t", "t").returncode == 0
    assert db.rows("SELECT * FROM t") == [(1, b"\\\x00", "[1]")]
    assert "--first-row" in load({"f.parquet": None}, "-t", "t", "--first-row=2").stderr


def test_flags_and_their_hints(db, load):
    db.run("CREATE TABLE t (name text, price numeric(5,2), day date)")
    files = {"f.csv": "Prices\nname;price;day\n'Zoë;';1,5;01.02.2024\n".encode("cp1252")}
    flags = ["-t", "t", "--quote", "'"]
    for flag, value in [
        ("--first-row", "2"),
        ("--delimiter", ";"),
        ("--encoding", "Windows-1252"),
        ("--decimal-separator", ","),
        ("--date-order", "dmy"),
    ]:
        result = load(files, *flags)
        assert result.returncode == 1 and flag in result.stderr, result.stderr
        flags += [flag, value]
    assert load(files, *flags).returncode == 0
    assert db.rows("SELECT name, price::text, day FROM t") == [("Zoë;", "1.50", date(2024, 2, 1))]


def test_all_files_or_none(db, load):
    db.run("CREATE TABLE t (n int)")
    files = {"a": "1\n", "b": "2\nx\n"}
    result = load(files, "-t", "t", "--no-header")
    assert result.returncode == 1 and '/b", line 2, column "n"' in result.stderr
    assert db.rows("SELECT * FROM t") == []
    assert "1 row was rejected" in load(files, "-t", "t", "--no-header", "--max-errors", "1").stderr
    assert db.value("SELECT sum(n) FROM t") == 3
    assert (
        load({"c": "a,b\n1,2\n3\n"}, "-t", "new").returncode
        == load({"missing": None}, "-t", "new").returncode
        == 1
    )
    db.fails("SELECT * FROM new", "42P01")
