"""asyncpg: its own protocol code. Always binary, and it trusts the server to infer parameter types."""

import asyncio
import datetime as dt
import json
from decimal import Decimal

import asyncpg

from harness import KINDS, SLOW, UTC, check, eq, raises

ROW = [value for _, _, value in KINDS.values()]


def plain(record: asyncpg.Record) -> list[object]:
    return [json.loads(v) if k == "j" and v else v for k, v in record.items()]


@check
async def every_type_read() -> None:
    conn = await asyncpg.connect()
    statement = await conn.prepare("select * from accept_shop.kinds order by id")
    eq(
        [(a.name, a.type.oid) for a in statement.get_attributes()],
        [(k, v[1]) for k, v in KINDS.items()],
    )
    eq([plain(r) for r in await statement.fetch()], [ROW, [2] + [None] * 18])


@check
async def every_type_written() -> None:
    conn = await asyncpg.connect()
    await conn.execute(
        "create table accept_scratch.kinds as select * from accept_shop.kinds limit 0"
    )
    for column, (_, oid, value) in KINDS.items():
        statement = await conn.prepare(f"insert into accept_scratch.kinds ({column}) values ($1)")
        eq((column, statement.get_parameters()[0].oid), (column, oid))
        await statement.fetch(json.dumps(value) if column == "j" else value)
        eq(
            plain(
                await conn.fetchrow(
                    f"select {column} from accept_scratch.kinds where {column} is not null"
                )
            ),
            [value],
        )


@check
async def parameter_types_are_inferred() -> None:
    conn = await asyncpg.connect()
    statement = await conn.prepare("""select id from accept_shop.orders
        where customer_id = $1 and placed_at between $2 and $3 and status like $4 and amount > $5 order by id""")
    eq(
        [p.name for p in statement.get_parameters()],
        ["int4", "timestamptz", "timestamptz", "text", "numeric"],
    )
    march = dt.datetime(2024, 3, 1, tzinfo=UTC), dt.datetime(2024, 4, 1, tzinfo=UTC)
    eq([r["id"] for r in await statement.fetch(1, *march, "p%", Decimal("19.899"))], [101, 102])
    eq([r["id"] for r in await statement.fetch(2, *march, "%", Decimal(0))], [103])


@check
async def array_parameter() -> None:
    """An array type that asyncpg has not met makes it run a recursive query over pg_type."""
    conn = await asyncpg.connect()
    eq(
        await conn.fetchval(
            "select array_agg(amount order by id) from accept_shop.orders where id = any($1)",
            [101, 104, 9],
        ),
        [Decimal("19.90"), Decimal("-7.35")],
    )


@check
async def json_codec() -> None:
    conn = await asyncpg.connect()
    await conn.set_type_codec("jsonb", schema="pg_catalog", encoder=json.dumps, decoder=json.loads)
    eq(
        tuple(
            await conn.fetchrow(
                "select j -> 'k', j -> 'k' ->> 0 from accept_shop.kinds where id = 1"
            )
        ),
        ([1, None], "1"),
    )


@check
async def executemany_and_upsert() -> None:
    conn = await asyncpg.connect()
    await conn.execute("create table accept_scratch.stock (sku text primary key, n int)")
    await conn.executemany(
        """insert into accept_scratch.stock values ($1, $2)
        on conflict (sku) do update set n = stock.n + excluded.n""",
        [("a", 1), ("b", 2), ("a", 10)],
    )
    eq(
        [tuple(r) for r in await conn.fetch("select * from accept_scratch.stock order by 1")],
        [("a", 11), ("b", 2)],
    )
    eq(await conn.execute("delete from accept_scratch.stock where n > $1", 5), "DELETE 1")


@check
async def two_cursors_at_once() -> None:
    conn = await asyncpg.connect()
    async with conn.transaction(isolation="repeatable_read", readonly=True):
        up = await conn.cursor("select id from accept_shop.orders order by id")
        down = await conn.cursor("select id from accept_shop.orders order by id desc")
        eq(
            [[r[0] for r in await c.fetch(3)] for c in (up, down, up, down)],
            [[101, 102, 103], [105, 104, 103], [104, 105], [102, 101]],
        )


@check
async def copy_records() -> None:
    conn = await asyncpg.connect()
    await conn.execute("create table accept_scratch.bulk (id bigint, day date, price numeric(8,2))")
    records = [(i, dt.date(2024, 1, 1 + i % 28), Decimal("0.25")) for i in range(1000)]
    eq(
        await conn.copy_records_to_table("bulk", schema_name="accept_scratch", records=records),
        "COPY 1000",
    )
    eq(
        tuple(await conn.fetchrow("select max(day), sum(price) from accept_scratch.bulk")),
        (dt.date(2024, 1, 28), Decimal("250.00")),
    )


@check
async def pool_resets_sessions() -> None:
    async with asyncpg.create_pool(min_size=1, max_size=1) as pool:
        await pool.execute("set search_path = accept_shop")
        with raises(asyncpg.UndefinedTableError):
            await pool.fetch('select * from "Order Notes"')


@check
async def concurrent_queries() -> None:
    async with asyncpg.create_pool(min_size=4, max_size=4) as pool:
        query = "select count(*) from accept_shop.orders where id <= $1"
        eq(
            await asyncio.gather(*[pool.fetchval(query, 100 + i % 6) for i in range(24)]),
            [i % 6 for i in range(24)],
        )


@check
async def timeout_cancels_query() -> None:
    conn = await asyncpg.connect()
    with raises(asyncio.TimeoutError):
        await conn.fetchval(SLOW, timeout=1)
    eq(await conn.fetchval("select 1"), 1)
