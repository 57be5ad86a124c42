"""Decides whether a result is right.

Rows that ORDER BY leaves tied may come in any order, and a LIMIT may keep any of them. To find the
ties, the reference runs the whole query twice, breaking ties upwards and then downwards: the two
results have given the same rows exactly where a tie ends.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal

from . import sql_text

Row = Sequence[object]
Cell = float | str | None

# DuckDB divides and averages in floating point.
RELATIVE_TOLERANCE = 1e-9
# The specification prints two decimal places, and lets an average be off by more than that: its
# answer to query 17 is, by one part in ten million.
PRINTED_TOLERANCE = 0.00501
PRINTED_RELATIVE_TOLERANCE = 1e-7
# The first column of this answer is cut to four digits in `tpchgen`.
TRUNCATED_ANSWER = 11


def normal(value: object) -> Cell:
    if value is None:
        return None
    if isinstance(value, int | float | Decimal):
        return float(value)
    if isinstance(value, datetime) and value.time() == time.min:
        value = value.date()
    # char(n) is padded here and not in DuckDB.
    return value.isoformat() if isinstance(value, date) else str(value).rstrip(" ")


def same_cell(left: object, right: object) -> bool:
    if isinstance(left, Decimal) and isinstance(right, float) and is_other_rounding(left, right):
        return True
    left, right = normal(left), normal(right)
    if isinstance(left, float) and isinstance(right, float):
        return math.isclose(left, right, rel_tol=RELATIVE_TOLERANCE, abs_tol=RELATIVE_TOLERANCE)
    return left == right


def is_other_rounding(exact: Decimal, floating: float) -> bool:
    """Whether DuckDB may have rounded a quotient down from a half that a float cannot hold.

    In TPC-DS query 78, round(23 / 40.0, 2) is 0.58 in PostgreSQL and here, and 0.57 in DuckDB.
    """
    unit = Decimal(1).scaleb(int(exact.as_tuple().exponent))
    half = abs(exact) - unit / 2
    return Decimal(float(half)) < half and Decimal(repr(abs(floating))) == abs(exact) - unit


def same_row(left: Row, right: Row) -> bool:
    return len(left) == len(right) and all(map(same_cell, left, right))


def against_reference(
    sql: str, rows: list[Row], expected: list[Row], reference: Callable[[str], list[Row]]
) -> str | None:
    """What is wrong with `rows`, if anything."""
    if len(rows) != len(expected):
        return f"{len(rows)} rows, where DuckDB has {len(expected)}"
    if all(map(same_row, rows, expected)):
        return None
    whole = sql_text.without_limit(sql)
    upwards, downwards = (
        reference(sql_text.break_ties(whole, len(expected[0]), direction))
        for direction in ("ASC NULLS LAST", "DESC NULLS FIRST")
    )
    place = 0
    for tie in ties(upwards, downwards):
        for row in rows[place : place + len(tie)]:
            match = next((other for other in tie if same_row(row, other)), None)
            if match is None:
                return f"row {place + 1} is {show(row)}, where DuckDB has {show(expected[place])}"
            tie.remove(match)
            place += 1
        if place == len(rows):
            break
    return None


def ties(upwards: list[Row], downwards: list[Row]) -> Iterator[list[Row]]:
    def rounded(row: Row) -> tuple[Cell, ...]:
        return tuple(f"{it:.8g}" if isinstance(it, float) else it for it in map(normal, row))

    start = 0
    unmatched: Counter[tuple[Cell, ...]] = Counter()
    for place, pair in enumerate(zip(upwards, downwards, strict=True), start=1):
        for row, sign in zip(map(rounded, pair), (1, -1), strict=True):
            unmatched[row] += sign
            if not unmatched[row]:
                del unmatched[row]
        if not unmatched or place == len(upwards):
            yield upwards[start:place]
            start = place


def against_specification(number: int, rows: list[Row], answer: str) -> str | None:
    """What is wrong with `rows`, if anything."""
    lines = [line for line in answer.splitlines() if line.strip()][1:]
    if len(rows) != len(lines):
        return f"{len(rows)} rows, where the specification has {len(lines)}"
    for place, (row, line) in enumerate(zip(rows, lines, strict=True), start=1):
        printed = [cell.strip() for cell in line.split("|")]
        if number == TRUNCATED_ANSWER:
            row = [str(row[0])[: len(printed[0])], *row[1:]]
        if len(row) != len(printed) or not all(map(prints_as, row, printed)):
            return f"row {place} is {show(row)}, where the specification has {show(printed)}"
    return None


def prints_as(value: object, printed: str) -> bool:
    cell = normal(value)
    if isinstance(value, int):
        return str(value) == printed
    if isinstance(cell, float):
        relative = PRINTED_RELATIVE_TOLERANCE
        return math.isclose(cell, float(printed), rel_tol=relative, abs_tol=PRINTED_TOLERANCE)
    return cell is not None and cell.strip() == printed


def show(row: Row) -> str:
    return "(" + ", ".join("NULL" if it is None else str(it).strip() for it in row) + ")"
