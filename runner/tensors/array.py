"""Holds a tensor as the judge reads it: as codes in memory or in a mapped file, decoded a chunk at a time."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from runner.dtypes import DType, find_dtype
from runner.shapes import Shape, contiguous_strides
from runner.tensors import formats
from runner.tensors.formats import Numbers


@dataclass(frozen=True)
class View:
    """Says where a tensor's elements lie in its storage, counted in elements."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def span(self) -> int:
        """Returns how many elements of storage the view needs."""
        if 0 in self.shape:
            return 0
        return self.offset + 1 + sum((size - 1) * step for size, step in zip(self.shape, self.strides, strict=True))

    @property
    def contiguous(self) -> bool:
        return self.strides == contiguous_strides(self.shape)

    def over(self, storage: Numbers) -> Numbers:
        steps = [step * storage.itemsize for step in self.strides]
        return np.lib.stride_tricks.as_strided(storage[self.offset :], self.shape, steps)

    def places(self, start: int, stop: int) -> Numbers:
        flat = np.arange(start, stop)
        if self.contiguous:
            return flat + self.offset
        return np.asarray(np.dot(self.strides, np.unravel_index(flat, self.shape)) + self.offset)


@dataclass(frozen=True, eq=False)
class Array:
    """Holds a tensor's codes, which are its elements' bits in some dtype, and decodes them on request."""

    codes: Numbers  # They have the tensor's shape. With `packed`, they are bytes that hold two codes each.
    dtype: DType
    packed: View | None = None
    is_resident = False  # See ResidentArray.

    @property
    def shape(self) -> Shape:
        return self.packed.shape if self.packed else self.codes.shape

    @property
    def size(self) -> int:
        return math.prod(self.packed.shape) if self.packed else self.codes.size

    def read_codes(self, start: int, stop: int) -> Numbers:
        if self.packed:
            places = self.packed.places(start, stop)
            return np.asarray((self.codes[places >> 1] >> (4 * (places & 1))) & 15, np.uint8)
        codes = (self.codes.reshape(-1) if self.codes.flags.c_contiguous else self.codes.flat)[start:stop]
        return codes if codes.dtype.isnative else codes.astype(codes.dtype.newbyteorder())

    def read(self, start: int, stop: int) -> Numbers:
        """Returns the values of some elements, in row-major order."""
        return formats.decode(self.read_codes(start, stop), self.dtype)

    def dense(self) -> Numbers:
        """Returns one code for each element, in the tensor's shape."""
        return self.read_codes(0, self.size).reshape(self.shape)

    def values(self) -> Numbers:
        with np.errstate(invalid="ignore"):
            return self.read(0, self.size).reshape(self.shape)

    def head(self, count: int) -> "Array":
        """Returns the first `count` elements as a flat array."""
        return Array(self.read_codes(0, count), self.dtype)

    def every(self, step: int) -> "Array":
        """Returns a flat sample, with one element in every `step`."""
        codes = self.dense() if self.packed else self.codes
        return Array(codes.reshape(-1)[::step].copy() if codes.flags.c_contiguous else codes.flat[::step], self.dtype)


class Mask(Protocol):
    """Says which elements of an output count."""

    def read_codes(self, start: int, stop: int) -> Numbers:
        """Returns true for each element that is to be judged."""


def of_values(values: Numbers, dtype: DType) -> Array:
    return Array(formats.encode(values, dtype), dtype)


def reinterpret(array: Array, dtype: DType) -> Array | None:
    """Returns the array as `dtype` if it is that or its usual carrier, or else None.

    4-bit codes lie along the last axis.
    """
    if array.dtype is dtype:
        return array
    if dtype.torch is not None or array.dtype.name != find_carrier(dtype):
        return None
    return Array(formats.unpack_nibbles(array.codes) if dtype.bits == 4 else array.codes, dtype)


def find_carrier(dtype: DType) -> str:
    """Returns the dtype of the torch tensor in which a format travels."""
    return dtype.name if dtype.torch else str(find_dtype(dtype.carrier))
