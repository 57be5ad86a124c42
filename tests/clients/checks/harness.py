"""What the Python checks share: the server's address, the fixture's values, and assertions."""

import contextlib
import datetime as dt
import os
import re
import subprocess
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, TypeVar
from uuid import UUID

T = TypeVar("T")
Check = Callable[[], object]
Rows = list[tuple[Any, ...]]

CHECKS: dict[str, Check] = {}
HOME = os.environ["CLIENTS_HOME"]
HOST, PORT, USER, PASSWORD, DATABASE = (
    os.environ["PG" + v] for v in ["HOST", "PORT", "USER", "PASSWORD", "DATABASE"]
)
UTC = dt.UTC

# Row 1 of accept_shop.kinds: column -> (type name, type OID, value).
KINDS: dict[str, tuple[str, int, Any]] = {
    "id": ("int4", 23, 1),
    "b": ("bool", 16, True),
    "i2": ("int2", 21, -32768),
    "i8": ("int8", 20, 9007199254740993),
    "f4": ("float4", 700, 1.5),
    "f8": ("float8", 701, 0.1),
    "n": ("numeric", 1700, Decimal("12345678901234.5670")),
    "t": ("text", 25, "naïve ☃"),
    "vc": ("varchar", 1043, "abc"),
    "bin": ("bytea", 17, b"\x00\xff\x10"),
    "d": ("date", 1082, dt.date(2024, 2, 29)),
    "tm": ("time", 1083, dt.time(13, 14, 15, 500000)),
    "ts": ("timestamp", 1114, dt.datetime(2024, 2, 29, 13, 14, 15, 123456)),
    "tz": ("timestamptz", 1184, dt.datetime(2024, 2, 29, 11, 14, 15, 123456, UTC)),
    "iv": ("interval", 1186, dt.timedelta(days=3, hours=4, minutes=5, seconds=6)),
    "u": ("uuid", 2950, UUID("6f1c2a34-5b6d-4e7f-8a90-b1c2d3e4f506")),
    "j": ("jsonb", 3802, {"k": [1, None]}),
    "ia": ("int4[]", 1007, [1, None, 3]),
    "ta": ("text[]", 1009, ["a", "b c"]),
}
REVENUE = [("Ada", 3, Decimal("119.90")), ("Björn", 2, Decimal("0.00")), ("O'Hara", 0, None)]
# Keeps the processor busy for minutes, in little memory.
SLOW = (
    "select count(*) from generate_series(1, 200000) a(x), generate_series(1, 200000) b(y) "
    "where mod(x::bigint * y, 7) = 3"
)


def check(fn: Check, name: str | None = None) -> Check:
    CHECKS[name or fn.__name__] = fn
    return fn


def same(got: object, want: object) -> bool:
    """Equal and of the same type: 1 is not 1.0, and Decimal 1.5 is not 1.50."""
    if isinstance(want, (list, tuple)):
        return (
            isinstance(got, (list, tuple)) and len(got) == len(want) and all(map(same, got, want))
        )
    if isinstance(want, dict):
        return (
            isinstance(got, dict)
            and got.keys() == want.keys()
            and all(same(got[k], want[k]) for k in want)
        )
    if isinstance(want, Decimal):
        return isinstance(got, Decimal) and format(got, "f") == format(want, "f")
    return isinstance(got, type(want)) and got == want


def eq(got: object, want: object) -> None:
    assert same(got, want), f"got {got!r}, want {want!r}"


def present(value: T | None) -> T:
    assert value is not None, "got None"
    return value


def matches(text: str | None, pattern: str) -> None:
    assert re.search(pattern, present(text), re.M), f"no {pattern!r} in {text!r}"


@contextlib.contextmanager
def raises(kind: type[BaseException]) -> Iterator[None]:
    try:
        yield
    except kind:
        return
    raise AssertionError(f"no {kind.__name__} was raised")


def program(*argv: str, stdin: str = "", ok: bool = True) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(argv, input=stdin, capture_output=True, encoding="utf-8", check=False)
    assert not ok or done.returncode == 0, (
        f"exit status {done.returncode}: {done.stderr or done.stdout[-600:]}"
    )
    return done
