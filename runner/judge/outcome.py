"""What one standard's checks say of one comparison, taken as it is."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from runner.expr.formula import EXAMINED
from runner.measure.comparison import Comparison
from runner.measure.evidence import NotJudged
from runner.measure.planner import Measurement
from runner.results.types import Status
from runner.results.verdict import Check
from runner.spec.standard import Standard

_EQUAL = Standard("exact", checks={"mismatches": "count(actual != rounded) == 0"})
ROUNDED_ONCE = "rounded_once"  # the name of the check that `with_no_noise` adds
_NOISELESS: dict[tuple[str, str], Standard] = {}  # by the name and digest of the standard that each is made from


@dataclass(frozen=True)
class Outcome:
    """What one standard says."""

    status: Status
    message: str = ""
    measurement: Measurement | None = None
    checks: tuple[Check, ...] = ()
    arithmetic: str = ""

    def read(self, source: str) -> bool:
        """Whether a formula read this source, such as `baseline`."""
        return self.measurement is not None and source in self.measurement.read


def measured(comparison: Comparison, standard: Standard, numbers: dict[str, float]) -> Outcome:
    """Raises NotJudged, if no element is valid or some evidence cannot be had."""
    measurement = Measurement(comparison, standard, numbers)
    if comparison.actual.size and not any(measurement.counts.values()):
        raise NotJudged("no element is valid, so nothing was compared")
    checks = tuple(measurement.checks.values())
    if (unmatched := measurement.counts["n_unmatched"]) and standard.nonfinite != "count":
        checks = (Check("nonfinite", unmatched, 0, False, "==", standard.name), *checks)
    message = failures(checks, standard)
    return Outcome("fail" if message else "pass", message, measurement, checks)


def equality(name: str, nonfinite: str) -> Standard:
    """The standard that only the correctly rounded golden meets."""
    return replace(_EQUAL, name=name, nonfinite=nonfinite)


def with_no_noise(standard: Standard) -> Standard:
    """The standard for a result that is the golden rounded once, directly or by way of float32."""
    key = standard.name, standard.digest
    if key not in _NOISELESS:
        lets = {"noise": "ulp * 0", "shared_noise": "noise", **dict.fromkeys(EXAMINED, "0"), **standard.lets}
        checks = {**standard.checks, ROUNDED_ONCE: "max(ratio(error, ulp / 2)) <= 1 + 2**-12"}
        _NOISELESS[key] = replace(standard, lets=lets, checks=checks)
    return _NOISELESS[key]


def failures(checks: Sequence[Check], standard: Standard) -> str:
    """The checks that failed, in words."""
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
