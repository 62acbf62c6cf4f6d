"""Runs cases on this machine's workers."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from runner.engine.task import EngineOptions, Task
from runner.judge.case import conclude
from runner.judge.judge import with_denial
from runner.results.types import BAD, CaseDetails, CaseKey, CaseRecord, Environment, Finding, Phase
from runner.results.warning_codes import WarningCode, case_warning
from runner.schedule.executor import ExecutorSettings
from runner.schedule.groups import PoolWithRanks
from runner.schedule.job import Handler, Job, SetPhase
from runner.schedule.pool import TIMED_PHASES, Finished, Loss
from runner.spec.case import Case, Template

if TYPE_CHECKING:
    from runner.devices.base import Device

_ENOUGH = 3  # Once this many of a template's cases have failed alone too, no more workers are started for it.


def running_cases(options: EngineOptions) -> Job[CaseRecord]:
    return Job(functools.partial(_engine, options), options.imports)


def _engine(options: EngineOptions, device: "Device", set_phase: SetPhase) -> Handler[CaseRecord]:
    from runner.engine.engine import Engine

    return Engine(options, device, set_phase)


class Local:
    """Executes cases on a pool of workers, and makes a record of each case that costs a worker."""

    def __init__(self, settings: ExecutorSettings) -> None:
        self._pool = PoolWithRanks(settings)
        self._doubted: dict[CaseKey, CaseRecord] = {}  # These failures are being run again, alone.
        # A variant of each of these cases has failed alone too.
        self._confirmed: defaultdict[Template, set[str]] = defaultdict(set)

    def start(self, options: EngineOptions) -> Environment:
        self.options = self._pool.options = options
        if options.time:  # This leaves one worker for each device.
            self._pool.settings = replace(self._pool.settings, jobs=1)
        self._pool.environment = self._pool.start(running_cases(options))
        return self._pool.environment

    def run(self, units: Sequence[list[Task]]) -> Iterator[CaseRecord]:
        for finished in self._pool.run(units):
            task, result = finished.task, finished.result
            if isinstance(result, Loss):
                record = task.lost or _record_of_loss(finished, result, self.options.deny)
                if self.options.dump and not (task.lost or task.alone) and result.phase != Phase.INPUTS:
                    self._pool.run_next(replace(task, lost=record))  # A new worker stores the case's inputs.
                    continue
            else:
                record = result
                if record["status"] in BAD and finished.log and not task.lost:
                    record["log"] = "\n".join(filter(None, [finished.log, record.get("log")]))
            if finished.restarted:
                text = "an earlier case of this sequence ended its process, so this one ran in a new process"
                record["warnings"].append(case_warning(WarningCode.SEQUENCE_BROKEN, text))
                ending = Finding(record["status"], record["message"])
                record["status"], record["message"] = with_denial(ending, record["warnings"], self.options.deny)
            if task.alone:
                yield self._settled(task.case, record)
            elif self._is_doubted(task, record):
                self._doubted[task.case.key] = record
                self._pool.run_next(replace(task, alone=True, lost=None))
            else:
                yield record

    def _is_doubted(self, task: Task, record: CaseRecord) -> bool:
        """Says whether a failure should be run again alone.

        A plan calls one op many times in a process, so what fails may only be the victim of an earlier call.
        """
        template, confirmed = task.case.template, self._confirmed.get(task.case.template, set())
        if "plan" not in template.data or task.explained_by or record["status"] not in ("fail", "error", "crash"):
            return False
        return len(confirmed) < _ENOUGH and record.get("base", record["id"]) not in confirmed

    def _settled(self, case: Case, alone: CaseRecord) -> CaseRecord:
        """Returns the first record, since the op did go wrong, but it blames no variant that passes alone."""
        record = self._doubted.pop(case.key)
        if alone["status"] == "pass":
            what = record["message"].removeprefix(f"{record.get('variant')}: ")
            said = "this passes in a fresh worker, so the failure needs an earlier call, or comes only now and then"
            record["message"], record["needs_earlier_call"] = f"{said}: {what}", True
        else:
            self._confirmed[case.template].add(record.get("base", record["id"]))
        return record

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
    finding = Finding(loss.status, f"{loss.who} {loss.what} {where}")
    return conclude(finished.task.case, finished.environment, [finding], details, deny=deny)
