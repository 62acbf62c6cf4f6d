"""This module reads the tables of an xlsx workbook, as `csv_reader` reads one in text."""

import bisect
import io
import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from runner.convert.csv_reader import Row, is_header, no_header, rows_of
from runner.errors import BadInput, describe

_Grid = dict[int, dict[int, str]]  # This holds the text of the cells that have any, by row and column.


def read_sheets(raw: bytes, file: str, marks: Collection[str]) -> dict[str, list[Row]]:
    """Returns the rows of each sheet that has a header, by the sheet's name."""
    import openpyxl

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The warnings are about styles and extensions, which are not read.
            book = openpyxl.load_workbook(io.BytesIO(raw), read_only=True, keep_links=False)
            sheets = {sheet.title: _read(sheet) for sheet in book.worksheets}
    except Exception as error:  # A damaged archive fails in many ways.
        raise BadInput(f"{file}: cannot read this workbook ({describe(error, 100)}); save the sheet as CSV") from None
    tables = {}
    for title, (grid, flaws) in sheets.items():
        if records := _records(grid, marks):
            rows = rows_of(records, f"{file}[{title}]", marks)
            tables[title] = [replace(row, flaw=flaws.get(row.line, row.flaw)) for row in rows]
    if not tables:
        raise no_header(file, marks)
    return tables


def _read(sheet: Any) -> tuple[_Grid, dict[int, str]]:
    """Returns a sheet's cells, and what is wrong with some of its rows."""
    from openpyxl.utils import get_column_letter

    cells, merged = _parse(sheet, stored_results=False)
    formulas = {(cell["row"], cell["column"]) for cell in cells if cell["data_type"] == "f"}
    grid: _Grid = {}
    flaws = {}
    for cell in _parse(sheet, stored_results=True)[0] if formulas else cells:
        row, column = cell["row"], cell["column"]
        if cell["value"] is not None:
            grid.setdefault(row, {})[column] = str(cell["value"])
        elif (row, column) in formulas and cell["data_type"] != "str":
            flaws[row] = f"the formula in {get_column_letter(column)}{row} has no stored result; recalculate and save"
    lines = sorted(grid)
    for area in merged:  # A cell that is merged down several rows gives its value to each, and hides the others.
        value = grid.get(area.min_row, {}).get(area.min_col)
        for line in lines[bisect.bisect_left(lines, area.min_row) : bisect.bisect_right(lines, area.max_row)]:
            shown = {column: text for column, text in grid[line].items() if not area.min_col <= column <= area.max_col}
            grid[line] = shown | ({area.min_col: value} if value else {})
    return grid, flaws


def _parse(sheet: Any, stored_results: bool) -> tuple[list[dict[str, Any]], list[Any]]:
    """Returns the cells that the file holds, and its merged ranges.

    openpyxl's worksheets would make up every cell between them, or in a range, which may be billions.
    """
    from openpyxl.worksheet._reader import WorkSheetParser

    book = sheet.parent
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source, sheet._shared_strings, stored_results, book.epoch, book._date_formats, book._timedelta_formats
        )
        cells = [cell for _, row in parser.parse() for cell in row]
    return cells, list(parser.merged_cells.mergeCell) if parser.merged_cells else []


def _records(grid: _Grid, marks: Collection[str]) -> list[tuple[int, list[str]]]:
    """Returns the rows from the first header on. A header spans the sheet, so no cell lies beyond its last column."""
    width = max((column for row in grid.values() for column in row), default=0)
    records: list[tuple[int, list[str]]] = []
    for line, row in sorted(grid.items()):
        heads = is_header(list(row.values()), marks)
        if heads or records:
            last = width if heads else max(row, default=0)
            records.append((line, [row.get(column, "") for column in range(1, last + 1)]))
    return records
