"""The result of `runner compare`, as a run of one case."""

import math
import platform
from pathlib import Path

from runner.results.explain import explain_output, facts
from runner.results.jsonl import VERSION, Record, ResultsWriter
from runner.storage import to_json
from runner.version import __version__


def record_of(output: Record, actual: Path, golden: Path) -> Record:
    empty = {"code": "empty", "message": "the tensors are empty, so no value was compared"}
    return {
        "type": "case",
        "id": f"{actual.name} against {golden.name}",
        "file": str(actual),
        "line": 0,
        "status": output["status"],
        "message": output.get("message", ""),
        "warnings": [empty] if output["passed"] and 0 in output["shape"] else [],
        "outputs": [{"name": "out", **output}],
    }


def print_comparison(record: Record, as_json: bool) -> None:
    if as_json:
        print(to_json(record))
        return
    output = record["outputs"][0]
    lines = explain_output(output | {"name": record["id"]})
    if output["checks"] and output["n"] < math.prod(output["shape"]):
        lines.append(f"  the formulas saw {output['n']:,} element(s); the others are not valid, or are NaN or Inf")
    print(*lines, *(f"  {label}: {text}" for label, text in facts(record)), sep="\n")


def write_comparison(path: Path, record: Record) -> None:
    environment = {"device": "none", "runner_version": __version__, "python_version": platform.python_version()}
    ResultsWriter(path, {"type": "run", "version": VERSION, "environment": environment}, [record]).close()
