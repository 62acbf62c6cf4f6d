"""Calls the op again on fresh draws, where a result is too small or too noisy for a wrong factor to show in one."""

from collections.abc import Callable

from runner.engine.pipeline import CaseRun
from runner.judge.doubts import PLAIN_ERROR
from runner.measure.comparison import Comparison
from runner.measure.evidence import MANY, Evidence
from runner.results.types import Finding

_DRAWS = 8


def with_more_draws(run: CaseRun, again: Callable[[int], CaseRun]) -> CaseRun:
    """The run of a draw that fails by itself, or else this one, judged on what all the draws show together."""
    weak = [
        record["name"]
        for record in run.outputs
        if record.get("arithmetic") == "steps" and record.get("resolution")
        if record["n"] < MANY or record["resolution"] > PLAIN_ERROR
    ]
    if not weak:
        return run
    others = []
    for number in range(1, _DRAWS):
        others.append(other := again(number))
        if other.op_raised or "fail" in (
            *(one.status for one in other.findings),
            *(o["status"] for o in other.outputs),
        ):
            said = f"this is draw {number + 1} of the inputs, made since one draw is weak evidence for {weak[0]}"
            other.findings.append(Finding("error" if other.op_raised else "fail", said))
            return other
    for name in weak:
        first, *rest = (evidence for one in (run, *others) for evidence in _evidence(one, name))
        first.pool(name, "steps", rest)
    run.judge()
    return run


def _evidence(run: CaseRun, name: str) -> list[Evidence]:
    return [
        one.comparison.evidence
        for one in run.comparisons
        if one.name == name and isinstance(one.comparison, Comparison)
    ]
