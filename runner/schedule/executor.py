"""Describes where and how a run's cases are executed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from runner import machine
from runner.devices.names import DeviceSelection
from runner.engine.task import EngineOptions, Task
from runner.results.types import CaseRecord, Environment

DEFAULT_TIMEOUT = 600.0
_MEMORY_FOR_A_WORKER = 2 << 30


@dataclass(frozen=True)
class ExecutorSettings:
    """Says which devices, how many workers and how much time a run may use."""

    devices: DeviceSelection = field(default_factory=DeviceSelection)
    jobs: int | None = None
    threads: int | None = None
    timeout: float = DEFAULT_TIMEOUT
    in_process: bool = False
    cluster: str | None = None

    def workers(self, devices: Sequence[str]) -> int:
        """Returns the number of workers. An accelerator gets two by default, so that a golden overlaps with an op."""
        if self.jobs:
            return max(self.jobs, len(devices))
        if devices[0] != "cpu":
            return max(min(2 * len(devices), machine.cores()), len(devices))
        return max(min(machine.cores() // (self.threads or 1), machine.memory() // _MEMORY_FOR_A_WORKER), 1)

    def torch_threads(self, devices: Sequence[str]) -> int:
        """Returns the number of torch's threads in each worker.

        A CPU kernel's result can change with its threads, so there they do not follow the number of workers.
        """
        return self.threads or (1 if devices[0] == "cpu" else min(max(machine.cores() // self.workers(devices), 1), 4))


class Executor(Protocol):
    """Runs cases somewhere: on local workers, on a cluster, or in this process."""

    def start(self, options: EngineOptions) -> Environment:
        """Finds the devices, loads the imports, and returns the environment."""

    def run(self, units: Sequence[list[Task]]) -> Iterator[CaseRecord]:
        """Yields a record for each task as it finishes. A unit's tasks run in order, in one process."""

    def newly_loaded(self) -> list[Path]:
        """Returns the modules and libraries on this machine that the imports have loaded since the last call."""

    def close(self) -> None: ...
