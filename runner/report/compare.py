"""This module shows and stores the result of `runner compare`, as a run of one case."""

import math
import platform
from pathlib import Path

from runner.results.build import run_header
from runner.results.explain import explain_output, facts
from runner.results.jsonl import ResultsWriter
from runner.results.types import CaseRecord
from runner.storage import to_json
from runner.text import counted, printable
from runner.version import __version__


def print_comparison(record: CaseRecord, as_json: bool) -> None:
    if as_json:
        print(to_json(record))
        return
    output = record["outputs"][0]
    lines = explain_output(output | {"name": record["id"]})
    if output["checks"] and output["n"] < math.prod(output["shape"]):
        lines.append(f"  the checks saw {counted(output['n'], 'element')}; the others are not valid, or are NaN or Inf")
    print(*lines, *(f"  {label}: {text}" for label, text in facts(record)), sep="\n")
    if record["status"] != output["status"]:
        print(f"{record['status']}: {printable(record['message'])}")


def write_comparison(path: Path, record: CaseRecord) -> None:
    environment = {"device": "none", "runner_version": __version__, "python_version": platform.python_version()}
    ResultsWriter(path, run_header(environment, {}), [record]).close()
