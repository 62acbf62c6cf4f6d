"""This module writes a run as CSV, with a row for each check, and one for each case or output that has none."""

import codecs
import functools
import math
import re
from collections.abc import Iterator
from pathlib import Path

from runner.report.summary import Summary
from runner.results.explain import status_of
from runner.results.nearness import Share, Shares
from runner.results.types import CaseRecord, OutputRecord
from runner.storage import write_atomically, writing
from runner.text import one_line

_OF_CASE = ("file", "line", "id", "op", "dtype", "device", "status", "message", "seconds")
_OF_OUTPUT = ("output", "output_status", "standard", "digest")
_OF_CHECK = ("check", "value", "relation", "limit", "passed", "limit_used")
_COLUMNS = (*_OF_CASE, "warnings", *_OF_OUTPUT, *_OF_CHECK)
_NO_CHECK, _NO_OUTPUT = "," * (len(_OF_CHECK) - 1), "," * (len(_OF_OUTPUT + _OF_CHECK) - 1)
_END = "\r\n"
_FORMULA = re.compile(r"(^|;)(?=[ \"]*[-=+@＝＋－＠])")  # In some locales a spreadsheet starts a cell at each ';'.


class CsvReport:
    """This report is a run as CSV. The cells that a case's rows share are written once and repeated."""

    def __init__(self) -> None:
        self._lines = [_cells(*_COLUMNS) + _END]

    def add(self, record: CaseRecord, shares: Shares) -> None:
        warnings = " ".join(str(warning.get("code")) for warning in record.get("warnings") or ())
        case = _cells(*map(record.get, _OF_CASE), warnings)
        rows = [row for pair in zip(record.get("outputs") or (), shares, strict=True) for row in _rows(*pair)]
        self._lines.append("".join([f"{case},{row}{_END}" for row in rows or [_NO_OUTPUT]]))

    def write(self, path: Path, summary: Summary) -> None:
        gaps = [_cells(*map({"status": "incomplete", "message": gap}.get, _COLUMNS)) + _END for gap in summary.gaps]
        lines = self._lines + gaps
        with writing(path), write_atomically(path) as stream:
            if not all(map(str.isascii, lines)):
                stream.write(codecs.BOM_UTF8)  # Excel reads UTF-8 only after this mark.
            stream.writelines(map(str.encode, lines))


def _rows(output: OutputRecord, shares: list[Share]) -> Iterator[str]:
    """Yields the cells from `output` on, for each of an output's checks."""
    name, status, digest = output.get("name"), status_of(output), output.get("digest")
    if not shares:
        yield f"{_cells(name, status, output.get('standard'), digest)},{_NO_CHECK}"
    for check, share in zip(output.get("checks") or (), shares, strict=True):
        standard, relation = check.get("standard") or output.get("standard"), check.get("relation")
        before = _repeated(name, status, standard, digest, check.get("name"))
        relation, passed = _repeated("equals" if relation == "==" else relation), _repeated(check.get("passed"))
        yield f"{before},{_cell(check.get('value'))},{relation},{_cell(check.get('limit'))},{passed},{share.used!r}"


def _cells(*values: object) -> str:
    return ",".join(map(_cell, values))


_repeated = functools.lru_cache(maxsize=4096)(_cells)  # This is for cells that are the same in many rows.


def _cell(value: object) -> str:
    if (isinstance(value, float) and math.isfinite(value)) or isinstance(value, int):
        return repr(value)
    return "" if value is None else _text(str(value))


@functools.lru_cache(maxsize=4096)
def _text(text: str) -> str:
    """Returns one line that no spreadsheet takes for a formula, in quotes if it needs them."""
    line = _FORMULA.sub(r"\1'", one_line(text, 4000))
    return '"' + line.replace('"', '""') + '"' if "," in line or '"' in line else line
