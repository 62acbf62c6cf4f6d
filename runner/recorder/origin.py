"""Finds the module and the line of the model that made a call."""

import os
import sys
import weakref
from dataclasses import dataclass
from pathlib import Path
from types import FrameType
from typing import NamedTuple

import torch

from runner.tensors.torch_private import MODULE_CALL, next_autograd_number, running_autograd_node, sequence_number_of

TORCH_FOLDER = f"{Path(torch.__file__).parent}{os.sep}"
_NOT_THE_MODEL = (TORCH_FOLDER, f"{Path(__file__).parent}{os.sep}", "<frozen ", "<eval_with_key>")
_WRAPPERS = f"{os.sep}torch_npu{os.sep}", f"{os.sep}triton{os.sep}", f"{os.sep}torchinductor_"
_BACKWARD = "the backward pass of "
_REMEMBERED = 1 << 17  # The places of this many autograd nodes are kept.


class _Place(NamedTuple):
    """Holds a line, with the innermost and the outermost module that were running. It keeps neither alive."""

    file: str
    line: int
    inner: "weakref.ref[torch.nn.Module] | None"
    outer: "weakref.ref[torch.nn.Module] | None"


@dataclass(frozen=True)
class Origin:
    """Says where a call came from. A backward call is named for the forward line that it differentiates."""

    file: str
    line: int
    module: str  # This is the module's name in the model.
    text: str

    def __str__(self) -> str:
        return self.text


def model_frame(frame: FrameType | None) -> FrameType | None:
    """Gives the first frame outside torch, from this one outward."""
    while frame and (
        (file := frame.f_code.co_filename).startswith(_NOT_THE_MODEL) or any(part in file for part in _WRAPPERS)
    ):
        frame = frame.f_back
    return frame


def _place() -> _Place:
    frame: FrameType | None = sys._getframe(1)
    calling, modules = model_frame(frame), []
    while frame:
        if frame.f_code is MODULE_CALL:
            modules.append(frame)
        frame = frame.f_back
    inner, outer = (weakref.ref(modules[end].f_locals["self"]) if modules else None for end in (0, -1))
    return _Place(calling.f_code.co_filename if calling else "", calling.f_lineno if calling else 0, inner, outer)


def shown(path: str, start: str) -> str:
    """Names a file from the folder `start`, or from the folder of installed packages."""
    if Path(path).is_absolute() and Path(path).is_relative_to(start) and "-packages" not in path:
        return os.path.relpath(path, start)
    return path.rpartition(f"-packages{os.sep}")[2]


class Origins:
    """Remembers where the latest nodes of autograd were made, in memory that does not grow."""

    def __init__(self, start: str) -> None:
        self._start = start
        self._places: list[_Place | None] = [None] * _REMEMBERED  # This is a ring, indexed by the number of the node.
        self._known: dict[_Place, _Place] = {}  # Through this, every step shares the places of the first.
        self._names: weakref.WeakKeyDictionary[torch.nn.Module, str] = weakref.WeakKeyDictionary()
        self._next_node = next_autograd_number()

    def note(self) -> None:
        """Call this at every operator. Autograd makes a call's node just before the call is dispatched."""
        number = next_autograd_number()
        if number > self._next_node:
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            place = self._known.setdefault(place := _place(), place)
            for node in range(max(self._next_node, number - 64), number):
                self._places[node % _REMEMBERED] = place
        self._next_node = number

    def here(self) -> Origin:
        node = running_autograd_node()
        if node is None:
            return self._described(_place(), "")
        if forward := self._places[sequence_number_of(node) % _REMEMBERED]:
            return self._described(forward, _BACKWARD)
        return Origin("the backward pass", 0, "", f"the backward pass ({node.name()})")

    def backward_from_here(self) -> Origin:
        """Names the backward pass that the running forward call will have."""
        return self._described(_place(), _BACKWARD)

    def _described(self, place: _Place, prefix: str) -> Origin:
        file = shown(place.file, self._start) or "torch itself"
        inner, outer = (None if reference is None else reference() for reference in (place.inner, place.outer))
        if inner is not None and outer is not None and inner not in self._names:
            for path, module in outer.named_modules():  # torch.compile adds a level of its own.
                self._names[module] = ".".join(part for part in path.split(".") if part != "_orig_mod")
        kind = "" if inner is None else type(inner).__name__
        name = "" if inner is None else self._names.setdefault(inner, "")
        module = f"{name} ({kind}) at " if name else f"{kind} at " if kind else ""
        return Origin(file, place.line, name or kind, prefix + module + file + (f":{place.line}" if place.line else ""))
