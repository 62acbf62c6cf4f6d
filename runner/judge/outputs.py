"""Judges one output of a case, and gives its entry in the record."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from runner.errors import CaseStopped
from runner.judge.judge import MissingBaseline, judge
from runner.judge.weak_pass import weak_pass_warnings
from runner.measure.comparison import Comparison, OutputComparison
from runner.results.types import CaseWarning, OutputRecord
from runner.results.verdict import MismatchLimits, Verdict


def judge_output(output: OutputComparison, limits: MismatchLimits) -> tuple[OutputRecord, list[CaseWarning]]:
    """The output's record, and any reasons to doubt a pass."""
    comparison, names = output.comparison, " + ".join(standard.name for standard in output.standards)
    if isinstance(comparison, CaseStopped):
        return Verdict(comparison.status, str(comparison), names).as_record(output.name), []
    try:
        verdict = judge(comparison, output.standards, limits)
    except MissingBaseline as missing:
        verdict = Verdict("error", str(missing), names)
    warnings: list[CaseWarning] = []
    if verdict.passed:
        with np.errstate(all="ignore"):
            for code, text in weak_pass_warnings(comparison, output.standards, verdict):
                warnings.append({"code": code, "message": f"{output.name}: {text}"})
    elif verdict.mismatches and (count := _unwritten(comparison)):
        text = f"{count} wrong element(s) hold the pattern of fresh memory, so they may never have been written"
        verdict = replace(verdict, diagnosis=(*verdict.diagnosis, {"kind": "unwritten", "text": text}))
    return verdict.as_record(output.name), warnings


def judge_outputs(
    outputs: Iterable[OutputComparison], limits: MismatchLimits
) -> tuple[list[OutputRecord], list[CaseWarning]]:
    judged = [judge_output(output, limits) for output in outputs]
    return [record for record, _ in judged], [warning for _, warnings in judged for warning in warnings]


def _unwritten(comparison: Comparison) -> int:
    actual = comparison.actual
    if actual.dtype.name not in ("fp16", "bf16", "fp32", "fp64") or comparison.valid is not None:
        return 0
    codes = actual.dense()
    marked = np.flatnonzero(codes.view(f"i{codes.itemsize}") == -1)
    return int(np.count_nonzero(np.isfinite(comparison.golden.values().reshape(-1)[marked]))) if len(marked) else 0
