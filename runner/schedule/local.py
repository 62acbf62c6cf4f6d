"""Runs cases on this machine's workers."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from runner.engine.task import EngineOptions, Task
from runner.judge.case import conclude
from runner.judge.judge import with_denial
from runner.results.types import BAD, CaseDetails, CaseRecord, Environment, Finding
from runner.schedule.executor import ExecutorSettings
from runner.schedule.job import Handler, Job, SetPhase
from runner.schedule.pool import TIMED_PHASES, Finished, Loss, Pool

if TYPE_CHECKING:
    from runner.devices.base import Device


def running_cases(options: EngineOptions) -> Job[CaseRecord]:
    return Job(functools.partial(_engine, options), options.imports)


def _engine(options: EngineOptions, device: "Device", set_phase: SetPhase) -> Handler[CaseRecord]:
    from runner.engine.engine import Engine

    return Engine(options, device, set_phase)


class Local:
    """The executor that keeps a pool of workers, and makes a record of each case that costs one."""

    def __init__(self, settings: ExecutorSettings) -> None:
        self._pool: Pool[CaseRecord] = Pool(settings)

    def start(self, options: EngineOptions) -> Environment:
        self.options = options
        return self._pool.start(running_cases(options))

    def run(self, units: Sequence[list[Task]]) -> Iterator[CaseRecord]:
        for finished in self._pool.run(units):
            task, result = finished.task, finished.result
            if isinstance(result, Loss):
                record = task.lost or _record_of_loss(finished, result, self.options.deny)
                if self.options.dump and not task.lost and result.phase != "inputs":
                    self._pool.run_next(replace(task, lost=record))  # a new worker stores its inputs
                    continue
            else:
                record = result
                if record["status"] in BAD and finished.log and not task.lost:
                    record["log"] = "\n".join(filter(None, [finished.log, record.get("log")]))
            if finished.restarted:
                text = "an earlier case of this sequence ended its process, so this one ran in a new process"
                record["warnings"].append({"code": "sequence-broken", "message": text})
                ending = Finding(record["status"], record["message"])
                record["status"], record["message"] = with_denial(ending, record["warnings"], self.options.deny)
            yield record

    def newly_loaded(self) -> list[Path]:
        loaded = sorted(self._pool.loaded)
        self._pool.loaded.clear()
        return loaded

    def close(self) -> None:
        self._pool.close()


def _record_of_loss(finished: Finished[CaseRecord], loss: Loss, deny: frozenset[str]) -> CaseRecord:
    details: CaseDetails = {"phase": loss.phase, "log": finished.log, "seconds": round(loss.seconds, 6)}
    if loss.signal:
        details["signal"] = loss.signal
    where = f"in the {loss.phase}" if loss.phase in TIMED_PHASES else f"in the runner's own work ({loss.phase})"
    finding = Finding(loss.status, f"the worker {loss.what} {where}")
    return conclude(finished.task.case, finished.environment, [finding], details, deny=deny)
