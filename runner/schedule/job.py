"""What a worker does with its tasks: run cases, check them, or audit them. Importing this does not import torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar

from runner.engine.task import Task
from runner.imports import Import
from runner.results.types import Environment

if TYPE_CHECKING:
    from runner.devices.base import Device

Result = TypeVar("Result", covariant=True)
SetPhase = Callable[[str], None]


class Handler(Protocol[Result]):
    """The worker's side of a job."""

    environment: Environment

    def run(self, task: Task) -> Result:
        """Raises only if no task can be done."""


@dataclass(frozen=True)
class Job(Generic[Result]):
    """Work for a pool. It is pickled, so `handler` is a top-level function or a partial; that may import torch."""

    handler: "Callable[[Device, SetPhase], Handler[Result]]"
    imports: tuple[Import, ...] = ()

    def start(self, device_name: str, set_phase: SetPhase) -> "tuple[Device, Handler[Result]]":
        """Opens the device and loads the user's modules, in the process that will do the tasks."""
        from runner.devices.discovery import open_device
        from runner.devices.torch_state import settings_kept

        device = open_device(device_name)
        with settings_kept():
            for module in self.imports:
                module.load()
        return device, self.handler(device, set_phase)
