"""Notes which lines of a user's code did the work in a call, to tell whether a golden runs the code under test."""

import contextlib
import functools
import os
import sys
import sysconfig
from collections.abc import Hashable
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import numpy as np

from runner.expr.evaluate import STEP_FILE
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import OPERATORS, operator_name, redispatch

_STOCK = tuple(f"{Path(file).parent}{os.sep}" for file in (torch.__file__, np.__file__, Path(__file__).parent))
_DATA = torch.Tensor, list, tuple
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
# A wrapper may make these calls around a function, and still be no more than that function.
WRAPPING = frozenset(
    {
        "__get__",
        "__set__",
        "__len__",
        "size",
        "dim",
        "numel",
        "stride",
        "is_contiguous",
        "is_floating_point",
        "is_complex",
    }
    | {"to", "type", "type_as", "float", "double", "half", "bfloat16", "cpu", "cuda", "npu", "as_tensor"}
    | {"clone", "contiguous", "detach", "requires_grad_", "view", "reshape", "flatten", "squeeze", "unsqueeze"}
)


@functools.cache
def is_users(file: str) -> bool:
    """Returns whether a source file is other than Python's, torch's, NumPy's and our own."""
    standard = file.startswith((_STANDARD_LIBRARY, "<frozen")) and "-packages" not in file
    return not (standard or file.startswith(_STOCK))


class Trail(torch.overrides.TorchFunctionMode):
    """Notes, for each torch call, the line of the user's that made it. A custom operator counts as such a line."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, set[Hashable]] = {}  # The key is the function that the case's expression called.
        self.functions: dict[int, CodeType] = {}  # These are all the user's functions that were running, by identity.
        self.works_itself = False  # The expression makes torch calls of its own.
        self._noted = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        before = self._noted
        if redispatch and isinstance(func, OPERATORS) and not torch.compiler.is_compiling():
            with self:  # An operator from torch.library may be written in Python, and then its lines do the work.
                result = redispatch(func, types, args, kwargs or {})
        else:
            result = func(*args, **(kwargs or {}))
        if self._noted > before or getattr(func, "__name__", "") in WRAPPING or torch.compiler.is_compiling():
            return result
        # A call with no tensor is a mere setting.
        if isinstance(result, _DATA) or any(isinstance(value, _DATA) for value in args):
            self._note(func, args, sys._getframe(1))
        return result

    def _note(self, func: Any, args: Any, frame: FrameType | None) -> None:
        line: Hashable = None
        entry = ""
        if isinstance(func, OPERATORS) and not (name := operator_name(func)).startswith(("aten::", "prims::")):
            entry, line = (
                name,
                (name, next((argument.device.type for argument in args if torch.is_tensor(argument)), "")),
            )
        while frame and (code := frame.f_code).co_filename != STEP_FILE:
            if is_users(code.co_filename):
                self.functions[id(code)] = code
                entry, line = code.co_name, line or (id(code), frame.f_lineno)
            frame = frame.f_back
        if frame and line:
            self._noted += 1
            self.lines.setdefault(entry, set()).add(line)
        elif frame:
            self.works_itself = True


def recording(trail: Trail | None) -> contextlib.AbstractContextManager[Any]:
    return trail or contextlib.nullcontext()
