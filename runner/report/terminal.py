"""This module shows a run on the terminal: the device first, progress while it lasts, and the verdict last."""

import sys
import textwrap
import time
from collections.abc import Sequence
from typing import Any

from runner.report import github
from runner.report.color import Paint, painter
from runner.report.slower import timing_of
from runner.report.summary import Summary
from runner.results.environment import caveat, device_line
from runner.results.explain import explain_case, title
from runner.results.figures import call_time, duration, percent
from runner.results.nearness import closest, shares_of
from runner.results.types import BAD, CaseRecord, RunHeader
from runner.text import at_most, counted, for_log, one_line

_QUIET_SECONDS = 30  # This long passes between lines of progress in a log, where there is no bar.
_MOST_LISTED = 20


class Terminal:
    """This prints one run. Stored results have no progress to show, and are given as their summary, `stored`."""

    def __init__(
        self, header: RunHeader, color: str = "auto", verbose: bool = False, stored: Summary | None = None
    ) -> None:
        self.summary, live = stored or Summary(header), stored is None
        self._paint, self._verbose, self._live = painter(color), verbose, live
        self._started = self._last_heard = time.monotonic()
        self._bar: Any = None
        print(self._paint(for_log(device_line(header)), "bold"), *filter(None, [caveat(header)]), sep="\n", flush=True)
        if live and not verbose and sys.stderr.isatty():
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # Its thread would make it unsafe to fork workers.
            self._bar = tqdm(total=header.get("planned"), unit="case", leave=False, dynamic_ncols=True, miniters=1)

    def add(self, record: CaseRecord) -> None:
        self.summary.add(record)
        self.show(record)

    def show(self, record: CaseRecord) -> None:
        """Gives the case its line with -v, and otherwise shows the progress."""
        status = record["status"]
        if self._verbose:
            note = one_line(record.get("message") or percent(closest(shares_of(record, self.summary.header))))
            if timing := timing_of(record):
                note += f"  {call_time(timing.median)}"
            print(self._paint(f"{status:<7}", status), for_log(f"{title(record)}  {note}".rstrip()), flush=self._live)
        elif self._bar is not None:
            if status in BAD:
                self._bar.set_postfix_str(f"{self.summary.bad:,} not passed", refresh=False)
            self._bar.update()
        elif self._live and (now := time.monotonic()) - self._last_heard > _QUIET_SECONDS:
            self._last_heard = now
            print(f"after {duration(now - self._started)}: {self.summary.sentence}", flush=True)

    def finish(self, interrupted: bool = False, changes: Sequence[tuple[str, list[str]]] = ()) -> None:
        """Prints the failures and the summary.

        `changes` are the headed lists that set this run against an earlier one.
        """
        if self._bar is not None:
            self._bar.close()
        summary, paint = self.summary, self._paint
        if interrupted:
            summary.header = {**summary.header, "gaps": [*summary.header.get("gaps", ()), "the run was interrupted"]}
        shown = summary.shown_failures()
        for record in (*summary.with_matches, *shown):
            print_case(record, paint)
        if summary.not_shown > 0:
            more = counted(summary.not_shown, "more case")
            print(f"\n... and {more} that did not pass. --html or --results keeps them all.")
        if summary.total:
            print(f"\n{_table(summary.table())}")
        if summary.passes_by_arithmetic:
            print(f"\n{summary.passes_by_arithmetic}")
        for heading, lines in summary.remarks():
            print_section(paint(heading, "warning"), lines)
        if summary.operators:
            for verdict, names in summary.operators.lists():
                print_section(paint(verdict, "bold"), textwrap.wrap(", ".join(names), 118, break_on_hyphens=False))
            print(f"\n{_table(summary.operators.table())}\n\n{summary.operators.sentence}")
        for heading, lines in changes:
            print_section(paint(heading, "bold"), lines if self._verbose else at_most(lines, _MOST_LISTED))
        if summary.gaps:
            print_section(paint("Incomplete", "fail"), summary.gaps)
        took = f" in {duration(time.monotonic() - self._started)}" if self._live else ""
        github.publish(summary, changes)
        tone = {0: "pass", 1: "fail", 5: "warning"}[summary.exit_code]
        print("\n" + paint(f"{summary.verdict}: {summary.sentence}{took}", tone), flush=True)


def print_case(record: CaseRecord, paint: Paint) -> None:
    first, *rest = explain_case(record)
    print("", paint(first, record["status"]), *rest, sep="\n")


def print_section(heading: str, lines: list[str]) -> None:
    print(f"\n{heading}", *(for_log(f"  {line}") for line in lines), sep="\n")


def _table(rows: list[list[str]]) -> str:
    from tabulate import tabulate

    align = ["left", *["right"] * (len(rows[0]) - 1)]
    return for_log(tabulate(rows[1:], rows[0], disable_numparse=True, colalign=align))
