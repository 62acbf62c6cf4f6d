"""What one standard says of one comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from runner.errors import describe
from runner.expr.formula import NOISE, reads
from runner.measure.comparison import Comparison, UnusableBaseline
from runner.measure.lazy import Lazy, NotJudged
from runner.measure.noise import Deviations, Noise, NoNoise
from runner.measure.planner import Measurement
from runner.results.types import Status
from runner.results.verdict import Check
from runner.spec.standard import Standard
from runner.tensors.formats import ulp

_EQUAL = Standard("exact", checks={"mismatches": "count(actual != rounded) == 0"})
_SAME_KERNEL = "the baseline is the very kernel under test, so being as good as it proves nothing"
_ROUNDED = "rounded_once"
_SAMPLE = 4096
_NOISELESS: dict[tuple[str, str], Standard] = {}  # by the name and digest of the standard that each is made from
_BASELINE_NAMES = {"baseline", "has_baseline", "baseline_eps"}


class MissingBaseline(NotJudged):
    """A standard requires a baseline, and there is none."""


@dataclass(frozen=True)
class Outcome:
    """What one standard says."""

    status: Status
    message: str = ""
    measurement: Measurement | None = None
    checks: tuple[Check, ...] = ()
    arithmetic: str = ""


def apply_standard(comparison: Comparison, standard: Standard) -> Outcome:
    """Raises MissingBaseline, and NoNoise if the standard has a fallback."""
    numbers = standard.parameters(comparison.judge_as)
    if numbers is None and comparison.judge_as.inexact:
        covered = ", ".join(name for name in standard.params if name != "all")
        said = f"the standard {standard.name} has no entry for {comparison.judge_as}, only for {covered}"
        return Outcome("error", said)
    try:
        if numbers is None:
            return _apply_with_baseline(comparison, _exactly(standard), {})
        if standard.arithmetic:
            return _apply_each_arithmetic(comparison, standard, numbers)
        return _apply_with_baseline(comparison, standard, numbers)
    except MissingBaseline:
        raise
    except NoNoise as reason:
        if standard.fallback:
            raise
        return Outcome("error", f"the standard {standard.name} reads the noise, but {reason}")
    except NotJudged as reason:
        return Outcome("error", str(reason))
    except (TypeError, ValueError, ArithmeticError) as error:
        return Outcome("error", f"the standard {standard.name} raised {describe(error)}")


def _exactly(standard: Standard) -> Standard:
    """What stands in for a standard on whole numbers that it does not cover, or that no rounding went into."""
    return replace(_EQUAL, name=standard.name, nonfinite="saturate" if standard.nonfinite == "saturate" else "match")


def _apply_each_arithmetic(comparison: Comparison, standard: Standard, numbers: dict[str, float]) -> Outcome:
    """The first arithmetic that explains the result; else how the last one fails to."""
    noise = comparison.noise
    if noise is None or noise.doubtful:
        comparison.deviations(NOISE)
    assert noise
    allowed = set(standard.arithmetic)
    if noise.names_steps and "wide" in allowed:
        allowed.add("steps")
    if "steps" in allowed and "steps" not in noise.under:  # there is no narrower dtype to store steps in
        allowed.add("wide")
    kinds = [kind for kind in noise.under if kind in allowed]
    outcome = Outcome("fail", "no arithmetic explains the result")
    if "rounded" in allowed and (not kinds or _may_be_rounded(comparison)):
        outcome = _apply_with_baseline(comparison, _with_no_noise(standard), numbers)
        if outcome.status == "pass":
            checks = tuple(check for check in outcome.checks if check.name != _ROUNDED)
            return replace(outcome, checks=checks, arithmetic="rounded")
    for kind in kinds:
        under = replace(comparison, arithmetic=kind)
        if kind != kinds[-1] and _head_fails(under, standard, numbers):
            continue
        if not (comparison.judge_as.inexact or comparison.golden.dtype.inexact or under.deviations(NOISE).codes.any()):
            outcome = _apply_with_baseline(under, _exactly(standard), {})
        else:
            outcome = _apply_with_noise(under, standard, numbers)
        if outcome.status == "pass":
            return replace(outcome, arithmetic=kind)
    return outcome


def _apply_with_noise(comparison: Comparison, standard: Standard, numbers: dict[str, float]) -> Outcome:
    """A result that fails even if all its noise is shared is spared the work of finding how much of it is."""
    assert comparison.noise
    whole = comparison.noise.under[comparison.arithmetic].whole
    asked: list[bool] = []
    generous = Deviations(whole, Lazy(lambda: asked.append(True)))
    outcome = _apply_with_baseline(
        replace(comparison, noise=Noise({comparison.arithmetic: generous})), standard, numbers
    )
    return _apply_with_baseline(comparison, standard, numbers) if asked and outcome.status == "pass" else outcome


def _head_fails(comparison: Comparison, standard: Standard, numbers: dict[str, float]) -> bool:
    """Whether a large result's first elements already rule out its arithmetic, which spares the rest of the trace."""
    assert comparison.noise
    deviations = comparison.noise.under[comparison.arithmetic]
    reads_more = any(reads(check) & {*_BASELINE_NAMES, "sensitivity"} for check in standard.graph.values())
    if reads_more or comparison.valid is not None or not comparison.judge_as.inexact:
        return False
    head = deviations.head.get()
    if head is None or head.size == comparison.actual.size:
        return False
    noise = Noise({comparison.arithmetic: Deviations(Lazy(known=head), Lazy())})
    part = replace(comparison, actual=comparison.actual.head(head.size), golden=comparison.golden.head(head.size))
    return _outcome(Measurement(replace(part, noise=noise), standard, numbers)).status == "fail"


def _may_be_rounded(comparison: Comparison) -> bool:
    """False if a sample of a large result already shows that it is not the golden rounded once."""
    step = comparison.actual.size // _SAMPLE | 1
    if step == 1 or comparison.valid is not None or comparison.dtype.is_complex:
        return True
    actual, golden = comparison.actual.every(step).values(), comparison.golden.every(step).values()
    ordinary = np.isfinite(actual) & (np.abs(golden) < comparison.dtype.largest)
    return not (ordinary & (np.abs(actual - golden) > 0.501 * ulp(golden, comparison.judge_as))).any()


def _with_no_noise(standard: Standard) -> Standard:
    """The standard for a result that is the golden rounded once, directly or by way of float32."""
    key = standard.name, standard.digest
    if key not in _NOISELESS:
        lets = {"noise": "ulp * 0", "shared_noise": "noise", **standard.lets}
        checks = {**standard.checks, _ROUNDED: "max(ratio(error, ulp / 2)) <= 1 + 2**-12"}
        _NOISELESS[key] = replace(standard, lets=lets, checks=checks)
    return _NOISELESS[key]


def _apply_with_baseline(comparison: Comparison, standard: Standard, numbers: dict[str, float]) -> Outcome:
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
    return Outcome(status, reason)


def _follows_baseline(comparison: Comparison, standard: Standard) -> bool:
    """Whether the result is NaN or Inf just as the baseline is, which the `baseline` policy does not call wrong."""
    try:
        Measurement(comparison, replace(_EQUAL, nonfinite=standard.nonfinite), {})
    except UnusableBaseline:
        return True
    return False


def _outcome(measurement: Measurement) -> Outcome:
    counts, standard = measurement.counts, measurement.standard
    if measurement.comparison.actual.size and not any(counts.values()):
        raise NotJudged("no element is valid, so nothing was compared")
    checks = tuple(measurement.checks.values())
    if counts["n_unmatched"] and standard.nonfinite != "count":
        checks = (Check("nonfinite", counts["n_unmatched"], 0, False, "==", standard.name), *checks)
    message = _failures(checks, standard)
    return Outcome("fail" if message else "pass", message, measurement, checks)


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
