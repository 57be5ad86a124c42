"""psqlODBC through pyodbc: the ODBC route of Power BI, Excel and Tableau."""

import datetime as dt
import glob
from decimal import Decimal
from typing import Any

import pyodbc

from harness import (
    DATABASE,
    HOME,
    HOST,
    KINDS,
    PASSWORD,
    PORT,
    REVENUE,
    USER,
    Rows,
    check,
    eq,
    raises,
)

[DRIVER] = glob.glob(f"{HOME}/debian/usr/lib/*/odbc/psqlodbcw.so")
pyodbc.pooling = False


def cursor(autocommit: bool = True, **options: Any) -> pyodbc.Cursor:
    password = "{" + PASSWORD.replace("}", "}}") + "}"
    return pyodbc.connect(
        driver=DRIVER,
        server=HOST,
        port=PORT,
        database=DATABASE,
        uid=USER,
        pwd=password,
        sslmode="require",
        BoolsAsChar=0,
        autocommit=autocommit,
        **options,
    ).cursor()


def rows(cur: pyodbc.Cursor) -> Rows:
    return [tuple(r) for r in cur.fetchall()]


@check
def connects() -> None:
    cur = cursor()
    eq(cur.connection.getinfo(pyodbc.SQL_DBMS_NAME), "PostgreSQL")
    eq(cur.connection.getinfo(pyodbc.SQL_MAX_COLUMN_NAME_LEN), 63)
    eq(rows(cur.execute("select * from accept_shop.revenue order by name")), REVENUE)


@check
def SQLTables() -> None:
    eq(
        sorted((r.table_name, r.table_type) for r in cursor().tables(schema="accept_shop")),
        [
            ("Order Notes", "TABLE"),
            ("customers", "TABLE"),
            ("kinds", "TABLE"),
            ("orders", "TABLE"),
            ("revenue", "VIEW"),
        ],
    )


@check
def SQLColumns() -> None:
    columns = cursor().columns("orders", schema="accept_shop").fetchall()
    eq(
        [(r.column_name, r.type_name, r.nullable) for r in columns],
        [
            ("id", "int8", 0),
            ("customer_id", "int4", 0),
            ("placed_at", "timestamptz", 0),
            ("status", "text", 0),
            ("qty", "int2", 1),
            ("amount", "numeric", 1),
            ("weight", "float8", 1),
        ],
    )
    eq([columns[5].column_size, columns[5].decimal_digits], [12, 2])


@check
def SQLPrimaryKeys_and_SQLForeignKeys() -> None:
    cur = cursor()
    eq(
        [(r.column_name, r.key_seq) for r in cur.primaryKeys("Order Notes", schema="accept_shop")],
        [("Order Id", 1), ("Line", 2)],
    )
    eq(rows(cur.foreignKeys(foreignTable="orders", foreignSchema="accept_shop")), [])


@check
def SQLStatistics() -> None:
    eq(
        [
            (r.index_name, r.column_name, r.non_unique)
            for r in cursor().statistics("orders", schema="accept_shop")
            if r.index_name
        ],
        [("orders_pkey", "id", 0), ("orders_placed_idx", "placed_at", 1)],
    )


@check
def reads_types() -> None:
    names = ["id", "b", "i2", "i8", "f4", "f8", "n", "t", "vc", "bin", "d", "ts"]
    cur = cursor().execute(f"select {', '.join(names)} from accept_shop.kinds order by id")
    eq(
        [d[1] for d in cur.description],
        [bytearray if n == "bin" else type(KINDS[n][2]) for n in names],
    )
    eq(rows(cur), [[KINDS[n][2] for n in names], [2] + [None] * 11])


@check
def parameters_and_array_binding() -> None:
    cur = cursor()
    cur.execute(
        "create table accept_scratch.p (id int, ok boolean, price numeric(8,2), label varchar(20), day date, at timestamp)"
    )
    data: Rows = [
        (i, True, Decimal("1.50"), "é'☃", dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 2, 3, 4))
        for i in range(4)
    ]
    data.append((4, None, None, None, None, None))
    cur.executemany("insert into accept_scratch.p values (?, ?, ?, ?, ?, ?)", data)
    cur.fast_executemany = True
    cur.executemany(
        "insert into accept_scratch.p (id, label) values (?, ?)", [(i, "x") for i in range(10, 30)]
    )
    eq(rows(cur.execute("select * from accept_scratch.p where id < ? order by id", 10)), data)
    eq(cur.execute("delete from accept_scratch.p where label = ?", "x").rowcount, 20)


@check
def escape_sequences() -> None:
    eq(
        rows(
            cursor().execute("""select {fn ucase(status)}, {fn ifnull(weight, 0)}, cast({fn year(placed_at)} as int)
        from accept_shop.orders where placed_at between {ts '2024-03-01 10:00:00'} and {d '2024-03-02'}""")
        ),
        [("NEW", 0.0, 2024)],
    )


@check
def declare_fetch() -> None:
    """With UseDeclareFetch the driver wraps each query in DECLARE ... CURSOR WITH HOLD."""
    cur = cursor(UseDeclareFetch=1, Fetch=100).execute(
        "select g from generate_series(1, 350) as s(g) order by g"
    )
    eq([g for (g,) in cur], list(range(1, 351)))


@check
def error_inside_transaction() -> None:
    """By default the driver puts a savepoint around each statement, so one error does not end the transaction."""
    cursor().execute("create table accept_scratch.tx (x int)")
    cur = cursor(autocommit=False)
    cur.execute("insert into accept_scratch.tx values (1)")
    with raises(pyodbc.DataError):
        cur.execute("select 1 / 0")
    cur.execute("insert into accept_scratch.tx values (2)")
    cur.commit()
    eq(rows(cursor().execute("select x from accept_scratch.tx order by x")), [(1,), (2,)])
