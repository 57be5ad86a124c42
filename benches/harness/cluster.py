"""TPC-H on one and on two compute nodes, each pinned to a core: times, rates and bytes moved."""

import argparse
import os
import random
import statistics
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .__main__ import built, timed
from .backup import seconds
from .nodes import Nodes, scaling
from .suite import CACHE, prepare
from .threescore import Server, Threescore

MEMORY_LIMIT = "8GiB"
STATEMENT_SECONDS_MAX = 3600
SPEED_UP_MIN = 1.6
PARTIAL_RESULT_BYTES_MAX = 10_000

JOIN = """SELECT o_orderpriority, count(*), sum(l_extendedprice)
    FROM orders JOIN lineitem ON l_orderkey = o_orderkey GROUP BY 1"""
PROBES = {
    "scan": "SELECT sum(l_extendedprice), sum(l_quantity) FROM lineitem",
    "join": JOIN,
    "shuffle": """SELECT max(n) FROM (SELECT count(*) AS n FROM lineitem
        GROUP BY l_partkey, l_suppkey, l_shipdate) AS groups""",
}
MOVES = """SELECT operation_type, sum(bytes_processed)
    FROM sys.dm_pdw_dms_workers JOIN sys.dm_pdw_request_steps USING (request_id, step_index)
    WHERE request_id = (SELECT TOP 1 request_id FROM sys.dm_pdw_exec_requests
        WHERE status = 'Completed' ORDER BY submit_time DESC) GROUP BY 1"""


@dataclass(frozen=True)
class Result:
    one_node_seconds: float
    two_node_seconds: float
    sent_bytes: int
    is_colocated: bool

    @property
    def speed_up(self) -> float:
        return self.one_node_seconds / self.two_node_seconds


def measure(name: str, sql: str, runs: int, ours: Threescore) -> Result:
    """Alternates between the two, so that a busy moment on the machine hits both."""

    def on(nodes: int) -> float:
        ours.connection.execute(scaling(nodes))
        return timed(ours.query, sql)[1]

    one, two = map(min, zip(*[(on(1), on(2)) for _ in range(runs + 1)], strict=True))
    moves = {str(kind): int(str(sent or 0)) for kind, sent in ours.query(MOVES)}
    result = Result(one, two, sum(moves.values()), set(moves) == {"PartitionMoveOperation"})
    figures = (
        f"{one * 1e3:>10.0f}{two * 1e3:>10.0f}{result.speed_up:>10.2f}{result.sent_bytes:>15,}"
    )
    print(f"{name:<10}{figures}{'  co-located' * result.is_colocated}", flush=True)
    return result


def write_rates(ours: Threescore) -> None:
    for nodes in (1, 2):
        ours.connection.execute(scaling(nodes))
        copy = "CREATE TABLE copied WITH (DISTRIBUTION = HASH(o_orderkey)) AS SELECT * FROM orders"
        print(f"CTAS of orders on {nodes}: {seconds(ours, copy):.2f} s", flush=True)
        ours.connection.execute("DROP TABLE copied")


def main(cleanup: ExitStack) -> None:
    parser = argparse.ArgumentParser(prog="benches/cluster", description=__doc__)
    parser.add_argument("--scale", type=float, default=10, help="of TPC-H (default: 10)")
    parser.add_argument("--runs", type=int, default=3, help="the best counts (default: 3)")
    parser.add_argument("--binary", type=Path, help="the server, instead of building it")
    parser.add_argument("--generator", type=Path, help="threescore-generate, likewise")
    options = parser.parse_args()
    if len(os.sched_getaffinity(0)) < 2:
        parser.error("this needs two cores")

    suite = prepare(
        "tpch", options.scale, lambda: options.generator or built() / "threescore-generate"
    )
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=CACHE / "benches")))
    server = Server(options.binary or built() / "threescore", folder, MEMORY_LIMIT)
    nodes = Nodes(server.binary, server.config, 2)
    cleanup.callback(nodes.stop)
    cleanup.callback(server.stop)
    nodes.start(is_pinned=True)
    ours = Threescore(suite, server, STATEMENT_SECONDS_MAX)
    ours.load("default", random.Random(0))

    print(f"{'':<10}{'1 (ms)':>10}{'2 (ms)':>10}{'speed-up':>10}{'bytes sent':>15}")
    results = [measure(f"query {it.number}", it.sql, options.runs, ours) for it in suite.queries]
    probes = {name: measure(name, sql, options.runs, ours) for name, sql in PROBES.items()}
    write_rates(ours)
    colocated = statistics.geometric_mean(it.speed_up for it in results if it.is_colocated)
    overall = statistics.geometric_mean(it.speed_up for it in results)
    print(f"Speed-up, geometric mean: {colocated:.2f} if co-located, {overall:.2f} for all")
    if colocated < SPEED_UP_MIN or probes["join"].sent_bytes > PARTIAL_RESULT_BYTES_MAX:
        raise SystemExit(f"The speed-up is under {SPEED_UP_MIN}, or the join moved its rows.")


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
