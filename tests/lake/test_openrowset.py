"""OPENROWSET over text: inferred and declared columns, and what paths match."""

import gzip
from datetime import date

import pytest


def rowset(path, options="", columns=""):
    options = f", {options}" if options else ""
    return (
        f"OPENROWSET(BULK '{path}', DATA_SOURCE = 'here', FORMAT = 'CSV' {options}) {columns} AS r"
    )


def test_inferred_types_change_no_value(db, folder):
    columns = {
        "Id": ["1", "-2", "bigint"],
        "Price": ["1", "2.5", "double precision"],
        "Exact": ["1.5", "12345678901234567", "numeric"],
        "Zip": ["01234", "5", "text"],
        "Day": ["2024-01-31", "", "date"],
        "Seen": ["2024-01-31", "2024-01-31 10:00", "timestamp without time zone"],
        "At": ["2024-01-31T10:00:00Z", "", "timestamp with time zone"],
        "Ok": ["true", "FALSE", "boolean"],
        "Local": ["01/02/2024", "", "text"],
        "Nothing": ["", "", "text"],
    }
    lines = [columns, *([values[row] for values in columns.values()] for row in range(2))]
    folder.write("f", "\n".join(map(",".join, lines)))
    db.run(f"CREATE TABLE t AS SELECT * FROM {rowset('f', 'HEADER_ROW = TRUE')}")
    assert db.rows("""SELECT column_name, data_type FROM information_schema.columns
        WHERE table_name = 't' ORDER BY ordinal_position""") == [
        (name.lower(), it[2]) for name, it in columns.items()
    ]
    assert db.rows("SELECT Zip, [Exact]::text FROM t ORDER BY Id") == [
        ("5", "12345678901234567"),
        ("01234", "1.5"),
    ]


def test_names(db, folder):
    url = folder.write("f", ",a,a,A\n1,2,3,4\n")
    assert db.names(f"SELECT * FROM OPENROWSET(BULK '{url}', FORMAT = 'CSV') r") == [
        "c1",
        "c2",
        "c3",
        "c4",
    ]
    query = f"SELECT * FROM {rowset('f', 'HEADER_ROW = TRUE')}"
    assert (db.names(query), db.rows(query)) == (["c1", "a", "a_2", "a_3"], [(1, 2, 3, 4)])


def test_declared_columns(db, folder):
    folder.write("f", "a,B,c\n1,x,2024-02-01\n")
    by_name = rowset(
        "f", "HEADER_ROW = TRUE", "WITH (c date, b varchar(3), missing int, first int '$.a')"
    )
    assert db.rows(f"SELECT * FROM {by_name}") == [(date(2024, 2, 1), "x", None, 1)]
    assert db.rows(f"SELECT * FROM {rowset('f', 'FIRSTROW = 2', 'WITH (n int, s text)')}") == [
        (1, "x")
    ]
    numbered = "WITH (s varchar(3) COLLATE Latin1_General_100_CI_AS 2, n int 1)"
    assert db.rows(
        f"SELECT TOP 1 * FROM {rowset('f', 'FIRSTROW = 2', numbered)} WHERE s = 'X'"
    ) == [("x", 1)]


@pytest.mark.parametrize(
    ("contents", "options"),
    [
        ("1;'é,'#", "FIELDTERMINATOR = ';', ROWTERMINATOR = '#', FIELDQUOTE = ''''"),
        ("1,é\\,\n", "ESCAPECHAR = '\\', PARSER_VERSION = '2.0'"),
        (gzip.compress('1,"é,"'.encode()), "DATA_COMPRESSION = 'GZIP'"),
        ('1,"é,"'.encode("cp1252"), "CODEPAGE = 1252"),
        ('1,"é,"'.encode("utf-16-le"), "DATAFILETYPE = 'widechar'"),
        ('title\n\nn,s\n1,"é,"', "FIRSTROW = 2, HEADER_ROW = TRUE, CODEPAGE = '65001'"),
    ],
)
def test_options(db, folder, contents, options):
    folder.write("f", contents)
    assert db.rows(f"SELECT * FROM {rowset('f', options)}") == [(1, "é,")]


def test_bad_rows(db, folder):
    folder.write("f", "1\nx\n")
    options = "MAXERRORS = 1, ERRORFILE_LOCATION = 'bad', ERRORFILE_DATA_SOURCE = 'here'"
    assert db.rows(f"SELECT * FROM {rowset('f', options, 'WITH (n int)')}") == [(1,)]
    assert len(folder.files("bad")) == 2


@pytest.mark.parametrize(
    ("contents", "cure"),
    [
        ("a;b\n1;2\n", "FIELDTERMINATOR = ';'"),
        ("a;b\n1,5;2\n", "FIELDTERMINATOR = ';'"),
        ("Report\na,b\n1,2\n", "FIRSTROW"),
        ("Report,\na,b\n1,2\n", "FIRSTROW"),
    ],
)
def test_a_file_of_another_shape_is_not_guessed_at(db, folder, contents, cure):
    folder.write("f", contents)
    db.fails(f"SELECT * FROM {rowset('f', 'HEADER_ROW = TRUE')}", "22P04", cure)


def test_files_must_agree_on_their_header(db, folder):
    folder.write("1", "a,b\n1,x\n")
    folder.write("2", "B,A\ny,2\n")
    query = f"SELECT * FROM {rowset('/', 'HEADER_ROW = TRUE')}"
    assert db.rows(query) == [(1, "x"), (2, "y")]
    for header in ["a,c", "a,b,c"]:
        folder.write("3", header)
        db.fails(query, "22P04", '/3"')


def test_paths(db, folder):
    for name, number in [
        ("top.csv", 1),
        ("y=2023/m1.csv", 2),
        ("y=2024/m2.csv", 3),
        ("y=2024/more/m3.csv", 4),
    ]:
        folder.write(name, f"{number}\n")

    def numbers(path):
        return [n for (n,) in db.rows(f"SELECT c1 FROM {rowset(path)} ORDER BY 1")]

    assert numbers("") == numbers("*") == numbers("*.csv") == [1]
    assert numbers("y=2024") == numbers("y=2024/") == [3]
    assert numbers("*/") == numbers("*/*.csv") == [2, 3]
    assert numbers("y=2024/**") == [3, 4]
    files = rowset("y=*/m*.csv")
    assert db.rows(
        f"SELECT *, r.filename(), r.filepath(), r.filepath(2) FROM {files} WHERE r.filepath(1) = '2024'"
    ) == [(3, 2024, "m2.csv", f"{folder.url}/y=2024/m2.csv", "2")]
    db.fails(f"SELECT r.filepath(3) FROM {files}", "42703")
    db.run(
        f"CREATE VIEW v AS SELECT r.filename() AS name, count(*) FROM {files} GROUP BY r.filename()"
    )
    assert db.rows("SELECT * FROM v ORDER BY 1") == [("m1.csv", 1), ("m2.csv", 1)]


def test_what_would_be_misread(db, folder):
    folder.write("commas", "1;2,5\n2;3,5\n")
    db.fails(f"SELECT * FROM {rowset('commas')}", "22P04", "FIELDTERMINATOR = ';'")
    folder.write("headed", "id,code\n1,12E3\n")
    db.fails(
        f"SELECT * FROM {rowset('headed', 'HEADER_ROW = TRUE, FIRSTROW = 2')}", "22P04", "FIRSTROW"
    )
    assert db.rows(f"SELECT * FROM {rowset('headed', 'HEADER_ROW = TRUE')}") == [(1, "12E3")]


def test_whole_lines(db, folder):
    folder.write("f", '{"a": 1, "b": 2}\n')
    lines = rowset("f", "FIELDTERMINATOR = '0x0b', FIELDQUOTE = '0x0b'", "WITH (doc jsonb)")
    assert db.value(f"SELECT doc ->> 'b' FROM {lines}") == "2"
