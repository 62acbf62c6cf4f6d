"""The result of `runner compare`, as a run of one case."""

import platform
from pathlib import Path

from runner.report.explain import explain_output
from runner.report.results import VERSION, Record, ResultsWriter
from runner.report.text import printable
from runner.storage import to_json
from runner.version import __version__


def record_of(output: Record, actual: Path, golden: Path) -> Record:
    return {
        "type": "case",
        "id": f"{actual.name} against {golden.name}",
        "file": str(actual),
        "line": 1,
        "status": output["status"],
        "message": output.get("message", ""),
        "warnings": [],
        "outputs": [{"name": "out", **output}],
    }


def print_comparison(record: Record, as_json: bool) -> None:
    if as_json:
        print(to_json(record))
    else:
        print(
            printable("\n".join([f"{record['status'].upper()}  {record['id']}", *explain_output(record["outputs"][0])]))
        )


def write_comparison(path: Path, record: Record) -> None:
    environment = {"device": "none", "runner": __version__, "python": platform.python_version()}
    ResultsWriter(path, {"type": "run", "version": VERSION, "environment": environment}, [record]).close()
