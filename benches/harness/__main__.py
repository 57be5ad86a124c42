"""Generates, loads, checks, times and reports."""

import functools
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import psycopg

from . import answers, chart, report, sql_text, throughput
from .answers import Row
from .duck import Duck
from .nodes import Nodes, scaling
from .options import Options, parse
from .suite import CACHE, Query, prepare
from .threescore import Server, Threescore


@functools.cache
def built() -> Path:
    """The folder of the release binaries."""
    script = Path(__file__).parents[2] / "scripts" / "build"
    output = subprocess.run([script], check=True, stdout=subprocess.PIPE, text=True)
    return Path(output.stdout.splitlines()[-1]).parent


def timed(run: Callable[[str], list[Row]], sql: str) -> tuple[list[Row], float]:
    start = time.perf_counter()
    rows = run(sql)
    return rows, time.perf_counter() - start


def check(query: Query, ours: Threescore, duck: Duck) -> report.Timing | None:
    """The times that the query took, if its answer is right. Otherwise prints what is wrong."""
    try:
        rows, seconds = timed(ours.query, query.sql)
    except psycopg.Error as error:
        print(f"query {query.number} FAILED: {error}", flush=True)
        return None
    expected, duckdb_seconds = timed(duck.query, query.sql)
    fault = answers.against_reference(query.sql, rows, expected, duck.query)
    if query.answer:
        fault = answers.against_specification(query.number, rows, query.answer) or fault
    if fault:
        print(f"query {query.number} is WRONG: {fault}", flush=True)
    return None if fault else report.Timing(query.number, seconds, duckdb_seconds)


def measure(query: Query, runs: int, ours: Threescore, duck: Duck) -> report.Timing:
    """Alternates between the two, so that a busy moment on the machine hits both."""
    pairs = [[timed(it.query, query.sql)[1] for it in (ours, duck)] for _ in range(runs)]
    return report.Timing(query.number, *map(min, zip(*pairs, strict=True)))


def run_queries(queries: list[Query], options: Options, ours: Threescore, duck: Duck) -> int:
    """Returns how many were right."""
    right = 0
    timings = []
    for query in queries:
        if not check(query, ours, duck):
            continue
        right += 1
        if not options.check_only:
            timings.append(measure(query, options.runs, ours, duck))
            report.query(timings[-1])
        if options.explain:
            print(*(row[0] for row in ours.query(f"EXPLAIN ANALYZE {query.sql}")), sep="\n")
    if timings:
        report.totals(timings, "warm")
        report.compare("peak memory, queries (MB)", ours.peak_memory(), duck.peak_memory(), 1e6)
        if options.chart:
            title = f"{options.suite.upper().replace('TPC', 'TPC-')}, scale {options.scale:g}"
            options.chart.write_text(chart.draw(title, timings))
    return right


def run_after_restart(queries: list[Query], options: Options, ours: Threescore, duck: Duck) -> int:
    """Returns how many were right."""
    ours.connect()
    duck.restart()
    timings = [timing for query in queries if (timing := check(query, ours, duck))]
    if timings and not options.check_only:
        report.totals(timings, "first run")
    print(f"{len(timings)} of {len(queries)} answers are right after a restart")
    return len(timings)


def main(options: Options, cleanup: ExitStack) -> bool:
    suite = prepare(
        options.suite, options.scale, lambda: options.generator or built() / "threescore-generate"
    )
    queries = [it for it in suite.queries if not options.queries or it.number in options.queries]
    if options.shuffle:
        queries = [
            replace(it, sql=sql_text.shuffle_from(it.sql, random.Random(options.seed + it.number)))
            for it in queries
        ]
    server = None
    if not options.existing:
        # Beside DuckDB's file, so that both are on one disk.
        scratch = cleanup.enter_context(tempfile.TemporaryDirectory(dir=CACHE / "benches"))
        folder = options.keep or Path(scratch)
        server = Server(options.binary or built() / "threescore", folder, options.memory_limit)
        if options.nodes:
            storage = options.storage.read_text() if options.storage else ""
            nodes = Nodes(server.binary, server.config, options.nodes, f"min_rows = 0\n{storage}")
            cleanup.callback(nodes.stop)
            nodes.start()
        cleanup.callback(server.stop)
    duck = Duck(suite, options.reload_duckdb)
    ours = Threescore(suite, server, options.timeout)
    if options.nodes:
        ours.connection.execute(scaling(options.nodes))
    load = None
    if not options.no_load:
        print("Loading Threescore", flush=True)
        load = ours.load(options.distribution, random.Random(options.seed))

    if options.encrypted:
        ours.connection.execute("ALTER DATABASE warehouse SET ENCRYPTION ON")
        ours.connect()
    if not options.check_only:
        report.heading()
    right = run_queries(queries, options, ours, duck)
    if load and not options.check_only:
        report.loads(load, duck.load)
    print(f"{right} of {len(queries)} answers are right")
    if options.restart:
        right = min(right, run_after_restart(queries, options, ours, duck))
    for clients in sorted(options.clients or ()):
        rate = throughput.queries_per_second(queries, clients, ours)
        report.line(f"{clients} clients (queries/s)", f"{rate:.1f}")
    return right == len(queries)


if __name__ == "__main__":
    try:
        with ExitStack() as stack:
            sys.exit(0 if main(parse(), stack) else 1)
    except (OSError, subprocess.CalledProcessError, psycopg.Error) as failure:
        sys.exit(f"error: {failure}")
