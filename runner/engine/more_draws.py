"""Calls the op again on fresh draws: where a wrong factor would not show in one, or to find a cached result."""

from collections.abc import Callable
from dataclasses import replace

from runner.engine.pipeline import CaseRun
from runner.errors import CaseStopped
from runner.judge.doubts import PLAIN_ERROR
from runner.judge.judge import ending
from runner.measure.comparison import Comparison
from runner.measure.evidence import MANY, Evidence
from runner.reference.inputs import Inputs
from runner.results.types import ArithmeticKind, Finding
from runner.spec.case import Case
from runner.spec.seeds import seed_for
from runner.spec.variant import LeftOut, Variant

DRAWS = 8


def is_weak(arithmetic: str, resolution: float, count: int) -> bool:
    """Says whether a pass of so many elements is weak evidence, which more draws would strengthen."""
    return arithmetic == ArithmeticKind.STEPS and resolution > 0 and (count < MANY or resolution > PLAIN_ERROR)


def seed_of_draw(seed: int, case: Case, number: int) -> int:
    return seed_for(seed, case.data_id, f"draw {number}")


def with_more_draws(run: CaseRun, again: Callable[[int], CaseRun]) -> CaseRun:
    """Returns the run of a draw that fails by itself, or else `run`, judged on what all the draws show together."""
    weak = [
        record["name"]
        for record in run.outputs
        if is_weak(record.get("arithmetic", ""), record.get("resolution", 0), record.get("n", 0))
    ]
    if not weak:
        return run
    others = []
    for number in range(1, DRAWS):
        others.append(other := again(number))
        if other.op_raised or "fail" in (
            *(finding.status for finding in other.findings),
            *(output["status"] for output in other.outputs),
        ):
            said = f"this is draw {number + 1} of the inputs, made since one draw is weak evidence for {weak[0]}"
            other.findings.append(Finding("error" if other.op_raised else "fail", said))
            return other
    for name in weak:
        first, *rest = (evidence for draw in (run, *others) for evidence in _evidence(draw, name))
        first.pool(name, ArithmeticKind.STEPS, rest)
    run.judge()
    return run


def with_second_call(run: CaseRun, new_run: Callable[[Inputs], CaseRun]) -> CaseRun:
    """For a case with `second_call`, judges new values after an earlier call. Gives that run if it goes wrong."""
    inputs, names = run.inputs, run.template.second_call
    if not names or inputs.case.variant or ending(run.outputs, run.findings, ())[0].status != "pass":
        return run
    case = replace(inputs.case, variant=Variant("again", salt="second call", earlier=()))
    kept = {name: value for name, value in inputs.data.items() if name not in names}
    try:
        other = new_run(Inputs(case, inputs.seed, given=kept))
    except LeftOut as left_out:
        raise CaseStopped(f"the second call could not be judged: {str(left_out).removeprefix('left out: ')}") from None
    status = ending(other.outputs, other.findings, ())[0].status
    if status == "pass":
        return run
    other.findings.append(Finding(status, f"the first call passed, but not a later one on new {', '.join(names)}"))
    return other


def _evidence(run: CaseRun, name: str) -> list[Evidence]:
    return [
        output.comparison.evidence
        for output in run.comparisons
        if output.name == name and isinstance(output.comparison, Comparison)
    ]
