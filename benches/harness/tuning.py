"""What the warehouse does to tune itself, measured through the wire."""

import argparse
import random
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from .__main__ import built
from .suite import CACHE, Suite, prepare
from .threescore import Server, Threescore

MEMORY_LIMIT = "8GiB"
QUERY_SECONDS_MAX = 300
HIT_RUNS = 200
INSERT_RUNS = 40
QUERY_RUNS = 5
JOIN_LINE = re.compile(r" Join +\(rows=(\d+)\) \(actual rows=(\d+)")

# Loads a suite under a `--distribution` design, into a server of its own.
Loader = Callable[[str, str], Threescore]


def milliseconds(ours: Threescore, sql: str) -> float:
    """Until the whole result has arrived, without turning it into Python's values."""
    start = time.perf_counter()
    ours.connection.execute(sql)
    return (time.perf_counter() - start) * 1000


def cache(load: Loader) -> None:
    """The time of a hit, for each TPC-H query."""
    ours = load("tpch", "default")
    ours.connection.execute("ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON")
    times = []
    for query in ours.suite.queries:
        rows = len(ours.query(query.sql))
        times.append(statistics.median(milliseconds(ours, query.sql) for _ in range(HIT_RUNS)))
        print(f"query {query.number:2}: {times[-1]:7.3f} ms for {rows} rows")
    [(hits,)] = ours.query(
        "SELECT count(*) FROM sys.dm_pdw_exec_requests WHERE result_cache_hit = 1"
    )
    print(f"{hits} of {HIT_RUNS * len(times)} repeats were hits")
    print(f"median time of a hit: {statistics.median(times):.3f} ms")


def estimates(load: Loader) -> None:
    """How far the estimated rows of each join in TPC-DS are from those that it yields."""
    ours = load("tpcds", "default")
    for switch in ("OFF", "ON"):
        ours.connection.execute(f"ALTER DATABASE CURRENT SET AUTO_CREATE_STATISTICS {switch}")
        errors = []
        for query in ours.suite.queries:
            plan = "\n".join(str(line) for (line,) in ours.query(f"EXPLAIN ANALYZE {query.sql}"))
            for join in JOIN_LINE.finditer(plan):
                smaller, larger = sorted(max(int(rows), 1) for rows in join.groups())
                errors.append(larger / smaller)
        low, median, high = statistics.quantiles(errors, n=4)
        print(
            f"automatic statistics {switch:3}: over {len(errors)} joins the median error is "
            f"{median:.2f} x, with quartiles {low:.2f} and {high:.2f}"
        )


def views(load: Loader) -> None:
    """An insert of 1,000 rows into tables of two sizes, alone and under each kind of view."""
    ours = load("empty", "default")
    run = ours.connection.execute
    rows = "SELECT g AS id, g % 100 AS shop, g % 365 AS day, g % 997 AS qty FROM generate_series"
    definitions = {
        "no view": None,
        "view of one table": "SELECT shop, day, count(*), sum(qty), min(qty), max(qty) "
        "FROM sale GROUP BY shop, day",
        "view of a join": "SELECT city, sum(qty) FROM sale JOIN shop USING (shop) GROUP BY city",
    }
    run("CREATE TABLE shop AS SELECT g AS shop, g % 10 AS city FROM generate_series(0, 99) AS g")
    for size in (1_000_000, 10_000_000):
        run(f"CREATE TABLE sale WITH (DISTRIBUTION = HASH(id)) AS {rows}(1, {size}) AS g")
        for name, definition in definitions.items():
            if definition:
                run(f"CREATE MATERIALIZED VIEW v WITH (DISTRIBUTION = ROUND_ROBIN) AS {definition}")
            insert = f"INSERT INTO sale {rows}(1, 1000) AS g"
            median = statistics.median(milliseconds(ours, insert) for _ in range(INSERT_RUNS))
            print(f"{size:>10,} rows, {name:18}{median:7.2f} ms")
            run("DROP MATERIALIZED VIEW IF EXISTS v")
        run("DROP TABLE sale")


def advisor(load: Loader) -> None:
    """TPC-H loaded round robin and then changed as advised, beside the designed schema."""
    advised = load("tpch", "round_robin")
    for query in advised.suite.queries:
        advised.query(query.sql)
    for (command,) in advised.query("SELECT command FROM sys.recommendations"):
        print(command)
        advised.connection.execute(str(command))
    schemas = {
        "designed": load("tpch", "default"),
        "advised": advised,
        "round robin": load("tpch", "round_robin"),
    }
    best: dict[str, list[float]] = {name: [] for name in schemas}
    for query in advised.suite.queries:
        # In turns, so that a busy moment on the machine hits all three.
        runs = [[milliseconds(it, query.sql) for it in schemas.values()] for _ in range(QUERY_RUNS)]
        for times, column in zip(best.values(), zip(*runs, strict=True), strict=True):
            times.append(min(column))
    designed = best["designed"]
    for name, times in best.items():
        mean = statistics.geometric_mean(times) / statistics.geometric_mean(designed)
        total = sum(times) / sum(designed)
        print(f"{name:12}{sum(times):8.0f} ms in all, {total:.2f} x; geometric mean {mean:.2f} x")


MEASUREMENTS = {it.__name__: it for it in (cache, estimates, views, advisor)}


def main(cleanup: ExitStack) -> None:
    listing = "\n".join(f"{name}: {it.__doc__}" for name, it in MEASUREMENTS.items())
    parser = argparse.ArgumentParser(
        prog="benches/tuning",
        description=listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("measurement", choices=MEASUREMENTS)
    parser.add_argument("--scale", type=float, default=1, help="of TPC-H or TPC-DS (default: 1)")
    parser.add_argument("--binary", type=Path, help="the server, instead of building it")
    parser.add_argument("--generator", type=Path, help="threescore-generate, likewise")
    options = parser.parse_args()

    def generator() -> Path:
        return options.generator or built() / "threescore-generate"

    def load(name: str, design: str) -> Threescore:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=CACHE / "benches")))
        server = Server(options.binary or built() / "threescore", folder, MEMORY_LIMIT)
        cleanup.callback(server.stop)
        suite = Suite("empty", folder, [], [])
        if name != suite.name:
            suite = prepare(name, options.scale, generator)
        ours = Threescore(suite, server, QUERY_SECONDS_MAX)
        ours.load(design, random.Random(0))
        return ours

    MEASUREMENTS[options.measurement](load)


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
