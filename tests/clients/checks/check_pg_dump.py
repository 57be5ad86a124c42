"""pg_dump and pg_restore of one small schema. pg_dump refuses a server newer than itself."""

import re

from harness import check, eq, matches, program

DUMP = ["pg_dump", "-w", "--schema", "accept_shop"]
PSQL = ["psql", "-XwAtq", "-vON_ERROR_STOP=1"]


def contents() -> str:
    return program(
        *PSQL,
        stdin=r"""set search_path = accept_shop;
        select * from customers order by 1; select * from orders order by 1; select * from kinds order by 1;
        select * from "Order Notes" order by 1, 2; select * from revenue order by 1;
        select obj_description('orders'::regclass, 'pg_class');
        select indexname from pg_indexes where schemaname = 'accept_shop' order by 1;
        select table_name, column_name, data_type, is_nullable, column_default from information_schema.columns
        where table_schema = 'accept_shop' order by 1, ordinal_position""",
    ).stdout


@check
def schema_only() -> None:
    text = re.sub(r"\s+", " ", program(*DUMP, "--schema-only").stdout)
    for part in [
        "CREATE TABLE accept_shop.customers ( id integer NOT NULL, name character varying(40) NOT NULL, "
        "country character(2), vip boolean DEFAULT false NOT NULL, joined date );",
        'ADD CONSTRAINT "Order Notes_pkey" PRIMARY KEY ("Order Id", "Line");',
        "CREATE VIEW accept_shop.revenue AS",
        "CREATE INDEX orders_placed_idx ON accept_shop.orders",
        "COMMENT ON COLUMN accept_shop.orders.amount IS 'Gross, in euros';",
    ]:
        assert part in text, f"the dump lacks {part}"


@check
def data_as_copy() -> None:
    text = program(*DUMP, "--data-only").stdout
    matches(text, r"^COPY accept_shop.customers \(id, name, country, vip, joined\) FROM stdin;$")
    matches(text, r"^3\tO'Hara\t\\N\tf\t\\N$")


@check
def data_as_inserts() -> None:
    matches(
        program(*DUMP, "--data-only", "--inserts").stdout,
        r"^INSERT INTO accept_shop.customers VALUES \(3, 'O''Hara', NULL, false, NULL\);$",
    )


@check
def plain_dump_restores() -> None:
    before, script = contents(), program(*DUMP).stdout
    program(*PSQL, "-c", "drop schema accept_shop cascade")
    program(*PSQL, stdin=script)
    eq(contents(), before)


@check
def custom_dump_restores_in_one_transaction() -> None:
    before = contents()
    program(*DUMP, "--format=custom", "--file=shop.dump")
    program(
        "pg_restore",
        "-w",
        "--dbname=postgresql://",
        "--clean",
        "--if-exists",
        "--single-transaction",
        "shop.dump",
    )
    eq(contents(), before)
