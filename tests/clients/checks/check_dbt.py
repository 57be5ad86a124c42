"""dbt-postgres on the project in dbt_project/. The checks build on one another, in order."""

import json
import shutil
from decimal import Decimal
from pathlib import Path
from typing import Any

import psycopg
from dbt.cli.main import dbtRunner

from harness import Rows, check, eq

SECONDS = 180
shutil.copytree(Path(__file__).with_name("dbt_project"), "project", copy_function=shutil.copyfile)
for folder in [Path("project"), *filter(Path.is_dir, Path("project").rglob("*"))]:
    folder.chmod(0o755)


def dbt(*args: str, status: str = "success") -> list[Any]:
    done = dbtRunner().invoke(
        [*args, "--project-dir", "project", "--profiles-dir", "project", "--log-level", "none"]
    )
    if done.exception:
        raise done.exception
    results = getattr(done.result, "results", [])
    assert all(r.status == status for r in results), [
        r.message for r in results if r.status != status
    ]
    return results


def sql(query: str) -> Rows:
    with psycopg.connect() as conn:
        cur = conn.execute(query)
        return cur.fetchall() if cur.description else []


@check
def seed() -> None:
    for _ in range(2):  # the second run truncates and reloads
        dbt("seed")
    eq(
        sql("select * from accept_dbt.vat order by 1"),
        [("GB", Decimal("0.20"), False), ("SE", Decimal("0.25"), True)],
    )


@check
def view() -> None:
    dbt("run", "-s", "stg_orders")
    eq(sql("select count(*), sum(amount) from accept_dbt.stg_orders"), [(5, Decimal("119.90"))])


@check
def table() -> None:
    dbt("run", "-s", "vat_due")
    eq(
        sql("select * from accept_dbt.vat_due order by 1"),
        [("GB", Decimal("23.98")), ("SE", Decimal("0.00"))],
    )


@check
def incremental() -> None:
    dbt("run", "-s", "order_facts")
    sql(
        "update accept_shop.orders set qty = 30 where id = 105;"
        "insert into accept_shop.orders values (106, 2, '2024-04-11 08:00+00', 'paid', 4, 40, 1)"
    )
    dbt("run", "-s", "order_facts")
    eq(
        sql("select id, qty, first_load from accept_dbt.order_facts where id >= 104 order by id"),
        [(104, 1, True), (105, 30, False), (106, 4, False)],
    )


@check
def rebuild() -> None:
    """Each model is built under another name, swapped in by renames, and the old one dropped, in a transaction."""
    eq(len(dbt("run", "--full-refresh")), 3)
    eq(sql("select due from accept_dbt.vat_due where country = 'SE'"), [(Decimal("10.00"),)])
    eq(
        sql(
            "select table_name from information_schema.tables where table_schema = 'accept_dbt' order by 1"
        ),
        [("order_facts",), ("stg_orders",), ("vat",), ("vat_due",)],
    )


@check
def test() -> None:
    eq(len(dbt("test", "--exclude", "tag:must_fail", status="pass")), 4)
    eq([r.failures for r in dbt("test", "-s", "tag:must_fail", status="fail")], [1])


@check
def docs_generate() -> None:
    dbt("docs", "generate")
    nodes = json.loads(Path("project/target/catalog.json").read_text())["nodes"]
    eq(nodes["model.shop.stg_orders"]["metadata"]["type"], "VIEW")
    due = nodes["model.shop.vat_due"]
    eq([due["metadata"]["type"], due["metadata"]["comment"]], ["BASE TABLE", "VAT by country"])
    eq(
        [(c["name"], c["type"], c["comment"]) for c in due["columns"].values()],
        [("country", "character(2)", None), ("due", "numeric(12,2)", "In euros")],
    )
