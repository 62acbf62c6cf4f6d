"""Describes a worker's job, which is to run, check or audit cases. Importing this does not import torch."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar, runtime_checkable

from runner.engine.task import Task
from runner.imports import Import
from runner.results.types import Environment, Phase
from runner.schedule.loaded import LoadedFiles

if TYPE_CHECKING:
    from runner.devices.base import Device

Result = TypeVar("Result", covariant=True)
SetPhase = Callable[[Phase], None]


class Handler(Protocol[Result]):
    """Does a job's tasks inside a worker."""

    environment: Environment

    def run(self, task: Task) -> Result:
        """Does one task. It raises only if no task can be done."""


@runtime_checkable
class LooksAhead(Protocol):
    """A handler of this kind is quicker if it knows which tasks come next."""

    def expect(self, tasks: Iterable[Task]) -> None: ...


@dataclass(frozen=True)
class Job(Generic[Result]):
    """Describes the work of a pool.

    It is pickled, so `handler` is a top-level function or a partial. That function may import torch.
    """

    handler: "Callable[[Device, SetPhase], Handler[Result]]"
    imports: tuple[Import, ...] = ()


class StartedJob(Generic[Result]):
    """Holds a job in the process that does its tasks, with the device open and the user's modules loaded.

    Make `loaded` before looking for devices: an import may bring its own kind of device, and is then loaded for that.
    """

    def __init__(self, job: Job[Result], device_name: str, set_phase: SetPhase, loaded: LoadedFiles | None) -> None:
        from runner.devices.discovery import ACCELERATORS, load_imports, open_device

        self._pid, self._tell_phase, self._loaded = os.getpid(), set_phase, loaded
        self.device = open_device(device_name, job.imports)
        if device_name.partition(":")[0] in ACCELERATORS:
            self.newly_loaded()  # This passes over the device's own libraries, whose versions are in the environment.
        load_imports(job.imports)
        self._end_if_forked()
        self._handler = job.handler(self.device, self._set_phase)
        self.environment = self._handler.environment

    def expect(self, tasks: Iterable[Task]) -> None:
        if isinstance(self._handler, LooksAhead):
            self._handler.expect(tasks)

    def run(self, task: Task) -> Result:
        self.device.needs_restart = False
        try:
            return self._handler.run(task)
        finally:
            self._end_if_forked()

    def newly_loaded(self) -> list[Path]:
        """Returns the modules and libraries that the user's code has loaded since the last call."""
        return self._loaded.new() if self._loaded else []

    def _set_phase(self, phase: Phase) -> None:
        self._end_if_forked()
        self._tell_phase(phase)

    def _end_if_forked(self) -> None:
        """Ends this process if it is a fork.

        A kernel may fork and return in both processes. Only the original goes on, or cases would be done twice.
        """
        if os.getpid() != self._pid:
            os._exit(0)
