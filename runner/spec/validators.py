"""Checks what the expressions under some keys give. The loader checks what it can, and the engine checks the rest."""

import math
from collections.abc import Callable, Collection
from typing import Any

from runner.dtypes import DType, dtype_named
from runner.errors import BadInput, suggest
from runner.shapes import FAR, Shape, contiguous_strides
from runner.spec.case import FORMATS, FORMS, LAYOUTS


def whole(value: Any, what: str = "a count") -> int:
    if type(value) is not int and getattr(value, "shape", None) in ((), (1,)):
        value = value.item()
    if isinstance(value, bool) or not isinstance(value, int) or not 0 <= value < 2**63:
        hint = "; divide with // or ceil_div" if isinstance(value, float) else ""
        hint = "; matrix values are data, so do arithmetic under `let`" if isinstance(value, str) else hint
        raise BadInput(f"{what} must be a whole number, 0 or more, not {str(value)[:40]!r}{hint}")
    return value


def as_shape(value: Any) -> Shape:
    if not isinstance(value, list | tuple):
        raise BadInput(f"a shape is a list of sizes, such as [{value}], not {value!r}")
    if len(value) > 32:
        raise BadInput(f"this shape has {len(value)} dimensions; the limit is 32")
    return tuple([whole(size, "a size") for size in value])


def _one_of(what: str, words: Collection[str]) -> Callable[[Any], str]:
    def check(value: Any) -> str:
        if not isinstance(value, str) or value not in words:
            raise BadInput(f"unknown {what} {value!r}{suggest(str(value), words)}")
        return value

    return check


as_form = _one_of("form", FORMS)


def as_format(value: Any) -> str:
    return _one_of("format", FORMATS)(next((name for name, code in FORMATS.items() if code == value), value))


def as_dtype_or_none(value: Any) -> DType | None:
    return None if value is None else dtype_named(value)


def as_flag(value: Any) -> bool:
    if value not in (True, False):
        raise BadInput(f"this must be true or false, not {value!r}")
    return bool(value)


def as_layout(value: Any, shape: Shape) -> tuple[Shape, int]:
    """Returns the strides and the offset, in elements."""
    if isinstance(value, dict | list | tuple):
        strides, offset = (value.get("strides"), value.get("offset", 0)) if isinstance(value, dict) else value
        strides = contiguous_strides(shape) if strides is None else tuple(whole(step, "a stride") for step in strides)
        if len(strides) != len(shape):
            raise BadInput(f"{len(strides)} strides do not fit the shape {list(shape)}; give one for each dimension")
        return strides, whole(offset, "an offset")
    name, rank = _one_of("layout", LAYOUTS)(value), len(shape)
    order = list(range(rank))  # This is the order of the dimensions in memory.
    if name == "transposed" and rank >= 2:
        order[-2:] = rank - 1, rank - 2
    elif name == "channels_last" and rank >= 3:
        order = [0, *order[2:], 1]
    elif name == "permuted" and rank >= 3:
        order[-3:-1] = rank - 2, rank - 3
    elif name == "pitched" and rank >= 2:
        return contiguous_strides((*shape[:-1], 2 * shape[-1])), 0
    elif name == "far" and (long := [axis for axis, length in enumerate(shape[:-1]) if length > 1]):
        strides = list(contiguous_strides(shape))
        strides[: long[0] + 1] = [max(-(-FAR // (512 * (shape[long[0]] - 1))) * 512, strides[long[0]])] * (long[0] + 1)
        return tuple(strides), 0
    elif name in ("transposed", "channels_last", "permuted", "pitched", "far"):
        raise BadInput(f"the shape {list(shape)} has too few dimensions to be {name}")
    dense = contiguous_strides(tuple(shape[axis] for axis in order))
    step = 2 if name == "strided" else 1
    return tuple(step * dense[order.index(axis)] for axis in range(rank)), 3 if name == "offset" else 0


def as_draw(draw: str, arguments: Any, dtype: DType | None = None) -> tuple[Any, Any]:
    first, second = (value.item() if hasattr(value, "item") else value for value in arguments)
    if not all(isinstance(value, int | float) and math.isfinite(value) for value in (first, second)):
        raise BadInput(f"{draw} takes two finite numbers, not {first!r} and {second!r}")
    if draw == "normal" and second < 0:
        raise BadInput(f"normal takes [mean, std], and the std {second} is negative")
    if draw != "normal" and first > second:
        raise BadInput(f"{draw} takes [lo, hi], and {first} is above {second}; swap them")
    if draw == "integers" and (first != int(first) or second != int(second)):
        raise BadInput(f"integers takes whole numbers, not {first} and {second}")
    if draw != "normal" and dtype and not dtype.inexact and not dtype.lowest <= first <= second <= dtype.largest:
        raise BadInput(f"[{first}, {second}] does not fit {dtype}, which holds {dtype.lowest} to {dtype.largest}")
    return first, second
