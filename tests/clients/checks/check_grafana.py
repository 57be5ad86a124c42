"""A STAND-IN for Grafana's PostgreSQL data source, not Grafana itself.

Our own queries, sent as text through psycopg, needing what its query editor and its macros need.
Grafana plots any numeric type, so numbers are compared by value.
"""

import datetime as dt
from decimal import Decimal
from typing import Any

import psycopg

from harness import USER, UTC, check, eq, present

T0 = 1709283600  # 2024-03-01 09:00 UTC
IN_RANGE = "placed_at BETWEEN '2024-03-01T09:00:00.123Z' AND '2024-03-01T23:59:59.999999999Z'"  # as from $__timeFilter


def connect() -> psycopg.Connection[Any]:
    return psycopg.connect(autocommit=True, options="-c extra_float_digits=2 -c datestyle=ISO,MDY")


def panel(query: str, conn: psycopg.Connection[Any] | None = None) -> list[list[object]]:
    rows = (conn or connect()).execute(query).fetchall()
    return [[float(v) if type(v) in (int, Decimal) else v for v in row] for row in rows]


def at(hour: int, minute: int = 0) -> dt.datetime:
    return dt.datetime(2024, 3, 1, hour, minute, tzinfo=UTC)


@check
def health_check_is_only_a_comment() -> None:
    eq(connect().pgconn.exec_(b"-- anyone there?").status, psycopg.pq.ExecStatus.EMPTY_QUERY.value)


@check
def version_probe() -> None:
    conn = connect()
    eq(
        conn.execute(
            "select (current_setting('server_version_num')::int / 100) version"
        ).fetchone(),
        (conn.info.server_version // 100,),
    )
    eq(
        panel(
            "select e.extname, e.extversion from pg_extension e where e.extname like 'timescale%'"
        ),
        [],
    )


@check
def table_picker() -> None:
    eq(
        panel(
            "select schema_name from information_schema.schemata where schema_name like 'accept%' order by 1"
        ),
        [["accept_scratch"], ["accept_shop"]],
    )
    eq(
        panel("""select concat_ws('.', quote_ident(t.table_schema), quote_ident(t.table_name)) "table"
        from information_schema.tables t where quote_ident(t.table_schema) = 'accept_shop' and t.table_name ilike 'o%'
        order by case t.table_name when 'orders' then 0 else 1 end, 1"""),
        [["accept_shop.orders"], ['accept_shop."Order Notes"']],
    )


@check
def search_path_as_rows() -> None:
    """Functions in FROM, each known by a bare alias; one of them gives an array that the other indexes."""
    path = "string_to_array(current_setting('search_path'), ',')"
    eq(
        panel(f"""select n, replace(trim(path[n]), '"$user"', user)
        from {path} path, generate_series(array_lower({path}, 1), array_upper({path}, 1)) n
        order by n"""),
        [[1.0, USER], [2.0, "public"]],
    )


@check
def search_path_subquery_inside_case() -> None:
    conn = connect()
    conn.execute("set search_path = public, accept_shop")
    on_path = """t.table_schema in (select trim(path[n])
        from generate_series(1, 2) n, string_to_array(current_setting('search_path'), ',') path)"""
    eq(
        panel(
            f"""select case when {on_path} then 'near' else 'far' end, t.table_name from information_schema.tables t
        where t.table_schema || '.' || t.table_name in ('accept_shop.orders', 'pg_catalog.pg_class')
        order by case when {on_path} then 1 else 0 end""",
            conn,
        ),
        [["far", "pg_class"], ["near", "orders"]],
    )


@check
def column_picker() -> None:
    name = "parse_ident('accept_shop.\"Order Notes\"')"
    eq(
        panel(f"""select quote_ident(c.column_name) "column", c.data_type "type" from information_schema.columns c
        where case when array_length({name}, 1) > 1 then c.table_name = ({name})[2] and c.table_schema = ({name})[1]
                   else c.table_schema in (select current_schema()) end
        order by c.ordinal_position"""),
        [['"Order Id"', "bigint"], ['"Line"', "integer"], ['"Note"', "text"]],
    )


@check
def macro_time_and_timeFilter() -> None:
    cur = connect().execute(
        f'select placed_at AS "time", weight value from accept_shop.orders where {IN_RANGE} order by 1 limit 1'
    )
    eq([(c.name, c.type_code) for c in present(cur.description)], [("time", 1184), ("value", 701)])
    eq(cur.fetchall(), [(at(9, 5), 1.5)])


@check
def macro_timeGroup() -> None:
    eq(
        panel(f"""select floor(extract(epoch from placed_at)/3600)*3600 AS "time", status AS metric, sum(amount), avg(qty)
        from accept_shop.orders where {IN_RANGE} group by 1, 2 order by time"""),
        [[float(T0), "paid", 119.9, 1.5], [T0 + 3600.0, "new", 7.35, 5.0]],
    )


@check
def macro_timeGroup_fractions_and_exponents() -> None:
    """Steps under a second come as 0.5, and long ones as 2.592e+06."""
    eq(
        panel("""select floor(extract(epoch from tz + interval '0.5 s')/0.5)*0.5,
        floor(extract(epoch from ts)/2.592e+06)*2.592e+06 from accept_shop.kinds where id = 1"""),
        [[1709205255.5, 1708128000.0]],
    )


@check
def macro_timeGroup_inside_window() -> None:
    step = "floor(extract(epoch from placed_at)/1800)*1800"
    eq(
        panel(f"""select {step} AS "time", sum(qty) - lag(sum(qty)) over (order by {step})
        from accept_shop.orders where {IN_RANGE} group by 1 order by 1"""),
        [[float(T0), None], [T0 + 1800.0, -1.0], [T0 + 3600.0, 4.0]],
    )


@check
def macro_timeFilter_on_timestamp_and_date() -> None:
    eq(
        panel("""select id from accept_shop.kinds where ts BETWEEN '2024-02-29T13:00:00Z' AND '2024-02-29T14:00:00.5Z'
        and d BETWEEN '2024-02-29T13:00:00Z' AND '2024-03-01T00:00:00Z'"""),
        [[1.0]],
    )


@check
def macro_unixEpochGroup() -> None:
    eq(
        panel(f"""select floor((s)/3600)*3600 AS "time", count(*), to_timestamp(min(s))
        from (select extract(epoch from placed_at)::bigint s from accept_shop.orders) e
        where s >= {T0} AND s <= {T0 + 4000} group by 1"""),
        [[float(T0), 2.0, at(9, 5)]],
    )


@check
def gap_filling() -> None:
    eq(
        panel("""select hour as time, count(o.id)
        from generate_series('2024-03-01T08:00:00Z'::timestamptz, '2024-03-01T10:00:00Z', '1h') hour
        left join accept_shop.orders o on date_bin('1 hour', o.placed_at, '2024-01-01T00:00:00Z') = hour
        group by 1 order by 1"""),
        [[at(8), 0.0], [at(9), 2.0], [at(10), 1.0]],
    )


@check
def stat_panels() -> None:
    eq(
        panel("""select percentile_cont(0.5) within group (order by weight), count(*) filter (where status = 'paid'),
        to_char(max(placed_at) at time zone 'America/New_York', 'YYYY-MM-DD HH24:MI'), bool_and(placed_at < now() - '5m'::interval)
        from accept_shop.orders"""),
        [[1.75, 3.0, "2024-04-10 08:00", True]],
    )


@check
def template_variables() -> None:
    eq(
        panel(
            "select name __text, id __value from accept_shop.customers where name ~ '^(Ada|Bj)' order by 2"
        ),
        [["Ada", 1.0], ["Björn", 2.0]],
    )
    eq(
        panel("""select distinct on (customer_id) id from accept_shop.orders
        where customer_id in ('1','2') order by customer_id, placed_at desc"""),
        [[105.0], [104.0]],
    )
