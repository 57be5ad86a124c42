"""COPY INTO of TPC-H's lineitem."""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import duckdb

from . import report
from .__main__ import built
from .suite import CACHE, Suite, Table, prepare
from .threescore import Server, Threescore

CHECK = "SELECT count(*), sum(l_extendedprice), max(l_comment) FROM lineitem"


def quoted(path: Path | str) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def as_parquet(suite: Suite, table: Table) -> Path:
    """As DuckDB writes it by default."""
    file = suite.folder / f"{table.name}.parquet"
    if not file.exists():
        draft = file.with_suffix(".draft")
        with duckdb.connect() as duck:
            duck.execute(f"CREATE TABLE shape ({table.columns})")
            types = {row[0]: row[1] for row in duck.execute("DESCRIBE shape").fetchall()}
            rows = f"read_csv({quoted(suite.data(table))}, header = false, columns = {types})"
            duck.execute(f"COPY (FROM {rows}) TO {quoted(draft)} (FORMAT parquet)")
        draft.rename(file)
    return file


def load_ours(ours: Threescore, table: Table, file: Path) -> float:
    ours.connection.execute(f"CREATE SCHEMA IF NOT EXISTS {ours.schema}")
    ours.connection.execute("DROP TABLE IF EXISTS lineitem")
    design = f"DISTRIBUTION = HASH({table.key})"
    ours.connection.execute(f"CREATE TABLE lineitem ({table.columns}) WITH ({design})")
    url, kind = quoted(f"file://{file}"), file.suffix[1:]
    start = time.perf_counter()
    ours.connection.execute(f"COPY INTO lineitem FROM {url} WITH (FILE_TYPE = '{kind}')")
    return time.perf_counter() - start


def load_duckdb(folder: Path, table: Table, file: Path) -> tuple[float, object]:
    """The time until the rows are in its file, and its answer to the check."""
    database = folder / "duck.db"
    database.unlink(missing_ok=True)
    with duckdb.connect(database) as duck:
        duck.execute("SET enable_progress_bar = false")
        duck.execute(f"CREATE TABLE lineitem ({table.columns})")
        start = time.perf_counter()
        duck.execute(f"COPY lineitem FROM {quoted(file)}; CHECKPOINT")
        return time.perf_counter() - start, duck.execute(CHECK).fetchall()


def main(cleanup: ExitStack) -> None:
    parser = argparse.ArgumentParser(prog="benches/lake", description=__doc__)
    parser.add_argument("measurement", choices=["speed", "memory"])
    parser.add_argument("--scale", type=float, default=1, help="memory needs 10 (default: 1)")
    parser.add_argument("--runs", type=int, default=3, help="the best counts (default: 3)")
    parser.add_argument("--binary", type=Path, help="the server, instead of building it")
    options = parser.parse_args()
    suite = prepare("tpch", options.scale, lambda: built() / "threescore-generate")
    table = next(it for it in suite.tables if it.name == "lineitem")
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=CACHE / "benches")))
    csv = suite.data(table)
    limit = csv.stat().st_size // 10 if options.measurement == "memory" else 8 << 30
    server = Server(options.binary or built() / "threescore", folder, f"{limit} B", suite.folder)
    cleanup.callback(server.stop)
    ours = Threescore(suite, server, timeout_seconds=3600)

    if options.measurement == "memory":
        report.line("load (s)", f"{load_ours(ours, table, csv):.1f}")
        sizes = {"file": csv.stat().st_size, "memory.limit": limit, "peak": ours.peak_memory() or 0}
        for name, size in sizes.items():
            report.line(f"{name} (MB)", f"{size / 1e6:.0f}")
        report.line("rows", str(ours.query(CHECK)[0][0]))
        return
    report.heading()
    for file in (as_parquet(suite, table), csv):
        times = []
        for _ in range(options.runs):
            seconds = load_ours(ours, table, file)
            duckdb_seconds, expected = load_duckdb(folder, table, file)
            if ours.query(CHECK) != expected:
                raise SystemExit(f"The rows loaded from {file.name} differ from DuckDB's.")
            times.append((seconds, duckdb_seconds))
        best, duckdb_best = map(min, zip(*times, strict=True))
        report.compare(f"{file.name} (s)", best, duckdb_best, 1)


if __name__ == "__main__":
    with ExitStack() as stack:
        main(stack)
