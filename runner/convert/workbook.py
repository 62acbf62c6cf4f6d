"""Reads the tables of an xlsx workbook as `csv_reader` reads one in text."""

import io
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from runner.convert.csv_reader import Row, is_header, no_header, rows_of
from runner.errors import BadInput, describe


def read_sheets(raw: bytes, file: str, marks: Collection[str]) -> dict[str, list[Row]]:
    """The rows of each sheet that has a header, by the sheet's name."""
    book = _open(raw, file, stored_results=False)
    results = None
    tables = {}
    for sheet in book.worksheets:
        formulas = [cell for row in sheet.iter_rows() for cell in row if cell.data_type == "f"]
        flaws = {}
        for cell in formulas:
            results = results or _open(raw, file, stored_results=True)
            stored = results[sheet.title][cell.coordinate]
            cell.value = stored.value
            if stored.value is None and stored.data_type != "str":
                flaws[cell.row] = f"the formula in {cell.coordinate} has no stored result; recalculate and save"
        records = list(_records(sheet))
        start = next((index for index, (_, cells) in enumerate(records) if is_header(cells, marks)), None)
        if start is not None:
            rows = rows_of(records[start:], f"{file}[{sheet.title}]", marks)
            tables[sheet.title] = [replace(row, flaw=flaws.get(row.line, row.flaw)) for row in rows]
    if not tables:
        raise no_header(file, marks)
    return tables


def _open(raw: bytes, file: str, stored_results: bool) -> Any:
    import openpyxl

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and extensions, which are not read
            return openpyxl.load_workbook(io.BytesIO(raw), data_only=stored_results)
    except Exception as error:  # a damaged archive fails in many ways
        raise BadInput(f"{file}: cannot read this workbook ({describe(error, 100)}); save the sheet as CSV") from None


def _records(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """Each row's cells as text. A cell that is merged down several rows gives its value to each."""
    grid = [["" if value is None else str(value) for value in row] for row in sheet.iter_rows(values_only=True)]
    for merged in sheet.merged_cells.ranges:
        for row in grid[merged.min_row : merged.max_row]:
            row[merged.min_col - 1] = grid[merged.min_row - 1][merged.min_col - 1]
    return enumerate(grid, 1)
