"""Runs cases in this very process, where a debugger works, and where nothing survives a crash or ends a hang."""

import contextlib
from collections.abc import Iterator, Sequence

from runner.devices.discovery import find_devices
from runner.devices.torch_state import default_settings
from runner.engine.task import EngineOptions, Task
from runner.results.types import CaseRecord, Environment
from runner.schedule.executor import ExecutorSettings
from runner.schedule.local import running_cases
from runner.tensors.torch_bridge import torch


class InProcess:
    """The executor with no workers. It leaves torch's settings as its caller had them."""

    def __init__(self, settings: ExecutorSettings) -> None:
        self.settings = settings
        self._exit = contextlib.ExitStack()

    def start(self, options: EngineOptions) -> Environment:
        self._exit.enter_context(default_settings())
        devices = find_devices(self.settings.devices)
        torch.set_num_threads(self.settings.torch_threads(devices))
        device, self._engine = running_cases(options).start(devices[0], lambda phase: None)
        self._device = device
        self._exit.callback(device.switch, {})
        return self._engine.environment | {"workers": 0}

    def run(self, units: Sequence[list[Task]]) -> Iterator[CaseRecord]:
        for unit in units:
            for task in unit:
                self._device.needs_restart = False
                yield self._engine.run(task)

    def close(self) -> None:
        self._exit.close()
