"""Workload management under contention, on TPC-H, measured through the wire."""

import argparse
import random
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event

import psycopg

from .__main__ import built
from .suite import CACHE, prepare
from .threescore import Server, Threescore

QUERY_SECONDS_MAX = 600
HEAVY_QUERIES = (1, 9, 18, 21)
DASHBOARD_PAUSE_SECONDS = 0.05
CONNECTIONS = 500
THINKING_SECONDS_MEAN = 4.0
MEMORY_SAMPLES = 10

DASHBOARD = """SELECT o_orderpriority, count(*), sum(o_totalprice) FROM orders
    WHERE o_orderdate >= date '1998-01-01' GROUP BY 1 ORDER BY 1 OPTION (LABEL = 'dashboard')"""
COPY_OF_LINEITEM = """DROP TABLE IF EXISTS copied;
    CREATE TABLE copied WITH (DISTRIBUTION = HASH(l_partkey)) AS SELECT * FROM lineitem"""


def create_group(ours: Threescore, name: str, reserved_percent: int) -> None:
    """It takes the statements that have its name as their label."""
    ours.connection.execute(
        f"""CREATE WORKLOAD GROUP {name} WITH (MIN_PERCENTAGE_RESOURCE = {reserved_percent},
            CAP_PERCENTAGE_RESOURCE = 100, REQUEST_MIN_RESOURCE_GRANT_PERCENT = 5);
        CREATE WORKLOAD CLASSIFIER {name} WITH (
            WORKLOAD_GROUP = '{name}', MEMBERNAME = 'dbo', WLM_LABEL = '{name}')"""
    )


def query_text(ours: Threescore, number: int) -> str:
    return next(it.sql for it in ours.suite.queries if it.number == number).rstrip("; \n")


@contextmanager
def repeating(ours: Threescore, statements: list[str]) -> Iterator[Counter[str]]:
    """Runs each statement again and again on a connection of its own, and counts its runs."""
    stop = Event()
    runs: Counter[str] = Counter()

    def repeat(sql: str) -> None:
        with ours.another_connection() as connection:
            while not stop.is_set():
                connection.execute(sql)
                runs[sql] += not stop.is_set()

    with ThreadPoolExecutor(len(statements)) as pool:
        work = [pool.submit(repeat, sql) for sql in statements]
        try:
            yield runs
        finally:
            stop.set()
        for it in work:
            it.result()


def percentiles(action: Callable[[], object], seconds: float) -> tuple[float, float]:
    """The median and the 95th, in milliseconds."""
    times = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end:
        action()
        times.append((time.perf_counter() - start) * 1000)
        time.sleep(DASHBOARD_PAUSE_SECONDS)
    return statistics.median(times), statistics.quantiles(times, n=20)[-1]


def dashboard(ours: Threescore, seconds: float) -> None:
    """A reserved group's small query, beside a CTAS of lineitem and four heavy queries."""
    create_group(ours, "dashboard", 50)
    heavy = [query_text(ours, number) for number in HEAVY_QUERIES]
    for sql in [*heavy, DASHBOARD]:
        ours.query(sql)
    actions: dict[str, Callable[[], object]] = {
        "dashboard query": lambda: ours.query(DASHBOARD),
        "monitoring query": lambda: ours.query("SELECT * FROM sys.dm_pdw_waits"),
        "login": lambda: ours.another_connection().close(),
    }
    share = seconds / 2 / len(actions)
    idle = {name: percentiles(action, share) for name, action in actions.items()}
    with repeating(ours, [COPY_OF_LINEITEM, *heavy]) as runs:
        busy = {name: percentiles(action, share) for name, action in actions.items()}
    for name in actions:
        (idle_median, idle_95), (median, worst) = idle[name], busy[name]
        print(
            f"{name}: idle median {idle_median:.2f} ms, 95th {idle_95:.2f}; "
            f"busy median {median:.2f}, 95th {worst:.2f} = {worst / idle_median:.2f} x idle median"
        )
    copies = runs.pop(COPY_OF_LINEITEM, 0)
    print(f"meanwhile: {copies} copies of lineitem ended, and {runs.total()} heavy queries")


def shares(ours: Threescore, seconds: float) -> None:
    """Groups that reserve 20% and 60%, each with four clients running TPC-H's query 1."""
    reserved = {"lesser": 20, "greater": 60}
    labelled = {name: f"{query_text(ours, 1)} OPTION (LABEL = '{name}')" for name in reserved}
    for name, percent in reserved.items():
        create_group(ours, name, percent)
    ours.query(query_text(ours, 1))
    with repeating(ours, [*labelled.values()] * 4) as runs:
        time.sleep(seconds)
    lesser, greater = (runs[sql] for sql in labelled.values())
    print(f"{lesser} and {greater} queries: {greater / lesser:.2f} to 1, for shares of 3 to 1")


def mixed_statement(ours: Threescore, chance: random.Random) -> str:
    key = chance.randrange(1, 100_000)
    weighted = {
        f"SELECT * FROM orders WHERE o_orderkey = {key}": 40,
        DASHBOARD: 20,
        f"INSERT INTO events VALUES ({key}, now(), repeat('x', 50))": 25,
        f"DELETE FROM events WHERE id BETWEEN {key} AND {key + 1000}": 5,
        "SELECT count(*), max(at) FROM events": 5,
        "SELECT status, count(*) FROM sys.dm_pdw_exec_sessions GROUP BY 1": 1,
        query_text(ours, chance.choice([3, 5, 6, 10, 12, 14, 18, 19])): 4,
    }
    return chance.choices([*weighted], [*weighted.values()])[0]


def resident_megabytes(ours: Threescore) -> float:
    assert ours.server and ours.server.process
    status = Path(f"/proc/{ours.server.process.pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) * 1024 / 1e6


def memory_by_use(ours: Threescore) -> str:
    uses = ours.connection.execute("SELECT name, used_bytes / 1000000 FROM sys.dm_memory_usage")
    return ", ".join(f"{name} {megabytes}" for name, megabytes in uses)


def connections(ours: Threescore, seconds: float) -> None:
    """500 connections with lookups, reports, inserts and deletes. Any error ends the run."""
    create_group(ours, "dashboard", 25)
    ours.connection.execute("CREATE TABLE events (id int, at timestamptz, note text)")
    stop = Event()

    def work(seed: int, connection: psycopg.Connection[tuple[object, ...]]) -> int:
        chance, count = random.Random(seed), 0
        while not stop.wait(chance.expovariate(1 / THINKING_SECONDS_MEAN)):
            connection.execute(mixed_statement(ours, chance))
            count += 1
        return count

    with ExitStack() as stack, ThreadPoolExecutor(CONNECTIONS) as pool:
        opened = [stack.enter_context(ours.another_connection()) for _ in range(CONNECTIONS)]
        counts = pool.map(work, range(CONNECTIONS), opened)
        try:
            for _ in range(MEMORY_SAMPLES):
                time.sleep(seconds / MEMORY_SAMPLES)
                resident = resident_megabytes(ours)
                print(f"resident: {resident:.0f} MB ({memory_by_use(ours)})", flush=True)
        finally:
            stop.set()
        print(f"{sum(counts)} statements on {CONNECTIONS} connections, with no error")


# Each with its usual length in seconds.
MEASUREMENTS = {
    "dashboard": (dashboard, 90),
    "shares": (shares, 20),
    "connections": (connections, 600),
}


def main(cleanup: ExitStack) -> None:
    parser = argparse.ArgumentParser(
        prog="benches/workload",
        description="\n".join(f"{name}: {it.__doc__}" for name, (it, _) in MEASUREMENTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("measurement", choices=MEASUREMENTS)
    parser.add_argument("--scale", type=float, default=1, help="of TPC-H (default: 1)")
    parser.add_argument("--seconds", type=float, help="instead of the measurement's own length")
    parser.add_argument("--memory-limit", default="8GiB", help="the server's (default: 8GiB)")
    parser.add_argument("--binary", type=Path, help="the server, instead of building it")
    parser.add_argument("--generator", type=Path, help="threescore-generate, likewise")
    options = parser.parse_args()

    suite = prepare(
        "tpch", options.scale, lambda: options.generator or built() / "threescore-generate"
    )
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=CACHE / "benches")))
    server = Server(options.binary or built() / "threescore", folder, options.memory_limit)
    cleanup.callback(server.stop)
    ours = Threescore(suite, server, QUERY_SECONDS_MAX)
    ours.load("default", random.Random(0))
    measure, seconds = MEASUREMENTS[options.measurement]
    measure(ours, options.seconds or seconds)


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
