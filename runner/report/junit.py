"""This module writes JUnit XML, with a suite for each case file."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from html import escape
from pathlib import Path

from runner.report.summary import Summary
from runner.results.build import case_record
from runner.results.environment import settings
from runner.results.explain import explain_case, facts
from runner.results.figures import as_float
from runner.results.nearness import Shares
from runner.results.types import CaseRecord, RunHeader
from runner.storage import write_atomically, writing
from runner.text import one_line, printable

_ELEMENTS = {
    **dict.fromkeys(("fail", "xpass"), "failure"),
    **dict.fromkeys(("error", "crash", "timeout"), "error"),
    **dict.fromkeys(("skip", "xfail"), "skipped"),
}


class _Suite:
    """This gathers the cases of one file, with their totals."""

    def __init__(self) -> None:
        self.cases: list[bytes] = []
        self.counts: Counter[str] = Counter()
        self.seconds = 0.0

    def add(self, record: CaseRecord) -> None:
        seconds = as_float(record.get("seconds"))
        seconds = seconds if math.isfinite(seconds) else 0.0
        self.cases.append(_case(record, seconds).encode())
        self.counts[_ELEMENTS.get(record["status"], "passed")] += 1
        self.seconds += seconds


class JunitReport:
    """This report is a run as JUnit XML."""

    def __init__(self) -> None:
        self._suites: dict[str, _Suite] = defaultdict(_Suite)

    def add(self, record: CaseRecord, shares: Shares) -> None:
        self._suites[record["file"]].add(record)

    def write(self, path: Path, summary: Summary) -> None:
        if summary.gaps:  # Otherwise a run that was cut short would be green.
            self.add(case_record("complete", "runner", 0, "error", "; ".join(summary.gaps), {}), [])
        with writing(path), write_atomically(path) as stream:
            stream.writelines(_document(summary.header, self._suites))


def _document(header: RunHeader, suites: dict[str, _Suite]) -> Iterator[bytes]:
    counts = sum((suite.counts for suite in suites.values()), Counter[str]())
    whole = _totals(counts, sum(suite.seconds for suite in suites.values()))
    yield f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="runner"{whole}>\n'.encode()
    properties = "".join(f"<property{_attributes(name=name, value=text)}/>" for name, text in settings(header).items())
    for name, suite in sorted(suites.items()):
        about = _attributes(name=name, timestamp=header.get("started")) + _totals(suite.counts, suite.seconds)
        yield f"<testsuite{about}>\n<properties>{properties}</properties>\n".encode()
        yield from suite.cases
        yield b"</testsuite>\n"
    yield b"</testsuites>\n"


def _totals(counts: Counter[str], seconds: float) -> str:
    failures, errors, skipped = counts["failure"], counts["error"], counts["skipped"]
    return _attributes(tests=counts.total(), failures=failures, errors=errors, skipped=skipped, time=f"{seconds:.3f}")


def _case(record: CaseRecord, seconds: float) -> str:
    file, status = record["file"], record["status"]
    about = _attributes(
        classname=file, name=record["id"], file=file, line=record.get("line") or None, time=f"{seconds:.3f}"
    )
    if element := _ELEMENTS.get(status):
        message = _attributes(type=status, message=one_line(record.get("message") or status, 1000))
        text = escape("\n".join(explain_case(record)), quote=False)
        return f"<testcase{about}><{element}{message}>{text}</{element}></testcase>\n"
    if record.get("warnings") and (warnings := [text for label, text in facts(record) if label == "warning"]):
        text = escape(printable("\n".join(warnings)), quote=False)
        return f"<testcase{about}><system-out>{text}</system-out></testcase>\n"
    return f"<testcase{about}/>\n"


def _attributes(**values: object) -> str:
    texts = {name: escape(printable(str(value))) for name, value in values.items() if value is not None}
    return "".join(f' {name}="{text}"' for name, text in texts.items()).replace("\n", "&#10;").replace("\t", "&#9;")
