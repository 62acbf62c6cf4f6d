"""This module reads and writes the numbers in a record, and says how near they came to their limits."""

import math
from collections.abc import Iterator
from typing import Any

from runner.results.types import ArithmeticKind, CaseRecord, CheckRecord, OutputRecord


def as_float(value: Any) -> float:
    """Reads a number, or "nan", "inf" or "-inf". Anything else gives NaN."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def figure(value: object, digits: int = 4) -> str:
    if isinstance(value, float):
        whole = value.is_integer() and 0 < abs(value) < 1e9
        return str(int(value)) if whole else f"{value:.{digits}g}"
    return "-" if value is None else str(value)


def call_time(seconds: float) -> str:
    unit, size = ("s", 1.0) if seconds >= 0.9995 else ("ms", 1e-3) if seconds >= 0.9995e-3 else ("us", 1e-6)
    return f"{seconds / size:.3g} {unit}"


def exact_figure(value: object) -> str:
    """Writes a standard's number without rounding. A small power of two is shown as one, as the sources write it."""
    if not isinstance(value, int | float) or isinstance(value, bool):
        return str(value)
    mantissa, exponent = math.frexp(as_float(value))
    return f"2**{exponent - 1}" if mantissa == 0.5 and exponent < -1 else repr(value).removesuffix(".0")


def told_apart(first: object, second: object, digits: int = 4) -> tuple[str, str]:
    """Writes both numbers, with as many digits as it takes to see that they differ."""
    texts = figure(first, digits), figure(second, digits)
    return told_apart(first, second, digits + 1) if texts[0] == texts[1] and first != second and digits < 17 else texts


def checks_of(record: CaseRecord) -> Iterator[tuple[OutputRecord, CheckRecord]]:
    """Yields each check of a case, after its output."""
    for output in record.get("outputs") or ():
        for check in output.get("checks") or ():
            yield output, check


def extent(check: CheckRecord) -> tuple[float, float]:
    """Returns a check as the size of an error and the most that is allowed, whichever way round it was written."""
    value, limit = as_float(check.get("value")), as_float(check.get("limit"))
    relation = check.get("relation") or ("<=" if (value <= limit) == bool(check.get("passed")) else ">=")
    if relation in (">", ">="):
        # A floor below 1 on a figure that is at best 1, such as a cosine, is a ceiling on the shortfall.
        return (max(1 - value, 0), 1 - limit) if 0 < limit < 1 and value <= 1 + 1e-9 else (limit, value)
    return (value, limit) if relation in ("<", "<=") or (relation, limit) == ("==", 0) else (math.nan, math.nan)


def nearest_element(check: CheckRecord) -> float | None:
    """Returns the share of its own limit that the nearest element used, if the check counts mismatches and passed."""
    share = check.get("closest")
    return share if isinstance(share, int | float) and check.get("passed") and 0 <= share <= 1 else None


def usage(check: CheckRecord) -> float:
    """Returns the share of its limit that a check used: 0 is perfect, and above 1 fails."""
    size, allowed = extent(check)
    share = size / allowed if allowed > 0 else math.nan
    if check.get("passed"):
        return max(min(share, 1.0) if share >= 0 else 0.0, nearest_element(check) or 0.0)
    return max(share, math.nextafter(1, 2)) if share >= 1 else math.inf


def percent(share: float | None) -> str:
    if share is None:
        return ""
    if share >= 10:
        return "over" if share == math.inf else ">999x" if share > 999 else f"{share:.0f}x"
    return "<1%" if 0 < share < 0.01 else ">100%" if 1 < share < 1.01 else f"{share:.0%}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def arithmetic_of(record: CaseRecord) -> str:
    """Returns the worst arithmetic among a case's outputs, or an empty text if its standards do not say."""
    found = {output.get("arithmetic") for output in record.get("outputs") or ()}
    return next((kind.value for kind in reversed(ArithmeticKind) if kind in found), "")
