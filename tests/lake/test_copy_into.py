"""COPY INTO from text: its options, and that it loads all or nothing."""

import gzip
import threading
from datetime import date

import psycopg
import pytest

from harness import eventually

ROWS = [(1, "a"), (2, "b")]


def loaded(db, url, options="", columns=""):
    db.run("DROP TABLE IF EXISTS t; CREATE TABLE t (n int, s varchar(5))")
    db.run(f"COPY INTO t {columns} FROM '{url}' " + (f"WITH ({options})" if options else ""))
    return db.rows("SELECT * FROM t ORDER BY n, s")


@pytest.mark.parametrize(
    ("contents", "options"),
    [
        ("1,a\n2,b\n", "FILE_TYPE = 'CSV'"),
        ("1\ta\n2\tb\n", "FIELDTERMINATOR = '0x09'"),
        ("1\ta\n2\tb\n", r"FIELDTERMINATOR = '\t'"),
        ("1~|~a\n2~|~b\n", "FIELDTERMINATOR = '~|~'"),
        ("1¦a\n2¦b\n", "FIELDTERMINATOR = '¦'"),
        ("1|a|\n2|b|\n", r"FIELDTERMINATOR = '|', ROWTERMINATOR = '|\n'"),
        ("1,a;;2,b;;\n", "ROWTERMINATOR = ';;'"),
        ("1,a\r\n2,b\n", r"ROWTERMINATOR = '\n'"),
        ("1,a\r\n2,b\n", "ROWTERMINATOR = '0x0A'"),
        ("1,a\r\n2,b\r\n", "ROWTERMINATOR = '0x0D0A'"),
        ("'1','a'\n2,'b'\n", "FIELDQUOTE = ''''"),
        ('"1","a"\n2,"b"\n', "FIELDQUOTE = '0x22'"),
        ("x,y\n1,a\n2,b\n", "FIRSTROW = 2"),
        ("1,a\n2,b\n".encode("utf-16-le"), "ENCODING = 'UTF16'"),
        (gzip.compress(b"1,a\n") + gzip.compress(b"2,b\n"), "COMPRESSION = 'GZIP'"),
        ("1,a\n2,b\n", "COMPRESSION = 'NONE'"),
    ],
)
def test_format_options(db, folder, contents, options):
    assert loaded(db, folder.write("f", contents), options) == ROWS


def test_quotes_and_empty_fields(db, folder):
    url = folder.write("f", '1,"a,""b"\n2,"x\r\ny"\n3,\n4,""\n"",NULL\n5,6" x\n')
    expected = [(1, 'a,"b'), (2, "x\r\ny"), (3, None), (4, ""), (5, '6" x'), (None, "NULL")]
    assert loaded(db, url) == expected


def test_folders_wildcards_and_lists(db, folder):
    for name, number in [
        ("a.csv", 1),
        ("d/b.csv", 2),
        ("d/e/c.CSV", 3),
        ("_x.csv", 4),
        (".d/y.csv", 5),
        ("s*r", 6),
    ]:
        folder.write(name, f"{number},x\n")
    folder.write("z.csv.gz", gzip.compress(b"7,x\n"))
    folder.write("empty.csv", "")

    def numbers(path):
        return [n for n, _ in loaded(db, folder.url + path)]

    assert numbers("") == numbers("/") == [1, 2, 3, 6, 7]
    assert numbers("/d") == [2, 3]
    assert numbers("/*.csv") == [1, 2]
    assert numbers("/_x.csv") == numbers("/_*") == [4]
    assert numbers(r"/s\*r") == [6]
    assert numbers("/empty.csv") == []
    assert numbers(f"/a.csv', '{folder.url}/d/e") == [1, 3]
    db.fails(f"COPY INTO t FROM '{folder.url}/A.csv'", "58P01", "A.csv")
    db.fails(f"COPY INTO t FROM '{folder.url}/*.txt'", "58P01")


def test_column_list(db, folder):
    url = folder.write("f", "a,x,1\n,y,2\nc,z,\n")
    assert loaded(db, url, columns="(n DEFAULT -1 3, s DEFAULT 'none' 1)") == [
        (-1, "c"),
        (1, "a"),
        (2, "none"),
    ]
    db.fails(f"COPY INTO t (s, n) FROM '{url}'", "22P04", "3 fields instead of 2")
    db.fails(f"COPY INTO t (s 1, n 4) FROM '{url}'", "22P04", "3 fields instead of 4")
    db.fails(f"COPY INTO t (nope) FROM '{url}'", "42703")
    db.run("CREATE TABLE u (s text, kept int DEFAULT 7)")
    assert db.run(f"COPY INTO u (s 2) FROM '{url}' OPTION (LABEL = 'daily')") == 3
    assert db.rows("SELECT * FROM u ORDER BY 1") == [("x", 7), ("y", 7), ("z", 7)]
    assert (
        db.rows("""SELECT w.status, w.rows_processed, w.bytes_processed FROM sys.dm_pdw_exec_requests r
        JOIN sys.dm_pdw_dms_workers w ON w.request_id = r.request_id WHERE r.label = 'daily'""")
        == [("StepComplete", 3, 16)]
    )


@pytest.mark.parametrize("order", ["mdy", "dmy", "ymd", "ydm", "myd", "dym"])
def test_date_orders(db, folder, order):
    text = "/".join({"y": "2024", "m": "2", "d": "1"}[letter] for letter in order)
    db.run("CREATE TABLE t (d date, s timestamp)")
    db.run(
        f"COPY INTO t FROM '{folder.write('f', f'{text},{text} 1:30 PM')}' WITH (DATEFORMAT = '{order}')"
    )
    assert db.rows("SELECT d, s::text FROM t") == [(date(2024, 2, 1), "2024-02-01 13:30:00")]


def test_the_sessions_date_order_holds_if_it_was_chosen_or_a_date_shows_it(db, folder):
    db.run("CREATE TABLE t (d date); SET DateStyle = ISO")
    either, plain = folder.write("either", "1/2/2024\n"), folder.write("plain", "1/3/24\n1/31/24")
    db.fails(
        f"COPY INTO t FROM '{plain}', '{either}'", "22007", 'either", line 1', '"d"', "DATEFORMAT"
    )
    db.run(f"COPY INTO t FROM '{plain}'")
    db.run(f"SET DateStyle = 'ISO, MDY'; COPY INTO t FROM '{either}'")
    db.run(f"SET DATEFORMAT dmy; COPY INTO t FROM '{either}'")
    assert (
        db.value("SELECT string_agg(to_char(d, 'MM-DD'), ' ' ORDER BY d) FROM t")
        == "01-02 01-03 01-31 02-01"
    )


def test_identity(db, folder):
    db.run("CREATE TABLE t (id int IDENTITY(10, 1), s text)")
    without, given = folder.write("without", "a\n"), folder.write("given", "5,b\n")
    db.run(f"COPY INTO t (s) FROM '{without}'; COPY INTO t FROM '{without}'")
    db.fails(f"COPY INTO t (id, s) FROM '{given}'", "428C9", "IDENTITY_INSERT")
    db.run(f"COPY INTO t FROM '{given}' WITH (IDENTITY_INSERT = 'ON')")
    assert db.rows("SELECT * FROM t ORDER BY 1") == [(5, "b"), (10, "a"), (11, "a")]


def test_bad_rows_are_skipped_up_to_the_limit(db, folder):
    url = folder.write("f.csv", '1,a\nx,"b\nb"\n3\n4,toolong\n2,b\n')
    assert loaded(db, url, f"MAXERRORS = 3, ERRORFILE = '{folder.url}/bad'") == ROWS
    assert db.notices[-1] == "3 rows were rejected"
    reasons, rows = folder.files("bad/_rejectedrows")
    assert rows.name.endswith(".Row.Txt") and rows.name.startswith("QID")
    assert reasons.name == rows.name.replace(".Row.", ".Error.")
    assert rows.read_text() == 'x,"b\nb"\n3\n4,toolong\n'
    assert [line.split(": ")[0] for line in reasons.read_text().splitlines()] == [
        f'file "{url}", line {line}, column "{column}"'
        for line, column in [(2, "n"), (4, "s"), (5, "s")]
    ]
    from_root = f"ERRORFILE = '/{folder.path.name}/worse'"
    db.fails(
        f"COPY INTO t FROM '{url}' WITH (MAXERRORS = 2, {from_root})",
        "22001",
        "line 5",
        "MAXERRORS",
    )
    assert len(folder.files("worse")) == 2
    assert db.rows("SELECT * FROM t ORDER BY 1") == ROWS


def test_a_quote_that_swallows_rows_is_never_one_bad_row(db, folder):
    db.run("CREATE TABLE t (n int, s text)")
    for contents in ['1,a\n2,"b\n3,c\n', '1,a\n2,"b\n3,"c"\n']:
        db.fails(
            f"COPY INTO t FROM '{folder.write('f', contents)}' WITH (MAXERRORS = 9)",
            "22P04",
            "line 2",
            "quote",
        )


def test_constraints_name_the_line(db, folder):
    db.run("CREATE TABLE t (n int PRIMARY KEY, s text NOT NULL CHECK (s <> 'no'))")
    for contents, state in [
        ("1,a\n2,\n", "23502"),
        ("1,a\n2,no\n", "23514"),
        ("1,a\n1,b\n", "23505"),
    ]:
        db.fails(f"COPY INTO t FROM '{folder.write('f', contents)}'", state, "line 2")
    assert db.value("SELECT count(*) FROM t") == 0


@pytest.mark.parametrize(
    ("options", "state"),
    [
        ("FILE_TYPE = 'ORC'", "0A000"),
        ("FILE_TYPE = 'XLSX'", "22023"),
        ("COMPRESSION = 'Snappy'", "0A000"),
        ("COMPRESSION = 'GZIP'", "22P04"),
        ("FIRSTROW = 0", "22023"),
        ("FIELDTERMINATOR = ''", "22023"),
        ("FIELDTERMINATOR = '\"'", "22023"),
        ("FIELDQUOTE = 'ab'", "22023"),
        ("DATEFORMAT = 'ddd'", "22023"),
        ("ENCODING = 'Klingon'", "22023"),
        ("AUTO_CREATE_TABLE = 'ON'", "22023"),
        ("FILE_FORMAT = pipes", "22023"),
        ("FILE_FORMAT = nope", "42704"),
        ("FILE_TYPE = 'PARQUET'", "22P04"),
        ("FILE_TYPE = 'PARQUET', ERRORFILE = '/e'", "42601"),
        ("FIRST_ROW = 2", "42601"),
        ("MAXERRORS = 1, MAXERRORS = 2", "42601"),
    ],
)
def test_mistaken_options(db, folder, options, state):
    db.run("CREATE TABLE t (n int, s text)")
    db.fails(
        f"COPY INTO t FROM '{folder.write('f', '1,a long enough value')}' WITH ({options})", state
    )


def test_a_cut_gzip_file_loads_nothing(db, folder):
    db.run("CREATE TABLE t (n int)")
    url = folder.write("f.gz", gzip.compress(b"".join(b"%d\n" % n for n in range(9999)))[:-20])
    db.fails(f"COPY INTO t FROM '{url}'", "22P04", "f.gz", "gzip")


def test_a_large_load_that_fails_late_leaves_nothing(server, db, folder):
    rows = "".join(f'{n},"two\nlines"\n' for n in range(400_000))
    db.run("CREATE TABLE t (n int, s text)")
    db.fails(f"COPY INTO t FROM '{folder.write('bad', rows + 'x,y')}'", "22P02", "line 800001")
    assert db.value("SELECT count(*) FROM t") == 0
    eventually(lambda: not server.rowgroup_files())
    assert db.run(f"COPY INTO t FROM '{folder.write('good', rows)}'") == 400_000
    assert db.rows("SELECT count(DISTINCT n), min(s), max(s) FROM t") == [
        (400_000, "two\nlines", "two\nlines")
    ]


def test_a_running_load_shows_its_progress_and_can_be_cancelled(server, db, folder):
    url = folder.write("f.gz", gzip.compress(b"1,a\n" * 1_000_000) * 500)
    db.run("CREATE TABLE t (n int, s text)")
    watcher, seen = server.connect(folder.path.name), []

    def cancel():
        query = """SELECT relid::regclass::text, type, bytes_processed < bytes_total
            FROM pg_stat_progress_copy WHERE tuples_processed > 1200000"""
        try:
            seen.extend(eventually(lambda: watcher.rows(query)))
        finally:
            db.connection.cancel()

    thread = threading.Thread(target=cancel)
    thread.start()
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.run(f"COPY INTO t FROM '{url}'")
    thread.join()
    assert seen == [("t", "FILE", True)]
    assert db.rows("SELECT * FROM pg_stat_progress_copy") == db.rows("SELECT * FROM t") == []
    eventually(lambda: not server.rowgroup_files())
