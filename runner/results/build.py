"""These are the only constructors of headers and case records."""

from collections.abc import Iterable

from runner.results.types import (
    VERSION,
    CaseDetails,
    CaseRecord,
    CaseWarning,
    Environment,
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


def _distinct(warnings: Iterable[CaseWarning]) -> list[CaseWarning]:
    return list({(warning["code"], warning["message"]): warning for warning in warnings}.values())
