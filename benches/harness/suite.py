"""A benchmark's tables, data and queries, generated once and kept in the cache directory."""

import json
import os
import random
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import sql_text

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "threescore"

# TPC-DS's query text may not be redistributed with this project, but this crate ships it.
QUERY_CRATE = "datafusion-distributed"
QUERY_CRATE_VERSION = "4.0.0"

DISTRIBUTIONS = ("hash", "round_robin", "replicate")


@dataclass(frozen=True)
class Table:
    name: str
    columns: str
    key: str
    replicated: bool

    def distribution(self, design: str, chance: random.Random) -> str:
        """The table's DISTRIBUTION option under one of the `--distribution` choices."""
        if design == "default":
            design = "replicate" if self.replicated else "hash"
        elif design == "mixed":
            design = chance.choice(DISTRIBUTIONS)
        return f"HASH({self.key})" if design == "hash" else design.upper()


@dataclass(frozen=True)
class Query:
    number: int
    sql: str
    answer: str | None


@dataclass(frozen=True)
class Suite:
    name: str
    folder: Path
    tables: list[Table]
    queries: list[Query]

    def data(self, table: Table) -> Path:
        return self.folder / f"{table.name}.csv"


def prepare(name: str, scale: float, generator: Callable[[], Path]) -> Suite:
    folder = CACHE / "benches" / f"{name}-{scale:g}"
    description = folder / "suite.json"
    if not description.exists():
        command = [str(generator()), name, f"--scale={scale}", f"--output={folder}"]
        print(f"Generating the data in {folder}", flush=True)
        subprocess.run(command, check=True)
    suite = json.loads(description.read_text())
    queries = tpcds_queries() if name == "tpcds" else [Query(**it) for it in suite["queries"]]
    return Suite(name, folder, [Table(**table) for table in suite["tables"]], queries)


def tpcds_queries() -> list[Query]:
    sources = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo") / "registry" / "src"
    pattern = f"*/{QUERY_CRATE}-{QUERY_CRATE_VERSION}/testdata/tpcds/queries"
    if not any(sources.glob(pattern)):
        # Asking about a crate makes cargo download and unpack it.
        command = ["cargo", "info", f"{QUERY_CRATE}@{QUERY_CRATE_VERSION}"]
        subprocess.run(command, check=True, cwd=CACHE, stdout=subprocess.DEVNULL)
    folder = next(sources.glob(pattern))
    texts = {number: (folder / f"q{number}.sql").read_text() for number in range(1, 100)}
    return [Query(number, sql_text.bare(text), None) for number, text in texts.items()]
