"""A verdict is the judge's answer about one output."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, cast

from runner.results.explain import explain_output
from runner.results.types import (
    SEVERITY,
    AppliedStandard,
    CaseRecord,
    CaseWarning,
    Diagnosis,
    Element,
    HeatMap,
    OutputRecord,
    Status,
    looseness,
)


@dataclass(frozen=True)
class Check:
    """This is one check of a standard, in which `value relation limit` should hold."""

    name: str
    value: float
    limit: float
    passed: bool
    relation: str = "<="
    standard: str = ""
    # If the check counts elements, this is the largest share of its own limit that one of them used.
    closest: float | None = None


@dataclass(frozen=True)
class MismatchLimits:
    """This says how many elements to list. It never changes a verdict or a count."""

    limit: int = 5
    matches: bool = False
    causes: bool = True  # If false, the slow search for a failure's step, switch or tie is left out.


@dataclass(frozen=True)
class Verdict:
    """A verdict says whether a result meets its standards, and holds the evidence.

    It is true if the result passed, and `str()` explains it.
    """

    status: Status  # This is `pass` or `fail`, or else `error` or `skip` if the result could not be judged.
    message: str = ""
    standard: str = ""
    standards: tuple[AppliedStandard, ...] = ()
    checks: tuple[Check, ...] = ()
    dtype: str = ""
    shape: tuple[int, ...] = ()
    n: int = 0  # The formulas saw this many elements.
    mismatches: int = 0
    worst: tuple[Element, ...] = ()
    matches: tuple[Element, ...] = ()
    diagnosis: tuple[Diagnosis, ...] = ()
    heat_map: HeatMap = field(default_factory=HeatMap, repr=False)
    # This holds the percentage that is wrong along each axis.
    axes: tuple[list[int], ...] = field(default=(), repr=False)
    histogram: tuple[int, ...] = ()
    # Under a standard that asks, this is the first of `rounded`, `wide` and `steps` that explains the result.
    arithmetic: str = ""
    resolution: float = 0  # For a pass, this is the smallest relative error of the whole result that would have failed.
    no_rule: tuple[str, ...] = ()  # The noise of these calls of the golden was sampled.
    no_noise: str = ""  # This says why the noise could not be followed, so that a fallback judged.
    warnings: tuple[CaseWarning, ...] = ()  # A record keeps these beside its outputs.

    @staticmethod
    def of(record: CaseRecord) -> "Verdict":
        """Returns a case's status, message and warnings, with the evidence of its worst output."""

        def rank(output: OutputRecord) -> tuple[int, int]:
            return SEVERITY.index(output["status"]), -looseness(output.get("arithmetic"))

        outputs = record["outputs"]
        worst: dict[str, Any] = dict(min(outputs, key=rank)) if outputs else {}
        known = {key: worst[key] for key in _FIELDS if key in worst}
        known["checks"] = tuple(Check(**check) for check in worst.get("checks", ()))
        known["message"] = record["message"].removeprefix("out: ")
        known["status"], known["warnings"] = record["status"], tuple(record["warnings"])
        return Verdict(**known)

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        texts = [f"{warning['message']} [{warning['code']}]" for warning in self.warnings]
        warnings = [f"  warning: {text}" for text in texts if text not in self.message]
        return "\n".join([*explain_output(self.as_record()), *warnings])

    def as_record(self, name: str | None = None) -> OutputRecord:
        """Returns the verdict as an entry of a record's `outputs`."""
        record: dict[str, Any] = {} if name is None else {"name": name}
        record |= {key: value for key in _FIELDS if (value := getattr(self, key)) or key in _ALWAYS}
        record["passed"] = self.passed
        record["digest"] = "+".join(standard["digest"] for standard in self.standards)
        record["checks"] = [
            {key: value for key, value in vars(check).items() if value is not None} for check in self.checks
        ]
        return cast(OutputRecord, record)


_FIELDS = [item.name for item in fields(Verdict) if item.name != "warnings"]
# A record has these fields even if they are empty.
_ALWAYS = frozenset({"status", "standard", "standards", "checks", "dtype", "shape", "n", "mismatches"})

# These are the upper ends of the histogram's bins, in ulps. NaN and Inf fall in the last.
ULP_BINS = (0, 0.5, 1, 2, 4, 8, 16, 64, 256, 4096, math.inf)
