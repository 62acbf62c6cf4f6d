"""TTK's tolerances, as the standard that restates its `close` comparison."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from runner.convert.ttk.cells import Unconvertible, as_number, as_tuple
from runner.dtypes import DType

_STANDARD = "isclose"
_DEFAULT_ATOL = 1e-8


def standards_of(cells: Mapping[str, Any], second: str, dtype: DType | None, note: Callable[[str], None]) -> list[Any]:
    """One choice of standard for each output that the row speaks of. `second` names a pair's second number."""
    pairs = list(_pairs(cells.get("precision_tolerances")))
    floors = list(_leaves(cells.get("absolute_precision")))
    if not any(pairs) and all(floor in (_DEFAULT_ATOL, None) for floor in floors):
        return []
    count = max(len(pairs), len(floors))
    if {len(pairs), len(floors)} - {0, 1, count}:
        raise Unconvertible("precision_tolerances and absolute_precision are for different numbers of outputs")
    pairs, floors = (pairs or [()]) * count, (floors or [None]) * count
    found = [_numbers(pairs[index], floors[index], second) for index in range(count)]
    if any(pairs) and second == "ptol":
        note("precision_tolerances is read as (rtol, share of elements that may miss); see --tolerances")
    if dtype and found[0].get("rtol", math.inf) < dtype.eps / 2:
        note(f"an rtol is finer than the rounding of {dtype}, so a right kernel may fail")
    return [{_STANDARD: numbers} if numbers else _STANDARD for numbers in found]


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
