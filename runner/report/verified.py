"""This module makes the reports of a verified model, and its outcome for a Python caller."""

from dataclasses import dataclass, field
from pathlib import Path

from runner.recorder.findings import Findings
from runner.report.files import Reports
from runner.report.terminal import Terminal
from runner.results.jsonl import ResultsWriter
from runner.results.types import BAD, CaseRecord


@dataclass
class Verification:
    """This holds what `runner.verify` found. It is filled in when the block ends."""

    # There is a record for each distinct call, and the first wrong one comes first.
    records: list[CaseRecord] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # These name the work that could not be judged.
    first_wrong: str = ""  # This gives the first wrong call's operator, module and line.
    verdict: str = "INCOMPLETE"
    exit_code: int = 1

    @property
    def passed(self) -> bool:
        return self.exit_code == 0

    @property
    def failures(self) -> list[CaseRecord]:
        return [record for record in self.records if record["status"] in BAD]


def report(
    found: Findings,
    results: Path | None = None,
    junit: Path | None = None,
    html: Path | None = None,
    color: str = "auto",
    verbose: bool = False,
) -> Verification:
    """Writes the files first, so that a pipe that closes early loses none."""
    header, records = found.header, found.records
    if results:
        ResultsWriter(results, header, records).close()
    summary = Reports(header, html=html, junit=junit).read(records).write(header)
    terminal = Terminal(header, color, verbose, stored=summary)
    for record in records:
        terminal.show(record)
    sections = {
        "The first wrong call": found.wrong[:1],
        "Later wrong calls": found.wrong[1:],
        "Definitions to complete, in goldens/kernels.yaml": found.definitions,
    }
    terminal.finish(changes=[(heading, lines) for heading, lines in sections.items() if lines])
    return Verification(records, summary.gaps, "".join(found.wrong[:1]), summary.verdict, summary.exit_code)
