"""Judges the outputs of a case."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from runner.errors import CaseStopped
from runner.judge.judge import judge
from runner.judge.outcome import MissingBaseline
from runner.judge.weak_pass import weak_pass_warnings
from runner.measure.comparison import OutputComparison
from runner.results.types import ARITHMETIC, SEVERITY, CaseWarning, OutputRecord
from runner.results.verdict import MismatchLimits, Verdict


def verdict_on(output: OutputComparison, limits: MismatchLimits) -> Verdict:
    """With any reasons to doubt a pass among its warnings."""
    comparison, names = output.comparison, " + ".join(standard.name for standard in output.standards)
    if isinstance(comparison, CaseStopped):
        return Verdict(comparison.status, str(comparison), names)
    try:
        verdict = judge(comparison, output.standards, limits)
    except MissingBaseline as missing:
        return Verdict("error", str(missing), names)
    doubts: list[tuple[str, str]] = []
    if verdict.passed:
        with np.errstate(all="ignore"):
            doubts += weak_pass_warnings(comparison, output.standards, verdict)
    elif verdict.mismatches and (count := comparison.unwritten.get()):
        text = f"{count} wrong element(s) hold what their memory was filled with, so they were never written"
        verdict = replace(verdict, diagnosis=(*verdict.diagnosis, {"kind": "unwritten", "text": text}))
    if comparison.baseline.failure and verdict.status != "error":
        doubts.append(("baseline-unusable", f"judged without the baseline: {comparison.baseline.failure}"))
    if not doubts:
        return verdict
    return replace(
        verdict, warnings=tuple(CaseWarning(code=code, message=f"{output.name}: {text}") for code, text in doubts)
    )


def worst_of(verdicts: Mapping[str, Verdict]) -> Verdict:
    """One verdict for several outputs, by name: the gravest, or else that of the worst arithmetic."""

    def rank(name: str) -> tuple[int, int]:
        verdict = verdicts[name]
        return SEVERITY.index(verdict.status), -("", *ARITHMETIC).index(verdict.arithmetic)

    worst = verdicts[min(verdicts, key=rank)]
    if len(verdicts) == 1:
        return worst
    message = "; ".join(f"{name}: {verdict.message}" for name, verdict in verdicts.items() if not verdict.passed)
    return replace(
        worst, message=message, warnings=tuple(one for verdict in verdicts.values() for one in verdict.warnings)
    )


def judge_outputs(
    outputs: Iterable[OutputComparison], limits: MismatchLimits
) -> tuple[list[OutputRecord], list[CaseWarning]]:
    """Each output's entry in the record, and the warnings of them all."""
    verdicts = {output.name: verdict_on(output, limits) for output in outputs}
    records = [verdict.as_record(name) for name, verdict in verdicts.items()]
    return records, [warning for verdict in verdicts.values() for warning in verdict.warnings]
