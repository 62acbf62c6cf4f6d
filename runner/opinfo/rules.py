"""Reads what `operators.yaml` says of single operators."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.errors import InvalidFiles, Problem
from runner.load import aten
from runner.load.fields import listed
from runner.load.schema import validate
from runner.load.yaml_io import plain, read_documents

RULES = Path(__file__).with_name("operators.yaml")
Rule = dict[str, Any]


def read_rules() -> list[Rule]:
    problems: list[Problem] = []
    documents = read_documents(RULES, problems)
    for document in documents:
        validate("opinfo", document, (), document.data)
    if problems:
        raise InvalidFiles(problems)
    return [plain(document.data) for document in documents]


@dataclass(frozen=True)
class TorchFault:
    """Describes a fault in one of PyTorch's own CPU kernels."""

    reason: str
    dtypes: Sequence[str]
    only_backward: bool

    def xfail(self) -> dict[str, str]:
        when = f"device == 'cpu' and not taken_over and dtype in [{', '.join(self.dtypes)}]"
        return {"reason": f"PyTorch's fault: {self.reason}", "when": when}


@dataclass
class Treatment:
    """Holds all the rules for one operator."""

    left_out: str = ""  # This is the reason why the operator is left out, if it is.
    without: list[str] = field(default_factory=list)
    dtypes: Sequence[str] = aten.DTYPES
    backward: bool = True
    distinct: bool = False
    special: Sequence[Any] = ()
    faults: list[TorchFault] = field(default_factory=list)
    keys: dict[str, Any] = field(default_factory=dict)  # Each of its cases gets these keys.

    def faults_in(self, direction: str) -> list[TorchFault]:
        """Returns the faults that a case in this direction meets. A backward case judges the forward pass too."""
        return [fault for fault in self.faults if direction == "backward" or not fault.only_backward]


def treatment_of(name: str, rules: Sequence[Rule]) -> Treatment:
    treatment = Treatment()
    for rule in rules:
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in rule["operators"]):
            treatment.left_out = rule["reason"] if rule.get("left_out") else treatment.left_out
            treatment.without += listed(rule.get("without"))
            treatment.dtypes = rule.get("dtypes", treatment.dtypes)
            treatment.special = rule.get("special", treatment.special)
            treatment.backward &= rule.get("backward", True)
            treatment.distinct |= rule.get("distinct", False)
            treatment.keys |= rule.get("case", {})
            if "xfail" in rule:
                dtypes, only_backward = (
                    rule["xfail"].get("dtypes", ["fp16", "bf16"]),
                    rule["xfail"].get("only_backward"),
                )
                treatment.faults.append(TorchFault(rule["reason"], dtypes, bool(only_backward)))
    return treatment
