"""Runs cases in this very process, where a debugger works, and where nothing survives a crash or ends a hang."""

from collections.abc import Iterator, Sequence
from typing import Any

from runner.devices.discovery import find_devices, open_device
from runner.engine.engine import Engine
from runner.engine.task import EngineOptions, Task
from runner.judge.case import Record
from runner.schedule.executor import ExecutorSettings
from runner.tensors.torch_bridge import torch


class InProcess:
    def __init__(self, settings: ExecutorSettings) -> None:
        self.settings = settings
        self._threads = torch.get_num_threads()

    def start(self, options: EngineOptions) -> dict[str, Any]:
        devices = find_devices(self.settings.devices)
        torch.set_num_threads(self.settings.torch_threads(devices))
        self.engine = Engine(open_device(devices[0]), options)
        return self.engine.environment | {"workers": 0}

    def run(self, units: Sequence[list[Task]]) -> Iterator[Record]:
        return (self.engine.run(task) for unit in units for task in unit)

    def close(self) -> None:
        torch.set_num_threads(self._threads)
        if hasattr(self, "engine"):
            self.engine.device.switch({})
