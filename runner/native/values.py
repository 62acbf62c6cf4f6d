"""Converts numbers for C. A number that does not fit its type is refused, where C would silently change it."""

import ctypes
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.dtypes import DTYPES, DType, find_dtype
from runner.errors import BadInput
from runner.tensors import formats
from runner.tensors.coerce import as_array
from runner.tensors.formats import Numbers
from runner.tensors.torch_bridge import torch
from runner.text import one_line


@dataclass(frozen=True)
class Typed:
    """Holds a number or a list with the type that the case gave it, as in int32(n)."""

    dtype: DType
    value: Any


def plain(value: Any) -> Any:
    """Turns tensors, arrays and typed values into Python's own numbers and lists."""
    if isinstance(value, Typed):
        return plain(value.value)
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        return as_array(value).values().tolist()
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def shown(value: object) -> str:
    """Describes a value for a message."""
    if isinstance(value, torch.Tensor | np.ndarray):
        return f"a tensor of shape {list(value.shape)}"
    if isinstance(value, list | tuple):
        return f"a list of {len(value)}"
    return "null" if value is None else one_line(repr(value), 60)


def dtype_of(value: Any) -> DType:
    """Returns the type in which a number, or a list of numbers, is passed if the callee does not say."""
    if isinstance(value, Typed):
        return value.dtype
    if isinstance(value, torch.Tensor | np.ndarray | np.generic):
        return as_array(value).dtype
    items = value if isinstance(value, list | tuple) else [value]
    stated = {item.dtype for item in items if isinstance(item, Typed)}
    if len(stated) > 1:
        raise BadInput(f"a list has one type, and this has {' and '.join(sorted(map(str, stated)))}")
    if stated:
        return stated.pop()
    numbers = plain(items)
    if any(isinstance(number, complex) for number in numbers):
        return DTYPES["complex128"]
    if any(isinstance(number, float) for number in numbers):
        return DTYPES["fp64"]
    if numbers and all(isinstance(number, bool) for number in numbers):
        return DTYPES["bool"]
    return DTYPES["int64"]


def codes_of(value: Any, dtype: DType) -> Numbers:
    """Encodes a number, or a list of numbers, as a flat array in a dtype."""
    numbers = plain(value)
    numbers = [_checked(number, dtype) for number in (numbers if isinstance(numbers, list) else [numbers])]
    if not dtype.inexact:
        return np.array(numbers, np.int8 if dtype.bits == 4 else dtype.carrier)
    return np.ascontiguousarray(formats.encode(np.array(numbers, complex if dtype.is_complex else float), dtype))


def one_code(value: Any, dtype: DType) -> Numbers:
    """Encodes a single number as an array, and refuses anything else."""
    codes = codes_of(value, dtype)
    if codes.size != 1:
        raise BadInput(f"one number is needed, not {shown(value)}")
    return codes


def as_c_number(value: Any, c_type: Any) -> Any:
    dtype = find_dtype(np.dtype(c_type).name)
    assert dtype
    return c_type(one_code(value, dtype).item())


def address_of(codes: Numbers) -> ctypes.c_void_p:
    """Returns a pointer that keeps the array alive."""
    return codes.ctypes.data_as(ctypes.c_void_p)


def as_c_text(value: object) -> ctypes.Array[ctypes.c_char]:
    if not isinstance(value, str) or "\0" in value:
        raise BadInput(f"text is needed, not {shown(value)}")
    return ctypes.create_string_buffer(value.encode())


def _checked(number: object, dtype: DType) -> int | float | complex:
    if not isinstance(number, int | float | complex) or (isinstance(number, complex) and not dtype.is_complex):
        raise BadInput(f"a number of the type {dtype} is needed, not {shown(number)}")
    if dtype.inexact:
        return number
    assert not isinstance(number, complex)
    if isinstance(number, float) and not (math.isfinite(number) and number.is_integer()):
        raise BadInput(f"a whole number is needed, not {number}")
    if not dtype.lowest <= number <= dtype.largest:
        raise BadInput(f"{shown(number)} does not fit {dtype}")
    return int(number)
