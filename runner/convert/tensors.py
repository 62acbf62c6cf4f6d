"""This module holds a tensor as another tool describes it, and what an input must say to draw the same values."""

import functools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from runner.convert.cells import as_number, depth_of
from runner.convert.refusal import Unconvertible
from runner.dtypes import BOOL, FP32, DType, find_dtype
from runner.shapes import Shape

Note = Callable[[str], None]


@dataclass(frozen=True)
class Formula:
    """A formula is an expression for `values`. Each `{name}` in the text stands for one of `numbers`."""

    text: str
    numbers: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Tensor:
    """This describes a tensor of another tool's case."""

    shape: Shape
    dtype: DType
    data: dict[str, Any] = field(default_factory=dict)  # These are the keys of an input that give its values.
    placement: dict[str, Any] = field(default_factory=dict)  # These are its `layout` and `format`.


TensorArgument = Tensor | list[Tensor | None] | None


def tensors_in(arguments: Iterable[Any]) -> Iterator[Tensor]:
    for argument in arguments:
        if isinstance(argument, Tensor):
            yield argument
        elif isinstance(argument, list):
            yield from tensors_in(argument)


def held_by(dtype: DType, ends: Sequence[float], column: str, note: Note) -> tuple[float, float]:
    """Returns the two ends of a range, cut to what the dtype holds."""
    real = dtype.real
    low, high = (0 if math.isnan(end) else min(max(end, real.lowest), real.largest) for end in ends)
    if low > high:
        raise Unconvertible(f"{column}: {ends[0]} is above {ends[1]}; swap them")
    if dtype.inexact:
        return low, high
    if any(math.isfinite(end) and end not in (low, high) for end in ends):
        note(f"{column}: a range was cut to what {dtype} holds")
    return int(low), int(high)


def drawn_between(dtype: DType, low: float, high: float) -> dict[str, Any]:
    return {"uniform" if dtype.inexact else "integers": [low, high]}


def drawn_number(dtype: DType, ends: Sequence[float], chance: random.Random, column: str, note: Note) -> float:
    """Draws a scalar from a range. A case holds it as a plain value, so it must be drawn here."""
    low, high = held_by(dtype, ends, column, note)
    if not dtype.inexact:
        number = chance.randint(int(low), int(high))
        return bool(number) if dtype is BOOL else number
    share = chance.random()
    return float(min(max(shortened(low * (1 - share) + high * share), low), high))


def shortened(number: float) -> float:
    """Cuts a number to 8 bits, so that it reads well and is the same in every 16-bit float."""
    if not math.isfinite(number):
        return number
    mantissa, exponent = math.frexp(number)
    return math.ldexp(math.trunc(mantissa * 256), exponent - 8)


def given_values(values: Any, shape: Shape) -> dict[str, Any]:
    """Reads a tensor's given values: one for all its elements, or the elements in rows or in one flat list."""
    numbers = _numbers(values)
    if depth_of(values) == 1 and len(shape) != 1 and len(numbers) == math.prod(shape):
        numbers = _in_rows(numbers, shape)
    return {"values": numbers}


def _in_rows(flat: list[Any], shape: Shape) -> Any:
    if not shape:
        return flat[0]
    step = math.prod(shape[1:])
    return [_in_rows(flat[row * step : (row + 1) * step], shape[1:]) for row in range(shape[0])]


def _numbers(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_numbers(item) for item in value]
    number = as_number(value)
    if not isinstance(number, int | float | complex):
        raise Unconvertible(f"attributes: a tensor's values must be numbers, not {value!r}")
    return number


def result_dtype(inputs: Iterable[Any], stated: Iterable[Any], promotes: bool, note: Note) -> DType | None:
    """Returns the dtype of a call's float results: the first float among `stated`, or else that of the inputs."""
    for dtype in stated:
        if isinstance(dtype, DType) and dtype.inexact:
            return dtype
    floats = [tensor for tensor in tensors_in(inputs) if tensor.dtype.inexact]
    if len({tensor.dtype for tensor in floats}) < 2:
        return floats[0].dtype if floats else None
    if promotes:
        with_dimensions = [tensor for tensor in floats if tensor.shape]
        return functools.reduce(_promoted, [tensor.dtype for tensor in with_dimensions or floats])
    note("the inputs' dtypes differ, and float results are expected in the first; else change `dtype`")
    return floats[0].dtype


def _promoted(first: DType, second: DType) -> DType:
    """Promotes two float or complex dtypes as torch does."""
    a, b = first.real, second.real
    real = a if a is b or a.bits > b.bits else b if b.bits > a.bits else FP32
    return (find_dtype(f"complex{2 * real.bits}") or real) if first.is_complex or second.is_complex else real
