"""psycopg 3: the extended protocol through libpq, in text and in binary."""

import datetime as dt
import threading
from decimal import Decimal
from functools import partial
from typing import Any

import psycopg
from psycopg import errors
from psycopg.types.json import Jsonb

from harness import KINDS, PASSWORD, SLOW, UTC, check, eq, matches, present, raises

EDGES: dict[str, list[object]] = {  # sent along with the fixture's value of each type
    "int4": [-(2**31), 0],
    "bool": [False],
    "int2": [32767],
    "int8": [-(2**63)],
    "float4": [-0.25],
    "float8": [1e308, float("-inf")],
    "numeric": [Decimal("-0.0001"), Decimal("0.0000")],
    "text": ["", 'it\'s \\ "q"\n😀'],
    "varchar": [""],
    "bytea": [b""],
    "date": [dt.date(1, 1, 1), dt.date(9999, 12, 31)],
    "time": [dt.time(23, 59, 59, 999999)],
    "timestamp": [dt.datetime(1969, 12, 31, 23, 59, 59, 1), dt.datetime(9999, 12, 31)],
    "timestamptz": [dt.datetime(1999, 12, 31, 23, tzinfo=dt.timezone(dt.timedelta(hours=-8)))],
    "interval": [dt.timedelta(microseconds=-1)],
    "jsonb": [[], "s"],
    "int4[]": [[]],
    "text[]": [[None, "é"]],
}


def connect(**options: Any) -> psycopg.Connection[Any]:
    return psycopg.connect(**{"autocommit": True, **options})


def round_trip(column: str, binary: bool) -> None:
    """Store values sent as parameters, read them back, and find the fixture's row by one."""
    name, oid, value = KINDS[column]
    values = [value, *EDGES.get(name, []), None]

    def wrap(sent: object) -> object:
        return Jsonb(sent) if name == "jsonb" and sent is not None else sent

    mark, table = "%b" if binary else "%t", f"accept_scratch.{column}_{int(binary)}"
    cur = connect().cursor(binary=binary)
    cur.execute(f"create table {table} (k int, v {'numeric(18,4)' if name == 'numeric' else name})")
    for k, v in enumerate(values):
        cur.execute(f"insert into {table} values ({mark}, {mark})", [k, wrap(v)])
    eq([v for (v,) in cur.execute(f"select v from {table} order by k")], values)
    eq(present(cur.description)[0].type_code, oid)
    eq(
        cur.execute(
            f"select id from accept_shop.kinds where {column} = {mark}::{name}", [wrap(value)]
        ).fetchall(),
        [(1,)],
    )


for column, (type_name, _, _) in KINDS.items():
    check(partial(round_trip, column, False), f"text_{type_name}")
    check(partial(round_trip, column, True), f"binary_{type_name}")


@check
def broken_constraint_is_named() -> None:
    conn = psycopg.connect(autocommit=True)
    conn.execute("create table accept_scratch.ruled (id int primary key check (id > 0))")
    for values, constraint in [("(1), (1)", "ruled_pkey"), ("(0)", "ruled_id_check")]:
        try:
            conn.execute(f"insert into accept_scratch.ruled values {values}")
        except psycopg.IntegrityError as error:
            named = [error.diag.schema_name, error.diag.table_name, error.diag.constraint_name]
            eq(named, ["accept_scratch", "ruled", constraint])
    eq(conn.execute("select count(*) from accept_scratch.ruled").fetchone(), (0,))


@check
def parameter_status() -> None:
    conn = connect(application_name="nightly")
    want = {
        "server_encoding": "UTF8",
        "client_encoding": "UTF8",
        "integer_datetimes": "on",
        "TimeZone": "UTC",
        "standard_conforming_strings": "on",
        "DateStyle": "ISO, MDY",
        "IntervalStyle": "postgres",
        "application_name": "nightly",
    }
    eq({k: conn.info.parameter_status(k) for k in want}, want)
    matches(conn.info.parameter_status("server_version"), r"^1[4-9]\.\d+")
    eq(conn.execute("show server_version_num").fetchone(), (str(conn.info.server_version),))
    conn.execute("set timezone = 'Europe/Berlin'")
    eq(conn.info.parameter_status("TimeZone"), "Europe/Berlin")


@check
def scram_login() -> None:
    connect(require_auth="scram-sha-256", channel_binding="require").close()
    try:
        connect(password=PASSWORD + "x")
    except psycopg.OperationalError as e:
        matches(str(e), "password authentication failed")
        return
    raise AssertionError("a wrong password was accepted")


@check
def names_and_types_of_expressions() -> None:
    cur = connect().execute("""select 1, 1.5, 'a', null, count(*), sum(qty), sum(id), avg(qty), avg(weight),
        max(placed_at), max(qty) / 2, length(min(status)), rank() over (order by count(*)), now(), current_date
        from accept_shop.orders""")
    eq(
        [(c.name, c.type_code) for c in present(cur.description)],
        [
            ("?column?", 23),
            ("?column?", 1700),
            ("?column?", 25),
            ("?column?", 25),
            ("count", 20),
            ("sum", 20),
            ("sum", 1700),
            ("avg", 1700),
            ("avg", 701),
            ("max", 1184),
            ("?column?", 23),
            ("length", 23),
            ("rank", 20),
            ("now", 1184),
            ("current_date", 1082),
        ],
    )
    row = present(cur.fetchone())
    eq(
        [*row[:7], float(row[7]), *row[8:13]],
        [
            1,
            Decimal("1.5"),
            "a",
            None,
            5,
            12,
            Decimal(515),
            2.4,
            3.46875,
            dt.datetime(2024, 4, 10, 12, tzinfo=UTC),
            2,
            3,
            1,
        ],
    )


@check
def description_of_empty_result() -> None:
    cur = connect().execute(
        "select name, amount from accept_shop.customers, accept_shop.orders where false"
    )
    eq([c.type_display for c in present(cur.description)], ["varchar(40)", "numeric(12,2)"])


@check
def sqlstates() -> None:
    conn = connect()
    conn.execute(
        "create table accept_scratch.strict (id int primary key, code varchar(2) not null)"
    )
    conn.execute("insert into accept_scratch.strict values (1, 'a')")
    want = {
        "selec 1": "42601",
        "select * from accept_shop.nope": "42P01",
        "select nope from accept_shop.orders": "42703",
        "select nope(1)": "42883",
        "select 'x'::int": "22P02",
        "select 2147483647 + 1": "22003",
        "create table accept_scratch.strict (x int)": "42P07",
        "insert into accept_scratch.strict values (1, 'b')": "23505",
        "insert into accept_scratch.strict values (2, null)": "23502",
        "insert into accept_scratch.strict values (2, 'abc')": "22001",
    }
    for query, state in want.items():
        try:
            got = conn.execute(query).statusmessage
        except psycopg.Error as e:
            got = e.sqlstate
        eq((query, got), (query, state))


@check
def transactions() -> None:
    writer, reader = connect(autocommit=False), connect()
    reader.execute("create table accept_scratch.tx (x int)")

    def seen(conn: psycopg.Connection[Any]) -> list[int]:
        return [x for (x,) in conn.execute("select x from accept_scratch.tx order by x")]

    writer.execute("insert into accept_scratch.tx values (1)")
    eq([writer.info.transaction_status.name, seen(writer), seen(reader)], ["INTRANS", [1], []])
    writer.commit()
    writer.execute("delete from accept_scratch.tx")
    with raises(errors.DivisionByZero):
        writer.execute("select 1 / 0")
    eq(writer.info.transaction_status.name, "INERROR")
    writer.rollback()
    eq([writer.info.transaction_status.name, seen(reader)], ["IDLE", [1]])


@check
def savepoints() -> None:
    conn = connect()
    conn.execute("create table accept_scratch.sp (x int)")
    with conn.transaction():
        conn.execute("insert into accept_scratch.sp values (1)")
        with raises(errors.DivisionByZero), conn.transaction():
            conn.execute("insert into accept_scratch.sp values (2)")
            conn.execute("select 1 / 0")
        conn.execute("insert into accept_scratch.sp values (3)")
    eq(conn.execute("select x from accept_scratch.sp order by x").fetchall(), [(1,), (3,)])


@check
def executemany() -> None:
    cur = connect().cursor()
    cur.execute("create table accept_scratch.many (id int, label text)")
    cur.executemany(
        "insert into accept_scratch.many values (%s, %s)", [(i, f"r{i}") for i in range(200)]
    )
    eq(cur.rowcount, 200)
    eq(
        cur.execute("select count(distinct label), sum(id) from accept_scratch.many").fetchone(),
        (200, 19900),
    )


@check
def pipeline() -> None:
    conn = connect()
    conn.execute("create table accept_scratch.pipe (x int)")
    with conn.pipeline():
        conn.execute("insert into accept_scratch.pipe values (%s)", [1])
        count = conn.execute("select count(*) from accept_scratch.pipe")
    eq(count.fetchone(), (1,))
    with raises(errors.UndefinedTable), conn.pipeline():  # all up to the Sync is undone or skipped
        for table in ["pipe", "nope", "pipe"]:
            conn.execute(f"insert into accept_scratch.{table} values (%s)", [2])
    eq(conn.execute("select x from accept_scratch.pipe").fetchall(), [(1,)])


@check
def prepared_statements() -> None:
    conn = connect(autocommit=False)
    for _ in range(2):  # psycopg sends DEALLOCATE ALL after a rollback
        for customer, want in [(1, 3), (2, 2), (3, 0)]:
            eq(
                conn.execute(
                    "select count(*) from accept_shop.orders where customer_id = %s",
                    [customer],
                    prepare=True,
                ).fetchone(),
                (want,),
            )
        conn.rollback()


@check
def server_side_cursor() -> None:
    with connect(autocommit=False).cursor("big") as cur:
        cur.execute("select g from generate_series(1, 1000) as s(g) where g > %s order by g", [10])
        eq(cur.fetchmany(2), [(11,), (12,)])
        cur.scroll(8)
        eq([g for (g,) in cur], list(range(21, 1001)))


def copy_both_ways(form: str) -> None:
    cur = connect().cursor()
    table, row = f"accept_scratch.copy_{form}", [v for _, _, v in KINDS.values()]
    types = [oid for _, oid, _ in KINDS.values()]
    cur.execute(f"create table {table} as select * from accept_shop.kinds where false")
    with cur.copy(f"copy {table} from stdin (format {form})") as copy:
        copy.set_types(types)
        copy.write_row([Jsonb(v) if isinstance(v, dict) else v for v in row])
        copy.write_row([2] + [None] * 18)
    eq(cur.rowcount, 2)
    with cur.copy(f"copy (select * from {table} order by id) to stdout (format {form})") as copy:
        copy.set_types(types)
        eq(list(copy.rows()), [row, [2] + [None] * 18])


check(partial(copy_both_ways, "text"), "copy_text")
check(partial(copy_both_ways, "binary"), "copy_binary")


@check
def copy_abandoned_by_client() -> None:
    cur = connect().cursor()
    cur.execute("create table accept_scratch.abandoned (x int)")
    with raises(KeyError), cur.copy("copy accept_scratch.abandoned from stdin") as copy:
        copy.write("1\n2\n")
        raise KeyError
    eq(cur.execute("select count(*) from accept_scratch.abandoned").fetchone(), (0,))


@check
def cancel() -> None:
    conn = connect()
    threading.Timer(1, conn.cancel_safe).start()
    with raises(errors.QueryCanceled):
        conn.execute(SLOW)
    eq(conn.execute("select 1").fetchone(), (1,))


@check
def statement_timeout() -> None:
    conn = connect()
    conn.execute("set statement_timeout = '300ms'")
    with raises(errors.QueryCanceled):
        conn.execute(SLOW)
    conn.execute("reset statement_timeout")
    eq(conn.execute("show statement_timeout").fetchone(), ("0",))
