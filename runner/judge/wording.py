"""A failure opens with the words that this module writes: how many elements are wrong, and what the check means."""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import replace

from runner.judge.mismatches import Mismatches
from runner.measure.chunk import parts_of
from runner.measure.evidence import NotJudged
from runner.measure.planner import Measurement
from runner.results.verdict import Check
from runner.spec.sentences import FIGURE

_RELATIONS = {
    "<=": "at most",
    "<": "less than",
    ">=": "at least",
    ">": "more than",
    "==": "exactly",
    "!=": "other than",
}
_LONG = 1e9  # A number of this size has too many digits to write out.


def opening(measurement: Measurement, checks: Sequence[Check], found: Mismatches) -> str:
    """Writes a failure's opening, which speaks of the first check that failed. All the figures are shown below it."""
    total = sum(found.histogram)
    noun = "element" if parts_of(measurement.comparison, measurement.standard) == 1 else "real and imaginary part"
    failed = [check for check in checks if not check.passed]
    if unpaired := next((int(check.value) for check in failed if check.name not in measurement.checks), 0):
        said = f"{_so_many(unpaired, total, noun)} {_not_finite(unpaired, measurement, found)}"
        return f"{said}; among the rest, {_meaning(failed[1], measurement)}" if failed[1:] else said
    if total == 1 or (found.is_exact and found.mismatches):
        said = f"{_so_many(found.mismatches or 1, total, noun)} wrong"
        if unpaired := measurement.counts["n_unmatched"]:  # This standard counts those among the wrong ones.
            said += f", {unpaired:,} of them by a NaN or an Inf"
        return f"{said}: {_meaning(failed[0], measurement)}"
    return f"the {total:,} {noun}s fail as a whole: {_meaning(failed[0], measurement)}"


def _so_many(count: int, total: int, noun: str) -> str:
    """Returns the subject of a sentence and its verb, such as `3 of 100 elements are`."""
    if count >= total:
        return f"the only {noun} is" if total == 1 else f"all {total:,} {noun}s are"
    return f"{count:,} of {total:,} {noun}s {'is' if count == 1 else 'are'}"


def _not_finite(count: int, measurement: Measurement, found: Mismatches) -> str:
    if measurement.standard.nonfinite == "forbid":
        return "NaN or Inf in the result or the golden, which this standard forbids"
    if found.finite_results == count:
        return "finite where NaN or Inf is expected"
    if found.finite_goldens == count and not found.finite_results:
        return "NaN or Inf where the golden is finite"
    return "different from the golden where one of the two is NaN or Inf"


def _meaning(check: Check, measurement: Measurement) -> str:
    """Returns the standard's sentence for a check.

    If there is none, or a figure in it is not finite, the check's own figures are given instead.
    """
    standard = measurement.standard
    if sentence := standard.sentences.get(check.name):
        # The verdict stands already, so a formula that cannot be worked out must cost nothing but its sentence.
        with contextlib.suppress(NotJudged, TypeError, ValueError, ArithmeticError, LookupError):
            return FIGURE.sub(lambda match: _figure(match[1], check, measurement), sentence)
    subject = f"the check `{check.name}` of the standard {standard.name}"
    if math.isnan(check.value) or math.isnan(check.limit):
        return f"{subject} comes to NaN, which fails"
    value, limit = _amount(check.value, check.limit), _amount(check.limit, check.value)
    return f"{subject} measures {value}, but that must be {_RELATIONS[check.relation]} {limit}"


def _figure(text: str, check: Check, measurement: Measurement) -> str:
    """Works out one figure of a sentence, or raises ArithmeticError if it is not finite."""
    if text in ("value", "limit"):
        number, unlike = (check.value, check.limit) if text == "value" else (check.limit, check.value)
    elif text == "times":
        number, unlike = check.value / check.limit, 1
    else:
        asking = replace(measurement.standard, checks={text: f"({text}) <= 0"})
        number, unlike = Measurement(measurement.comparison, asking, measurement.parameters).checks[text].value, 1
    if not math.isfinite(number):
        raise ArithmeticError(text)
    return _amount(number, unlike)


def _amount(number: float, unlike: float) -> str:
    """Writes a whole number in full, and any other to three digits, or to as many as tell it from `unlike`."""
    if number % 1 == 0 and abs(number) < _LONG:
        return f"{int(number):,}"
    digits = next((digits for digits in range(3, 18) if f"{number:.{digits}g}" != f"{unlike:.{digits}g}"), 3)
    text = f"{number:.{digits}g}"
    return f"{float(text):,}".removesuffix(".0") if 1000 <= abs(float(text)) < _LONG else text
