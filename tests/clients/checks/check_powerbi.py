"""A STAND-IN for Power BI's PostgreSQL connector (Npgsql 4.0), not Power BI itself.

Our own queries, needing what its type loading, navigator and DirectQuery need, sent the way it
sends them: TLS 1.2, SCRAM without channel binding, the extended protocol, binary results.
"""

import datetime as dt
import socket
import ssl
import struct
from decimal import Decimal
from typing import Any

import psycopg

from harness import HOST, KINDS, PORT, Rows, check, eq, matches, present, raises


def connect() -> psycopg.Connection[Any]:
    return psycopg.connect(
        autocommit=True, ssl_max_protocol_version="TLSv1.2", channel_binding="disable"
    )


def rows(query: str) -> Rows:
    return connect().execute(query, binary=True).fetchall()


def handshake(context: ssl.SSLContext) -> bytes | None:
    with socket.create_connection((HOST, int(PORT)), 10) as plain:
        plain.sendall(struct.pack("!ii", 8, 80877103))  # SSLRequest
        eq(plain.recv(1), b"S")
        with context.wrap_socket(plain, server_hostname=HOST) as tls:
            return tls.getpeercert(binary_form=True)


@check
def certificate_verifies_once_imported() -> None:
    """The connector verifies the certificate. Importing it must be enough, so it has to name PGHOST."""
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    strict = ssl.create_default_context(cadata=handshake(trusting))
    strict.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
    handshake(strict)


@check
def type_loading() -> None:
    """Three queries before one Sync, read as text. A column whose type is not found here cannot be read."""
    conn = connect()
    with conn.pipeline():
        types = conn.execute("""/*** every type with a binary form ***/\r
            select ty.oid, ty.typname, nspname, case proname when 'array_recv' then 'a' else ty.typtype end as type,
                   case when proname = 'array_recv' then ty.typelem when ty.typtype = 'r' then rngsubtype else 0 end as inner_oid,
                   ty.typbasetype, case when proname in ('oidvectorrecv', 'array_recv') then 1 else 0 end as late
            from pg_proc join pg_type ty on ty.typreceive = pg_proc.oid  /* a regproc against an oid */
            join pg_namespace on pg_namespace.oid = ty.typnamespace
            left join pg_range on rngtypid = ty.oid
            left join pg_type item on item.oid = ty.typelem
            left join pg_class rel on rel.oid = ty.typrelid
            where rel.relkind = 'c' or ty.typname in ('void', 'record') or coalesce(item.typtype, ty.typtype) in ('b', 'd', 'e', 'r')
            order by late""")
        fields = conn.execute("""select attname, atttypid from pg_attribute join pg_type on typrelid = attrelid
            join pg_class on pg_class.oid = attrelid where relkind = 'c' and not attisdropped and attnum > 0""")
        labels = conn.execute(
            "select enumlabel from pg_type t join pg_enum on enumtypid = t.oid order by enumsortorder"
        )
    found = {oid: rest for oid, *rest in types}
    for name, oid, _ in [
        *KINDS.values(),
        ("name", 19, 0),
        ("oid", 26, 0),
        ("char", 18, 0),
        ("bpchar", 1042, 0),
    ]:
        array = name.endswith("[]")
        eq(
            found[oid][:3],
            ["_" + name[:-2] if array else name, "pg_catalog", "a" if array else "b"],
        )
    eq([found[1007][3], found[23][3]], [23, 0])
    fields.fetchall(), labels.fetchall()


@check
def server_probe() -> None:
    matches(rows("select version()")[0][0], r"^PostgreSQL \d+\.\d+")
    eq(rows("select cs.CHARACTER_SET_NAME from INFORMATION_SCHEMA.character_sets cs"), [("UTF8",)])


@check
def pool_reset() -> None:
    conn = connect()
    conn.execute("set search_path = accept_shop; create temp table left_over (x int)")
    eq(conn.execute("DISCARD ALL").statusmessage, "DISCARD ALL")
    eq(conn.execute("select current_schema()").fetchone(), ("public",))
    with raises(psycopg.errors.UndefinedTable):
        conn.execute("select * from left_over")


@check
def navigator_tables() -> None:
    eq(
        rows("""select TABLE_NAME, TABLE_TYPE from INFORMATION_SCHEMA.tables
        where TABLE_SCHEMA in ('accept_shop') order by TABLE_TYPE, TABLE_NAME"""),
        [
            *[(t, "BASE TABLE") for t in ["Order Notes", "customers", "kinds", "orders"]],
            ("revenue", "VIEW"),
        ],
    )


@check
def navigator_columns() -> None:
    cur = connect().execute(
        """select ORDINAL_POSITION, COLUMN_NAME, IS_NULLABLE,
            case when DATA_TYPE like '%zone' then DATA_TYPE || '!' else DATA_TYPE end as DATA_TYPE
        from INFORMATION_SCHEMA.columns where TABLE_NAME = 'orders' and TABLE_SCHEMA = 'accept_shop'
        order by TABLE_NAME, ORDINAL_POSITION""",
        binary=True,
    )
    eq([present(cur.description)[0].type_code, present(cur.description)[3].name], [23, "data_type"])
    eq(
        cur.fetchall(),
        [
            (1, "id", "NO", "bigint"),
            (2, "customer_id", "NO", "integer"),
            (3, "placed_at", "NO", "timestamp with time zone!"),
            (4, "status", "NO", "text"),
            (5, "qty", "YES", "smallint"),
            (6, "amount", "YES", "numeric"),
            (7, "weight", "YES", "double precision"),
        ],
    )


@check
def navigator_keys() -> None:
    eq(
        rows("""select tc.CONSTRAINT_NAME || '/' || tc.CONSTRAINT_TYPE as LABEL, k.COLUMN_NAME, k.ORDINAL_POSITION
        from INFORMATION_SCHEMA.key_column_usage k inner join INFORMATION_SCHEMA.table_constraints tc
          on k.TABLE_NAME = tc.TABLE_NAME and k.CONSTRAINT_NAME = tc.CONSTRAINT_NAME and k.CONSTRAINT_SCHEMA = tc.CONSTRAINT_SCHEMA
        where k.TABLE_SCHEMA = 'accept_shop' and k.TABLE_NAME = 'Order Notes'
        order by tc.CONSTRAINT_NAME || '/' || tc.CONSTRAINT_TYPE, k.TABLE_NAME, k.ORDINAL_POSITION"""),
        [
            ("Order Notes_pkey/PRIMARY KEY", "Order Id", 1),
            ("Order Notes_pkey/PRIMARY KEY", "Line", 2),
        ],
    )


@check
def navigator_relationships() -> None:
    eq(
        rows("""select parent.TABLE_NAME || '>' || child.TABLE_NAME as LINK, parent.COLUMN_NAME, child.COLUMN_NAME
        from INFORMATION_SCHEMA.KEY_COLUMN_USAGE child
        join (select distinct constraint_catalog, constraint_name, unique_constraint_name, constraint_schema, unique_constraint_schema
              from INFORMATION_SCHEMA.REFERENTIAL_CONSTRAINTS) rc
          on child.CONSTRAINT_NAME = rc.CONSTRAINT_NAME and child.CONSTRAINT_SCHEMA = rc.CONSTRAINT_SCHEMA
        join INFORMATION_SCHEMA.KEY_COLUMN_USAGE parent
          on parent.CONSTRAINT_NAME = rc.UNIQUE_CONSTRAINT_NAME and parent.CONSTRAINT_SCHEMA = rc.UNIQUE_CONSTRAINT_SCHEMA
        where child.TABLE_SCHEMA = 'accept_shop' order by LINK, child.ORDINAL_POSITION"""),
        [],
    )


@check
def import_every_type() -> None:
    columns = ", ".join(f'"$Table"."{c}" as "{c}"' for c in KINDS)
    eq(
        rows(
            f'select {columns} from "accept_shop"."kinds" "$Table" order by "$Table"."id" limit 4096'
        ),
        [[v for _, _, v in KINDS.values()], [2] + [None] * 18],
    )


@check
def directquery_measures() -> None:
    eq(
        rows("""select "_"."status", "_"."m1", "_"."m2", "_"."m3" from (
          select "rows"."status" as "status", sum(cast("rows"."qty" as decimal)) as "m1", sum("rows"."amount") as "m2",
                 count(distinct("rows"."weight")) + max(case when "rows"."weight" is null then 1 else 0 end) as "m3"
          from (select "_"."status", "_"."qty", "_"."amount", "_"."weight" from "accept_shop"."orders" "_"
                where "_"."placed_at" >= date '2024-03-01' and "_"."placed_at" < timestamp '2024-03-02 00:00:00') "rows"
          group by "status") "_"
        where not "_"."m1" is null or not "_"."m2" is null order by 1 limit 1000001"""),
        [("new", Decimal(5), Decimal("7.35"), 1), ("paid", Decimal(3), Decimal("119.90"), 2)],
    )


@check
def directquery_join_that_matches_nulls() -> None:
    eq(
        rows("""select "$Outer"."name", count(1) from "accept_shop"."customers" "$Outer"
        left outer join "accept_shop"."customers" "$Inner" on ("$Inner"."country" = "$Outer"."country"
          or "$Inner"."country" is null and "$Outer"."country" is null)
        where "$Inner"."id" is not null group by "$Outer"."name" order by "$Outer"."name" desc"""),
        [("O'Hara", 1), ("Björn", 1), ("Ada", 1)],
    )


@check
def directquery_top_n() -> None:
    eq(
        rows("""select "_"."id" from (
          select "_"."id", case when "_"."amount" is null then 0 else "_"."amount" end as "k0",
                 case when "_"."amount" is null then 0 else 1 end as "k1" from "accept_shop"."orders" "_") "_"
        order by "_"."k0" desc, "_"."k1" desc, "_"."id" limit 4"""),
        [(102,), (101,), (103,), (105,)],
    )


@check
def directquery_dates_and_text() -> None:
    eq(
        rows("""select cast(extract(year from "_"."joined") as integer), cast(date_trunc('month', "_"."joined") as date),
          date '2023-06-11' - "_"."joined", cast("_"."joined" as timestamp) + interval '1 day' * 2,
          position('ö' in "_"."name"), substring("_"."name" from 2 for 3), cast("_"."id" as varchar) || '-' || upper("_"."country")
        from "accept_shop"."customers" "_" where "_"."vip" = false and "_"."country" in ('SE', 'NO')"""),
        [(2023, dt.date(2023, 6, 1), 10, dt.datetime(2023, 6, 3), 3, "jör", "2-SE")],
    )


@check
def directquery_decimals_fit_dotnet() -> None:
    """A .NET decimal holds 28 digits, so averages and ratios must come with a modest number of them."""
    [row] = rows(
        "select avg(amount), sum(amount) / count(amount), sum(cast(qty as decimal)) / 7 from accept_shop.orders"
    )
    eq([round(v, 4) for v in row], [Decimal("29.9750"), Decimal("29.9750"), Decimal("1.7143")])
    assert all(len(v.as_tuple().digits) <= 28 for v in row), row
