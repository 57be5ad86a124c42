"""psql: the simple query protocol, and the catalog queries behind the backslash commands."""

import csv
import io
from pathlib import Path
from subprocess import CompletedProcess

from harness import DATABASE, USER, Rows, check, eq, matches, program


def psql(script: str, *flags: str, ok: bool = True) -> CompletedProcess[str]:
    return program(
        "psql", "-Xw", *(["-vON_ERROR_STOP=1"] if ok else []), *flags, stdin=script, ok=ok
    )


def lines(script: str) -> list[str]:
    return psql(script, "-At").stdout.splitlines()


def table(command: str, *columns: str) -> Rows:
    rows = csv.DictReader(io.StringIO(psql(command, "--csv").stdout))
    return [tuple(row[c] for c in columns) for row in rows]


@check
def connects_over_tls() -> None:
    matches(psql(r"\conninfo").stdout, r"TLSv1\.[23]")
    eq(
        lines("select current_user, session_user, current_database()"),
        [f"{USER}|{USER}|{DATABASE}"],
    )


@check
def list_databases() -> None:
    assert (DATABASE, "UTF8") in table(r"\l", "Name", "Encoding")


@check
def list_schemas() -> None:
    rows = table(r"\dn", "Name", "Owner")
    assert (
        ("accept_shop", USER) in rows and "public" in dict(rows) and "pg_catalog" not in dict(rows)
    ), rows


@check
def list_tables() -> None:
    eq(
        table(r"\dt accept_shop.*", "Name", "Type", "Owner"),
        [(name, "table", USER) for name in ["Order Notes", "customers", "kinds", "orders"]],
    )


@check
def list_tables_follows_search_path() -> None:
    assert "accept_shop" not in psql(r"\dt").stdout
    matches(
        psql("set search_path = accept_shop;\n\\dt", "-At").stdout, r"^accept_shop\|orders\|table\|"
    )


@check
def list_tables_verbose() -> None:
    [(persistence, size, comment)] = table(
        r"\dt+ accept_shop.orders", "Persistence", "Size", "Description"
    )
    eq([persistence, comment], ["permanent", "One row per order"])
    matches(size, r"^\d+ (bytes|kB|MB)$")


@check
def describe_table() -> None:
    eq(
        table(r"\d accept_shop.customers", "Column", "Type", "Nullable", "Default"),
        [
            ("id", "integer", "not null", ""),
            ("name", "character varying(40)", "not null", ""),
            ("country", "character(2)", "", ""),
            ("vip", "boolean", "not null", "false"),
            ("joined", "date", "", ""),
        ],
    )


@check
def describe_table_every_type() -> None:
    eq(
        [t for (t,) in table(r"\d accept_shop.kinds", "Type")],
        [
            "integer",
            "boolean",
            "smallint",
            "bigint",
            "real",
            "double precision",
            "numeric(18,4)",
            "text",
            "character varying(10)",
            "bytea",
            "date",
            "time without time zone",
            "timestamp without time zone",
            "timestamp with time zone",
            "interval",
            "uuid",
            "jsonb",
            "integer[]",
            "text[]",
        ],
    )


@check
def describe_table_verbose() -> None:
    text = psql(r"\d+ accept_shop.orders").stdout
    matches(text, r"^ amount +\| numeric\(12,2\) .*\| Gross, in euros$")
    matches(text, r"^ status +\| text .*\| not null \| 'new'(::text)? ")
    matches(text, r'"orders_pkey" PRIMARY KEY, \w+ \(id\)')
    matches(text, r'"orders_placed_idx" \w+ \(placed_at\)')


@check
def describe_quoted_names() -> None:
    matches(
        psql(r'\d accept_shop."Order Notes"').stdout, r'PRIMARY KEY, \w+ \("Order Id", "Line"\)'
    )


@check
def views() -> None:
    eq(table(r"\dv accept_shop.*", "Name", "Type"), [("revenue", "view")])
    eq(
        table(r"\d accept_shop.revenue", "Column", "Type")[:2],
        [("name", "character varying(40)"), ("orders", "bigint")],
    )
    matches(
        psql(r"\d+ accept_shop.revenue").stdout,
        r"(?is)View definition:.*left (outer )?join.*group by",
    )


@check
def list_indexes() -> None:
    eq(
        table(r"\di accept_shop.orders*", "Name", "Type", "Table"),
        [("orders_pkey", "index", "orders"), ("orders_placed_idx", "index", "orders")],
    )


@check
def list_roles() -> None:
    assert (USER,) in table(r"\du", "Role name")


@check
def list_functions() -> None:
    eq(table(r"\df accept_shop.*", "Name"), [])
    assert ("upper", "text", "text") in table(
        r"\df pg_catalog.upper", "Name", "Result data type", "Argument data types"
    )


DESCRIBE_COMMANDS = """
    d da dA dAc dAf dAo dAp db dc dconfig dC dd dD ddp dE des det deu dew df dfa dfn dfp dft dfw
    dF dFd dFp dFt dg di dl dL dm dn do dO dp dP drds dRp dRs ds dt dT du dv dx dX dy l
"""


@check
def every_describe_command() -> None:
    forms = ["", "+", "+ bool_a*"]
    script = "".join(f"\\{name}{form}\n" for name in DESCRIBE_COMMANDS.split() for form in forms)
    errors = psql(script, ok=False).stderr
    assert "ERROR" not in errors and "invalid command" not in errors, errors


@check
def describe_foreign_key_from_both_ends() -> None:
    text = psql(r"""create table accept_scratch.parent (id serial primary key);
        create table accept_scratch.child (id int references accept_scratch.parent check (id > 0));
        \d accept_scratch.parent*
        \d accept_scratch.child""").stdout
    key = r'"child_id_fkey" FOREIGN KEY \(id\) REFERENCES accept_scratch.parent\(id\)'
    matches(text, rf"Referenced by:\n.* {key}")
    matches(text, rf"Foreign-key constraints:\n +{key}")
    matches(text, r'"child_id_check" CHECK \(id > 0\)')
    matches(text, r"^Owned by: accept_scratch.parent.id$")


@check
def text_form_of_every_type() -> None:
    eq(
        lines("select * from accept_shop.kinds order by id"),
        [
            r"1|t|-32768|9007199254740993|1.5|0.1|12345678901234.5670|naïve ☃|abc|\x00ff10|2024-02-29|13:14:15.5|"
            "2024-02-29 13:14:15.123456|2024-02-29 11:14:15.123456+00|3 days 04:05:06|"
            '6f1c2a34-5b6d-4e7f-8a90-b1c2d3e4f506|{"k": [1, null]}|{1,NULL,3}|{a,"b c"}',
            "2" + "|" * 18,
        ],
    )


@check
def copy_csv_both_ways() -> None:
    data = 'id,label,price\n1,"a,""b""",1.50\n2,,\n3,"",0.00\n4,"two\nlines é",-2.25\n'
    Path("in.csv").write_text(data)
    eq(
        lines(r"""create table accept_scratch.csv (id int, label text, price numeric(6,2));
        \copy accept_scratch.csv from 'in.csv' with (format csv, header)
        select id from accept_scratch.csv where label is null;
        \copy (select * from accept_scratch.csv order by id) to 'out.csv' csv header
        """),
        ["CREATE TABLE", "COPY 4", "2", "COPY 4"],
    )
    eq(Path("out.csv").read_text(), data)


@check
def copy_text_both_ways() -> None:
    data = "1\ttab\\there\\\\\n2\t\\N\n"
    Path("in.tsv").write_text(data)
    psql(r"""create table accept_scratch.tsv (id int, label text, source text default 'file');
        \copy accept_scratch.tsv (id, label) from 'in.tsv'
        \copy accept_scratch.tsv (id, label) to 'out.tsv'
        """)
    eq(sorted(Path("out.tsv").read_text().splitlines()), data.splitlines())
    eq(
        lines("select length(label), source from accept_scratch.tsv order by id"),
        ["9|file", "|file"],
    )


@check
def copy_with_bad_row_loads_nothing() -> None:
    Path("bad.csv").write_text("1\n2\nthree\n4\n")
    done = psql(
        r"""create table accept_scratch.bad (id int);
        \copy accept_scratch.bad from 'bad.csv' csv
        select count(*) from accept_scratch.bad;""",
        "-Atq",
        "-vVERBOSITY=verbose",
        ok=False,
    )
    matches(done.stderr, r"(?s)22P02.*line 3")
    eq(done.stdout, "0\n")


@check
def multi_statement_results_and_tags() -> None:
    eq(
        psql(
            "",
            "-At",
            "-c",
            """create table accept_scratch.m (x int); insert into accept_scratch.m values (1), (2), (3);
        update accept_scratch.m set x = x * 10 where x > 1; delete from accept_scratch.m where x = 1;
        select sum(x), ';' from accept_scratch.m; truncate accept_scratch.m; drop table accept_scratch.m""",
        ).stdout.splitlines(),
        [
            "CREATE TABLE",
            "INSERT 0 3",
            "UPDATE 2",
            "DELETE 1",
            "50|;",
            "TRUNCATE TABLE",
            "DROP TABLE",
        ],
    )


@check
def multi_statement_is_one_transaction() -> None:
    psql("create table accept_scratch.atomic (x int)")
    eq(
        psql(
            "", "-c", "insert into accept_scratch.atomic values (1); select 1 / 0", ok=False
        ).returncode,
        1,
    )
    eq(lines("select count(*) from accept_scratch.atomic"), ["0"])


@check
def error_position() -> None:
    for query, culprit in [
        ("select 'é' from accept_shop.orders where where", "where"),
        ("select 'é', nope from accept_shop.orders", "nope"),
    ]:
        shown = psql("", "-c", query, ok=False).stderr.splitlines()
        assert shown[1:3] == ["LINE 1: " + query, " " * (8 + query.rindex(culprit)) + "^"], shown


@check
def failed_transaction() -> None:
    done = psql(
        """create table accept_scratch.tx (x int);
        begin; insert into accept_scratch.tx values (1); select 1 / 0; select 1; commit;
        select count(*) from accept_scratch.tx;""",
        "-At",
        "-vVERBOSITY=sqlstate",
        ok=False,
    )
    eq([line.split()[-1] for line in done.stderr.splitlines()], ["22012", "25P02"])
    eq(done.stdout.splitlines(), ["CREATE TABLE", "BEGIN", "INSERT 0 1", "ROLLBACK", "0"])


@check
def session_time_zone() -> None:
    eq(
        lines("""set time zone 'Asia/Kolkata'; show timezone;
        select placed_at, placed_at::date, date_trunc('day', placed_at) from accept_shop.orders where id = 104"""),
        ["SET", "Asia/Kolkata", "2024-03-03 05:00:00+05:30|2024-03-03|2024-03-03 00:00:00+05:30"],
    )


@check
def explain() -> None:
    assert "orders" in psql("explain select sum(amount) from accept_shop.orders").stdout
