"""Gathers what the processes of a verified model have found into one run."""

import datetime
import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.recorder.options import FINDINGS, VerifyOptions
from runner.results.build import run_header
from runner.results.types import CaseRecord, RunHeader, key_of
from runner.text import counted


@dataclass
class Findings:
    """Holds what the verification of a model has found."""

    header: RunHeader
    # The wrong calls are first, in the order in which they came.
    records: list[CaseRecord] = field(default_factory=list)
    wrong: list[str] = field(default_factory=list)  # These say where each wrong call first went wrong.
    definitions: list[str] = field(default_factory=list)  # These are the lines of YAML that the user has to complete.


def gathered(options: VerifyOptions, started: datetime.datetime, gaps: list[str]) -> Findings:
    """Reads what each process has left. `gaps` says what went wrong with the run as a whole."""
    parts = [json.loads(path.read_bytes()) for path in sorted(Path(options.folder).glob(FINDINGS))]
    if not gaps and not all(part["final"] for part in parts):
        gaps = ["a process of the model ended abruptly, so its last calls have no record"]
    environments = [part for part in parts if "environment" in part]
    first: dict[str, Any] = min(environments, key=lambda part: part["environment"]["device"] == "cpu", default={})
    records: list[CaseRecord] = [record for part in parts for record in part["records"]]
    seen: Counter[tuple[str, str]] = Counter()
    for record in records:  # The ids are made distinct, as each rank makes the same calls.
        seen[key := key_of(record)] += 1
        if seen[key] > 1:
            record["id"] = f"{seen[key]}:{record['id']}"
    wrong = sorted(
        ((when, text, part["records"][at]) for part in parts for when, text, at in part["wrong"]),
        key=lambda entry: entry[0],
    )
    unjudged: dict[str, tuple[str, list[str]]] = {}
    counts: Counter[str] = Counter()
    for what, count, origin, definition in (gap for part in parts for gap in part["gaps"]):
        unjudged.setdefault(what, (origin, definition))
        counts[what] += count
    for what, (origin, definition) in unjudged.items():
        advice = f"; complete `{definition[0]}`" if definition else ""
        gaps = [*gaps, f"not judged: {what} (seen {counted(counts[what], 'time')}, first from {origin}){advice}"]
    header = run_header(
        first.get("environment", {"device": "unknown"}),
        {
            "started": started.astimezone().isoformat(timespec="seconds"),
            "flags": list(options.flags),
            "planned": len(records),
            "total": len(records),
            "standards": {digest: standard for part in parts for digest, standard in part["standards"].items()},
            "gaps": gaps,
        },
    )
    if first:
        header["chip"] = first["chip"]
    definitions = dict.fromkeys(tuple(definition) for _, definition in unjudged.values() if definition)
    return Findings(
        header,
        [*(record for _, _, record in wrong), *(record for record in records if record["status"] != "fail")],
        [f"{record['id']}: {text}" for _, text, record in wrong],
        [line for lines in definitions for line in ("---", *lines)][1:],
    )
