"""What `check --deep` learns about one case. Importing this does not import torch."""

from dataclasses import dataclass, field

from runner.expr.allowlist import needs_npu
from runner.expr.evaluate import Steps


@dataclass(frozen=True)
class Remark:
    """One thing that is wrong with a case, or that could not be checked."""

    kind: str  # invalid: the file is wrong; error: the case cannot be judged; warning; unchecked
    line: int
    message: str


@dataclass
class Inspection:
    """What was learnt about one case."""

    findings: list[Remark] = field(default_factory=list)
    passed: set[str] = field(default_factory=set)  # of golden, schemas and metas


def calls_npu(steps: Steps) -> bool:
    return any(needs_npu(symbol) for _, step in steps for symbol in step.symbols)
