"""Small rewrites of the benchmarks' queries, which need to know no more than their nesting."""

import random
import re
from collections.abc import Iterator

TOKEN = re.compile(r"--[^\n]*|'[^']*'|\"[^\"]*\"|\w+|\s+|.")
AFTER_FROM = {"where", "group", "having", "order", "limit", "union", "intersect", "except", "for"}


def bare(sql: str) -> str:
    """Without comments or a final semicolon."""
    kept = (token for token in TOKEN.findall(sql) if not token.startswith("--"))
    return "".join(kept).strip().removesuffix(";").strip()


def shuffle_from(sql: str, chance: random.Random) -> str:
    """Puts the items of every FROM list in a random order."""

    def level(tokens: Iterator[str]) -> str:
        text = ""
        items: list[str] = []
        for token in tokens:
            if token == "(":
                token = f"({level(tokens)})"
            if items and (token == ")" or token.lower() in AFTER_FROM):
                text += ",".join(chance.sample(items, len(items))) + " "
                items = []
            if token == ")":
                break
            if not items:
                text += token
                items = [" "] if token.lower() == "from" else []
            elif token == ",":
                items.append(" ")
            else:
                items[-1] += token
        return text

    return level(iter([*TOKEN.findall(sql), ")"]))


def without_limit(sql: str) -> str:
    return re.sub(r"\blimit\s+\d+\s*$", "", sql, flags=re.IGNORECASE)


def break_ties(sql: str, columns: int, direction: str) -> str:
    """Orders a query without a LIMIT by all its columns, after any order that it has."""
    depth = 0
    ordered = False
    for token in TOKEN.findall(sql):
        depth += (token == "(") - (token == ")")
        ordered |= depth == 0 and token.lower() == "order"
    keys = ", ".join(f"{column} {direction}" for column in range(1, columns + 1))
    return f"{sql}{', ' if ordered else ' ORDER BY '}{keys}"
