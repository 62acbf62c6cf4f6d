"""What `operators.yaml` says of single operators."""

import fnmatch
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.errors import InvalidFiles, Problem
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


@dataclass
class Treatment:
    """All the rules for one operator."""

    left_out: str = ""  # the reason
    without: list[str] = field(default_factory=list)
    floats_only: bool = False
    backward: bool = True
    distinct: bool = False
    keys: dict[str, Any] = field(default_factory=dict)  # for each of its cases


def treatment_of(name: str, rules: Sequence[Rule]) -> Treatment:
    treatment = Treatment()
    for rule in rules:
        if any(fnmatch.fnmatchcase(name, pattern) for pattern in rule["operators"]):
            treatment.left_out = rule["reason"] if rule.get("left_out") else treatment.left_out
            treatment.without += listed(rule.get("without"))
            treatment.floats_only |= rule.get("floats_only", False)
            treatment.backward &= rule.get("backward", True)
            treatment.distinct |= rule.get("distinct", False)
            treatment.keys |= rule.get("case", {})
            if "xfail" in rule:
                when = f"device == 'cpu' and not taken_over and ({rule['xfail']})"
                treatment.keys.setdefault("xfail", []).append({"reason": rule["reason"], "when": when})
    return treatment
