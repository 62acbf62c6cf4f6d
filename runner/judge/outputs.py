"""Comparisons to the `outputs` of a record, and those to the case's status. Needs no torch."""

from dataclasses import replace

import numpy as np

from runner.errors import CaseStopped
from runner.judge.case import Record
from runner.judge.judge import MissingBaseline, judge
from runner.judge.weak_pass import weak_pass_warnings
from runner.measure.comparison import Comparison, OutputComparison
from runner.results.verdict import MismatchLimits, Verdict


def judge_output(output: OutputComparison, listing: MismatchLimits, warnings: list[tuple[str, str]]) -> Record:
    comparison, names = output.comparison, " + ".join(standard.name for standard in output.standards)
    if isinstance(comparison, CaseStopped):
        return {"name": output.name, **Verdict(comparison.status, str(comparison), names).as_record()}
    try:
        verdict = judge(comparison, output.standards, listing)
    except MissingBaseline as missing:
        verdict = Verdict("error", str(missing), names)
    if verdict.passed:
        with np.errstate(all="ignore"):
            warnings += [
                (code, f"{output.name}: {text}")
                for code, text in weak_pass_warnings(comparison, output.standards, verdict)
            ]
            if any(one.baseline != "advisory" for one in output.standards) and (share := _baseline_error(comparison)):
                said = f"the baseline is off by {share:.2%} of the golden, so matching it says little"
                warnings.append(("baseline-poor", f"{output.name}: {said}"))
    elif verdict.mismatches and (count := _unwritten(comparison)):
        text = f"{count} wrong element(s) hold the pattern of fresh memory, so they may never have been written"
        verdict = replace(verdict, diagnosis=(*verdict.diagnosis, {"kind": "unwritten", "text": text}))
    return {"name": output.name, **verdict.as_record()}


def _baseline_error(comparison: Comparison) -> float:
    """Its RMS over the golden's in a sample, if that is far beyond rounding; else 0."""
    baseline, step = comparison.baseline.known, comparison.golden.size // 4093 | 1
    if baseline is None or comparison.valid is not None or not comparison.judge_as.inexact:
        return 0
    golden, other = (array.every(step).values() for array in (comparison.golden, baseline.values))
    finite = np.isfinite(golden) & np.isfinite(other)
    share = float(np.linalg.norm((other - golden)[finite]) / np.linalg.norm(golden[finite]))
    return share if max(8 * comparison.judge_as.eps, 1e-3) < share < np.inf else 0


def _unwritten(comparison: Comparison) -> int:
    actual = comparison.actual
    if actual.dtype.name not in ("fp16", "bf16", "fp32", "fp64") or comparison.valid is not None:
        return 0
    codes = actual.dense()
    marked = np.flatnonzero(codes.view(f"i{codes.itemsize}") == -1)
    return int(np.count_nonzero(np.isfinite(comparison.golden.values().reshape(-1)[marked]))) if len(marked) else 0
