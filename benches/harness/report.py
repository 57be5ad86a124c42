"""The table that a run prints, a line at a time."""

from dataclasses import dataclass
from statistics import geometric_mean

from .measure import Load


@dataclass(frozen=True)
class Timing:
    """In seconds."""

    number: int
    ours: float
    duckdb: float


def line(label: str, *cells: str) -> None:
    print(f"{label:<32}" + "".join(f"{cell:>12}" for cell in cells), flush=True)


def compare(label: str, ours: float | None, theirs: float | None, unit: float) -> None:
    cells = ["-" if it is None else f"{it / unit:.1f}" for it in (ours, theirs)]
    line(label, *cells, f"{ours / theirs:.2f}" if ours and theirs else "-")


def heading() -> None:
    line("", "Threescore", "DuckDB", "ratio")


def query(timing: Timing) -> None:
    compare(f"query {timing.number} (ms)", timing.ours, timing.duckdb, 1e-3)


def totals(timings: list[Timing], kind: str) -> None:
    ours, theirs = [it.ours for it in timings], [it.duckdb for it in timings]
    compare(f"{kind}, sum (ms)", sum(ours), sum(theirs), 1e-3)
    compare(f"{kind}, geometric mean (ms)", geometric_mean(ours), geometric_mean(theirs), 1e-3)


def loads(ours: Load, theirs: Load) -> None:
    compare("load (s)", ours.seconds, theirs.seconds, 1)
    compare("size on disk (MB)", ours.disk_bytes, theirs.disk_bytes, 1e6)
    compare("peak memory, load (MB)", ours.peak_memory_bytes, theirs.peak_memory_bytes, 1e6)
