"""Judges arrays that come with no case: from Python, or from another harness's files."""

from collections.abc import Sequence

import numpy as np

from runner.dtypes import DType
from runner.errors import BadInput
from runner.judge.judge import judge
from runner.judge.outcome import MissingBaseline
from runner.judge.weak_pass import weak_pass_warnings
from runner.measure.comparison import Baseline, Comparison
from runner.measure.lazy import Lazy
from runner.results.types import CaseWarning
from runner.results.verdict import MismatchLimits, Verdict
from runner.spec.standard import Standard
from runner.tensors.array import Array, Mask


def judge_arrays(
    actual: Array,
    golden: Array,
    standards: Sequence[Standard],
    listing: MismatchLimits,
    *,
    baseline: Array | None = None,
    baseline_option: str,
    reduction: int = 1,
    valid: Mask | None = None,
    judge_as: DType | None = None,
    warnings: list[CaseWarning] | None = None,
) -> Verdict:
    """`baseline_option` is how the caller's user would give a baseline. Doubts about a pass go to `warnings`."""
    if judge_as and judge_as.inexact != actual.dtype.inexact:
        raise BadInput(f"a result of {actual.dtype} cannot be judged as {judge_as}; only one of them is a float format")
    if needy := [one.name for one in standards if one.reads_noise]:
        raise BadInput(
            f"the standard {needy[0]} works out the noise from the golden's formula, and here there is none; "
            "use a case or runner.assert_op, or another standard"
        )
    second: Lazy[Baseline] = Lazy()
    if baseline is not None:
        if baseline.shape != golden.shape:
            raise BadInput(f"the baseline has the shape {list(baseline.shape)}, but the golden {list(golden.shape)}")
        if baseline.dtype.is_complex and not actual.dtype.is_complex:
            raise BadInput(f"the baseline is complex, but the result is {actual.dtype}")
        second = Lazy(known=Baseline(baseline, baseline.dtype.eps if baseline.dtype.inexact else 0.0))
    comparison = Comparison(actual, golden, actual.dtype, judge_as or actual.dtype, reduction, valid, second)
    try:
        verdict = judge(comparison, standards, listing)
    except MissingBaseline as error:
        raise BadInput(f"{error}: give {baseline_option}, another implementation's result in the same dtype") from None
    if warnings is not None and verdict.passed:
        if actual.size == 0:
            warnings.append({"code": "empty", "message": "the tensors are empty, so no value was compared"})
        with np.errstate(all="ignore"):
            doubts = weak_pass_warnings(comparison, standards, verdict)
            warnings += [{"code": code, "message": text} for code, text in doubts]
    return verdict
