"""This module orders the decisions that lead from a result to a verdict. Every way in comes through here.

For each output, `verdict_on` asks in turn:

1. Is it of the right kind? (`_judge`)
2. Does each standard hold? (`_apply`) A standard that reads noise is tried under each arithmetic, from the tightest.
   A baseline that is unusable, or is the kernel itself, is set aside. With no noise, the fallback standard judges.
3. If it failed, why? If it passed, would a plainly wrong result have passed too?

For the case, `ending` then takes the gravest of its parts, refuses a pass that checked nothing, and applies `xfail`
and `--deny`.
"""

import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runner.errors import BadInput, CaseStopped, describe
from runner.expr.formula import NOISE, SHARED_NOISE, reads
from runner.judge.allowance import wide_allowance
from runner.judge.causes import with_causes
from runner.judge.diagnose import diagnose
from runner.judge.doubts import doubts_about
from runner.judge.mismatches import find_mismatches
from runner.judge.outcome import ROUNDED_ONCE, Outcome, equality, failures, measured, with_no_noise
from runner.judge.resolution import resolution
from runner.judge.wording import opening
from runner.measure.comparison import Comparison, OutputComparison
from runner.measure.evidence import Evidence, NoNoise, NotJudged, UnusableBaseline
from runner.results.types import SEVERITY, ArithmeticKind, CaseWarning, Finding, OutputRecord, Status
from runner.results.verdict import Check, MismatchLimits, Verdict
from runner.results.warning_codes import WarningCode, case_warning, refusal
from runner.spec.case import SkipOrXfail
from runner.spec.standard import Standard
from runner.tensors.formats import ulp
from runner.text import BETWEEN_LINES, counted, listed, one_line

_USUAL_LIMITS = MismatchLimits()
_SAMPLE = 4096
_LEAST_STEP = 32  # A sample takes at most one element in this many.
_NEAR = 16
_MOST_OUTPUTS = 3  # A case's message describes this many outputs, and only names the others.
_BASELINE_NAMES = {"baseline", "has_baseline", "baseline_eps"}


class MissingBaseline(NotJudged):
    """A standard requires a baseline, and there is none."""


def ending(
    outputs: Iterable[OutputRecord],
    findings: Sequence[Finding],
    warnings: Sequence[CaseWarning],
    allow: Collection[str] = (),
    deny: Collection[str] = (),
    xfails: Sequence[SkipOrXfail] = (),
    may_pass: bool = False,
) -> tuple[Finding, Finding | None]:
    """Returns how a case ends, and how it would have ended if an xfail excuses it.

    With `may_pass` there is no `xpass`.
    """
    outputs = sorted(outputs, key=lambda output: SEVERITY.index(output["status"]))
    if not (outputs or findings):
        findings = [Finding("error", "nothing was judged: the op gave no result that is not ignored")]
    end = _joined(findings, outputs[:_MOST_OUTPUTS])
    if rest := [output["name"] for output in outputs[_MOST_OUTPUTS:] if output["status"] != "pass"]:
        more = f"{counted(len(rest), 'more output')} did not pass: {one_line(', '.join(rest), 100)}"
        end = Finding(end.status, listed([end.message, more]))
    if end.status == "pass" and (said := refusal(warnings, allow)):
        return Finding("error", said), None
    if end.status == "pass" and xfails and not may_pass:
        return Finding("xpass", f"this passes, but is marked xfail: {xfails[0].reason}"), None

    def excuse(status: Status, *messages: str) -> str | None:
        texts = [*messages, *(message.replace(BETWEEN_LINES, "; ") for message in messages)]
        fitting = (
            xfail for xfail in xfails if status in xfail.statuses and any(re.search(xfail.matches, t) for t in texts)
        )
        return None if "xfail" in deny else next((xfail.reason for xfail in fitting), None)

    reason = None
    if xfails:
        in_full, in_figures = _joined(findings, outputs), _joined(findings, map(_in_figures, outputs))
        reason = excuse(end.status, end.message, in_full.message, in_figures.message)
    unjudged = [finding.message for finding in findings if finding.status == "error"]
    if end.status == "fail" and unjudged and outputs and reason is not None:
        end = Finding("error", listed(unjudged))  # A known fault excuses no other error.
        reason = excuse(*end)
    if reason is not None:
        return Finding("xfail", reason), end
    return with_denial(end, warnings, deny), None


def _joined(findings: Iterable[Finding], outputs: Iterable[OutputRecord]) -> Finding:
    """Returns the gravest status among a case's parts, and a line for each part that did not pass."""
    parts = [*findings, *(Finding(out["status"], f"{out['name']}: {out.get('message', '')}") for out in outputs)]
    parts.sort(key=lambda part: SEVERITY.index(part.status))
    return Finding(parts[0].status, listed(part.message for part in parts if part.status != "pass"))


def _in_figures(output: OutputRecord) -> OutputRecord:
    """Gives the output a message that names its failed checks, so that an xfail can hold whatever their sentences."""
    failed = [Check(**check) for check in output.get("checks", ()) if not check["passed"]]
    if output["status"] != "fail" or not failed:
        return output
    return {**output, "message": failures([check for check in failed if check.standard == failed[0].standard])}


def with_denial(end: Finding, warnings: Iterable[CaseWarning], deny: Collection[str]) -> Finding:
    """Puts an error in place of a pass that has a denied warning. `deny` holds codes, or `all`."""
    denied = [
        f"{warning['message']} ({warning['code']})" for warning in warnings if warning["code"] in deny or "all" in deny
    ]
    if end.status == "pass" and denied:
        return Finding("error", f"--deny refuses this pass: {listed(denied)}")
    return end


def verdict_on(output: OutputComparison, listing: MismatchLimits | None) -> Verdict:
    """Returns one output's verdict, with any reasons to doubt a pass among its warnings.

    Raises MissingBaseline if a standard requires a baseline and there is none.
    """
    comparison, standards = output.comparison, output.standards
    if isinstance(comparison, CaseStopped):
        return Verdict(comparison.status, str(comparison), " + ".join(standard.name for standard in standards))
    verdict, warnings = judge(comparison, standards, listing), list[CaseWarning]()
    with np.errstate(all="ignore"):
        if verdict.passed:
            applied = list(map(_fallback, standards)) if verdict.no_noise else standards
            verdict = replace(verdict, resolution=resolution(comparison, applied, verdict.arithmetic))
            warnings += doubts_about(comparison, applied, verdict, lambda other: _passes(other, applied))
        elif listing and listing.causes and verdict.status == "fail" and verdict.checks:
            explains = _passes if verdict.checks[0].name == "nonfinite" else _passes_from_the_start
            verdict = with_causes(verdict, comparison, standards, explains)
    if (flaw := comparison.evidence.failures.get("baseline")) and verdict.status != "error":
        warnings.append(case_warning(WarningCode.BASELINE_UNUSABLE, f"judged without the baseline: {flaw}"))
    for warning in warnings:
        warning["message"] = f"{output.name}: {warning['message']}"
    return replace(verdict, warnings=tuple(warnings)) if warnings else verdict


def judge(
    comparison: Comparison, standards: Sequence[Standard], listing: MismatchLimits | None = _USUAL_LIMITS
) -> Verdict:
    """Judges whether all the standards hold. Without a listing there is no second pass, and so no count of mismatches.

    Raises MissingBaseline if a standard requires one and there is none.
    """
    if not standards:
        raise BadInput("name at least one standard")
    try:
        verdict = _judge(comparison, standards, listing)
    except NoNoise as reason:
        return replace(judge(comparison, list(map(_fallback, standards)), listing), no_noise=str(reason))
    wary = [
        _fallback(standard) for standard in standards if standard.fallback and standard.wide_allowance == "fallback"
    ]
    if wary and verdict.passed and (wide := wide_allowance(comparison, verdict.arithmetic)):
        second = judge(comparison, wary, listing)
        if second.status == "fail":
            return replace(second, message=f"{second.message}; judged under {second.standard}, since {wide}")
    return verdict


def _fallback(standard: Standard) -> Standard:
    return replace(standard.fallback, ignores_judge_as=standard.ignores_judge_as) if standard.fallback else standard


def _passes(comparison: Comparison, standards: Sequence[Standard]) -> bool:
    try:
        return _judge(comparison, standards, None).passed
    except (MissingBaseline, NoNoise):  # The result has failed all that needs no more evidence.
        return False


def _passes_from_the_start(comparison: Comparison, standards: Sequence[Standard]) -> bool:
    """Does as `_passes`, but traces no more of a large golden once its first elements have failed."""
    for kind, standard in itertools.product(comparison.evidence.arithmetics[-1:], standards):
        numbers = standard.parameters(comparison.judge_as)
        if (
            standard.arithmetic
            and numbers
            and _first_elements_fail(replace(comparison, arithmetic=kind), standard, numbers)
        ):
            return False
    return _passes(comparison, standards)


def _judge(comparison: Comparison, standards: Sequence[Standard], listing: MismatchLimits | None) -> Verdict:
    actual, golden, dtype = comparison.actual, comparison.golden, comparison.dtype
    in_own_dtype = (
        replace(comparison, judge_as=dtype) if dtype.inexact and comparison.judge_as is not dtype else comparison
    )
    pairs = [(in_own_dtype if standard.ignores_judge_as else comparison, standard) for standard in standards]
    about: dict[str, Any] = {
        "standard": " + ".join(standard.name for standard in standards),
        "standards": tuple(
            {"name": standard.name, "digest": standard.digest, "params": standard.parameters(seen.judge_as)}
            for seen, standard in pairs
        ),
        "dtype": dtype.name,
        "shape": actual.shape,
    }
    if actual.shape != golden.shape:
        return Verdict("fail", f"the shape is {list(actual.shape)}, but should be {list(golden.shape)}", **about)
    if golden.dtype.is_complex and not actual.dtype.is_complex:
        return Verdict("fail", f"the dtype is {actual.dtype}, but the golden is complex", **about)
    with np.errstate(all="ignore"):
        outcomes = [_apply(*pair) for pair in pairs]
        worst = min(outcomes, key=lambda outcome: SEVERITY.index(outcome.status))
        about["checks"] = tuple(check for outcome in outcomes for check in outcome.checks)
        about["arithmetic"] = next((outcome.arithmetic.value for outcome in outcomes if outcome.arithmetic), "")
        if any(outcome.read(NOISE) for outcome in outcomes):
            about["no_rule"] = tuple(comparison.evidence.no_rule())
        if worst.measurement is None:
            return Verdict(worst.status, worst.message, **about)
        about["n"] = worst.measurement.counts["n"]
        if listing and (worst.status == "fail" or listing.matches):
            found = find_mismatches(worst.measurement, listing, worst.status == "fail")
            about["matches"] = found.matches
            if worst.status == "fail":
                fields = ("mismatches", "worst", "heat_map", "axes", "histogram")
                about |= {name: getattr(found, name) for name in fields} | {"diagnosis": diagnose(comparison, found)}
                worst = replace(worst, message=opening(worst.measurement, worst.checks, found))
    return Verdict(worst.status, worst.message, **about)


def _apply(comparison: Comparison, standard: Standard) -> Outcome:
    """Applies one standard. It may raise MissingBaseline, and also NoNoise if the standard has a fallback."""
    numbers = standard.parameters(comparison.judge_as)
    if numbers is None and comparison.judge_as.inexact:
        covered = ", ".join(name for name in standard.params if name != "all")
        said = f"the standard {standard.name} has no entry for {comparison.judge_as}, only for {covered}"
        return Outcome("error", said)
    try:
        if numbers is None:
            return _apply_exactly(comparison, standard)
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


def _apply_exactly(comparison: Comparison, standard: Standard) -> Outcome:
    """Demands equality, of whole numbers that the standard does not cover or that no rounding went into."""
    return measured(
        comparison, equality(standard.name, "saturate" if standard.nonfinite == "saturate" else "match"), {}
    )


def _apply_each_arithmetic(comparison: Comparison, standard: Standard, numbers: dict[str, float]) -> Outcome:
    """Returns the outcome under the first arithmetic that explains the result, or else how the last one fails to."""
    evidence, allowed = comparison.evidence, set(standard.arithmetic)
    if evidence.names_steps and ArithmeticKind.WIDE in allowed:
        allowed.add(ArithmeticKind.STEPS)
    if ArithmeticKind.STEPS in allowed and ArithmeticKind.STEPS not in evidence.arithmetics:
        allowed.add(ArithmeticKind.WIDE)  # There is no narrower dtype to store steps in.
    kinds = [kind for kind in evidence.arithmetics if kind in allowed]
    outcome = Outcome("fail", "no arithmetic explains the result")
    if ArithmeticKind.ROUNDED in allowed and (not kinds or _may_be_rounded(comparison)):
        under = replace(comparison, in_brief=True) if kinds else comparison
        outcome = _apply_with_baseline(under, with_no_noise(standard), numbers)
        if outcome.status == "pass":
            checks = tuple(check for check in outcome.checks if check.name != ROUNDED_ONCE)
            return replace(outcome, checks=checks, arithmetic=ArithmeticKind.ROUNDED)
    for kind in kinds:
        under = replace(comparison, arithmetic=kind, in_brief=comparison.in_brief or kind != kinds[-1])
        if undefined := evidence.undefined(kind):
            under = under.without(undefined)
        if kind != kinds[-1] and _first_elements_fail(under, standard, numbers):
            continue
        if kind == ArithmeticKind.WIDE and (quick := _under_the_least_noise(under, standard, numbers)):
            outcome = quick
        elif not (comparison.judge_as.inexact or comparison.golden.dtype.inexact or evidence.noise(kind).codes.any()):
            outcome = _apply_exactly(under, standard)
        else:  # A result that fails even if all its noise is shared is spared the work of finding how much of it is.
            outcome = _apply_with_baseline(replace(under, all_shared=True), standard, numbers)
            if outcome.status == "pass" and outcome.read(SHARED_NOISE):
                outcome = _apply_with_baseline(under, standard, numbers)
            if kind == kinds[-1] and _is_near(outcome) and evidence.confirmed_noise(kind):
                second = _apply_with_baseline(replace(under, confirmed=True), standard, numbers)
                outcome = second if second.status == "pass" else outcome
        if outcome.status == "pass":
            return replace(outcome, arithmetic=kind)
    return outcome


def _is_near(outcome: Outcome) -> bool:
    """Says whether it failed by no more than the noise may fall short, when errors are taken as independent."""
    missed = [check for check in outcome.checks if not check.passed]
    return bool(missed) and all(0 < check.value <= _NEAR * check.limit for check in missed)


def _may_be_rounded(comparison: Comparison) -> bool:
    """Returns False if a sample of a large result already shows that it is not the golden rounded once."""
    if comparison.actual.size < _SAMPLE or comparison.valid is not None or comparison.dtype.is_complex:
        return True
    step = max(comparison.actual.size // _SAMPLE, _LEAST_STEP) | 1
    actual, golden = comparison.actual.every(step).values(), comparison.golden.every(step).values()
    ordinary = np.isfinite(actual) & (np.abs(golden) < comparison.dtype.largest)
    return not (ordinary & (np.abs(actual - golden) > 0.501 * ulp(golden, comparison.judge_as))).any()


def _first_elements_fail(comparison: Comparison, standard: Standard, numbers: dict[str, float]) -> bool:
    """Says whether a large result's first elements rule out its arithmetic, which spares the rest of the trace."""
    reads_more = standard.reads & {*_BASELINE_NAMES, "sensitivity"}
    if reads_more or comparison.valid is not None or not comparison.judge_as.inexact:
        return False
    noise = comparison.evidence.first_noise(comparison.arithmetic)
    if noise is None or noise.size == comparison.actual.size:
        return False
    actual, golden = comparison.actual.head(noise.size), comparison.golden.head(noise.size)
    part = replace(
        comparison, actual=actual, golden=golden, evidence=Evidence.of_noise(noise), arithmetic=ArithmeticKind.WIDE
    )
    return measured(part, standard, numbers).status == "fail"


def _under_the_least_noise(comparison: Comparison, standard: Standard, numbers: dict[str, float]) -> Outcome | None:
    """Returns a pass that needs only a lower bound on the noise and no other evidence, which spares the full trace."""
    noise = comparison.evidence.least_noise(comparison.arithmetic) if comparison.judge_as.inexact else None
    if noise is None:
        return None
    evidence = Evidence.of_noise(noise)
    outcome = measured(replace(comparison, evidence=evidence, in_brief=True), standard, numbers)
    return outcome if outcome.status == "pass" and len(evidence.known) == 1 else None


def _apply_with_baseline(comparison: Comparison, standard: Standard, numbers: dict[str, float]) -> Outcome:
    advisory = standard.baseline == "advisory"
    status: Status
    try:
        outcome = measured(comparison, standard, numbers)
    except UnusableBaseline as flaw:
        status, reason = "error", str(flaw)
    else:
        baseline = comparison.known_baseline
        if not outcome.read("baseline") or not comparison.actual.size:
            return outcome
        if baseline is None and standard.baseline == "required":
            raise MissingBaseline(f"the standard {standard.name} needs a baseline")
        if baseline is None or not baseline.same_kernel or (advisory and outcome.status == "fail"):
            return outcome
        status = "skip"
        reason = (
            "the baseline is the very kernel under test, so being as good as it proves nothing; "
            "give the case a `reduction` or another `baseline`, or change standard"
        )

    # The baseline is set aside. What can be said without it?
    alone, equal = replace(comparison, no_baseline=True), equality(standard.name, standard.nonfinite)
    outcome = measured(alone, standard, numbers)
    if advisory and (status == "error" or outcome.status == "pass"):
        return outcome
    own = tuple(
        check
        for check in outcome.checks
        if check.name not in standard.graph or not reads(standard.graph[check.name]) & _BASELINE_NAMES
    )
    by_baseline = standard.nonfinite == "baseline" and status == "error" and _follows_baseline(comparison, equal)
    if not by_baseline and not all(check.passed for check in own):
        return replace(outcome, checks=own, message=failures(own))
    return outcome if measured(alone, equal, {}).status == "pass" else Outcome(status, reason)


def _follows_baseline(comparison: Comparison, equal: Standard) -> bool:
    """Says whether the result is NaN or Inf just as the baseline is, which the `baseline` policy allows."""
    try:
        measured(comparison, equal, {})
    except UnusableBaseline:
        return True
    return False
