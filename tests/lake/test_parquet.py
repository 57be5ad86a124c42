"""Parquet as pyarrow and DuckDB write it."""

import json
import random
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def rowset(path, columns=""):
    return f"OPENROWSET(BULK '{path}', DATA_SOURCE = 'here', FORMAT = 'PARQUET') {columns} AS r"


def write(folder, name, columns, **options):
    pq.write_table(pa.table(columns), folder.place(name), **options)
    return f"{folder.url}/{name}"


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_codecs(db, folder, codec):
    write(folder, "arrow", {"n": range(1000)}, compression=codec)
    name = {"none": "uncompressed"}.get(codec, codec)
    duckdb.sql(
        f"COPY (SELECT range AS n FROM range(1000)) TO '{folder.path}/duck' (FORMAT parquet, COMPRESSION {name})"
    )
    assert db.rows(f"SELECT count(*), sum(n) FROM {rowset('*')}") == [(2000, 999000)]


SAME_VALUES = [
    (True, pa.bool_()),
    (-128, pa.int8()),
    (255, pa.uint8()),
    (65535, pa.uint16()),
    (2**32 - 1, pa.uint32()),
    (2**64 - 1, pa.uint64()),
    (-(2**63), pa.int64()),
    (1.5, pa.float32()),
    (0.1, pa.float64()),
    (Decimal("-1.25"), pa.decimal128(5, 2)),
    (Decimal("1234567890123456.78"), pa.decimal128(18, 2)),
    (Decimal("1" * 28 + ".5"), pa.decimal128(38, 10)),
    (Decimal("1.5"), pa.decimal256(50, 10)),
    ("é", pa.string()),
    ("é", pa.large_string()),
    ("é", pa.dictionary(pa.int8(), pa.string())),
    (b"\x00\xff", pa.binary()),
    (b"\x00\xff", pa.binary(2)),
    (date(1, 1, 1), pa.date32()),
    (date(2024, 2, 1), pa.date64()),
    (time(1, 2, 3), pa.time32("s")),
    (time(1, 2, 3, 4), pa.time64("ns")),
    (datetime(9999, 1, 2, 3, 4, 5), pa.timestamp("ms")),
    (datetime(1969, 1, 2, 3, 4, 5, 6), pa.timestamp("ns")),
    (datetime(2024, 1, 2, tzinfo=UTC), pa.timestamp("us", "Asia/Tokyo")),
    (timedelta(hours=1), pa.duration("ms")),
    (None, pa.null()),
]


@pytest.mark.parametrize(
    "options", [{}, {"store_decimal_as_integer": True, "data_page_version": "2.0"}]
)
def test_types_of_pyarrow(db, folder, options):
    columns = {
        f"c{at}": pa.array([value, None], kind) for at, (value, kind) in enumerate(SAME_VALUES)
    }
    url = write(folder, "f", columns, **options)
    expected = [tuple(value for value, _ in SAME_VALUES), (None,) * len(SAME_VALUES)]
    assert db.rows(f"SELECT * FROM {rowset('f')}") == expected
    for _ in range(2):
        db.run(f"COPY INTO t FROM '{url}' WITH (FILE_TYPE = 'PARQUET', AUTO_CREATE_TABLE = 'ON')")
    assert db.rows("SELECT * FROM t ORDER BY 1") == [expected[0]] * 2 + [expected[1]] * 2


def test_int96(db, folder):
    moments = [datetime(1, 1, 1), datetime(2024, 2, 1, 3, 4, 5, 6), datetime(9999, 12, 31)]
    write(folder, "f", {"t": moments}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert db.rows(f"SELECT * FROM {rowset('f')}") == [(it,) for it in moments]
    assert db.value(f"SELECT count(*) FROM {rowset('f')} WHERE t > '2024-01-01'") == 2


def test_types_of_duckdb(db, folder):
    key = uuid.uuid4()
    duckdb.sql(f"""COPY (SELECT '{key}'::uuid a, 200::utinyint b, 18446744073709551615::ubigint c, 1.5::decimal(4,1) d,
        '-infinity'::date e, 'infinity'::timestamp f, '{{"k": 1}}'::json g, 'x'::enum('x') h, interval 1 month i)
        TO '{folder.path}/f' (FORMAT parquet)""")
    assert db.rows(f"SELECT a, b, c, d, e::text, f::text, g, h FROM {rowset('f')}") == [
        (key, 200, 2**64 - 1, Decimal("1.5"), "-infinity", "infinity", '{"k": 1}', "x")
    ]
    db.fails(f"SELECT i FROM {rowset('f')}", "0A000", "INTERVAL")


def test_nested_values(db, folder):
    person = {"name": "Zoë", "tags": ["a", None], "home": {"zip code": 7}, "age": None}
    write(
        folder,
        "f",
        {
            "p": [person, None],
            "l": [[1, None], []],
            "m": pa.array([[(1, "x")], None], pa.map_(pa.int32(), pa.string())),
        },
    )
    rows = [
        [it and json.loads(it) for it in row] for row in db.rows(f"SELECT * FROM {rowset('f')}")
    ]
    assert rows == [[person, [1, None], {"1": "x"}], [None, [], None]]
    columns = """WITH (name text '$.p.name', tag text '$.p.tags[0]', zip int '$.p.home."zip code"', l int[], m jsonb)"""
    assert db.rows(f"SELECT * FROM {rowset('f', columns)}") == [
        ("Zoë", "a", 7, [1, None], {"1": "x"}),
        (None, None, None, [], None),
    ]


def test_binding_by_name_and_by_position(db, folder):
    url = write(folder, "f", {"B": ["x"], "a": [1], "c": [2.0]})
    where = "WITH (LOCATION = 'f', DATA_SOURCE = here, FILE_FORMAT = parquet)"
    db.run(f"""CREATE EXTERNAL TABLE named (a int, b char(2), missing int) {where};
        CREATE EXTERNAL TABLE placed (s text, n smallint, m int) {where};
        CREATE EXTERNAL TABLE short (s text) {where}; CREATE TABLE t (a text, b int, c int)""")
    assert db.rows("SELECT * FROM named") == [(1, "x ", None)]
    assert db.rows("SELECT * FROM placed") == [("x", 1, 2)]
    db.fails("SELECT * FROM short", "22P04", "3 columns instead of 1")
    db.run(f"COPY INTO t FROM '{url}' WITH (FILE_FORMAT = parquet, COMPRESSION = 'Snappy')")
    db.run(f"COPY INTO t (c 2) FROM '{url}' WITH (FILE_TYPE = 'PARQUET')")
    assert db.rows("SELECT * FROM t ORDER BY 1") == [("x", 1, 2), (None, None, 1)]


def test_values_that_do_not_fit(db, folder):
    url = write(
        folder,
        "f",
        {"n": [1, 2**40, 3, 4, None], "s": ["a", "b", "long", "d", None], "x": [1, 2, 3, 4.5, 5]},
    )
    db.run("CREATE TABLE t (n int, s varchar(2), x int)")
    statement = (
        f"COPY INTO t (n DEFAULT 0, s DEFAULT '?', x) FROM '{url}' WITH (FILE_TYPE = 'PARQUET'"
    )
    db.fails(statement + ")", "22003", 'row 2, column "n"')
    db.run(statement + ", MAXERRORS = 3)")
    assert db.rows("SELECT * FROM t ORDER BY x") == [(1, "a", 1), (0, "?", 5)]


def test_only_wanted_columns_and_row_groups_are_read(db, folder):
    columns = {
        "n": range(300),
        "s": [f"{n:03}" for n in range(300)],
        "d": [Decimal(n) / 4 for n in range(300)],
    }
    write(folder, "year=2024/f", columns, row_group_size=100)
    path = folder.path / "year=2024/f"
    metadata, damaged = pq.read_metadata(path), bytearray(path.read_bytes())
    for group, column in [(0, 0), (0, 1), (0, 2), (1, 1)]:
        start = metadata.row_group(group).column(column).dictionary_page_offset
        damaged[start : start + 30] = b"\xff" * 30
    path.write_bytes(damaged)
    files = rowset("**")
    assert db.rows(f"SELECT year, count(*) FROM {files} GROUP BY 1") == [(2024, 300)]
    for condition, count in [
        ("n >= 100", 200),
        ("n IN (150, 250)", 2),
        ("s > '249'", 50),
        ("d >= 25", 200),
    ]:
        assert db.value(f"SELECT count(n) FROM {files} WHERE {condition}") == count
    db.fails(f"SELECT count(n) FROM {files} WHERE n >= 99", "22P04", "cannot be read as Parquet")


def test_damage_is_never_an_internal_error(db, folder):
    write(
        folder,
        "f",
        {"n": range(50), "s": ["abc"] * 50, "l": [[1]] * 50},
        compression="none",
        store_schema=False,
    )
    whole, chance = (folder.path / "f").read_bytes(), random.Random(60)
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[chance.randrange(len(whole))] = chance.randrange(256)
        folder.write(
            "f", damaged[: chance.choice([None, None, None, chance.randrange(1, len(whole))])]
        )
        try:
            db.run(f"SELECT count(*), max(r::text) FROM {rowset('f')}")
        except db.connection.Error as error:
            assert error.sqlstate not in (None, "XX000"), error


def test_nested_decimals_keep_their_digits(db, folder):
    number = Decimal("12345678901234567890.123456789")
    write(folder, "f", {"l": [[number]]})
    columns = "WITH (l numeric(38,9)[], first numeric(38,9) '$.l[0]')"
    assert db.rows(f"SELECT * FROM {rowset('f', columns)}") == [([number], number)]


def test_a_table_that_is_created_loads_by_name(db, folder):
    write(folder, "1", {"a": [1], "b": [2]})
    write(folder, "2", {"B": [20], "a": [10]})
    statement = (
        f"COPY INTO t FROM '{folder.url}' WITH (FILE_TYPE = 'PARQUET', AUTO_CREATE_TABLE = 'ON')"
    )
    db.run(statement)
    assert db.rows("SELECT * FROM t ORDER BY 1") == [(1, 2), (10, 20)]
    write(folder, "3", {"a": [1], "c": [3]})
    db.fails(statement, "22P04", '"c"')
    db.fails(f"COPY INTO t FROM '{folder.url}'", "22P04", "FILE_TYPE = 'PARQUET'")
