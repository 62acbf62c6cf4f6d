"""This module reads a table as spreadsheets save it and as people type it."""

import csv
import functools
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from runner.errors import BadInput
from runner.text import decode

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 200  # The header must lie within this many lines.
_ERROR_VALUE = re.compile(r"#(?:REF!|N/A|VALUE!|DIV/0!|NAME\?|NUM!|NULL!|SPILL!|CALC!)|^Err:\d{3}$|^#{3,}$")
_QUOTED = re.compile("'[^']*'")
_FREE_TEXT = ("remark", "note")


@dataclass(frozen=True)
class Row:
    """This is one row of a table, with the line on which it starts."""

    line: int
    cells: dict[str, str] = field(default_factory=dict)  # The key is the column. Empty cells are left out.
    flaw: str = ""  # This says why the row could not be read.


class NoTable(BadInput):
    """The file holds no table of cases."""


def as_text(raw: bytes, path: Path, encoding: str | None) -> str:
    line = 1
    for name in [encoding] if encoding else [None, "gb18030"]:  # Excel saves in gb18030 in China.
        try:
            text = decode(raw, name)
        except LookupError:
            raise BadInput(f"--encoding {name}: no such encoding; try utf-8, gbk or cp1252") from None
        except UnicodeError as error:
            line = max(line, raw.count(b"\n", 0, getattr(error, "start", 0)) + 1)
        else:
            if "\0" in text:
                line = text.count("\n", 0, text.index("\0")) + 1
                raise BadInput(f"{path}:{line}: a NUL character; remove it, or if this is UTF-16 give --encoding")
            return text
    raise BadInput(f"{path}:{line}: this is not {encoding or 'UTF-8 or GBK'} text; name its encoding with --encoding")


def read_rows(text: str, file: str, marks: Collection[str], bracketed: Collection[str]) -> Iterator[Row]:
    """Returns the rows under the header, which is the first line with two columns named in `marks`.

    A cell of a `bracketed` column runs on until its brackets close, even if nobody quoted it.
    """
    lines = io.StringIO(text, newline=None).readlines()
    csv.field_size_limit(max(csv.field_size_limit(), len(text) + 1))
    headers = (
        (number, delimiter)
        for number, line in enumerate(lines[:_HEADER_WITHIN])
        for delimiter in _DELIMITERS
        if is_header(next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)), marks)
    )
    start, delimiter = next(headers, (0, ""))
    if not delimiter:
        raise no_header(file, marks)
    return rows_of(_split(lines, start, delimiter), file, marks, bracketed, delimiter)


def no_header(file: str, marks: Collection[str]) -> NoTable:
    return NoTable(f"{file}:1: found no header; it needs at least two of the columns {', '.join(marks)}")


def rows_of(
    records: Iterable[tuple[int, list[str] | None]],
    file: str,
    marks: Collection[str],
    bracketed: Collection[str] = (),
    delimiter: str = ",",
) -> Iterator[Row]:
    """Yields the rows of a table whose first record is its header."""
    columns: list[str] = []
    for line, cells in records:
        if cells is None:
            yield Row(line, flaw='a double quote is not closed; inside a quoted cell, write "" or \' for a quote')
        elif is_header(cells, marks):  # Tables may be joined end to end.
            columns = [_column(cell) for cell in cells]
            if twice := [name for name in columns if name and columns.count(name) > 1 and name.isascii()]:
                raise BadInput(f"{file}:{line}: the column {twice[0]} appears twice; keep one")
        elif any(cell.strip() for cell in cells):
            yield _row(line, columns, cells, delimiter, bracketed)


@functools.lru_cache(maxsize=4096)
def _column(heading: str) -> str:
    return re.sub(r"[\s-]+", "_", unicodedata.normalize("NFKC", heading).strip().strip("\ufeff\u200b'").lower())


def is_header(cells: list[str], marks: Collection[str]) -> bool:
    names = [cell for cell in cells if len(cell) < 40 and "(" not in cell]
    return sum([_column(name) in marks for name in names]) >= 2


def _split(lines: list[str], start: int, delimiter: str) -> Iterator[tuple[int, list[str] | None]]:
    """Yields each record with its first line. A stray quote costs that line only, and swallows none of those below."""
    while start < len(lines):
        rest = (lines[number] for number in range(start, len(lines)))
        reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            yield start + 1, next(reader)
            start += reader.line_num
        except csv.Error:
            loose = csv.reader([lines[start]], delimiter=delimiter, skipinitialspace=True)
            yield start + 1, None if lines[start].count('"') % 2 else next(loose)
            start += 1


def _row(line: int, columns: list[str], cells: list[str], delimiter: str, bracketed: Collection[str]) -> Row:
    found, rest = {}, iter(cells)
    for position, (column, cell) in enumerate(zip(columns, rest, strict=False), 1):
        while column in bracketed and _is_open(cell) and (more := next(rest, None)) is not None:
            cell += delimiter + more
        if text := cell.strip().strip("\u200b"):
            found[column or f"number {position}"] = text
    if beyond := [cell for cell in rest if cell.strip()]:
        return Row(
            line, found, f"'{beyond[0][:40]}' lies beyond the last column; quote any cell that holds '{delimiter}'"
        )
    errors = [
        f"{column} holds {error[0]}"
        for column, text in found.items()
        if ("#" in text or "Err:" in text) and column not in _FREE_TEXT and (error := _ERROR_VALUE.search(text))
    ]
    if errors:
        return Row(line, found, f"a spreadsheet's error in place of a value: {', '.join(errors)}")
    return Row(line, found)


@functools.lru_cache(maxsize=4096)
def _is_open(cell: str) -> bool:
    bare = _QUOTED.sub("", unicodedata.normalize("NFKC", cell))
    return sum(map(bare.count, "([{")) > sum(map(bare.count, ")]}"))
