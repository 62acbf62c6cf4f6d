"""Reads a tensor from a raw, .npy, .npz, .pt or .safetensors file, without unpickling any object."""

import io
import math
import os
import pickle
import re
import stat
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from runner.dtypes import DType
from runner.errors import BadInput, describe, nearest
from runner.shapes import Shape, contiguous_strides
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.formats import Numbers
from runner.tensors.reinterpret import Layout, as_dtype, from_bytes, laid_out
from runner.text import at_most, one_line

_TORCH_SUFFIXES = (".pt", ".pth")
TYPED_SUFFIXES = (".npy", ".npz", ".safetensors", *_TORCH_SUFFIXES)
_PICKLE_SUFFIXES = (".pkl", ".pickle")
_NAMED = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, TYPED_SUFFIXES))})):(?!/)(.+)", re.IGNORECASE | re.DOTALL)
_HEADER_BYTES = 1 << 14
_OBJECTS = "it is damaged or holds Python objects, which are never unpickled; save a plain tensor"


def is_raw(path: Path) -> bool:
    return path.suffix.lower() not in TYPED_SUFFIXES


def split_name(reference: str) -> tuple[str, str | None]:
    """Splits `FILE:NAME` into the file and the tensor's name. Only a colon after a typed file's suffix parts them."""
    found = _NAMED.fullmatch(reference)
    return (found[1], found[2]) if found else (reference, None)


def saved_strides(path: Path, array: Array) -> Shape | None:
    """Returns the strides, in elements, of an array from a .pt file, or None if it is contiguous or from elsewhere."""
    if path.suffix.lower() not in _TORCH_SUFFIXES or array.packed or array.size == 0:
        return None
    strides = tuple(step // array.codes.itemsize for step in array.codes.strides)
    return None if strides == contiguous_strides(array.shape) else strides


def read_array(
    path: Path,
    dtype: DType | None = None,
    shape: Shape | None = None,
    strides: Shape | None = None,
    offset: int | None = None,
    *,
    name: str | None = None,
) -> Array:
    """Reads a file's tensor. A typed file keeps its own dtype, unless it holds the raw codes of `dtype`.

    With `strides` or `offset` the file is a storage, which may be larger than the view. Else its size must be exact.
    `name` chooses among the tensors of a file that holds several.
    """
    layout = Layout(shape, strides, offset)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise BadInput("it is a folder, a pipe or a device; give a plain file, which can be memory-mapped")
        if path.suffix.lower() in _PICKLE_SUFFIXES:
            raise BadInput("this kind of file is not read; save the one tensor as .npy, .pt or raw bytes")
        if is_raw(path):
            if dtype is None:
                raise BadInput("a raw file does not say its dtype; give it")
            data = np.memmap(path, np.uint8, "r") if status.st_size else np.empty(0, np.uint8)
            return from_bytes(np.asarray(data), dtype, layout)
        stored = _read_typed(path, name)
        if isinstance(stored, Array):
            return as_dtype(stored, dtype, layout)
        if dtype is None or dtype.itemsize != stored.itemsize:
            raise BadInput(f"NumPy saved these {stored.itemsize}-byte values without their type; give their dtype")
        return laid_out(Array(stored.view(dtype.carrier), dtype), layout)
    except BadInput as error:
        raise BadInput(f"{path}: {error}") from None
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from None


def _read_typed(path: Path, name: str | None) -> Array | Numbers:
    """Reads a file that states its dtype.

    NumPy saves a type from ml_dtypes as bare bytes, with a byte for each 4-bit code, and those come back as a NumPy
    array.
    """
    readers = {".npy": _read_npy, ".npz": _read_npz, ".safetensors": _read_safetensors}
    try:
        loaded = readers.get(path.suffix.lower(), _read_torch)(path, name)
        if isinstance(loaded, np.ndarray) and loaded.dtype.kind == "V" and not loaded.dtype.names:
            return loaded
        return as_array(loaded)
    except (BadInput, PermissionError):
        raise
    except Exception as error:
        if isinstance(error, pickle.UnpicklingError):
            raise BadInput(_OBJECTS) from None
        raise BadInput(f"it cannot be read: {describe(error, 300)}") from None


def _chosen(path: Path, names: Collection[str], name: str | None) -> str:
    """Returns the name of the tensor to read. The only tensor of a file need not be named."""
    if name is not None and name in names:
        return name
    if not names:
        raise BadInput("it holds no tensor")
    if name is None and len(names) == 1:
        return next(iter(names))
    listed = ", ".join(at_most([one_line(known) for known in names], 12))
    if name is None:
        raise BadInput(f"it holds {len(names):,} tensors, not one tensor; write {path.name}:NAME with one of {listed}")
    close = nearest(name, names)
    raise BadInput(f"it has no tensor '{name}'; " + (f"did you mean '{close}'?" if close else f"it has {listed}"))


def _read_npy(path: Path, name: str | None) -> Numbers:
    if name is not None:
        raise BadInput(f"it holds one tensor, which has no name; leave out ':{name}'")
    with path.open("rb") as stream:  # NumPy writes ml_dtypes' float8_e5m2 as a type that it cannot read back.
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


def _read_npz(path: Path, name: str | None) -> Any:
    with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as archive:
        return archive[_chosen(path, archive.files, name)]


def _read_safetensors(path: Path, name: str | None) -> Any:
    from safetensors import safe_open

    import runner.tensors.torch_bridge  # noqa: F401  # read through torch, because NumPy has no bf16 or fp8

    with safe_open(path, framework="pt") as archive:
        return archive.get_tensor(_chosen(path, archive.keys(), name))


def _read_torch(path: Path, name: str | None) -> Any:
    from runner.tensors.torch_bridge import torch

    def tensors_in(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
        """Yields each tensor, named by the keys and indices that lead to it, joined with dots."""
        if isinstance(value, torch.Tensor):
            yield ".".join(keys), value
        elif isinstance(value, dict | list | tuple):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from tensors_in(item, (*keys, str(key)))

    loaded = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    if isinstance(loaded, torch.Tensor) and name is not None:
        raise BadInput(f"it holds one tensor, which has no name; leave out ':{name}'")
    found = list(tensors_in(loaded, ()))
    name = _chosen(path, [known for known, _ in found], name)
    tensor, *others = (tensor for known, tensor in found if known == name)
    if others:
        raise BadInput(f"{len(others) + 1} of its tensors go by the name '{name}'; save the one that is meant alone")
    return tensor
