"""This module turns TTK's tolerances into the standard that restates its `close` comparison."""

import functools
import math
from collections.abc import Iterator
from typing import Any

from runner.convert.cells import as_number, as_tuple, read_cell
from runner.convert.refusal import Unconvertible
from runner.dtypes import DType

_STANDARD = "isclose"
_DEFAULT_ATOL = 1e-8
_LEAST_DEFAULT_RTOL = 1e-4
# TTK compares with a golden in the result's dtype. Near a tie either neighbour is such a golden.
_AGAINST_ROUNDED = (
    "count(abs(actual - rounded) > atol + rtol * abs(rounded) and error > ulp / 2 + atol + rtol * abs(golden))"
    " <= ptol * (n + n_matched)"
)


@functools.lru_cache(maxsize=1024)
def standards_of(pairs_cell: str, floors_cell: str, second: str, dtypes: tuple[DType | None, ...]) -> list[Any]:
    """Returns a choice of standard for each output that the cells speak of. `second` names a pair's second number."""
    pairs = list(_pairs(read_cell("precision_tolerances", pairs_cell)))
    floors = list(_leaves(read_cell("absolute_precision", floors_cell)))
    if not any(pairs) and all(floor in (_DEFAULT_ATOL, None) for floor in floors):
        return []
    count = max(len(pairs), len(floors))
    if {len(pairs), len(floors)} - {0, 1, count}:
        raise Unconvertible("precision_tolerances and absolute_precision are for different numbers of outputs")
    pairs, floors = (pairs or [()]) * count, (floors or [None]) * count
    found = [_numbers(pairs[index], floors[index], second) for index in range(count)]
    floats = [dtype for dtype in dtypes if dtype and dtype.inexact]
    return [_standard(numbers, floats) for numbers in found]


def _standard(numbers: dict[str, float], dtypes: list[DType]) -> Any:
    """Returns the plain standard if the golden's rounding is lost in the tolerance, or else one that allows for it."""
    if any(_rounding_counts(numbers, dtype) for dtype in dtypes):
        params = {"params": {"all": numbers}} if numbers else {}
        return {"extends": _STANDARD, **params, "checks": {"mismatches": _AGAINST_ROUNDED}}
    return {_STANDARD: numbers} if numbers else _STANDARD


def _rounding_counts(numbers: dict[str, float], dtype: DType) -> bool:
    rtol, atol = numbers.get("rtol", _LEAST_DEFAULT_RTOL), numbers.get("atol", _DEFAULT_ATOL)
    return rtol < 2 * dtype.eps or atol < 2 * dtype.eps * dtype.tiny


def _numbers(pair: tuple[Any, ...], floor: Any, second: str) -> dict[str, float]:
    written = {"rtol": None, "ptol": 0 if pair and second == "atol" else None, "atol": floor}
    written |= {name: value for name, value in zip(("rtol", second), pair, strict=False) if value is not None}
    numbers = {name: as_number(value) for name, value in written.items() if value is not None}
    if len(pair) not in (0, 2) or not all(isinstance(n, int | float) and 0 <= n < math.inf for n in numbers.values()):
        raise Unconvertible("precision_tolerances takes pairs of numbers, 0 or more, and absolute_precision numbers")
    if numbers.get("ptol", 0) >= 1:
        raise Unconvertible("precision_tolerances lets every element miss, so nothing could fail; see --tolerances")
    return numbers


def _leaves(value: Any) -> Iterator[Any]:
    for item in as_tuple(value):
        yield from _leaves(item) if isinstance(item, tuple) else [item]


def _pairs(value: Any) -> Iterator[tuple[Any, ...]]:
    items = as_tuple(value)
    if any(isinstance(item, tuple) for item in items):
        for item in items:
            yield from _pairs(item) if item else [()]
    elif any(item is not None for item in items):
        yield items
