"""These types hold what `check --deep` learns about one case. Importing them does not import torch."""

from dataclasses import dataclass, field

from runner.expr.allowlist import needs_npu
from runner.expr.evaluate import Steps


@dataclass(frozen=True)
class Remark:
    """A remark names one thing that is wrong with a case, or that could not be checked."""

    # The kind is `invalid` if the file is wrong, `error` if the case cannot be judged, or else `warning` or
    # `unchecked`.
    kind: str
    line: int
    message: str


@dataclass
class Inspection:
    """An inspection holds what was learnt about one case."""

    findings: list[Remark] = field(default_factory=list)
    passed: set[str] = field(default_factory=set)  # This holds any of `golden`, `schemas` and `metas`.


def calls_npu(steps: Steps) -> bool:
    return any(needs_npu(symbol) for _, step in steps for symbol in step.symbols)
