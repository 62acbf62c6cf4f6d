"""The line of the model that made a call."""

import os
import sys
from pathlib import Path

import torch

from runner.tensors.torch_private import next_autograd_number, running_autograd_node

TORCH_FOLDER = f"{Path(torch.__file__).parent}{os.sep}"
_NOT_THE_MODEL = (TORCH_FOLDER, f"{Path(__file__).parent}{os.sep}", "<frozen ")
_WRAPPERS = f"{os.sep}torch_npu{os.sep}"
_REMEMBERED = 100_000  # autograd nodes

Line = tuple[str, int]


def calling_line() -> Line | None:
    """The innermost one outside torch."""
    frame = sys._getframe(1)
    while frame.f_code.co_filename.startswith(_NOT_THE_MODEL) or _WRAPPERS in frame.f_code.co_filename:
        if frame.f_back is None:
            return None
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def shown(path: str, start: str) -> str:
    """From the folder `start`, or from the folder of installed packages."""
    if Path(path).is_absolute() and Path(path).is_relative_to(start) and "-packages" not in path:
        return os.path.relpath(path, start)
    return path.rpartition(f"-packages{os.sep}")[2]


class Origins:
    """Names a call's line. A backward call is named for the forward line that it differentiates."""

    def __init__(self, start: str) -> None:
        self._start = start
        self._lines: dict[int, Line | None] = {}  # by the number of the autograd node
        self._next_node = next_autograd_number()

    def note(self) -> None:
        """Call this at every operator. Autograd makes a call's node just before the call is dispatched."""
        number = next_autograd_number()
        if number > self._next_node:
            if len(self._lines) > _REMEMBERED:
                self._lines = dict(list(self._lines.items())[_REMEMBERED // 2 :])
            self._lines |= dict.fromkeys(range(max(self._next_node, number - 8), number), calling_line())
            self._next_node = number

    def here(self) -> str:
        node = running_autograd_node()
        if node is None:
            return self._text(calling_line())
        forward = self._lines.get(node._sequence_nr())
        if forward is None:
            return f"the backward pass ({node.name()})"
        return f"the backward pass of {self._text(forward)}"

    def _text(self, line: Line | None) -> str:
        return f"{shown(line[0], self._start)}:{line[1]}" if line else "torch itself"
