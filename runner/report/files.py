"""This module writes a run's report files, from one reading of its records."""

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
    """A report is a kind of file. It takes the records one by one, and is written once their summary is known."""

    def add(self, record: CaseRecord, shares: Shares) -> None: ...

    def write(self, path: Path, summary: Summary) -> None: ...


class Reports:
    """This holds the run's summary and the reports that are given a path.

    `diff` sets the page against an earlier run.
    """

    def __init__(
        self,
        header: RunHeader,
        *,
        html: Path | None = None,
        junit: Path | None = None,
        csv: Path | None = None,
        diff: RunDiff | None = None,
    ) -> None:
        self._summary = Summary(header)
        self._files: list[tuple[Path, Report]] = []
        if junit:
            self._files.append((junit, JunitReport()))
        if html:
            self._files.append((html, HtmlReport(header, diff)))
        if csv:
            self._files.append((csv, CsvReport()))

    def read(self, records: Iterable[CaseRecord]) -> "Reports":
        for record in records:
            shares = shares_of(record, self._summary.header)
            self._summary.add(record, shares)
            for _, report in self._files:
                report.add(record, shares)
        return self

    def write(self, header: RunHeader) -> Summary:
        """Writes the files.

        It takes the header again, since a merged run's gaps are known only once it has been read.
        """
        self._summary.header = header
        for path, report in self._files:
            report.write(path, self._summary)
        return self._summary
