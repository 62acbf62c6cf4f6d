"""How a case ended, as its record. Importing this does not import torch."""

import re
from collections.abc import Mapping
from typing import Any

from runner.errors import describe
from runner.spec.case import Case, Template
from runner.spec.conditions import applicable

Record = dict[str, Any]


class CaseStopped(Exception):
    """Ends a case early."""

    def __init__(self, message: str, status: str = "error") -> None:
        super().__init__(message)
        self.status = status


def operator_of(template: Template) -> str:
    """A short name by which reports group cases: the one function that the op is about, else the template's name."""
    called = [
        symbol
        for _, step in template.op
        for symbol in step.symbols
        if not symbol.startswith(("dtype.", "math.", "helper.")) and f"{symbol.replace('.', '__')}(" in step.code
    ]
    own = [symbol for symbol in called if symbol.startswith(("module.", "torch_npu.", "torch.ops."))]
    if len(set(own or called)) != 1:
        return template.name
    return re.sub(r"^(module|generic|torch_npu|torch\.nn\.functional|torch\.ops|torch)\.", "", (own or called)[0])


def record_of(case: Case, environment: Mapping[str, Any], status: str, message: str, **more: Any) -> Record:
    template = case.template
    try:
        the_ops = status != "skip" and more.get("phase", "op") == "op"
        excuses = applicable(template.xfails, case, environment) if the_ops else []
    except Exception as error:
        excuses, status, message = [], "error", f"the `when` of an xfail raised {describe(error)}"
    if excuse := next((excuse for excuse in excuses if status in excuse.statuses), None):
        status, message, more = "xfail", excuse.reason, more | {"excused": f"{status}: {message}"}
    elif excuses and status == "pass":
        status, message = "xpass", f"this passes, but is marked xfail: {excuses[0].reason}"
    return {
        "type": "case",
        "id": case.id,
        "file": template.file,
        "line": template.line,
        "status": status,
        "message": message,
        "op": operator_of(template),
        "dtype": str(case.values["dtype"]),
        "tags": list(template.tags),
        "device": environment["device"],
        "warnings": [],
        "outputs": [],
        **more,
    }
