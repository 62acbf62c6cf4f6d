"""Judges one comparison under some standards."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runner.errors import BadInput
from runner.judge.allowance import wide_allowance
from runner.judge.diagnose import diagnose
from runner.judge.mismatches import find_mismatches
from runner.judge.outcome import apply_standard
from runner.measure.comparison import Comparison
from runner.measure.noise import NoNoise
from runner.results.types import SEVERITY
from runner.results.verdict import MismatchLimits, Verdict
from runner.spec.standard import Standard

_USUAL_LIMITS = MismatchLimits()


def judge(
    comparison: Comparison, standards: Sequence[Standard], listing: MismatchLimits | None = _USUAL_LIMITS
) -> Verdict:
    """All the standards must hold. Without a listing there is no second pass, and so no count of mismatches.

    Raises MissingBaseline if a standard requires one and there is none.
    """
    if not standards:
        raise BadInput("name at least one standard")
    try:
        verdict = _judge(comparison, standards, listing)
    except NoNoise as reason:
        return replace(judge(comparison, list(map(_fallback, standards)), listing), no_noise=str(reason))
    wary = [_fallback(one) for one in standards if one.fallback and one.wide_allowance == "fallback"]
    if wary and verdict.passed and (wide := wide_allowance(comparison, verdict.arithmetic)):
        second = judge(comparison, wary, listing)
        if second.status == "fail":
            return replace(second, message=f"{second.message}; judged under {second.standard}, since {wide}")
    return verdict


def _fallback(standard: Standard) -> Standard:
    return replace(standard.fallback, ignores_judge_as=standard.ignores_judge_as) if standard.fallback else standard


def _judge(comparison: Comparison, standards: Sequence[Standard], listing: MismatchLimits | None) -> Verdict:
    actual, golden, dtype = comparison.actual, comparison.golden, comparison.dtype
    in_own_dtype = (
        replace(comparison, judge_as=dtype) if dtype.inexact and comparison.judge_as is not dtype else comparison
    )
    pairs = [(in_own_dtype if one.ignores_judge_as else comparison, one) for one in standards]
    about: dict[str, Any] = {
        "standard": " + ".join(standard.name for standard in standards),
        "standards": tuple(
            {"name": one.name, "digest": one.digest, "params": one.parameters(seen.judge_as)} for seen, one in pairs
        ),
        "dtype": dtype.name,
        "shape": actual.shape,
    }
    if actual.shape != golden.shape:
        return Verdict("fail", f"the shape is {list(actual.shape)}, but should be {list(golden.shape)}", **about)
    if golden.dtype.is_complex and not actual.dtype.is_complex:
        return Verdict("fail", f"the dtype is {actual.dtype}, but the golden is complex", **about)
    with np.errstate(all="ignore"):
        outcomes = [apply_standard(*pair) for pair in pairs]
        worst = min(outcomes, key=lambda outcome: SEVERITY.index(outcome.status))
        about["checks"] = tuple(check for outcome in outcomes for check in outcome.checks)
        about["arithmetic"] = next((outcome.arithmetic for outcome in outcomes if outcome.arithmetic), "")
        traced = comparison.noise and any(one.whole.known for one in comparison.noise.under.values())
        if comparison.noise and traced and any(one.reads_noise for one in standards):
            about["no_rule"] = tuple(comparison.noise.no_rule.get() or ())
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
                    "axes": found.axes,
                    "histogram": found.histogram,
                }
    return Verdict(worst.status, worst.message, **about)
