"""Deep checks run as a job on workers, where the wheel's schemas may take over torch and a golden may crash."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from runner.check.findings import Inspection, Remark, calls_npu
from runner.devices.names import DeviceSelection
from runner.imports import Import
from runner.schedule.executor import ExecutorSettings
from runner.schedule.job import Handler, Job, SetPhase
from runner.schedule.pool import Loss, Pool, run_each
from runner.spec.case import Case

if TYPE_CHECKING:
    from runner.devices.base import Device


@dataclass(frozen=True)
class DeepCheck:
    """This holds what was learnt about some cases."""

    inspections: list[Inspection]  # There is one for each case, in order.
    wheel: str  # This is the name and version of the torch_npu in use.
    no_wheel: str  # This says why there is no wheel, if a case needs one.


def check_deeply(cases: Sequence[Case], seed: int, imports: Sequence[Import], timeout: float) -> DeepCheck:
    needs_wheel = any(calls_npu((*case.template.op, *case.template.baseline.op)) for case in cases)
    pool: Pool[Inspection] = Pool(ExecutorSettings(DeviceSelection("cpu"), timeout=timeout))
    with contextlib.closing(pool):
        environment = pool.start(Job(functools.partial(_checker, seed, needs_wheel, tuple(imports)), tuple(imports)))
        results = run_each(pool, cases)
    inspections = [
        _lost(case, result, timeout) if isinstance(result, Loss) else result
        for case, result in zip(cases, results, strict=True)
    ]
    return DeepCheck(inspections, environment["wheel"], environment["no_wheel"])


def _checker(
    seed: int, needs_wheel: bool, imports: Sequence[Import], device: "Device", set_phase: SetPhase
) -> Handler[Inspection]:
    from runner.check.deep import DeepChecker

    return DeepChecker(seed, needs_wheel, imports, set_phase)


def _lost(case: Case, loss: Loss, timeout: float) -> Inspection:
    if loss.status == "timeout":
        message = f"its inputs and its golden took more than {case.template.timeout or timeout:g} s"
    else:
        message = f"the process that ran its golden {loss.what.removesuffix(',')}"
    return Inspection([Remark("error", case.template.line, message)])
