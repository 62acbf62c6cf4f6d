"""Makes tensors out of bare bytes, or out of a tensor of another dtype that carries their codes."""

import math
from dataclasses import dataclass

import numpy as np

from runner.dtypes import DType
from runner.errors import BadInput
from runner.shapes import Shape, contiguous_strides
from runner.spec.validators import as_layout
from runner.tensors.array import Array, View
from runner.tensors.formats import Numbers

_BYTES = ("uint8", "int8")
_CARRIERS = {
    "complex32": ("fp16", "uint32"),
    "hifloat32": ("fp32",),
    **dict.fromkeys(("bf16", "fp16"), ("uint16", "int16")),
    **dict.fromkeys(("int4", "uint4"), (*_BYTES, "int32")),
}


@dataclass(frozen=True)
class Layout:
    """Holds what the user said of a tensor's place in its storage. Strides or an offset let the storage be larger."""

    shape: Shape | None = None
    strides: Shape | None = None
    offset: int | None = None

    @property
    def is_view(self) -> bool:
        return self.strides is not None or self.offset is not None

    def fit(self, size: int, bits: int, dtype: DType) -> View:
        """Returns the view within `size` bytes, of which each element takes `bits` bits."""
        shape, offset = self.shape, self.offset or 0
        if shape is None:
            if self.strides is not None:
                raise BadInput("strides need a shape")
            shape = (max(size * 8 // bits - offset, 1 if offset else 0),)
        view = View(shape, *as_layout((self.strides, offset), shape))
        needed = -(-view.span * bits // 8)
        if not self.is_view and needed != size:
            raise BadInput(f"expected {needed} bytes for {list(shape)} of {dtype}, but found {size} bytes")
        if needed > size:
            raise BadInput(f"the view leaves its storage: it needs {needed} bytes, but there are {size} bytes")
        if max(math.prod(filter(None, shape)), *view.strides, 0) >= 2**56:
            raise BadInput(f"no tensor can have the shape {list(shape)} and the strides {list(view.strides)}")
        return view


def from_bytes(data: Numbers, dtype: DType, layout: Layout) -> Array:
    whole = data.size - data.size % dtype.itemsize
    if layout.shape is None and whole != data.size:
        raise BadInput(f"it has {data.size} bytes, but {dtype} needs a multiple of {dtype.itemsize}, such as {whole}")
    view = layout.fit(data.size, dtype.bits, dtype)
    return Array(data, dtype, view) if dtype.bits == 4 else Array(view.over(data[:whole].view(dtype.carrier)), dtype)


def laid_out(stored: Array, layout: Layout) -> Array:
    """Applies a layout. Only a flat tensor may take another shape, unless it is the storage of a view."""
    if not layout.is_view and layout.shape in (None, stored.shape):
        return stored
    if not layout.is_view and len(stored.shape) != 1:
        raise BadInput(f"it has the shape {list(stored.shape)}, not {list(layout.shape or ())}")
    storage = stored.dense().reshape(-1)
    return Array(layout.fit(storage.nbytes, 8 * storage.itemsize, stored.dtype).over(storage), stored.dtype)


def carries(stored: Array, dtype: DType, shape: Shape | None) -> bool:
    """Returns whether an array holds the codes of `dtype`, rather than values.

    Carriers are needed since NumPy has no bf16 or fp8, and torch has no hifloat8. Integers in the very shape wanted are
    values.
    """
    if dtype.kind == "integer" and shape == stored.shape and shape[-1:] != (1,):
        return False
    return stored.dtype.name in _CARRIERS.get(dtype.name, _BYTES if dtype.inexact and dtype.bits <= 8 else ())


def from_carrier(codes: Numbers, dtype: DType, layout: Layout) -> Array:
    """Codes of another width than the carrier's lie along its last axis, where a row of 4-bit codes may be padded."""
    if codes.itemsize * 8 == dtype.bits:
        return laid_out(Array(codes.view(dtype.carrier), dtype), layout)
    *rows, last = codes.shape or (1,)
    room = last * codes.itemsize * 8 // dtype.bits
    shape = layout.shape
    if shape is None and not layout.is_view:
        layout = Layout((*rows,) if dtype.is_complex and last == 2 else (*rows, room))
    elif shape and not layout.is_view and list(shape[:-1]) == rows:
        padding = room - shape[-1]
        if dtype.bits == 4 and 0 < padding < 2 * codes.itemsize:
            layout = Layout(shape, contiguous_strides((*rows, room)))
    return from_bytes(np.ascontiguousarray(codes).reshape(-1).view(np.uint8), dtype, layout)


def as_dtype(stored: Array, dtype: DType | None, layout: Layout) -> Array:
    """Lays out a stored tensor, which keeps its own dtype unless it carries the codes of `dtype`."""
    if dtype is None or not carries(stored, dtype, layout.shape):
        return laid_out(stored, layout)
    return from_carrier(stored.codes if stored.codes.dtype.isnative else stored.dense(), dtype, layout)
