"""The only constructors of headers and case records."""

from collections.abc import Iterable

from runner.results.types import (
    SEVERITY,
    VERSION,
    CaseDetails,
    CaseRecord,
    CaseWarning,
    Environment,
    Finding,
    OutputRecord,
    RunDetails,
    RunHeader,
    Status,
)


def run_header(environment: Environment, details: RunDetails) -> RunHeader:
    return {"type": "run", "version": VERSION, "environment": environment, **details}


def case_record(case_id: str, file: str, line: int, status: Status, message: str, details: CaseDetails) -> CaseRecord:
    record: CaseRecord = {
        "type": "case",
        "id": case_id,
        "file": file,
        "line": line,
        "status": status,
        "message": message,
        **details,
    }
    record["warnings"] = _distinct(record.get("warnings", ()))
    record.setdefault("outputs", [])
    return record


def overall(outputs: Iterable[OutputRecord], findings: Iterable[Finding]) -> Finding:
    """A case's status, which is the gravest of its parts', and all their messages."""
    parts = [*findings, *(Finding(one["status"], f"{one['name']}: {one.get('message', '')}") for one in outputs)]
    if not parts:
        return Finding("error", "nothing was judged: the op gave no result that is not ignored")
    parts.sort(key=lambda part: SEVERITY.index(part.status))
    return Finding(parts[0].status, "; ".join(dict.fromkeys(part.message for part in parts if part.status != "pass")))


def _distinct(warnings: Iterable[CaseWarning]) -> list[CaseWarning]:
    return list({(warning["code"], warning["message"]): warning for warning in warnings}.values())
