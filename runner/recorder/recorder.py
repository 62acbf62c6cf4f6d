"""Sorts one process's calls into distinct ones. Its two subclasses write them as cases, and judge them."""

import abc
import time
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

import torch

from runner.expr.allowlist import spellings
from runner.recorder.extremes import Extremes
from runner.recorder.gradients import Backward, Guarded
from runner.recorder.inputs import format_of, misalignment
from runner.recorder.operators import Operator
from runner.recorder.origin import Origin, Origins
from runner.recorder.regions import Region
from runner.tensors.torch_bridge import tensors_in

NO_GOLDEN = "it has no golden"
COLLECTIVE = "it talks to other processes"
RANDOM = "it is random; a case can test it with `follows`"

_FLOAT_VARIANTS = 8  # One call has at most this many, since an optimiser's step size is new at every step.
_WRITING_SHARE = 0.02  # At most this share of the time goes to bringing the files on disk up to date.


@dataclass(eq=False)
class DistinctCall:
    """Stands for a call that differs from all others in its operator, shapes, dtypes, layouts or other arguments."""

    operator: Operator
    origin: Origin  # Its first occurrence came from here.
    untested: str | None = None  # This says why it cannot be tested.
    count: int = 0  # This many occurrences have returned.
    number: int = 0  # This is its place among the distinct calls of its operator, from 1.

    @property
    def name(self) -> str:
        return f"{self.operator.short_name.lstrip('_')}-{self.number}"


@dataclass
class Started:
    """Holds an occurrence that has not returned yet."""

    operator: Operator
    given: dict[str, Any]
    device: str
    call: DistinctCall | None = None  # This is None if it is not under test.
    key: tuple[Hashable, str] = (), ""  # The key is all that makes it distinct except its floats, and then the floats.
    notes: Any = None  # A subclass of Recorder keeps its own notes here.

    @property
    def read(self) -> list[torch.Tensor]:
        """Returns the tensors whose values matter."""
        return tensors_in([value for name, value in self.given.items() if name not in self.operator.unread])


@dataclass
class Unseen:
    """Notes work that no operator, definition or graph describes."""

    what: str
    origin: Origin
    definition: list[str] = field(default_factory=list)  # These are the lines to complete, where a definition can help.
    count: int = 0


class Recorder(abc.ABC):
    """Tells calls apart and counts them. `defined` has the names of the definitions that the cases will find."""

    def __init__(self, origins: Origins, defined: Collection[str]) -> None:
        self.origins, self.extremes, self._defined = origins, Extremes(), defined
        self.calls: dict[str, list[DistinctCall]] = {}  # The key is the operator's name.
        self.unseen: dict[str, Unseen] = {}
        self.merged = 0  # This many calls were counted with one that differs in a float argument.
        # The first key is all but the float arguments, and the second key is those.
        self._seen: dict[Hashable, dict[str, DistinctCall]] = {}
        self._has_accelerator = False
        self._write_at = time.monotonic() + 1

    def before(self, operator: Operator, given: dict[str, Any], device: str) -> Started:
        started = Started(operator, given, device)
        if self._is_under_test(device) and not operator.is_transfer(given):
            numbers: list[float] = []
            signature = operator, *given, _signature(list(given.values()), numbers, {})
            started.key = signature, repr(numbers)  # In this text NaN equals itself.
            variants = self._seen.get(signature, {})
            started.call = variants.get(started.key[1])
            if started.call is None and len(variants) >= _FLOAT_VARIANTS:
                started.call = next(reversed(variants.values()))
                self.merged += 1
            elif started.call is None:
                started.call = self.new_call(operator, self.origins.here(), self._why_untested(started))
        self.begin(started)
        return started

    def after(self, started: Started, results: list[Any]) -> None:
        """Counts a call that has returned. A call that raised an error never comes here, and so is not kept."""
        if call := started.call:
            call.count += 1
            if not call.number:
                self._seen.setdefault(started.key[0], {})[started.key[1]] = call
                self.calls.setdefault(call.operator.name, []).append(call)
                call.number = len(self.calls[call.operator.name])
        self.end(started, results)
        if (now := time.monotonic()) > self._write_at:
            self.write(final=False)
            self._write_at = now + max((time.monotonic() - now) / _WRITING_SHARE, 1)

    def note_unseen(self, unseen: Unseen, device: str) -> None:
        if self._is_under_test(device):
            self.unseen.setdefault(unseen.what, unseen).count += 1

    def is_defined(self, operator: Operator) -> bool:
        return spellings(operator.symbol)[0] in self._defined

    def _is_under_test(self, device: str) -> bool:
        """Once a call has run on an accelerator, the host's calls are no longer under test, and are forgotten."""
        if device != "cpu" and not self._has_accelerator:
            self._has_accelerator = True
            self.forget()
            self._seen.clear()
            self.calls.clear()
            self.unseen.clear()
            self.merged = 0
        return device != "cpu" or not self._has_accelerator

    def _why_untested(self, started: Started) -> str | None:
        operator = started.operator
        if operator.is_collective:
            return COLLECTIVE
        if operator.is_random(started.given):
            return RANDOM
        return None if self.has_golden(operator, started.device) else NO_GOLDEN

    def has_golden(self, operator: Operator, device: str) -> bool:
        return operator.is_its_own_golden(device) or self.is_defined(operator)

    @abc.abstractmethod
    def new_call(self, operator: Operator, origin: Origin, untested: str | None) -> DistinctCall:
        """Makes a distinct call, with room for what the subclass keeps of it."""

    @abc.abstractmethod
    def begin(self, started: Started) -> None:
        """Runs before each call, while its inputs hold their old values."""

    @abc.abstractmethod
    def end(self, started: Started, results: list[Any]) -> None:
        """Runs after each call that has returned."""

    @abc.abstractmethod
    def forget(self) -> None:
        """Removes what was written of the calls so far."""

    @abc.abstractmethod
    def write(self, final: bool) -> None:
        """Brings the files up to date."""

    def follow(self, started: Started, results: list[Any], backward: Backward, guarded: Guarded) -> bool:
        """Runs after a call that has a backward pass of its own, and says whether that pass is accounted for."""
        return isinstance(started.operator, Region)

    def finish(self, raised: bool) -> None:
        """Writes the files for the last time. `raised` says that the model ended in an error."""
        self.write(final=True)

    def abandon(self) -> None:  # noqa: B027
        """Runs when recording has failed and the model goes on without it."""


def _signature(value: Any, floats: list[float], positions: dict[int, int]) -> Any:
    """Returns all that makes a call distinct except its floats, which are added to `floats`."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or value.is_nested:
            return value.layout, value.dtype
        same_as = positions.setdefault(id(value), len(positions))
        place = "host" if value.is_cpu else format_of(value)
        return value.dtype, value.shape, value.stride(), misalignment(value), place, same_as
    if isinstance(value, list | tuple):
        return tuple([_signature(item, floats, positions) for item in value])
    if isinstance(value, float):
        floats.append(value)
        return float
    if value is None or isinstance(value, int | complex | str | torch.dtype | torch.memory_format):
        return type(value), value
    return type(value)
