"""CREATE EXTERNAL TABLE AS."""

import re
from datetime import date, datetime, time
from decimal import Decimal

import duckdb
import pytest

EVERY_TYPE = r"""SELECT * FROM (VALUES (true, 1::smallint, 2, 3::bigint, 1.5::real, 0.1::float8, 12.30::numeric(9,2),
    'é,"|' || chr(10), '', '\x00ff'::bytea, date '2024-02-01', time '01:02:03.4', timestamp '2024-02-01 03:04:05.6',
    timestamptz '2024-02-01 03:04+01', 1 / 3.0, interval '1 mon 2 days', 'a'::char(3), '{"a": 1}'::jsonb, ARRAY[1, NULL],
    '00000000-0000-0000-0000-000000000001'::uuid), (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL,
    NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)) v"""
CODEC = ", DATA_COMPRESSION = 'org.apache.hadoop.io.compress.{}Codec'"
TEXT = "DELIMITEDTEXT, FORMAT_OPTIONS (STRING_DELIMITER = '\"'{})"


def export(query, format_name="parquet", table="e", names=""):
    return f"CREATE EXTERNAL TABLE {table} {names} WITH (LOCATION = 'out/', DATA_SOURCE = here, FILE_FORMAT = {format_name}) AS {query}"


@pytest.mark.parametrize(
    "definition",
    [
        "PARQUET",
        "PARQUET" + CODEC.format("Snappy"),
        "PARQUET" + CODEC.format("Gzip"),
        TEXT.format(""),
        TEXT.format(", FIELD_TERMINATOR = '::', FIRST_ROW = 3, ENCODING = 'UTF16'")
        + CODEC.format("Gzip"),
        TEXT.format(
            ", DATE_FORMAT = 'dd/MM/yyyy', DECIMAL_SEPARATOR = ',', ENCODING = 'Windows-1252'"
        ),
    ],
)
def test_every_type_reads_back(db, definition):
    db.run(
        f"CREATE EXTERNAL FILE FORMAT f WITH (FORMAT_TYPE = {definition}); SET TimeZone = 'Asia/Tokyo'"
    )
    assert db.run(export(EVERY_TYPE, "f")) == 2
    assert db.rows("SELECT * FROM e") == db.rows(EVERY_TYPE)


def test_duckdb_reads_parquet(db, folder):
    db.run(export(EVERY_TYPE))
    [file] = folder.files()
    assert re.fullmatch(r"QID\d+_\d{8}_\d{6}_0\.parquet", file.name)
    first, nulls = duckdb.sql(
        f"SELECT * REPLACE (epoch(column14) AS column14) FROM '{file}'"
    ).fetchall()
    assert first == (
        *(
            True,
            1,
            2,
            3,
            1.5,
            0.1,
            Decimal("12.30"),
            'é,"|\n',
            "",
            b"\x00\xff",
            date(2024, 2, 1),
            time(1, 2, 3, 400000),
        ),
        *(
            datetime(2024, 2, 1, 3, 4, 5, 600000),
            1706753040,
            pytest.approx(1 / 3),
            "1 mon 2 days",
            "a",
            '{"a": 1}',
            "{1,NULL}",
        ),
        "00000000-0000-0000-0000-000000000001",
    )
    assert set(nulls) == {None}


def test_duckdb_reads_text(db, folder):
    options = ", FIELD_TERMINATOR = ',', FIRST_ROW = 2"
    db.run(
        f"CREATE EXTERNAL FILE FORMAT f WITH (FORMAT_TYPE = {TEXT.format(options)} {CODEC.format('Gzip')})"
    )
    db.run(export("""SELECT 1, 'a,"b', date '2024-02-01', true""", "f", names="(n, s, d, b)"))
    read = duckdb.sql(f"FROM read_csv('{folder.path}/out/*.txt.gz')")
    assert (read.columns, read.fetchall()) == (
        ["n", "s", "d", "b"],
        [(1, 'a,"b', date(2024, 2, 1), True)],
    )


def test_a_large_result_and_an_empty_one(db, folder):
    assert db.run(export("SELECT n FROM generate_series(1, 0) n")) == 0
    assert db.rows("SELECT * FROM e") == []
    db.fails(export("SELECT 1 AS n", table="again"), "58P02", "already holds data")
    folder.files()[0].unlink()
    assert db.run(export("SELECT n FROM generate_series(1, 400000) n", table="large")) == 400_000
    assert duckdb.sql(
        f"SELECT count(DISTINCT n) FROM read_parquet('{folder.path}/out/*')"
    ).fetchall() == [(400_000,)]


def test_what_fails_leaves_no_table_and_no_files(db, folder):
    long = "SELECT md5(n::text) || md5(n::text) AS s, 1 / (300000 - n) AS q FROM generate_series(1, 300000) n"
    db.fails(export(long, "pipes"), "22012")
    db.fails(export("SELECT 'a|b' AS s", "pipes"), "22000", "STRING_DELIMITER")
    db.fails(
        "SET statement_timeout = 300;" + export("SELECT n FROM generate_series(1, 100000000000) n"),
        "57014",
    )
    db.fails(export("SELECT 1 AS n") + "; SELECT 1 / 0", "22012")
    db.run(f"BEGIN; SAVEPOINT s; {export('SELECT 1 AS n')}; ROLLBACK TO s; COMMIT")
    assert folder.files() == []
    db.fails("SELECT * FROM e", "42P01")
    db.run(export("SELECT 1 AS n") + "; DROP EXTERNAL TABLE e")
    assert len(folder.files()) == 1
