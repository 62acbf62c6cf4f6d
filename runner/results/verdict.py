"""The judge's answer about one output."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, cast

from runner.results.explain import explain_output
from runner.results.types import (
    ARITHMETIC,
    SEVERITY,
    AppliedStandard,
    CaseRecord,
    CaseWarning,
    Diagnosis,
    Element,
    HeatMap,
    OutputRecord,
    Status,
)


@dataclass(frozen=True)
class Check:
    """One check of a standard: `value relation limit` should hold."""

    name: str
    value: float
    limit: float
    passed: bool
    relation: str = "<="
    standard: str = ""
    closest: float | None = None  # if it counts elements: the largest share of its own limit that one of them used


@dataclass(frozen=True)
class MismatchLimits:
    """How many elements to list. It never changes a verdict or a count."""

    limit: int = 5
    matches: bool = False


@dataclass(frozen=True)
class Verdict:
    """Whether a result meets its standards, and the evidence. It is true if it passed, and `str()` explains it."""

    status: Status  # pass or fail; error or skip if it could not be judged
    message: str = ""
    standard: str = ""
    standards: tuple[AppliedStandard, ...] = ()
    checks: tuple[Check, ...] = ()
    dtype: str = ""
    shape: tuple[int, ...] = ()
    n: int = 0  # the elements that the formulas saw
    mismatches: int = 0
    worst: tuple[Element, ...] = ()
    matches: tuple[Element, ...] = ()
    diagnosis: tuple[Diagnosis, ...] = ()
    heat_map: HeatMap = field(default_factory=HeatMap, repr=False)
    axes: tuple[list[int], ...] = field(default=(), repr=False)  # the percentage that is wrong, along each axis
    histogram: tuple[int, ...] = ()
    arithmetic: str = ""  # rounded, wide or steps: the first that explains the result, under a standard that asks
    resolution: float = 0  # of a pass: the smallest relative error of the whole result that would have failed
    no_rule: tuple[str, ...] = ()  # the golden's calls whose noise was sampled
    no_noise: str = ""  # why the noise could not be followed, so that a fallback judged
    warnings: tuple[CaseWarning, ...] = ()  # which a record keeps beside its outputs

    @staticmethod
    def of(record: CaseRecord) -> "Verdict":
        """A case's status, message and warnings, with the evidence of its worst output."""

        def rank(output: OutputRecord) -> tuple[int, int]:
            return SEVERITY.index(output["status"]), -("", *ARITHMETIC).index(output.get("arithmetic", ""))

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
        """The verdict as an entry of a record's `outputs`."""
        record: dict[str, Any] = {} if name is None else {"name": name}
        record |= {key: value for key in _FIELDS if (value := getattr(self, key)) or key in _ALWAYS}
        record["passed"] = self.passed
        record["digest"] = "+".join(standard["digest"] for standard in self.standards)
        record["checks"] = [
            {key: value for key, value in vars(one).items() if value is not None} for one in self.checks
        ]
        return cast(OutputRecord, record)


_FIELDS = [item.name for item in fields(Verdict) if item.name != "warnings"]
_ALWAYS = frozenset({"status", "standard", "standards", "checks", "dtype", "shape", "n", "mismatches"})  # even if empty

# The upper ends of the histogram's bins, in ulps. NaN and Inf fall in the last.
ULP_BINS = (0, 0.5, 1, 2, 4, 8, 16, 64, 256, 4096, math.inf)
