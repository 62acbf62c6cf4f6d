"""Audits run as jobs on workers, so that a golden that crashes or hangs costs only one case."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Generic

from runner.audit.types import CaseAudit, KernelScore
from runner.devices.names import DeviceSelection
from runner.engine.task import Task
from runner.errors import Unavailable
from runner.imports import Import
from runner.results.types import Phase
from runner.schedule.executor import ExecutorSettings
from runner.schedule.job import Job, Result, SetPhase
from runner.schedule.pool import Loss, Pool, run_each
from runner.spec.case import Case
from runner.spec.standard import Standard

if TYPE_CHECKING:
    from runner.devices.base import Device


def audit_cases(cases: Sequence[Case], seed: int, imports: Sequence[Import]) -> list[CaseAudit]:
    """Plants faults in each of a user's cases."""
    results = _on_workers(functools.partial(_audit, seed), cases, imports)
    return [
        CaseAudit(unaudited=[f"the process that ran its golden {result.what}"]) if isinstance(result, Loss) else result
        for result in results
    ]


def score_standards(
    cases: Sequence[Case], standards: Mapping[str, Sequence[Standard]], seed: int, as_compare: str
) -> list[KernelScore]:
    """Judges every kernel of these cases of the corpus."""
    scores = []
    for case, result in zip(
        cases, _on_workers(functools.partial(_score, standards, seed, as_compare), cases), strict=True
    ):
        if isinstance(result, Loss):
            raise Unavailable(f"the process that scored {case.id} {result.what}")
        scores += result
    return scores


def _audit(seed: int, case: Case) -> CaseAudit:
    from runner.audit.user_cases import audit_case

    return audit_case(case, seed)


def _score(standards: Mapping[str, Sequence[Standard]], seed: int, as_compare: str, case: Case) -> list[KernelScore]:
    from runner.audit.standards import score

    return score(case, standards, seed, as_compare)


class _Auditor(Generic[Result]):
    """This is the worker's side of both jobs: auditing a user's case, and scoring a case of the corpus."""

    def __init__(self, audit: Callable[[Case], Result], device: "Device", set_phase: SetPhase) -> None:
        self.audit, self.set_phase, self.environment = audit, set_phase, device.environment()

    def run(self, task: Task) -> Result:
        self.set_phase(Phase.GOLDEN)
        return self.audit(task.case)


def _on_workers(
    audit: Callable[[Case], Result], cases: Sequence[Case], imports: Sequence[Import] = ()
) -> list[Result | Loss]:
    pool: Pool[Result] = Pool(ExecutorSettings(DeviceSelection("cpu")))
    with contextlib.closing(pool):
        pool.start(Job(functools.partial(_Auditor, audit), tuple(imports)))
        return run_each(pool, cases)
