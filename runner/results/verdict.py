"""The judge's answer, and the words for it."""

import math
from dataclasses import dataclass, field, fields
from typing import Any


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    limit: float
    passed: bool
    relation: str = "<="
    standard: str = ""


@dataclass(frozen=True)
class MismatchLimits:
    """How many elements to list. It never changes a verdict or a count."""

    limit: int = 5
    matches: bool = False


@dataclass(frozen=True)
class Verdict:
    status: str  # pass or fail; error or skip if it could not be judged
    message: str = ""
    standard: str = ""
    standards: tuple[dict[str, Any], ...] = ()  # each with its name, digest and the numbers that applied
    checks: tuple[Check, ...] = ()
    dtype: str = ""
    shape: tuple[int, ...] = ()
    n: int = 0  # the elements that the formulas saw
    mismatches: int = 0
    worst: tuple[dict[str, Any], ...] = ()
    matches: tuple[dict[str, Any], ...] = ()
    diagnosis: tuple[dict[str, str], ...] = ()
    heat_map: dict[str, Any] = field(default_factory=dict, repr=False)
    histogram: tuple[int, ...] = ()

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        from runner.results.explain import explain_output

        return "\n".join(explain_output(self.as_record()))

    def as_record(self) -> dict[str, Any]:
        optional = ("message", "worst", "matches", "diagnosis", "heat_map", "histogram")
        record = {name: value for name in _FIELDS if (value := getattr(self, name)) or name not in optional}
        digest = "+".join(standard["digest"] for standard in self.standards)
        return record | {
            "passed": self.passed,
            "digest": digest,
            "checks": [dict(vars(check)) for check in self.checks],
        }


_FIELDS = [item.name for item in fields(Verdict)]

# The upper ends of the histogram's bins, in ulps. NaN and Inf fall in the last.
ULP_BINS = (0, 0.5, 1, 2, 4, 8, 16, 64, 256, 4096, math.inf)
