"""This module finds what one standard's checks say of one comparison, taken as it is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner.expr.formula import EXAMINED
from runner.measure.comparison import Comparison
from runner.measure.evidence import NotJudged
from runner.measure.planner import Measurement
from runner.results.types import ArithmeticKind, Status
from runner.results.verdict import Check
from runner.spec.standard import Standard

_EQUAL = Standard(
    "exact",
    checks={"mismatches": "count(actual != rounded) == 0"},
    sentences={"mismatches": "integers and bools must equal the golden, but the worst is off by {max(error)}"},
)
ROUNDED_ONCE = "rounded_once"  # This names the check that `with_no_noise` adds.
# The key is the name, digest and sentences of the standard behind each.
_NOISELESS: dict[tuple[object, ...], Standard] = {}


@dataclass(frozen=True)
class Outcome:
    """An outcome is what one standard says."""

    status: Status
    message: str = ""
    measurement: Measurement | None = None
    checks: tuple[Check, ...] = ()
    arithmetic: ArithmeticKind | None = None

    def read(self, source: str) -> bool:
        """Says whether a formula read this source, such as `baseline`."""
        return self.measurement is not None and source in self.measurement.read


def measured(comparison: Comparison, standard: Standard, numbers: dict[str, float]) -> Outcome:
    """Evaluates the standard's checks. Raises NotJudged if no element is valid or some evidence cannot be had."""
    measurement = Measurement(comparison, standard, numbers)
    if comparison.actual.size and not any(measurement.counts.values()):
        raise NotJudged("no element is valid, so nothing was compared")
    checks = tuple(measurement.checks.values())
    if (unmatched := measurement.counts["n_unmatched"]) and standard.nonfinite != "count":
        checks = (Check("nonfinite", unmatched, 0, False, "==", standard.name), *checks)
    message = failures(checks)
    return Outcome("fail" if message else "pass", message, measurement, checks)


def equality(name: str, nonfinite: str) -> Standard:
    """Returns the standard that only the correctly rounded golden meets."""
    return replace(_EQUAL, name=name, nonfinite=nonfinite)


def with_no_noise(standard: Standard) -> Standard:
    """Returns the standard for a result that is the golden rounded once, directly or by way of float32."""
    key = standard.name, standard.digest, *standard.sentences.items()
    if key not in _NOISELESS:
        lets = {"noise": "ulp * 0", "shared_noise": "noise", **dict.fromkeys(EXAMINED, "0"), **standard.lets}
        checks = {**standard.checks, ROUNDED_ONCE: "max(ratio(error, ulp / 2)) <= 1 + 2**-12"}
        sentences = {
            **standard.sentences,
            ROUNDED_ONCE: "the largest error is {times} times what one rounding explains",
        }
        _NOISELESS[key] = replace(standard, lets=lets, checks=checks, sentences=sentences)
    return _NOISELESS[key]


def failures(checks: Sequence[Check]) -> str:
    """Lists the checks that failed, by their names and figures. No sentence alters this, so an xfail can rely on it."""
    return "; ".join(_missed(check) for check in checks if not check.passed)


def _missed(check: Check) -> str:
    """Describes a failed check, with the digits that it takes to tell the value from the limit."""
    if check.name == "nonfinite":
        return f"{check.value:.0f} element(s) disagree with the golden on NaN or Inf"
    apart = (digits for digits in range(4, 18) if f"{check.value:.{digits}g}" != f"{check.limit:.{digits}g}")
    digits = max(next(apart, 4), 10 if check.value % 1 == 0 and abs(check.value) < 1e10 else 4)
    return f"{check.name} is {check.value:.{digits}g}, but must be {check.relation} {check.limit:.{digits}g}"
