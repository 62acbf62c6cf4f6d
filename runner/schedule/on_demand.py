"""Runs cases one at a time, as something else asks for them."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from runner.engine.task import EngineOptions, Task
from runner.results.types import BAD, CaseRecord, key_of
from runner.schedule.executor import ExecutorSettings
from runner.schedule.rerun import rerun_command
from runner.schedule.run import baselines_in, executing
from runner.spec.case import Case


class OnDemand:
    """Gives one case's record at a time. Processes that work side by side share out the devices by their `number`."""

    def __init__(
        self,
        settings: ExecutorSettings,
        options: EngineOptions,
        flags: Sequence[str],
        number: int = 0,
        baseline: Path | None = None,
    ) -> None:
        if indices := settings.devices.indices:
            settings = replace(settings, devices=replace(settings.devices, indices=(indices[number % len(indices)],)))
        self.flags, self._baseline = flags, baselines_in(baseline)
        self._waiting: dict[tuple[str, str], CaseRecord] = {}
        with contextlib.ExitStack() as stack:
            self._executor = stack.enter_context(executing(settings))
            self._environment = self._executor.start(options)
            self.close = stack.pop_all().close

    def record(self, case: Case, unit: Sequence[Case] = ()) -> CaseRecord:
        """Returns a case's record. Any sequence of the case is run whole, and its other records wait for their turn."""
        if case.key not in self._waiting:
            records = self._executor.run([[Task(member, None, self._baseline(member)) for member in unit or [case]]])
            self._waiting |= {key_of(record): record for record in records}
        record = self._waiting.pop(case.key)
        if record["status"] in BAD:
            record["rerun"] = rerun_command(case, record, self._environment, self.flags)
        return record
