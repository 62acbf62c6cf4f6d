"""Converts between torch tensors and arrays. Code that needs torch imports this first."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from runner.dtypes import DTYPES, DType, find_dtype
from runner.errors import BadInput
from runner.tensors.array import Array, find_carrier
from runner.tensors.formats import pack_nibbles, unpack_nibbles

if "torch" not in sys.modules:  # With torch_npu installed and CANN absent, autoloading would break `import torch`.
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch

__all__ = ["from_tensor", "tensors_in", "to_numpy", "to_tensor", "torch", "torch_dtype", "working_in"]

_SEQUENCES = (list, tuple)
_PLAIN_BITS = {1: torch.uint8, 2: torch.int16, 4: torch.int32}
_NOT_IN_NUMPY = {dtype for dtype in DTYPES.values() if find_dtype(dtype.carrier) is not dtype}
_OURS = {
    theirs: dtype for theirs in vars(torch).values() if type(theirs) is torch.dtype and (dtype := find_dtype(theirs))
}


@functools.cache
def torch_dtype(dtype: DType) -> torch.dtype:
    """Returns the dtype of the tensor in which a format travels."""
    found: torch.dtype = getattr(torch, str(DTYPES[find_carrier(dtype)].torch))
    return found


@contextlib.contextmanager
def working_in(dtype: torch.dtype) -> Iterator[None]:
    """Sets torch's default dtype meanwhile, which constants take, as do integers that become floats."""
    before = torch.get_default_dtype()
    if before is not dtype:
        torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        if torch.get_default_dtype() is not before:
            torch.set_default_dtype(before)


def from_tensor(tensor: torch.Tensor) -> Array:
    """Returns the tensor's codes on the host, in shared memory if it is there already."""
    if tensor.device.type == "meta":  # A subclass may wrap a meta tensor, and hold its values elsewhere.
        raise BadInput("a tensor on the meta device has no values")
    host = tensor.detach() if tensor.requires_grad else tensor
    host = host if host.is_cpu else host.cpu()
    if host.dtype != tensor.dtype:
        raise BadInput(f"the copy to the CPU turned {tensor.dtype} into {host.dtype}")
    if host.layout != torch.strided:
        host = host.to_dense()
    if host.is_conj() or host.is_neg():
        host = host.resolve_conj().resolve_neg()
    if host.is_quantized:
        host = host.int_repr()
    dtype = _OURS.get(host.dtype)
    if dtype is None:
        if str(host.dtype) != "torch.float4_e2m1fn_x2":
            raise BadInput(f"cannot judge a tensor of {host.dtype}")
        return Array(unpack_nibbles(host.view(torch.uint8).numpy()), DTYPES["fp4_e2m1"])
    if dtype in _NOT_IN_NUMPY:
        return Array(host.view(_PLAIN_BITS[dtype.itemsize]).numpy().view(dtype.carrier), dtype)
    return Array(host.numpy(), dtype)


def to_tensor(array: Array) -> torch.Tensor:
    """Returns the tensor that carries the array, sharing its memory where it can.

    4-bit codes pair up along the last axis.
    """
    dtype = array.dtype
    codes = pack_nibbles(array.dense()) if dtype.bits == 4 else array.dense()
    codes = codes if codes.flags.writeable else np.array(codes)
    if dtype.torch and dtype in _NOT_IN_NUMPY:
        plain = {1: np.uint8, 2: np.int16, 4: np.int32}[dtype.itemsize]
        return torch.from_numpy(codes.view(plain)).view(torch_dtype(dtype))
    return torch.from_numpy(codes)


def to_numpy(tensor: torch.Tensor) -> Any:
    """Returns an array in a host tensor's memory.

    The floats that NumPy lacks are those of ml_dtypes, as in JAX and ONNX.
    """
    if (dtype := _OURS.get(tensor.dtype)) not in _NOT_IN_NUMPY:
        return tensor.numpy()
    import ml_dtypes

    return tensor.view(_PLAIN_BITS[dtype.itemsize]).numpy().view(getattr(ml_dtypes, str(dtype.torch)))


def tensors_in(value: Any) -> list[torch.Tensor]:
    """Returns the tensors in a value, through lists and tuples however deep."""
    found = []
    for item in value if isinstance(value, _SEQUENCES) else (value,):
        if isinstance(item, torch.Tensor):
            found.append(item)
        elif isinstance(item, _SEQUENCES):
            found += tensors_in(item)
    return found
