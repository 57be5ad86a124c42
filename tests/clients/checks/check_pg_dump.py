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


@check
def every_kind_of_object_survives() -> None:
    """The views were made under a search path, over tables that have changed since."""
    program(
        *PSQL,
        stdin="""set search_path = accept_scratch;
        create sequence ticket start 10 increment 5;
        create table item (id serial primary key, junk int, code char(3) default 'ab' unique,
            qty int default nextval('ticket') check (qty between 1 and 99), note text);
        alter table item drop column junk;
        create table line (id int generated always as identity, item int references item,
            twice int generated always as (item * 2) stored, "Note" text check ("Note" <> ''));
        create index on line (item desc, lower("Note"), (item + 1)) where item > 0;
        create view whole (a, b) as with item as (select * from item) select id, note from item;
        create view joined as select * from whole join line on line.item = a;
        alter table item rename to goods;
        alter table goods rename note to remark;
        alter table line add column a int;
        comment on constraint item_pkey on goods is 'It''s the key';
        insert into goods (remark) values ('first');
        insert into line (item) values (1);""",
    )
    dump = ["pg_dump", "-w", "--schema", "accept_scratch"]
    script = program(*dump).stdout
    program(*PSQL, "-c", "drop schema accept_scratch cascade")
    program(*PSQL, stdin=script)
    eq(*(re.sub(r"(?m)^\\(un)?restrict .*", "", text) for text in [program(*dump).stdout, script]))
    after = program(
        *PSQL,
        stdin="""set search_path = accept_scratch;
        insert into goods (code) values ('cd') returning id, qty;
        insert into line (item) values (2) returning id, twice;
        select * from joined order by a""",
    )
    eq(after.stdout.splitlines(), ["2|15", "2|4", "1|first|1|1|2|", "2||2|2|4|"])
