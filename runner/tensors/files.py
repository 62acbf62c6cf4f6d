"""Reads .bin, .npy and .pt files, memory-mapped and without unpickling any object."""

import io
import math
import os
import pickle
import stat
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from runner.dtypes import DType
from runner.errors import BadInput, describe
from runner.shapes import Shape
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.formats import Numbers
from runner.tensors.reinterpret import Layout, as_dtype, from_bytes, laid_out

TYPED_SUFFIXES = (".npy", ".pt", ".pth")
_CONTAINERS = (".npz", ".safetensors", ".pkl", ".pickle")
_HEADER_BYTES = 1 << 14
_OBJECTS = "it is damaged or holds Python objects, which are never unpickled; save a plain tensor"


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

    With `strides` or `offset` the file is a storage, which may be larger than the view. Else its size must be exact.
    """
    layout = Layout(shape, strides, offset)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadInput("it is a folder, a pipe or a device; give a plain file, which can be memory-mapped")
        if path.suffix.lower() in _CONTAINERS:
            raise BadInput("this kind of file is not read; save the one tensor as .npy, .pt or raw bytes")
        if is_raw(path):
            if dtype is None:
                raise BadInput("a raw file does not say its dtype; give it")
            data = np.memmap(path, np.uint8, "r") if status.st_size else np.empty(0, np.uint8)
            return from_bytes(np.asarray(data), dtype, layout)
        stored = _read_typed(path)
        if isinstance(stored, Array):
            return as_dtype(stored, dtype, layout)
        if dtype is None or dtype.itemsize != stored.itemsize:
            raise BadInput(f"NumPy saved these {stored.itemsize}-byte values without their type; give their dtype")
        return laid_out(Array(stored.view(dtype.carrier), dtype), layout)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from None


def _read_typed(path: Path) -> Array | Numbers:
    """An array of bare bytes is what NumPy makes of a type from ml_dtypes, with a byte for each 4-bit code."""
    try:
        if path.suffix.lower() == ".npy":
            loaded = _read_npy(path)
            return loaded if loaded.dtype.kind == "V" and not loaded.dtype.names else as_array(loaded)
        return as_array(_read_torch(path))
    except (BadInput, PermissionError):
        raise
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError):
            raise BadInput(_OBJECTS) from None
        raise BadInput(f"it cannot be read: {describe(error, 300)}") from None


def _read_npy(path: Path) -> Numbers:
    with path.open("rb") as stream:  # NumPy writes ml_dtypes' float8_e5m2 as a type that it cannot read back
        head = io.BytesIO(stream.read(_HEADER_BYTES).replace(b"'<f1'", b"'|V1'", 1))
    old = np.lib.format.read_magic(head) == (1, 0)
    shape, fortran, dtype = (np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(head)
    if dtype.hasobject:
        raise BadInput(_OBJECTS)
    expected, size = head.tell() + math.prod(shape) * dtype.itemsize, os.path.getsize(path)
    if size != expected:
        raise BadInput(f"its header promises {expected} bytes, but the file has {size} bytes")
    data = np.asarray(np.memmap(path, np.uint8, "r"))[head.tell() :]
    return data.view(dtype).reshape(shape, order="F" if fortran else "C")


def _read_torch(path: Path) -> Any:
    from runner.tensors.torch_bridge import torch

    loaded = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    if isinstance(loaded, dict | list | tuple) and len(loaded) == 1:
        (loaded,) = loaded.values() if isinstance(loaded, dict) else loaded
    if not isinstance(loaded, torch.Tensor):
        raise BadInput(f"it holds a {type(loaded).__name__}, not one tensor")
    return loaded
