"""Writes a run's report files, from one reading of its records."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from runner.report.csv import CsvReport
from runner.report.diff import RunDiff
from runner.report.html import HtmlReport
from runner.report.junit import JunitReport
from runner.report.summary import Summary
from runner.results.nearness import Shares, shares_of
from runner.results.types import CaseRecord, RunHeader


class Report(Protocol):
    """A kind of file. It takes the records one by one, and is written once their summary is known."""

    def add(self, record: CaseRecord, shares: Shares) -> None: ...

    def write(self, path: Path, summary: Summary) -> None: ...


def write_reports(
    header: RunHeader,
    records: Iterable[CaseRecord],
    *,
    html: Path | None = None,
    junit: Path | None = None,
    csv: Path | None = None,
    diff: RunDiff | None = None,
) -> Summary:
    """Writes each report that is given a path. `diff` sets the page against an earlier run."""
    kinds: list[tuple[Path | None, Report]] = [
        (junit, JunitReport()),
        (html, HtmlReport(header, diff)),
        (csv, CsvReport()),
    ]
    wanted, summary = [(path, report) for path, report in kinds if path], Summary(header)
    for record in records:
        shares = shares_of(record, header)
        summary.add(record, shares)
        for _, report in wanted:
            report.add(record, shares)
    for path, report in wanted:
        report.write(path, summary)
    return summary
