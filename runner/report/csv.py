"""A run as CSV: a row for each check, and one for each case or output that has none."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from runner.report.summary import Summary
from runner.results.explain import status_of
from runner.results.figures import usage
from runner.results.types import CaseRecord, RunHeader
from runner.storage import write_text
from runner.text import one_line

_OF_CASE = ("file", "line", "id", "op", "dtype", "device", "status", "message", "seconds")
_OF_OUTPUT = ("output", "output_status", "standard", "digest")
_OF_CHECK = ("check", "value", "relation", "limit", "passed", "limit_used")
_COLUMNS = (*_OF_CASE, "warnings", *_OF_OUTPUT, *_OF_CHECK)
_FORMULA = re.compile(r"(^|;)(?=[ \"]*[-=+@＝＋－＠])")  # in some locales a spreadsheet starts a cell at each ';'


def write_csv(path: Path, header: RunHeader, records: Iterable[CaseRecord]) -> None:
    stream, summary = io.StringIO(), Summary(header)
    writer = csv.DictWriter(stream, _COLUMNS)
    writer.writeheader()
    for record in records:
        summary.add(record)
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in _rows(record))
    writer.writerows({"status": "incomplete", "message": _cell(gap)} for gap in summary.gaps)
    text = stream.getvalue()
    write_text(path, text if text.isascii() else "\ufeff" + text)  # Excel reads UTF-8 only after this mark


def _rows(record: CaseRecord) -> Iterator[dict[str, Any]]:
    case = {name: record.get(name) for name in _OF_CASE}
    case["warnings"] = " ".join(str(warning.get("code")) for warning in record.get("warnings") or ())
    if not record.get("outputs"):
        yield case
    for output in record.get("outputs") or ():
        row = case | {"output": output.get("name"), "output_status": status_of(output)}
        row |= {name: output.get(name) for name in ("standard", "digest")}
        if not output.get("checks"):
            yield row
        for check in output.get("checks") or ():
            yield row | {
                **{name: check.get(name) for name in ("value", "limit", "passed")},
                "standard": check.get("standard") or row["standard"],
                "check": check.get("name"),
                "relation": "equals" if check.get("relation") == "==" else check.get("relation"),
                "limit_used": usage(check),
            }


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return _FORMULA.sub(r"\1'", one_line(value, 4000))
