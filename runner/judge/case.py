"""How a case ended, as its record. Importing this does not import torch."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from runner.errors import describe
from runner.judge.judge import SEVERITY
from runner.spec.case import Case, Template
from runner.spec.conditions import applicable

Record = dict[str, Any]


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


def conclude(case: Case, environment: Mapping[str, Any], findings: Sequence[tuple[str, str]], **more: Any) -> Record:
    """The case's record. A known fault excuses the failure alone, not an error found beside the outputs."""
    status, message = _settle(more.get("outputs", ()), findings)
    record = record_of(case, environment, status, message, **more)
    unjudged = [text for kind, text in findings if kind == "error"] if more.get("outputs") else []
    if record["status"] == "xfail" and status == "fail" and unjudged:
        return record_of(case, environment, "error", "; ".join(unjudged), **more)
    return record


def _settle(outputs: Iterable[Record], findings: Iterable[tuple[str, str]]) -> tuple[str, str]:
    """The status and the message, from the outputs and from other findings, which each have a status and a message."""
    parts = [*findings, *((output["status"], f"{output['name']}: {output.get('message', '')}") for output in outputs)]
    if not parts:
        return "error", "nothing was judged: the op gave no result that is not ignored"
    parts.sort(key=lambda part: SEVERITY.index(part[0]))
    return parts[0][0], "; ".join(dict.fromkeys(message for status, message in parts if status != "pass"))
