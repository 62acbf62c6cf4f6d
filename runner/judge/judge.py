"""Judges one comparison under some standards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runner.errors import BadInput, describe
from runner.expr.formula import reads
from runner.judge.diagnose import diagnose
from runner.judge.mismatches import find_mismatches
from runner.measure.comparison import Comparison, Lazy, NotJudged, UnusableBaseline
from runner.measure.planner import Measurement
from runner.results.types import SEVERITY, Status
from runner.results.verdict import Check, MismatchLimits, Verdict
from runner.spec.standard import Standard

_USUAL_LIMITS = MismatchLimits()
_EQUAL = Standard("exact", checks={"mismatches": "count(actual != rounded) == 0"})
_SAME_KERNEL = "the baseline is the very kernel under test, so being as good as it proves nothing"
_BASELINE_NAMES = {"baseline", "has_baseline", "baseline_eps"}


class MissingBaseline(NotJudged):
    """A standard requires a baseline, and there is none."""


@dataclass(frozen=True)
class _Outcome:
    """What one standard says."""

    status: Status
    message: str = ""
    measurement: Measurement | None = None
    checks: tuple[Check, ...] = ()


def judge(
    comparison: Comparison, standards: Sequence[Standard], listing: MismatchLimits | None = _USUAL_LIMITS
) -> Verdict:
    """All the standards must hold. Without a listing there is no second pass, and so no count of mismatches.

    Raises MissingBaseline if a standard requires one and there is none.
    """
    if not standards:
        raise BadInput("name at least one standard")
    actual, golden = comparison.actual, comparison.golden
    own = comparison.dtype.inexact and comparison.judge_as is not comparison.dtype
    seen = [
        replace(comparison, judge_as=comparison.dtype) if own and one.ignores_judge_as else comparison
        for one in standards
    ]
    applied = [(one, one.parameters(side.judge_as)) for one, side in zip(standards, seen, strict=True)]
    about: dict[str, Any] = {
        "standard": " + ".join(standard.name for standard in standards),
        "standards": tuple({"name": one.name, "digest": one.digest, "params": numbers} for one, numbers in applied),
        "dtype": comparison.dtype.name,
        "shape": actual.shape,
    }
    if actual.shape != golden.shape:
        return Verdict("fail", f"the shape is {list(actual.shape)}, but should be {list(golden.shape)}", **about)
    if golden.dtype.is_complex and not actual.dtype.is_complex:
        return Verdict("fail", f"the dtype is {actual.dtype}, but the golden is complex", **about)
    with np.errstate(all="ignore"):
        outcomes = [_apply(side, *pair) for side, pair in zip(seen, applied, strict=True)]
        worst = min(outcomes, key=lambda outcome: SEVERITY.index(outcome.status))
        about["checks"] = tuple(check for outcome in outcomes for check in outcome.checks)
        if worst.measurement is None:
            return Verdict(worst.status, worst.message, **about)
        about["n"] = worst.measurement.counts["n"]
        if listing and (worst.status == "fail" or listing.matches):
            found = find_mismatches(worst.measurement, listing, worst.status == "fail")
            about["matches"] = found.matches
            if worst.status == "fail":
                about |= {
                    "mismatches": found.mismatches,
                    "worst": found.worst,
                    "diagnosis": diagnose(comparison, found),
                    "heat_map": found.heat_map,
                    "histogram": found.histogram,
                }
    return Verdict(worst.status, worst.message, **about)


def _apply(comparison: Comparison, standard: Standard, numbers: dict[str, float] | None) -> _Outcome:
    if numbers is None:
        if comparison.judge_as.inexact:
            covered = ", ".join(name for name in standard.params if name != "all")
            return _Outcome(
                "error", f"the standard {standard.name} has no entry for {comparison.judge_as}, only for {covered}"
            )
        policy = "saturate" if standard.nonfinite == "saturate" else "match"
        standard, numbers = replace(_EQUAL, name=standard.name, nonfinite=policy), {}
    try:
        return _apply_with_baseline(comparison, standard, numbers)
    except MissingBaseline:
        raise
    except NotJudged as reason:
        return _Outcome("error", str(reason))
    except (TypeError, ValueError, ArithmeticError) as error:
        return _Outcome("error", f"the standard {standard.name} raised {describe(error)}")


def _apply_with_baseline(comparison: Comparison, standard: Standard, numbers: dict[str, float]) -> _Outcome:
    advisory = standard.baseline == "advisory"
    status: Status
    try:
        measurement = Measurement(comparison, standard, numbers)
    except UnusableBaseline as flaw:
        status, reason = "error", str(flaw)
    else:
        outcome, baseline = _outcome(measurement), comparison.baseline.known
        if not measurement.read_baseline or not comparison.actual.size:
            return outcome
        if baseline is None and standard.baseline == "required":
            raise MissingBaseline(f"the standard {standard.name} needs a baseline")
        if baseline is None or not baseline.same_kernel or (advisory and outcome.status == "fail"):
            return outcome
        status, reason = (
            "skip",
            f"{_SAME_KERNEL}; give the case a `reduction` or another `baseline`, or change standard",
        )

    # The baseline is set aside. What can be said without it?
    alone = replace(comparison, baseline=Lazy())
    outcome = _outcome(Measurement(alone, standard, numbers))
    if advisory and (status == "error" or outcome.status == "pass"):
        return outcome
    own = tuple(
        check
        for check in outcome.checks
        if check.name not in standard.graph or not reads(standard.graph[check.name]) & _BASELINE_NAMES
    )
    by_baseline = standard.nonfinite == "baseline" and status == "error" and _follows_baseline(comparison, standard)
    if not by_baseline and not all(check.passed for check in own):
        return replace(outcome, checks=own, message=_failures(own, standard))
    if _outcome(Measurement(alone, replace(_EQUAL, nonfinite=standard.nonfinite), {})).status == "pass":
        return outcome
    return _Outcome(status, reason)


def _follows_baseline(comparison: Comparison, standard: Standard) -> bool:
    """Whether the result is NaN or Inf just as the baseline is, which the `baseline` policy does not call wrong."""
    try:
        Measurement(comparison, replace(_EQUAL, nonfinite=standard.nonfinite), {})
    except UnusableBaseline:
        return True
    return False


def _outcome(measurement: Measurement) -> _Outcome:
    counts, standard = measurement.counts, measurement.standard
    if measurement.comparison.actual.size and not any(counts.values()):
        raise NotJudged("no element is valid, so nothing was compared")
    checks = tuple(measurement.checks.values())
    if counts["n_unmatched"] and standard.nonfinite != "count":
        checks = (Check("nonfinite", counts["n_unmatched"], 0, False, "==", standard.name), *checks)
    message = _failures(checks, standard)
    return _Outcome("fail" if message else "pass", message, measurement, checks)


def _failures(checks: Sequence[Check], standard: Standard) -> str:
    wrong = "disagree with the golden on NaN or Inf"
    if standard.nonfinite == "forbid":
        wrong = "are NaN or Inf in the result or the golden, which this standard forbids"
    return "; ".join(
        f"{check.value:.0f} element(s) {wrong}" if check.name == "nonfinite" else _missed(check)
        for check in checks
        if not check.passed
    )


def _missed(check: Check) -> str:
    """With the digits that it takes to tell the value from the limit."""
    apart = (digits for digits in range(4, 18) if f"{check.value:.{digits}g}" != f"{check.limit:.{digits}g}")
    digits = max(next(apart, 4), 10 if check.value % 1 == 0 and abs(check.value) < 1e10 else 4)
    return f"{check.name} is {check.value:.{digits}g}, but must be {check.relation} {check.limit:.{digits}g}"
