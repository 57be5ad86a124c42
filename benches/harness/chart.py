"""A bar for each query: Threescore's time as a multiple of DuckDB's."""

import math
from xml.sax.saxutils import escape

from .report import Timing

WIDTH, HEIGHT = 760, 260
LEFT, TOP, BOTTOM = 44, 36, 28
# The axis doubles at each line, this many times either way from parity.
DOUBLINGS = 3
LABELS_MAX = 25


def height_of(ratio: float) -> float:
    doublings = max(-DOUBLINGS, min(DOUBLINGS, math.log2(ratio)))
    return TOP + (HEIGHT - TOP - BOTTOM) * (DOUBLINGS - doublings) / (2 * DOUBLINGS)


def text(x: float, y: float, anchor: str, words: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def draw(title: str, timings: list[Timing]) -> str:
    shapes = [
        f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>',
        text(LEFT, 18, "start", f"{title}: time as a multiple of DuckDB's, by query"),
    ]
    for ratio in (2.0**power for power in range(-DOUBLINGS, DOUBLINGS + 1)):
        y, colour = height_of(ratio), "#444" if ratio == 1 else "#ddd"
        shapes.append(f'<path d="M{LEFT} {y:.0f}H{WIDTH}" stroke="{colour}"/>')
        shapes.append(text(LEFT - 4, y + 4, "end", f"{ratio:g}"))
    step = (WIDTH - LEFT) / len(timings)
    for place, timing in enumerate(timings):
        ratio, x = timing.ours / timing.duckdb, LEFT + (place + 0.5) * step
        colour = "#2a7ab0" if ratio <= 1 else "#d1662c"
        shapes.append(
            f'<path d="M{x:.1f} {height_of(1):.0f}V{height_of(ratio):.0f}" '
            f'stroke="{colour}" stroke-width="{step * 0.7:.1f}"/>'
        )
        if place % math.ceil(len(timings) / LABELS_MAX) == 0:
            shapes.append(text(x, HEIGHT - 10, "middle", str(timing.number)))
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
        'font-family="sans-serif" font-size="12">'
    )
    return "\n".join([head, *shapes, "</svg>", ""])
