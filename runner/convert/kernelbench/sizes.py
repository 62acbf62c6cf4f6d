"""This module has a task's sizes, as whole numbers that remember their names, and searches for smaller ones."""

import math
import operator
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

_SMALLEST = 4  # No size is halved to less, so that kernel sizes, strides and axes stay as they are.


class TracedSize(int):
    """A size is a whole number, with the expression that gives it from the task's named sizes."""

    text: str

    def __new__(cls, value: int, text: str = "") -> "TracedSize":
        size = super().__new__(cls, value)
        size.text = text or str(value)
        return size


def text_of(number: int) -> str:
    return getattr(number, "text", None) or str(int(number))


def _arithmetic(function: Callable[[int, int], Any], sign: str, swapped: bool) -> Callable[[TracedSize, Any], Any]:
    def method(size: TracedSize, other: Any) -> Any:
        if not isinstance(other, int):
            return NotImplemented
        operands = (other, size) if swapped else (size, other)
        value = function(*map(int, operands))
        if type(other) is int and other == 1 and sign in ("*", "//") and value == size:
            return size
        texts = [text if text.isalnum() or text.isidentifier() else f"({text})" for text in map(text_of, operands)]
        return TracedSize(value, f" {sign} ".join(texts)) if isinstance(value, int) else value

    return method


for _name, _sign in {"add": "+", "sub": "-", "mul": "*", "floordiv": "//", "mod": "%", "pow": "**"}.items():
    setattr(TracedSize, f"__{_name}__", _arithmetic(getattr(operator, _name), _sign, swapped=False))
    setattr(TracedSize, f"__r{_name}__", _arithmetic(getattr(operator, _name), _sign, swapped=True))


@dataclass(frozen=True)
class Footprint:
    """A footprint says what a task's tensors are like at some sizes."""

    largest: int  # This counts the elements of the largest tensor.
    flat_axes: int  # This counts the axes of length 1. A new one would make a softmax or a norm trivial.


Measure = Callable[[Mapping[str, int]], Footprint | None]  # It gives None for sizes that the task does not take.


def scaled_down(sizes: Mapping[str, int], elements: int, measure: Measure) -> tuple[dict[str, int], int]:
    """Halves sizes until no tensor has more elements, or none can be halved. Gives them, and the largest tensor's.

    Each size loses about the same share of its bits, so that a count of groups stays well below the channels. Equal
    sizes stay equal, and unequal ones stay unequal if they can, since a square would hide two swapped axes.
    """
    now = {size: size for size in sorted(sizes.values(), reverse=True) if size >= 2 * _SMALLEST}
    halvings: Counter[int] = Counter()
    footprint = measure(sizes)
    assert footprint

    def named(values: Mapping[int, int]) -> dict[str, int]:
        return {name: values.get(size, size) for name, size in sizes.items()}

    def moved(size: int, new: int) -> bool:
        nonlocal footprint
        assert footprint
        found = measure(named(now | {size: new})) if new >= _SMALLEST else None
        if not found or found.flat_axes > footprint.flat_axes or found.largest > footprint.largest:
            return False
        footprint, now[size] = found, new
        halvings[size] += 1
        return True

    while footprint.largest > elements:
        order = sorted(now, key=lambda size: (halvings[size] + 0.5) / math.log2(size / _SMALLEST))
        if not any(moved(size, now[size] // 2 | now[size] % 2) for size in order):
            break
    for size in now:
        taken = {now[other] for other in now if other > size}
        for eighths in (6, 4, 3) if now[size] in taken else ():
            if (new := now[size] * eighths // 8) not in taken and moved(size, new):
                break
    return named(now), footprint.largest
