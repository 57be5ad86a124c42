"""Files as people save them give the clean file's rows, or an error that names the cure."""

import gzip
from datetime import date
from decimal import Decimal

import pytest

CLEAN = "1,Zoë,12.50,2024-01-31\n2,Bo,3.00,2024-02-01\n"
ROWS = [
    (1, "Zoë", Decimal("12.50"), date(2024, 1, 31)),
    (2, "Bo", Decimal("3.00"), date(2024, 2, 1)),
]
SEMICOLONS = "FIELDTERMINATOR = ';'"


@pytest.fixture(autouse=True)
def table(db):
    db.run("CREATE TABLE t (id int, name text, price numeric(9,2), day date)")


@pytest.mark.parametrize(
    "contents",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.strip(),
        "\n" + CLEAN.replace("\n", "\n\r\n  \n"),
        CLEAN + "\x1a",
        "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        CLEAN.replace("2024-01-31", "1/31/2024").replace("2024-02-01", "2/1/2024"),
    ],
)
def test_these_need_no_option(db, folder, contents):
    db.run(f"COPY INTO t FROM '{folder.write('f.csv', contents)}'")
    assert db.rows("SELECT * FROM t ORDER BY 1") == ROWS


@pytest.mark.parametrize(
    ("contents", "given", "state", "place", "cure"),
    [
        (CLEAN.replace(",", ";"), [], "22P04", 'line 1, column "name"', SEMICOLONS),
        (CLEAN.replace(",", "\t"), [], "22P04", "line 1", r"FIELDTERMINATOR = '\t'"),
        (
            CLEAN.replace(",", ";").replace(".", ","),
            [SEMICOLONS],
            "22P02",
            'line 1, column "price"',
            "DECIMAL_SEPARATOR = ','",
        ),
        ("id,name,price,day\n" + CLEAN, [], "22P02", 'line 1, column "id"', "FIRSTROW = 2"),
        ("No.,Who,Sum,When\n" + CLEAN, [], "22P02", 'line 1, column "id"', "FIRSTROW = 2"),
        ("Sales in 2024\n" + CLEAN, [], "22P04", "line 1", "FIRSTROW = 2"),
        ("Sales,,,\n" + CLEAN, [], "22P02", "line 1", "FIRSTROW = 2"),
        (CLEAN.encode("cp1252"), [], "22021", 'line 1, column "name"', "ENCODING = 'Windows-1252'"),
        (CLEAN.encode("utf-16-le"), [], "22021", "line 1", "ENCODING = 'UTF16'"),
        (gzip.compress(CLEAN.encode()), [], "22P04", "line 1", "COMPRESSION = 'GZIP'"),
        (
            CLEAN.replace("2024-01-31", "31.01.2024").replace("2024-02-01", "01.02.2024"),
            [],
            "22008",
            'line 1, column "day"',
            "DATEFORMAT = 'dmy'",
        ),
        (
            CLEAN.replace("2024-02-01", "01/02/2024"),
            [],
            "22007",
            'line 2, column "day"',
            "DATEFORMAT = 'dmy'",
        ),
    ],
)
def test_these_name_their_option(db, folder, contents, given, state, place, cure):
    statement = f"COPY INTO t FROM '{folder.write('f.csv', contents)}' WITH ({', '.join(['MAXERRORS = 0', *given])}"
    db.fails(statement + ")", state, "f.csv", place, cure)
    db.run(f"{statement}, {cure})")
    assert db.rows("SELECT * FROM t ORDER BY 1") == ROWS


def test_a_header_is_not_taken_for_a_row_of_text(db, folder):
    db.run("CREATE TABLE words (name text, city text)")
    statement = f"COPY INTO words FROM '{folder.write('f', 'Name,City')}'"
    db.fails(statement, "22P02", "FIRSTROW = 2")
    assert db.run(statement + " WITH (FIRSTROW = 1)") == 1


def test_with_a_decimal_comma_points_only_group_thousands(db, folder):
    options = f"WITH ({SEMICOLONS}, DECIMAL_SEPARATOR = ',')"
    db.run(f"COPY INTO t FROM '{folder.write('f', '1.000;x;-1.234,5;')}' {options}")
    assert db.rows("SELECT id, price FROM t") == [(1000, Decimal("-1234.50"))]
    for number in ["12.5", "0.125", "1,234.5"]:
        db.fails(f"COPY INTO t FROM '{folder.write('f', f'1;x;{number};')}' {options}", "22P02")


@pytest.mark.parametrize(
    ("contents", "option", "cure"),
    [
        (CLEAN, "ROWTERMINATOR = '0x0D0A'", "ROWTERMINATOR"),
        (CLEAN.replace("\n", "\r"), "ROWTERMINATOR = '0x0A'", "ROWTERMINATOR"),
        ("a,b\n1,2\n".encode("utf-16-be"), "ENCODING = 'UTF16'", "UTF-16BE"),
    ],
)
def test_a_skipped_header_cannot_be_the_whole_file(db, folder, contents, option, cure):
    db.fails(
        f"COPY INTO t FROM '{folder.write('f', contents)}' WITH (FIRSTROW = 2, {option})",
        "22P04",
        cure,
    )
