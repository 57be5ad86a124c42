"""DuckDB, in this process, on its own storage and all cores."""

import json
import os
import time
from dataclasses import asdict
from pathlib import Path

import duckdb

from .answers import Row
from .measure import Load, take_peak_memory
from .suite import Suite


class Duck:
    def __init__(self, suite: Suite, reload: bool) -> None:
        """Loads the suite, unless an earlier run has left its file and the figures of its load."""
        file = suite.folder / f"duckdb-{duckdb.__version__}.db"
        figures = file.with_suffix(".json")
        if reload or not figures.exists():
            print("Loading DuckDB", flush=True)
            figures.unlink(missing_ok=True)
            figures.write_text(json.dumps(asdict(load(suite, file))))
        self.load = Load(**json.loads(figures.read_text()))
        self.file = file
        self.connect()

    def restart(self) -> None:
        """Empties DuckDB's own cache; the system's keeps the file, as it does Threescore's."""
        self.connection.close()
        self.connect()

    def connect(self) -> None:
        self.connection = duckdb.connect(self.file, read_only=True)
        # Where DuckDB's defaults are not PostgreSQL's.
        self.connection.execute("SET default_null_order = 'nulls_last_on_asc_first_on_desc'")
        self.connection.execute("SET integer_division = true")
        self.connection.execute("SET enable_progress_bar = false")

    def query(self, sql: str) -> list[Row]:
        return list(self.connection.execute(sql).fetchall())

    def peak_memory(self) -> int | None:
        return take_peak_memory(os.getpid())


def load(suite: Suite, file: Path) -> Load:
    file.unlink(missing_ok=True)
    file.with_suffix(".db.wal").unlink(missing_ok=True)
    start = time.perf_counter()
    with duckdb.connect(file) as connection:
        connection.execute("SET enable_progress_bar = false")
        for table in suite.tables:
            path = str(suite.data(table)).replace("'", "''")
            connection.execute(f"CREATE TABLE {table.name} ({table.columns})")
            options = "FORMAT csv, HEADER false, AUTO_DETECT false, ALLOW_QUOTED_NULLS false"
            connection.execute(f"COPY {table.name} FROM '{path}' ({options})")
    return Load(time.perf_counter() - start, file.stat().st_size, take_peak_memory(os.getpid()))
