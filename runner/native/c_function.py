"""Calls a function of a shared library that --import has named."""

import contextlib
import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from runner.errors import BadInput
from runner.native.context import Context, as_tensor
from runner.native.runtime import runtime
from runner.native.staging import Staging
from runner.native.symbols import file_of, find_function, open_library
from runner.native.values import Typed, address_of, as_c_text, codes_of, dtype_of, one_code, plain
from runner.tensors.torch_bridge import torch

Locate = Callable[[torch.Tensor], int]


def find_own_function(path: Path, name: str) -> Any:
    """Finds a function that the library itself defines. Through its dependencies a case could reach all of libc."""
    try:
        function = find_function(open_library(path), name)
    except OSError as error:
        raise BadInput(f"{path} cannot be loaded: {error}") from None
    if function is None or file_of(function) != path.resolve():
        raise BadInput(f"{path.name} exports no function '{name}'; in C++, declare it extern \"C\"")
    return function


class CFunction:
    """Calls a C function of addresses and numbers. What it returns is not read, since nothing says its type."""

    def __init__(self, path: Path, name: str, context: Context) -> None:
        self.name, self.context = name, context
        self.function = find_own_function(path, name)
        self.function.restype = None
        context.libraries[str(path.resolve())] = None

    def __call__(self, /, *values: Any, **keywords: Any) -> None:
        if keywords:
            raise BadInput(f"a C function takes its arguments by position; remove '{next(iter(keywords))}='")
        self.context.device.synchronize()  # The function may use another stream than torch's.
        if self.context.device.kind != "npu":
            self._call(values, torch.Tensor.data_ptr)
            return
        with contextlib.closing(Staging(runtime(), self.context)) as staging:

            def staged(tensor: torch.Tensor) -> int:
                if tensor.device.type == "cpu":
                    return tensor.data_ptr()
                return staging.storage_of(tensor).address + int(tensor.storage_offset()) * tensor.element_size()

            self._call(values, staged)
            staging.collect()

    def _call(self, values: tuple[Any, ...], locate: Locate) -> None:
        held: list[torch.Tensor] = []  # These are kept alive until the work is done.

        def address(value: Any) -> int | None:
            if value is None:
                return None
            held.append(as_tensor(value))
            return locate(held[-1])

        arguments = []
        for number, value in enumerate(values, 1):
            try:
                arguments.append(_argument(value, address))
            except BadInput as error:
                raise BadInput(f"argument {number} of {self.name}: {error}") from None
        self.function(*arguments)
        self.context.device.synchronize()


def _argument(value: Any, address: Callable[[Any], int | None]) -> Any:
    if isinstance(value, ctypes.c_void_p):  # This is the stream.
        return value
    if value is None or _is_tensor(value):
        return ctypes.c_void_p(address(value))
    if isinstance(value, str):
        return as_c_text(value)
    if isinstance(value, list | tuple) and any(map(_is_tensor, value)):
        return (ctypes.c_void_p * len(value))(*map(address, value))
    dtype = dtype_of(value)
    if isinstance(plain(value), list):
        return address_of(codes_of(value, dtype))
    if dtype.is_complex:
        raise BadInput("a complex number cannot be passed by value; pass its two parts")
    code = one_code(value, dtype)
    # Such a float is passed as its bits, as CUDA's __half and ACL's aclFloat16 hold it.
    if dtype.inexact and dtype.bits < 32:
        code = code.view(f"u{dtype.itemsize}")
    if dtype.kind == "bool" and not isinstance(value, Typed):
        return ctypes.c_int64(code.item())
    return np.ctypeslib.as_ctypes_type(code.dtype)(code.item())


def _is_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray)
