"""This module judges arrays that come with no case, from Python or from another harness's files."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from runner.dtypes import DType
from runner.errors import BadInput, CaseStopped
from runner.judge.judge import MissingBaseline, ending, verdict_on
from runner.measure.comparison import Comparison, OutputComparison
from runner.measure.evidence import WRITTEN_OUT, Baseline, Evidence
from runner.results.build import case_record
from runner.results.types import CaseRecord, CaseWarning
from runner.results.verdict import MismatchLimits
from runner.results.warning_codes import WarningCode, case_warning
from runner.spec.standard import Standard
from runner.tensors.array import Array, Mask


@dataclass(frozen=True)
class Arrays:
    """These are all the facts that there are about a comparison with no case."""

    actual: Array
    golden: Array
    baseline: Array | None = None
    reduction: int = 1
    valid: Mask | None = None
    judge_as: DType | None = None


def judge_arrays(
    given: Arrays,
    standards: Sequence[Standard],
    listing: MismatchLimits,
    baseline_option: str,
    warnings: Sequence[CaseWarning] = (),
    allow: Collection[str] = (),
    deny: Collection[str] = (),
) -> CaseRecord:
    """Returns the record of an unnamed case with one output. `baseline_option` is how the user gives a baseline."""
    if needy := [standard.name for standard in standards if standard.reads_noise]:
        raise BadInput(
            f"the standard {needy[0]} works out the noise from the golden's formula, and here there is none; "
            "use a case or runner.assert_op, or another standard"
        )
    try:
        verdict = verdict_on(OutputComparison("out", tuple(standards), _comparison(given)), listing)
    except MissingBaseline as error:
        raise BadInput(f"{error}: give {baseline_option}, another implementation's result in the same dtype") from None
    outputs, warnings = [verdict.as_record("out")], [*(warnings if verdict.passed else ()), *verdict.warnings]
    if verdict.passed and not given.actual.size and not warnings:
        warnings.append(
            case_warning(WarningCode.EMPTY, "the tensors are empty, so no value was compared", advisory=True)
        )
    end, _ = ending(outputs, (), warnings, allow, deny)
    message = end.message if verdict.passed else verdict.message
    return case_record("", "", 0, end.status, message, {"outputs": outputs, "warnings": warnings})


def _comparison(given: Arrays) -> Comparison | CaseStopped:
    actual, golden, baseline, judge_as = given.actual, given.golden, given.baseline, given.judge_as
    if judge_as and judge_as.inexact != actual.dtype.inexact:
        raise BadInput(f"a result of {actual.dtype} cannot be judged as {judge_as}; only one of them is a float format")
    # Nothing tells how the golden was made. But one value, or a few that differ, have been chosen one by one.
    is_chosen = golden.size == 1 or (golden.size <= WRITTEN_OUT and len(np.unique(golden.dense())) > 1)
    evidence = Evidence({"is_meant": is_chosen})
    if baseline is not None:
        if baseline.shape != golden.shape:
            raise BadInput(f"the baseline has the shape {list(baseline.shape)}, but the golden {list(golden.shape)}")
        if baseline.dtype.is_complex and not actual.dtype.is_complex:
            raise BadInput(f"the baseline is complex, but the result is {actual.dtype}")
        evidence.known["baseline"] = Baseline(baseline, baseline.dtype.eps if baseline.dtype.inexact else 0.0)
    if golden.dtype.inexact and not actual.dtype.inexact and _holds_fractions(golden):
        return CaseStopped(f"the dtype is {actual.dtype}, but the golden holds fractions that it cannot show", "fail")
    return Comparison(actual, golden, actual.dtype, judge_as or actual.dtype, given.reduction, given.valid, evidence)


def _holds_fractions(golden: Array) -> bool:
    """Says whether an integer result cannot stand for this golden, where no case states the dtype.

    Whole numbers may stand for a quantised golden, but not for one that lies within 1 of 0.
    """
    values = golden.every(golden.size >> 12 | 1).values().real
    return bool(values.size > 1 and (np.abs(values) <= 1).all() and (values != np.rint(values)).mean() > 0.25)
