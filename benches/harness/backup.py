"""Restore points, clones and incremental backups of TPC-H, measured through the wire."""

import argparse
import os
import random
import statistics
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg

from .__main__ import built
from .suite import CACHE, prepare
from .threescore import Server, Threescore

MEMORY_LIMIT = "8GiB"
STATEMENT_SECONDS_MAX = 3600
RUNS = 5
# Longer than the tuple mover waits for a table to be quiet.
SETTLE_SECONDS = 15
SNAPSHOT_SECONDS_MAX = 1
SECOND_BACKUP_SHARE_MAX = 0.05
CONTENTS = "SELECT count(*), sum(l_extendedprice), count(*) FILTER (WHERE l_comment LIKE 'new %')"


def seconds(ours: Threescore, sql: str) -> float:
    start = time.perf_counter()
    ours.connection.execute(sql)
    return time.perf_counter() - start


def files(folder: Path) -> set[tuple[Path, int, int]]:
    """Each with when it was last written, and its size."""
    found = set()
    for path in folder.rglob("*"):
        try:
            if path.is_file():
                status = path.stat()
                found.add((path, status.st_mtime_ns, status.st_size))
        except FileNotFoundError:
            pass
    return found


def settle(server: Server) -> None:
    """Waits until the tuple mover has stopped writing."""
    before = None
    while before != (before := files(server.data)):
        time.sleep(SETTLE_SECONDS)


def make_heaps(ours: Threescore) -> None:
    for table in ours.suite.tables:
        design = f"HEAP, DISTRIBUTION = {table.distribution('default', random.Random(0))}"
        ours.connection.execute(f"""
            CREATE TABLE heap WITH ({design}) AS SELECT * FROM {table.name};
            DROP TABLE {table.name}; ALTER TABLE heap RENAME TO {table.name}""")


def snapshots(ours: Threescore, has_heaps: bool) -> bool:
    """Says whether each took under a second, but for a heap's clone, which is a copy."""
    is_met = True
    for statement in [
        "CREATE RESTORE POINT point{n}",
        "CREATE DATABASE clone{n} CLONE warehouse",
        "RESTORE DATABASE restored{n} FROM warehouse AT RESTORE POINT point{n}",
        "CREATE TABLE clone{n} CLONE lineitem",
        "CREATE TABLE restored{n} CLONE lineitem AT RESTORE POINT point{n}",
    ]:
        is_copy = has_heaps and "TABLE" in statement
        times = [seconds(ours, statement.format(n=n)) for n in range(1 if is_copy else RUNS)]
        figures = f"median {statistics.median(times):.3f} s, slowest {max(times):.3f} s"
        print(f"{statement.format(n=''):<66}{figures}", flush=True)
        is_met &= is_copy or max(times) < SNAPSHOT_SECONDS_MAX
    return is_met


def back_up(ours: Threescore, folder: Path, label: str) -> int:
    """Gives the size of the files that it wrote."""
    before = files(folder)
    elapsed = seconds(ours, f"BACKUP DATABASE warehouse TO URL = 'file://{folder}'")
    written = sum(size for _, _, size in files(folder) - before)
    print(f"{label:<66}{written / 1e6:.2f} MB in {elapsed:.2f} s", flush=True)
    return written


def backups(ours: Threescore, server: Server, folder: Path) -> bool:
    """Says whether the second sent under 5% of the first, and restores what was there."""
    first = back_up(ours, folder, "First backup")
    changed = rows = 0
    for table in ours.suite.tables:
        comment = f"{table.key.split('_')[0]}_comment"
        update = f"UPDATE {table.name} SET {comment} = 'new ' || substr({comment}, 5)"
        changed += ours.connection.execute(f"{update} WHERE {table.key} % 100 = 1").rowcount
        rows += int(str(ours.query(f"SELECT count(*) FROM {table.name}")[0][0]))
    settle(server)
    second = back_up(
        ours, folder, f"Second backup, after an update of {changed / rows:.2%} of rows"
    )
    print(f"The second wrote {second / first:.2%} of the first.")
    elapsed = seconds(ours, f"RESTORE DATABASE back FROM URL = 'file://{folder}'")
    print(f"{'Restore from the backup':<66}{elapsed:.2f} s")
    info, query = ours.connection.info, f"{CONTENTS} FROM {ours.schema}.lineitem"
    with psycopg.connect(info.dsn, password=info.password, dbname="back") as restored:
        if restored.execute(query).fetchall() != ours.query(query):
            raise SystemExit("The restored database differs.")
    return second < first * SECOND_BACKUP_SHARE_MAX


def main(cleanup: ExitStack) -> None:
    parser = argparse.ArgumentParser(prog="benches/backup", description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="of TPC-H (default: 1)")
    parser.add_argument("--heaps", action="store_true", help="store the tables as heaps")
    parser.add_argument(
        "--binary",
        type=Path,
        default=os.environ.get("THREESCORE_BINARY"),
        help="the server, instead of building it (default: THREESCORE_BINARY)",
    )
    parser.add_argument("--generator", type=Path, help="threescore-generate, likewise")
    options = parser.parse_args()

    suite = prepare(
        "tpch", options.scale, lambda: options.generator or built() / "threescore-generate"
    )
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=CACHE / "benches")))
    (lake := folder / "backups").mkdir()
    server = Server(options.binary or built() / "threescore", folder, MEMORY_LIMIT, lake)
    cleanup.callback(server.stop)
    ours = Threescore(suite, server, STATEMENT_SECONDS_MAX)
    ours.load("default", random.Random(0))
    if options.heaps:
        make_heaps(ours)
    settle(server)
    # In this order, so that the clones of tables are not in the backups.
    if not all([backups(ours, server, lake), snapshots(ours, options.heaps)]):
        raise SystemExit("A snapshot took a second or more, or the second backup 5% or more.")


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
