"""Runs cases in this very process, where a debugger works, and where nothing survives a crash or ends a hang."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from runner.devices.discovery import find_devices
from runner.devices.torch_state import default_settings
from runner.engine.task import EngineOptions, Task
from runner.results.types import CaseRecord, Environment
from runner.schedule.executor import ExecutorSettings
from runner.schedule.job import StartedJob
from runner.schedule.loaded import LoadedFiles
from runner.schedule.local import running_cases
from runner.tensors.torch_bridge import torch


class InProcess:
    """The executor with no workers. It leaves torch's settings as its caller had them."""

    def __init__(self, settings: ExecutorSettings) -> None:
        self.settings = settings
        self._exit = contextlib.ExitStack()

    def start(self, options: EngineOptions) -> Environment:
        self._exit.enter_context(default_settings())
        loaded = LoadedFiles() if options.imports else None
        devices = find_devices(self.settings.devices, options.imports)
        torch.set_num_threads(self.settings.torch_threads(devices))
        self._job = StartedJob(running_cases(options), devices[0], lambda phase: None, loaded)
        self._exit.callback(self._job.device.switch, {})
        return self._job.environment | {"workers": 0}

    def run(self, units: Sequence[list[Task]]) -> Iterator[CaseRecord]:
        for unit in units:
            yield from map(self._job.run, unit)

    def newly_loaded(self) -> list[Path]:
        return self._job.newly_loaded()

    def close(self) -> None:
        self._exit.close()
