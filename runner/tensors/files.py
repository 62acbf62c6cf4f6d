"""Reads .bin, .npy and .pt files, memory-mapped and without unpickling any object."""

import math
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from runner.dtypes import DType
from runner.errors import BadInput, describe
from runner.spec.values import Shape, as_layout
from runner.tensors.array import Array, View, as_array
from runner.tensors.formats import Numbers

TYPED_SUFFIXES = (".npy", ".pt", ".pth")


def is_raw(path: Path) -> bool:
    return path.suffix.lower() not in TYPED_SUFFIXES


def read_array(
    path: Path,
    dtype: DType | None = None,
    shape: Shape | None = None,
    strides: Shape | None = None,
    offset: int | None = None,
) -> Array:
    """A file's tensor. A typed file keeps its own dtype, unless it holds the raw codes of `dtype`.

    With `strides` or `offset` the file is a storage, which may be larger than the view; otherwise its size must be exact.
    """
    is_view = strides is not None or offset is not None
    try:
        if is_raw(path):
            if dtype is None:
                raise BadInput("a raw file does not say its dtype; give it")
            data = np.memmap(path, np.uint8, "r") if os.path.getsize(path) else np.empty(0, np.uint8)
            return _from_bytes(np.asarray(data), dtype, shape, strides, offset)
        stored = _read_typed(path)
        if dtype is not None and _holds_codes(stored, dtype):
            codes = stored.codes if isinstance(stored, Array) else stored
            if dtype.bits == 4 and codes.dtype.kind == "V":  # as ml_dtypes saves them, one to a byte
                stored = Array(codes.view(np.uint8), dtype)
            else:
                if shape is None and codes.ndim:
                    last = codes.shape[-1] * codes.itemsize * 8 // dtype.bits
                    shape = codes.shape[:-1] + (
                        () if dtype.kind == "complex" and last == 1 and codes.itemsize == 2 else (last,)
                    )
                return _from_bytes(
                    np.ascontiguousarray(codes).reshape(-1).view(np.uint8), dtype, shape, strides, offset
                )
        if not isinstance(stored, Array):
            raise BadInput(f"NumPy saved these {stored.itemsize}-byte values without their type; give the dtype")
        if not is_view and shape in (None, stored.shape):
            return stored
        if not is_view and len(stored.shape) != 1:
            raise BadInput(f"it has the shape {list(stored.shape)}, not {list(shape or ())}")
        return Array(_view(stored.dense().reshape(-1), stored.dtype, shape, strides, offset), stored.dtype)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from None


def _holds_codes(stored: Array | Numbers, dtype: DType) -> bool:
    """Whether a typed file is a carrier: NumPy has no bf16 or fp8, and torch has no hifloat8."""
    if not isinstance(stored, Array):
        return bool(stored.itemsize == dtype.itemsize)
    carriers = {
        "complex32": ("fp16", "uint32"),
        "hifloat32": ("fp32",),
        "bf16": ("uint16", "int16"),
        **dict.fromkeys(("int4", "uint4"), ("uint8", "int32")),
    }
    small = ("uint8", "int8") if dtype.inexact and dtype.bits <= 8 else ()
    return stored.dtype.name in carriers.get(dtype.name, small)


def _read_typed(path: Path) -> Array | Numbers:
    with path.open("rb"):
        pass  # a missing file is reported as that
    try:
        if path.suffix.lower() == ".npy":
            loaded = _read_npy(path)
            return loaded if loaded.dtype.kind == "V" and not loaded.dtype.names else as_array(loaded)
        return as_array(_read_torch(path))
    except BadInput:
        raise
    except Exception as error:
        if "pickle" in describe(error).lower() or "objects" in str(error):
            raise BadInput(
                "it is damaged or holds Python objects, which are never unpickled; save a plain tensor"
            ) from None
        raise BadInput(f"it cannot be read: {describe(error, 300)}") from None


def _read_npy(path: Path) -> Numbers:
    with path.open("rb") as stream:
        old = np.lib.format.read_magic(stream) == (1, 0)
        shape, _, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(stream)
        expected, size = stream.tell() + math.prod(shape) * dtype.itemsize, os.path.getsize(path)
    if size != expected and not dtype.hasobject:
        raise BadInput(f"its header promises {expected} bytes, but the file has {size} bytes")
    return np.asarray(np.load(path, mmap_mode="r" if math.prod(shape) else None, allow_pickle=False))


def _read_torch(path: Path) -> Any:
    from runner.tensors.bridge import torch

    loaded = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    if isinstance(loaded, dict | list | tuple) and len(loaded) == 1:
        (loaded,) = loaded.values() if isinstance(loaded, dict) else loaded
    if not isinstance(loaded, torch.Tensor):
        raise BadInput(f"it holds a {type(loaded).__name__}, not one tensor")
    return loaded


def _from_bytes(data: Numbers, dtype: DType, shape: Shape | None, strides: Shape | None, offset: int | None) -> Array:
    if shape is None and data.size % dtype.itemsize:
        whole = data.size - data.size % dtype.itemsize
        raise BadInput(
            f"it has {data.size} bytes, but {dtype} needs a multiple of {dtype.itemsize}, such as {whole} bytes"
        )
    view = _fit(data.size, dtype.bits, dtype, shape, strides, offset)
    if dtype.bits == 4:
        return Array(data, dtype, view)
    return Array(view.over(data[: data.size - data.size % dtype.itemsize].view(dtype.carrier)), dtype)


def _view(storage: Numbers, dtype: DType, shape: Shape | None, strides: Shape | None, offset: int | None) -> Numbers:
    return _fit(storage.nbytes, 8 * storage.itemsize, dtype, shape, strides, offset).over(storage)


def _fit(size: int, bits: int, dtype: DType, shape: Shape | None, strides: Shape | None, offset: int | None) -> View:
    if shape is None:
        if strides is not None:
            raise BadInput("strides need a shape")
        shape = (max(size * 8 // bits - (offset or 0), 1 if offset else 0),)
    view = View(shape, *as_layout((strides, offset or 0), shape))
    needed = -(-view.span * bits // 8)
    if strides is None and offset is None and needed != size:
        raise BadInput(f"expected {needed} bytes for {list(shape)} of {dtype}, but the file has {size} bytes")
    if needed > size:
        raise BadInput(f"the view leaves its storage: it needs {needed} bytes, but the file has {size} bytes")
    return view
