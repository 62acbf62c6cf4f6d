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
from runner.schedule.local import Local, running_cases
from runner.tensors.torch_bridge import torch


class InProcess:
    """Executes cases with no workers. It leaves torch's settings as its caller had them.

    Only a case with ranks gets workers, as it cannot run without them.
    """

    def __init__(self, settings: ExecutorSettings) -> None:
        self.settings = settings
        self._exit = contextlib.ExitStack()
        self._for_ranks: Local | None = None

    def start(self, options: EngineOptions) -> Environment:
        self._options = options
        self._exit.enter_context(default_settings())
        loaded = LoadedFiles() if options.imports else None
        devices = find_devices(self.settings.devices, options.imports)
        torch.set_num_threads(self.settings.torch_threads(devices))
        self._job = StartedJob(running_cases(options), devices[0], lambda phase: None, loaded)
        self._exit.callback(self._job.device.switch, {})
        return self._job.environment | {"workers": 0}

    def run(self, units: Sequence[list[Task]]) -> Iterator[CaseRecord]:
        for unit in units:
            yield from () if unit[0].case.ranks else map(self._job.run, unit)
        if ranked := [unit for unit in units if unit[0].case.ranks]:
            if self._for_ranks is None:
                self._for_ranks = self._exit.enter_context(contextlib.closing(Local(self.settings)))
                self._for_ranks.start(self._options)
            yield from self._for_ranks.run(ranked)

    def newly_loaded(self) -> list[Path]:
        return self._job.newly_loaded() + (self._for_ranks.newly_loaded() if self._for_ranks else [])

    def close(self) -> None:
        self._exit.close()
