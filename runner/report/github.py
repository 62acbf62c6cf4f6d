"""This module writes the annotations and the step summary for GitHub Actions."""

import os
from collections.abc import Sequence
from pathlib import Path

from runner.report import markdown
from runner.report.summary import Summary
from runner.results.explain import explain_case
from runner.storage import writing
from runner.text import for_log

_MOST_ANNOTATIONS = 10  # GitHub shows no more errors than this for a step.


def publish(summary: Summary, changes: Sequence[tuple[str, list[str]]] = ()) -> None:
    if os.environ.get("GITHUB_ACTIONS", "false") in ("", "false"):
        return
    annotations = [f"::error title=Incomplete run::{_data('; '.join(summary.gaps))}"] if summary.gaps else []
    for record in summary.shown_failures():
        where = {"file": _in_workspace(record["file"]), "line": record.get("line") or 1}
        properties = where | {"title": f"{record['status']} {record['id']}"}
        listed = ",".join(f"{name}={_property(str(value))}" for name, value in properties.items())
        body = "\n".join(line[2:] for line in explain_case(record)[1:]) or record["status"]
        annotations.append(f"::error {listed}::{_data(body)}")
    for annotation in annotations[:_MOST_ANNOTATIONS]:
        print(annotation)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with writing(path), open(path, "a", encoding="utf-8") as stream:
            stream.write(markdown.render(summary, changes) + "\n")


def _in_workspace(file: str) -> str:
    """Returns the path from the repository's root, which is how annotations name files wherever the step ran."""
    root, path = os.environ.get("GITHUB_WORKSPACE"), Path(os.path.abspath(file))
    return path.relative_to(root).as_posix() if root and path.is_relative_to(root) else file


def _data(text: str) -> str:
    return for_log(text).replace("%", "%25").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
