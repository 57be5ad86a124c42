"""ADBC: the Arrow route of pandas and Polars. Results and loads both travel as binary COPY."""

import datetime as dt
from decimal import Decimal

import adbc_driver_postgresql.dbapi as adbc
import pyarrow as pa

from harness import DATABASE, KINDS, UTC, check, eq


def connect() -> adbc.Connection:
    return adbc.connect("postgresql://")


def fetch(conn: adbc.Connection, query: str, parameters: object = None) -> pa.Table:
    with conn.cursor() as cur:
        cur.execute(query, parameters)
        return cur.fetch_arrow_table()


@check
def reads_arrow_types() -> None:
    want = {
        "id": pa.int32(),
        "b": pa.bool_(),
        "i2": pa.int16(),
        "i8": pa.int64(),
        "f4": pa.float32(),
        "f8": pa.float64(),
        "t": pa.string(),
        "vc": pa.string(),
        "bin": pa.binary(),
        "d": pa.date32(),
        "tm": pa.time64("us"),
        "ts": pa.timestamp("us"),
        "tz": pa.timestamp("us", "UTC"),
        "ia": pa.list_(pa.int32()),
        "ta": pa.list_(pa.string()),
    }
    table = fetch(connect(), f"select {', '.join(want)} from accept_shop.kinds order by id")
    eq({f.name: f.type for f in table.schema}, want)
    eq(table.to_pylist(), [{k: KINDS[k][2] for k in want}, {**dict.fromkeys(want), "id": 2}])


@check
def reads_numeric_and_interval() -> None:
    [row] = fetch(connect(), "select n, iv from accept_shop.kinds where id = 1").to_pylist()
    eq([row["n"], tuple(row["iv"])], ["12345678901234.5670", (0, 3, 14706 * 10**9)])


@check
def reads_many_rows() -> None:
    table = fetch(
        connect(),
        "select g, 'row ' || g as label from generate_series(1, 20000) as s(g) order by g",
    )
    eq(
        [table["g"].to_pylist() == list(range(1, 20001)), table["label"][-1].as_py()],
        [True, "row 20000"],
    )


@check
def parameters() -> None:
    eq(
        fetch(
            connect(),
            "select id from accept_shop.orders where status = $1 and qty > $2 order by id",
            ("paid", 1),
        ).to_pydict(),
        {"id": [101, 105]},
    )


@check
def ingests() -> None:
    data = pa.table(
        {
            "id": pa.array([1, 2], pa.int32()),
            "Label": ["é", None],
            "x": [0.5, None],
            "ok": [True, None],
            "day": [dt.date(2024, 2, 29), None],
            "at": [dt.datetime(2024, 1, 1, 1, tzinfo=UTC), None],
        }
    )
    conn = connect()
    with conn.cursor() as cur:
        for mode in ["create", "replace", "append"]:
            eq(cur.adbc_ingest("loaded", data, mode=mode, db_schema_name="accept_scratch"), 2)
    conn.commit()
    eq(
        fetch(connect(), "select * from accept_scratch.loaded order by id").to_pylist(),
        data.take([0, 0, 1, 1]).to_pylist(),
    )


@check
def ingests_decimals_into_temporary_table() -> None:
    """The driver declares the column as DECIMAL with no precision or scale."""
    conn = connect()
    with conn.cursor() as cur:
        cur.adbc_ingest(
            "prices", pa.table({"p": [Decimal("1234.5678"), Decimal("-0.0001")]}), temporary=True
        )
    eq(float(fetch(conn, "select sum(p) as s from prices")["s"][0].as_py()), 1234.5677)


@check
def table_schema() -> None:
    schema = connect().adbc_get_table_schema("customers", db_schema_filter="accept_shop")
    eq(
        [(f.name, str(f.type)) for f in schema],
        [
            ("id", "int32"),
            ("name", "string"),
            ("country", "string"),
            ("vip", "bool"),
            ("joined", "date32[day]"),
        ],
    )


@check
def get_objects() -> None:
    conn = connect()
    conn.cursor().execute("set search_path = accept_shop")  # the driver lists visible tables only
    [catalog] = (
        conn.adbc_get_objects(catalog_filter=DATABASE, db_schema_filter="accept_shop")
        .read_all()
        .to_pylist()
    )
    tables = {t["table_name"]: t for t in catalog["catalog_db_schemas"][0]["db_schema_tables"]}
    eq([tables["orders"]["table_type"], tables["revenue"]["table_type"]], ["table", "view"])
    eq(
        sorted(
            (c["ordinal_position"], c["column_name"]) for c in tables["revenue"]["table_columns"]
        ),
        [(1, "name"), (2, "orders"), (3, "total")],
    )
    eq(
        [
            (c["constraint_type"], c["constraint_column_names"])
            for c in tables["orders"]["table_constraints"]
        ],
        [("PRIMARY KEY", ["id"])],
    )
