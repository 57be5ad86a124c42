"""SQLAlchemy 2 and pandas, over psycopg2 as in Superset and most notebooks."""

import datetime as dt
from decimal import Decimal
from typing import Any

import pandas as pd
import sqlalchemy as sa

from harness import check, eq, matches, present

SHOP: dict[str, Any] = {"schema": "accept_shop"}


def engine(driver: str = "psycopg2") -> sa.Engine:
    return sa.create_engine(f"postgresql+{driver}://")


@check
def lists_objects() -> None:
    inspector = sa.inspect(engine())
    eq(inspector.default_schema_name, "public")
    assert "accept_shop" in inspector.get_schema_names()
    eq(sorted(inspector.get_table_names(**SHOP)), ["Order Notes", "customers", "kinds", "orders"])
    eq(inspector.get_view_names(**SHOP), ["revenue"])
    eq([inspector.has_table(t, **SHOP) for t in ["orders", "nope"]], [True, False])
    matches(inspector.get_view_definition("revenue", **SHOP), r"(?i)group by")


@check
def reflects_columns() -> None:
    db = engine()
    columns = sa.inspect(db).get_columns("orders", **SHOP)
    eq(
        [(c["name"], c["type"].compile(db.dialect), c["nullable"], c["comment"]) for c in columns],
        [
            ("id", "BIGINT", False, None),
            ("customer_id", "INTEGER", False, None),
            ("placed_at", "TIMESTAMP WITH TIME ZONE", False, None),
            ("status", "TEXT", False, None),
            ("qty", "SMALLINT", True, None),
            ("amount", "NUMERIC(12, 2)", True, "Gross, in euros"),
            ("weight", "DOUBLE PRECISION", True, None),
        ],
    )
    matches(columns[3]["default"], r"^'new'")


@check
def reflects_keys_and_indexes() -> None:
    inspector = sa.inspect(engine())
    eq(
        inspector.get_pk_constraint("Order Notes", **SHOP)["constrained_columns"],
        ["Order Id", "Line"],
    )
    eq(
        [
            (i["name"], i["column_names"], i["unique"])
            for i in inspector.get_indexes("orders", **SHOP)
        ],
        [("orders_placed_idx", ["placed_at"], False)],
    )
    eq(inspector.get_foreign_keys("orders", **SHOP), [])
    eq(inspector.get_table_comment("orders", **SHOP), {"text": "One row per order"})


def reflect_and_query(driver: str) -> None:
    db, meta = engine(driver), sa.MetaData(**SHOP)
    meta.reflect(db, views=True)
    eq(len(meta.tables), 5)
    orders, customers = meta.tables["accept_shop.orders"], meta.tables["accept_shop.customers"]
    query = (
        sa.select(customers.c.name, sa.func.sum(orders.c.amount).label("total"))
        .join_from(orders, customers, orders.c.customer_id == customers.c.id)
        .where(orders.c.status.in_(["paid", "new"]), customers.c.joined < dt.date(2024, 1, 1))
        .group_by(customers.c.name)
        .order_by(sa.desc("total"))
        .limit(5)
    )
    with db.connect() as conn:
        eq(
            [tuple(r) for r in conn.execute(query)],
            [("Ada", Decimal("119.90")), ("Björn", Decimal("7.35"))],
        )


check(lambda: reflect_and_query("psycopg2"), "reflect_and_query")
check(lambda: reflect_and_query("psycopg"), "reflect_and_query_over_psycopg3")


@check
def create_all_and_insert_returning() -> None:
    """An integer primary key becomes SERIAL."""
    meta = sa.MetaData(schema="accept_scratch")
    tags = sa.Table(
        "tags", meta, sa.Column("id", sa.Integer, primary_key=True), sa.Column("tag", sa.String(20))
    )
    with engine().begin() as conn:
        meta.create_all(conn)
        eq(
            [
                present(conn.execute(tags.insert().values(tag=t)).inserted_primary_key)[0]
                for t in "ab"
            ],
            [1, 2],
        )
        meta.drop_all(conn)


def frame() -> pd.DataFrame:
    return pd.DataFrame(
        {
            "id": [1, 2, 3],
            "Unit Price": [1.5, None, -2.25],
            "label": ["é", None, "it's 100%"],
            "ok": [True, False, True],
            "at": pd.to_datetime(["2024-01-01 10:00:00.5", None, "1960-06-01 00:00:00.0"]),
            "at_utc": pd.to_datetime(["2024-01-01 10:00", "2024-07-01 10:00", None], utc=True),
        }
    )


@check
def pandas_round_trip() -> None:
    db = engine()
    frame().to_sql("frame", db, schema="accept_scratch", index=False)
    pd.testing.assert_frame_equal(
        pd.read_sql("select * from accept_scratch.frame order by id", db), frame()
    )


@check
def pandas_replace_and_append() -> None:
    db = engine()
    for mode in [
        "fail",
        "replace",
        "append",
    ]:  # the frame's index becomes a column with an index on it
        frame().to_sql("again", db, schema="accept_scratch", if_exists=mode, method="multi")
    eq(
        sorted(pd.read_sql_table("again", db, schema="accept_scratch")["index"].tolist()),
        [0, 0, 1, 1, 2, 2],
    )


@check
def pandas_streams_chunks() -> None:
    with engine().connect().execution_options(stream_results=True) as conn:
        chunks = pd.read_sql(
            sa.text("select id from accept_shop.orders where qty >= :n order by id"),
            conn,
            params={"n": 1},
            chunksize=2,
        )
        eq([c["id"].tolist() for c in chunks], [[101, 102], [103, 104], [105]])
