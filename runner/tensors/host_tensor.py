"""Holds an input tensor as it was drawn: its values, and how they are to lie in memory. It needs no torch."""

import contextlib
import contextvars
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from runner.dtypes import DType
from runner.shapes import FAR, Shape, contiguous_strides
from runner.tensors.array import Array, View
from runner.tensors.formats import Numbers, pack_nibbles, unpack_nibbles

T = TypeVar("T")

_MARKS = itertools.count()
# These bytes are NaN in every format of 16 bits or more.
_FLOAT_FILLER = contextvars.ContextVar("filler", default=0xFF)


@dataclass(frozen=True, eq=False)
class HostTensor:
    """Holds an input's values on the host, with the layout, form and format in which the op is to get them."""

    values: Array
    view: View | None = None  # This lays out the tensor that carries it, and is None if that is contiguous.
    form: str = "tensor"
    format: str | None = None
    on_host: bool = False  # The tensor stays on the host, whatever the device.

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def carrier_shape(self) -> Shape:
        shape = self.values.shape
        return (*shape[:-1], (shape[-1] + 1) // 2) if self.dtype.bits == 4 and shape else shape

    @property
    def layout(self) -> View:
        return self.view or View(self.carrier_shape, contiguous_strides(self.carrier_shape))

    @property
    def is_far(self) -> bool:
        """Returns whether the rows lie so far apart that the memory between them is best left untouched."""
        return self.view is not None and self.view.span > max(FAR, 4 * self.values.size)

    def storage(self, pad: int = 0) -> Numbers:
        """Returns the tensor's bytes, with `pad` more at each end.

        Those that hold no element have a mark of their own.
        """
        codes = pack_nibbles(self.values.codes) if self.dtype.bits == 4 else self.values.codes
        size = self.layout.span * codes.itemsize
        image = new_mark(self.dtype, size + 2 * pad) if self.view else np.empty(size + 2 * pad, np.uint8)
        body = image[pad : pad + size].view(codes.dtype)
        if self.view:
            self.view.over(body)[...] = codes
        else:
            image[:pad] = image[pad + size :] = new_mark(self.dtype, pad)
            body[:] = codes.reshape(-1)
        return image

    def has_values_of(self, other: "HostTensor") -> bool:
        alike = (self.dtype, self.values.shape) == (other.dtype, other.values.shape)
        return alike and same_bytes(self.values.codes, other.values.codes)

    def settled(self) -> "HostTensor":
        """Returns the tensor with the values that the op will see, where strides make elements share a place."""
        if self.is_far:
            return self
        codes = np.array(self.layout.over(self.storage().view(self.dtype.carrier)), order="C")
        codes = unpack_nibbles(codes)[..., : self.values.shape[-1]] if self.dtype.bits == 4 else codes
        return replace(self, values=Array(codes, self.dtype))


InputValues = dict[str, HostTensor | list[HostTensor]]


def same_bytes(first: Numbers, second: Numbers) -> bool:
    if first.nbytes < 1 << 16 or first.nbytes % 8:
        return first.tobytes() == second.tobytes()
    first, second = (np.ascontiguousarray(side).reshape(-1).view(np.int64) for side in (first, second))
    return np.array_equal(first, second)


def new_mark(dtype: DType | None, size: int) -> Numbers:
    """Returns bytes for the memory around a tensor, unlike those of earlier tensors, so that a copy of theirs shows.

    A float's mark is a signalling NaN. Reading it spoils a result, and any arithmetic on it gives other bits.
    """
    number, real = next(_MARKS) % 61 + 1, dtype and dtype.real
    if not (real and real.inexact and real.bits >= 16):
        return np.full(size, 0x3C + number, np.uint8)
    bits = 8 * real.itemsize
    quiet = 1 << (23 if bits == 32 else real.mantissa) - 1  # This is the mantissa's first bit, which stays clear.
    code = (1 << bits - 1) - 2 * quiet + (0xA5A5A5A5A5A580 & quiet - 1) + number
    return np.full(size // real.itemsize, code, f"u{real.itemsize}").view(np.uint8)


def filler(dtype: DType | None) -> int:
    """Returns the byte with which memory is filled before a kernel is to write it."""
    return 0x5A if dtype and not dtype.inexact else _FLOAT_FILLER.get()


@contextlib.contextmanager
def other_filler() -> Iterator[None]:
    """Fills floats with another byte meanwhile, to tell a NaN that was computed from one that was left."""
    token = _FLOAT_FILLER.set(0x7B)
    try:
        yield
    finally:
        _FLOAT_FILLER.reset(token)


def holds_filler(array: Array) -> Numbers:
    """Returns a flat mask of the float elements whose every byte is the filler."""
    codes = np.ascontiguousarray(array.dense()).reshape(-1)
    if array.dtype.kind != "float" or array.dtype.bits < 16:
        return np.zeros(codes.shape, bool)
    pattern = int.from_bytes(bytes([filler(None)]) * codes.itemsize, "big")
    return np.asarray(codes.view(f"u{codes.itemsize}") == pattern)


def items_of(value: T | list[T]) -> list[T]:
    return value if isinstance(value, list) else [value]


def each(value: T | list[T], function: Callable[[T], Any]) -> Any:
    return [function(item) for item in value] if isinstance(value, list) else function(value)


def labelled(name: str, value: T | list[T]) -> Iterator[tuple[str, T]]:
    """Yields an input's tensors, each with its own name."""
    yield from [(f"{name}[{i}]", item) for i, item in enumerate(value)] if isinstance(value, list) else [(name, value)]
