"""Turns a case's values into the arguments of an aclnn operator."""

import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.dtypes import DTYPES, DType, dtype_named, find_dtype
from runner.errors import BadInput, suggest
from runner.native.context import Context, Named, as_tensor
from runner.native.header import NUMBERS
from runner.native.runtime import Runtime
from runner.native.staging import Staging
from runner.native.values import address_of, as_c_number, as_c_text, codes_of, dtype_of, one_code, shown
from runner.shapes import Shape, contiguous_strides
from runner.spec.case import FORMATS
from runner.tensors.torch_bridge import torch

ROW_MAJOR_FORMATS = ("ND", "NC", "NCL", "NCHW", "NHWC", "HWCN", "NCDHW", "NDHWC")  # These formats only name the axes.
_FORMAT_BY_RANK = {3: "NCL", 4: "NCHW", 5: "NCDHW"}  # torch_npu passes the same formats.
_ARRAYS = {"IntArray": DTYPES["int64"], "FloatArray": DTYPES["fp32"], "BoolArray": DTYPES["bool"]}
# These are ACL's numbers, under torch_npu's names for the dtypes.
DTYPE_CODES = {
    "float32": 0, "float16": 1, "int8": 2, "int32": 3, "uint8": 4, "int16": 6, "uint16": 7, "uint32": 8, "int64": 9,
    "uint64": 10, "float64": 11, "bool": 12, "complex64": 16, "complex128": 17, "bfloat16": 27, "int4": 29,
    "complex32": 33, "hifloat8": 34, "float8_e5m2": 35, "float8_e4m3fn": 36, "float8_e8m0fnu": 37,
    "float4_e2m1fn_x2": 40, "float4_e1m2fn_x2": 41,
}  # fmt: skip
_SPELLINGS = {"hifloat32": "float32", "fp4_e2m1": "float4_e2m1fn_x2", "fp4_e1m2": "float4_e1m2fn_x2"}
_CODES = {found.name: code for name, code in DTYPE_CODES.items() if (found := find_dtype(name))}
_CODES |= {ours: DTYPE_CODES[theirs] for ours, theirs in _SPELLINGS.items()}


@dataclass(frozen=True)
class PassedOutput:
    """Holds an output's handle, and the shape that it was made with."""

    label: str
    handle: ctypes.c_void_p
    shape: Shape


class Handles:
    """Makes the arguments of one call. Close it to destroy them."""

    def __init__(self, runtime: Runtime, staging: Staging, context: Context) -> None:
        self.runtime, self.staging, self.context = runtime, staging, context
        self.outputs: list[PassedOutput] = []
        self._owned: list[tuple[str, ctypes.c_void_p]] = []
        self._kept: list[Any] = []  # The handles were made from this host memory.

    def argument(self, c_type: str, value: Any) -> Any:
        """Converts a value to a C type. Raises BadInput if the value is not of that type."""
        if c_type in NUMBERS:
            return as_c_number(value, NUMBERS[c_type])
        if c_type == "aclDataType":
            return ctypes.c_int(value if type(value) is int else _dtype_code(dtype_named(value)))
        if c_type == "aclFormat":
            return ctypes.c_int(value if type(value) is int else _format_code(value))
        if value is None:
            return ctypes.c_void_p()
        if c_type == "char*":
            return as_c_text(value)
        return self._handle(c_type.removeprefix("acl").removesuffix("*"), value)

    def close(self) -> None:
        while self._owned:
            kind, handle = self._owned.pop()
            self.runtime.function(f"aclDestroy{kind}")(handle)

    def _handle(self, kind: str, value: Any) -> ctypes.c_void_p:
        if kind == "Tensor":
            return self._tensor(as_tensor(value))
        if kind == "Scalar":
            dtype = dtype_of(value)
            return self._create(kind, address_of(one_code(value, dtype)), _dtype_code(dtype))
        if kind in _ARRAYS:
            codes = codes_of(value, _ARRAYS[kind])
            return self._create(kind, address_of(codes), ctypes.c_uint64(codes.size))
        return self._list(kind, value)

    def _list(self, kind: str, value: Any) -> ctypes.c_void_p:
        member = kind.removesuffix("List")
        # The value is a tensor, or is typed as in fp32([1, 2]).
        if member == "Scalar" and not isinstance(value, list | tuple):
            dtype = dtype_of(value)
            codes = codes_of(value, dtype)
            items = [self._create(member, address_of(codes[i:]), _dtype_code(dtype)) for i in range(codes.size)]
        else:
            values = value if isinstance(value, list | tuple) else [value]
            items = [self.argument(f"acl{member}*", item) for item in values]
        handle = self._create(kind, (ctypes.c_void_p * len(items))(*items), ctypes.c_uint64(len(items)))
        members = {item.value for item in items}  # A list destroys its members.
        self._owned = [(other, owned) for other, owned in self._owned if owned.value not in members]
        return handle

    def _create(self, kind: str, *arguments: Any) -> ctypes.c_void_p:
        handle = self.runtime.create(kind, *arguments)
        self._kept.append(arguments)
        self._owned.append((kind, handle))
        return handle

    def _tensor(self, tensor: torch.Tensor) -> ctypes.c_void_p:
        named, block = self.context.find(tensor), self.staging.storage_of(tensor)
        if named and named.tensor.dtype != tensor.dtype:  # A view as another dtype keeps nothing but the memory.
            named = None
        dtype = named.host.dtype if named else dtype_named(tensor.dtype)
        shape, strides, offset = tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
        format = self._format(tensor, named)
        storage: Shape = (block.size // tensor.element_size(),)
        if dtype.bits == 4:
            shape = _unpacked_shape(tensor, named)
            strides, offset, storage = contiguous_strides(shape), 2 * offset, (2 * block.size,)
        if format not in ROW_MAJOR_FORMATS:
            storage = _blocked_shape(format, self.context.device.stored_shape(tensor), dtype, storage[0])
        elif tensor.is_contiguous() and not offset and (math.prod(shape) == storage[0] or dtype.bits == 4):
            storage = shape
        handle = self._create(
            "Tensor",
            _extents(shape),
            ctypes.c_uint64(len(shape)),
            _dtype_code(dtype),
            _extents(strides),
            ctypes.c_int64(offset),
            _format_code(format),
            _extents(storage),
            ctypes.c_uint64(len(storage)),
            ctypes.c_void_p(block.address),
        )
        if named and named.is_output and named.tensor is tensor and dtype.bits != 4:
            self.outputs.append(PassedOutput(named.label, handle, shape))
        return handle

    def _format(self, tensor: torch.Tensor, named: Named | None) -> str:
        if named and named.host.format:
            return named.host.format
        if tensor.device.type == "npu":  # Another step of the op may have cast it.
            code = int(self.context.device.library.resolve("torch_npu.get_npu_format")(tensor))
            name = next((name for name, other in FORMATS.items() if other == code), str(code))
            if name not in ROW_MAJOR_FORMATS:
                return name
        return _FORMAT_BY_RANK.get(tensor.dim(), "ND")


def _extents(numbers: Sequence[int]) -> ctypes.c_void_p:
    return address_of(np.array(numbers, np.int64))


def _dtype_code(dtype: DType) -> int:
    if dtype.name not in _CODES:
        raise BadInput(f"CANN has no dtype {dtype}")
    return _CODES[dtype.name]


def _format_code(name: object) -> int:
    if not isinstance(name, str) or name not in FORMATS:
        raise BadInput(f"unknown format {shown(name)}{suggest(str(name), FORMATS)}")
    return FORMATS[name]


def _unpacked_shape(tensor: torch.Tensor, named: Named | None) -> Shape:
    """Returns the shape of a tensor that has two codes in each byte. CANN counts the codes, and pads no row."""
    assert named
    odd = named.host.values.shape[-1:] != (2 * named.tensor.shape[-1],) if named.tensor.dim() else True
    if odd or not tensor.dim() or not tensor.is_contiguous():
        raise BadInput(f"a tensor of {named.host.dtype} must be contiguous, with an even last dimension")
    return (*tensor.shape[:-1], 2 * tensor.shape[-1])


def _blocked_shape(format: str, shape: Shape, dtype: DType, elements: int) -> Shape:
    """Returns the storage's shape in FRACTAL_NZ, as torch_npu lays it out. `shape` is what was cast, not a view."""
    if format == "FRACTAL_NZ" and len(shape) >= 2 and dtype.bits >= 8:
        width = 32 // min(dtype.itemsize, 2)
        blocked = (*shape[:-2], math.ceil(shape[-1] / width), math.ceil(shape[-2] / 16), 16, width)
        if math.prod(blocked) == elements:
            return blocked
    raise BadInput(f"the shape of the storage is not known for {dtype} {list(shape)} in {format}")
