"""Calls the op again on fresh draws, where a result is too small or too noisy for a wrong factor to show in one."""

import math
from collections.abc import Callable, Iterator

from runner.engine.pipeline import CaseRun
from runner.judge.doubts import COARSE, PLAIN_ERROR
from runner.measure.comparison import Comparison
from runner.measure.evidence import MANY, Direction
from runner.results.types import Finding

_DRAWS = 8


def pooled_findings(run: CaseRun, again: Callable[[int], CaseRun]) -> Iterator[Finding]:
    """`again` runs the case on one more draw. Each pooled output's `resolution` is brought up to date."""
    weak = {name: [found] for name, found in _factors(run).items()}
    for number in range(1, _DRAWS if weak else 0):
        for name, found in _factors(again(number), *weak).items():
            weak[name].append(found)
    for output, record in zip(run.comparisons, run.outputs, strict=True):
        if output.name not in weak or not isinstance(comparison := output.comparison, Comparison):
            continue
        whole = _pooled(weak[output.name])
        for standard in output.standards:
            numbers = standard.parameters(comparison.judge_as) or {}
            most, common = numbers.get("max_directed", math.inf), numbers.get("common_error", 0)
            if whole.deviations(common) > most:
                way = f"{abs(whole.error):.2%} too {'large' if whole.error > 0 else 'small'}"
                yield Finding("fail", f"{output.name}: over {len(weak[output.name])} draws of the inputs, it is {way}")
            elif record.get("resolution"):
                record["resolution"] = min(record["resolution"], whole.resolution(most, common))
        if record.get("resolution", 1) <= PLAIN_ERROR:
            run.warnings[:] = [one for one in run.warnings if not one["message"].startswith(f"{output.name}: {COARSE}")]


def _factors(run: CaseRun, *names: str) -> dict[str, Direction]:
    """How far each of these outputs is off by a factor. With no names: each that passed on weak evidence."""
    found: dict[str, Direction] = {}
    for output, record in zip(run.comparisons, run.outputs, strict=True):
        resolution = record.get("resolution") if record.get("arithmetic") == "steps" else 0
        is_weak = resolution and (record["n"] < MANY or resolution > PLAIN_ERROR)
        if isinstance(output.comparison, Comparison) and (output.name in names if names else is_weak):
            directions = output.comparison.evidence.directions("steps")
            if directions and 0 < directions[0].deviation < math.inf:
                found[output.name] = directions[0]
    return found


def _pooled(draws: list[Direction]) -> Direction:
    """Chance averages out over the draws, and a steady error does not."""
    total = sum(one.deviation**-2 for one in draws)
    error, _, steady, of_functions = (
        sum(value * one.deviation**-2 for value, one in zip(column, draws, strict=True)) / total
        for column in zip(*draws, strict=True)
    )
    return Direction(error, total**-0.5, steady, of_functions)
