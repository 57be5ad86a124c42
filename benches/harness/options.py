"""The command line."""

import argparse
import os
from dataclasses import dataclass
from pathlib import Path

from .nodes import NODES_MAX
from .suite import DISTRIBUTIONS


@dataclass(frozen=True)
class Options:
    suite: str
    scale: float
    queries: set[int] | None
    runs: int
    check_only: bool
    explain: bool
    distribution: str
    shuffle: bool
    seed: int
    restart: bool
    encrypted: bool
    nodes: int
    storage: Path | None
    clients: set[int] | None
    memory_limit: str
    chart: Path | None
    timeout: float
    existing: bool
    keep: Path | None
    no_load: bool
    reload_duckdb: bool
    binary: Path | None
    generator: Path | None


def numbers(text: str) -> set[int]:
    ranges = [[int(end) for end in part.split("-")] for part in text.split(",")]
    return {number for ends in ranges for number in range(ends[0], ends[-1] + 1)}


def parse() -> Options:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description="Loads a benchmark into Threescore and DuckDB, checks Threescore's answers, "
        "and compares the times. Exits with 1 if an answer is wrong.",
    )
    add = parser.add_argument

    def flag(name: str, meaning: str) -> None:
        add(name, action="store_true", help=meaning)

    add("suite", choices=["tpch", "tpcds"])
    add("--scale", type=float, default=1, help="about a gigabyte each (default: 1)")
    add("--queries", type=numbers, metavar="LIST", help="such as 1,3,10-12 (default: all)")
    add("--runs", type=int, default=3, help="timed runs; the best counts (default: 3)")
    flag("--check-only", "check the answers, and time nothing")
    flag("--explain", "print each query's EXPLAIN ANALYZE")
    add(
        "--distribution",
        choices=["default", *DISTRIBUTIONS, "mixed"],
        default="default",
        help="of every table; by default large ones are hashed and small ones replicated",
    )
    flag("--shuffle", "put every FROM list in a random order")
    add("--seed", type=int, default=0, help="for --shuffle and --distribution mixed")
    flag("--restart", "restart both at the end, then check the answers again and time first runs")
    flag("--encrypted", "turn the database's encryption on before the queries")
    add(
        "--nodes",
        type=int,
        default=0,
        choices=range(NODES_MAX + 1),
        help="run every query on so many compute processes",
    )
    add("--storage", type=Path, metavar="FILE", help="[cluster] settings that name their storage")
    add("--clients", type=numbers, metavar="LIST", help="measure throughput with so many at once")
    add("--memory-limit", default="8GiB", metavar="SIZE", help="the server's (default: 8GiB)")
    add("--chart", type=Path, metavar="FILE", help="draw each query's ratio as SVG")
    add("--timeout", type=float, default=300, metavar="SECONDS", help="for one query")
    flag("--existing", "use the server that PG* names; replaces its schema benchmark_SUITE")
    add("--keep", type=Path, metavar="DIR", help="keep the server's data and log here")
    flag("--no-load", "use the tables of an earlier run with --keep or --existing")
    flag("--reload-duckdb", "load DuckDB again, instead of reusing its file and load time")
    add("--binary", type=Path, metavar="PATH", help="the server, instead of building it")
    add("--generator", type=Path, metavar="PATH", help="threescore-generate, likewise")
    options = Options(**vars(parser.parse_args()))

    if options.scale <= 0 or options.runs < 1:
        parser.error("--scale and --runs must be greater than zero")
    if options.existing and (
        options.restart or options.keep or options.binary or options.encrypted or options.nodes
    ):
        parser.error(
            "--restart, --keep, --binary, --encrypted and --nodes cannot go with --existing"
        )
    if options.existing and not os.environ.get("PGHOST"):
        parser.error("--existing needs PGHOST")
    if options.no_load and not (options.existing or options.keep):
        parser.error("--no-load needs --keep or --existing")
    return options
