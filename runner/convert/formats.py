"""This module finds the files of cases, and tells their formats apart by what they hold."""

import functools
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from runner.convert import flashinfer_bench, msprobe
from runner.convert.atk import cases as atk
from runner.convert.cann_bench import cases as cann_bench
from runner.convert.cann_bench.task import CannBenchTask
from runner.convert.choices import ACLNN, Choices
from runner.convert.csv_reader import NoTable, Row, as_text, read_rows
from runner.convert.draft import Draft
from runner.convert.refusal import Unconvertible
from runner.convert.source import Entry, Source
from runner.convert.ttk import aclnn, end_to_end, kernel
from runner.convert.ttk.row import BATCH_COLUMNS, Plugin
from runner.convert.workbook import read_sheets
from runner.errors import BadInput, InvalidFiles, Problem
from runner.load.yaml_io import parse_documents, plain

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".py")
_TASK_CASES = ("cases.yaml", "cases.csv")  # These hold the same cases, and cann-bench itself reads the first.
_TTK_MARKS = ("testcase_name", "api_name", "tensor_view_shapes", "tensor_dtypes", "op_name", "input_shapes")
_MARKS = (*_TTK_MARKS, *cann_bench.MARKS)
_BRACKETED = frozenset(
    (*end_to_end.LITERALS, *aclnn.LITERALS, *kernel.LITERALS, *kernel.UNUSED, *cann_bench.LITERALS, *BATCH_COLUMNS)
)
# These show that even a broken file was meant to hold cases.
_JSON_MARKS = ('"range_values"', '"input_args"', '"op_type"')


def files_in(folder: Path) -> list[Path]:
    """Returns the files that may hold cases, in any folder below that is not hidden."""
    found = []
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith((".", "~$")) for part in path.relative_to(folder).parts)
        if hidden or not (path.suffix.lower() in _SUFFIXES or path.name in _TASK_CASES) or not path.is_file():
            continue
        is_twin = path.name == _TASK_CASES[1] and all(
            (path.parent / name).is_file() for name in ("proto.yaml", _TASK_CASES[0])
        )
        if not is_twin:
            found.append(path)
    return found


def read_sources(path: Path, encoding: str | None, choices: Choices) -> list[Source]:
    """Reads a file's sources. Raises NoTable if it is in none of the formats, and BadInput if it cannot be read."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror or error}") from None
    if raw.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadInput(f"{path}: this is an xls workbook, or has a password; save the sheet as CSV or xlsx")
    if raw.startswith(b"PK\x03\x04"):
        sheets = read_sheets(raw, str(path), _MARKS)
        return [_table(path, rows, choices, sheet if len(sheets) > 1 else "") for sheet, rows in sheets.items()]
    if path.suffix.lower() == ".py":
        return [_python(path, raw)]
    if path.suffix.lower() == ".jsonl":
        raise NoTable(f"{path}: for flashinfer-bench's workloads, import their definition, which finds them")
    text = as_text(raw, path, encoding)
    if path.suffix.lower() == ".json":
        return [_json(path, text)]
    if path.suffix.lower() in (".yaml", ".yml"):
        return [_yaml(path, text, choices)]
    return [_table(path, read_rows(text, str(path), _MARKS, _BRACKETED), choices)]


def _python(path: Path, raw: bytes) -> Source:
    """Reads a task of KernelBench. Only a file that defines all the names of a task is ever run."""
    for name in ("class Model", "def get_inputs", "def get_init_inputs"):
        if not re.search(rf"^\ufeff?{name}\b", raw.decode(errors="replace"), re.MULTILINE):
            raise NoTable(f"{path}: of Python files, only KernelBench's tasks are read, and this has no `{name}`")
    # This imports torch, which the other formats start sooner without.
    from runner.convert.kernelbench import cases as kernelbench

    return Source(path, [Entry(1, path.stem, functools.partial(kernelbench.fill, path))])


def _json(path: Path, text: str) -> Source:
    error_kind = BadInput if any(mark in text for mark in _JSON_MARKS) else NoTable
    try:
        data = json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        raise error_kind(f"{path}:{error.lineno}: not valid JSON: {error.msg}, at column {error.colno}") from None
    except (ValueError, RecursionError) as error:
        raise error_kind(f"{path}: not valid JSON: {error}") from None
    if msprobe.is_dump(data):
        return msprobe.read(path, data)
    if flashinfer_bench.is_definition(data):
        return flashinfer_bench.read(path, data)
    cases = [data] if isinstance(data, dict) else data
    if atk.is_cases(cases):
        return atk.read(path, cases)
    raise NoTable(
        f"{path}: this is neither ATK's list of cases nor msprobe's dump.json, nor a definition of flashinfer-bench"
    )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"the key '{next(key for key in keys if keys.count(key) > 1)}' appears twice; keep one")
    return found


def _yaml(path: Path, text: str, choices: Choices) -> Source:
    problems: list[Problem] = []
    documents = parse_documents(text, path, str(path), problems)
    if problems:
        raise InvalidFiles(problems)
    data = documents[0].data if documents else None
    cases: Any = data.get("cases") if isinstance(data, dict) else None
    if not isinstance(cases, list):
        raise NoTable(f"{path}: of YAML files, only cann-bench's cases.yaml is read; for ATK, import its JSON")
    task, entries = CannBenchTask(path.parent, choices), []
    for line, case in zip(getattr(cases, "lines", ()), plain(cases), strict=True):
        name = case.get("case_id") if isinstance(case, dict) else None
        entries.append(Entry(line, name, functools.partial(cann_bench.fill, task, case)))
    return Source(path, entries)


def _table(path: Path, rows: Iterable[Row], choices: Choices, sheet: str = "") -> Source:
    plugin, task = Plugin(path, choices), CannBenchTask(path.parent, choices)
    located = path.absolute()

    def fill(row: Row, draft: Draft, choices: Choices) -> None:
        cells = row.cells
        if row.flaw:
            raise Unconvertible(row.flaw)
        if not cells.keys().isdisjoint(cann_bench.MARKS) and cells.keys().isdisjoint(_TTK_MARKS):
            cann_bench.fill_from_text(task, cells, draft, choices)
        elif cells.get("api_name", "").startswith(ACLNN):
            aclnn.fill(located, plugin, cells, draft, choices)
        elif "api_name" not in cells and ("op_name" in cells or "input_shapes" in cells):
            kernel.fill(located, plugin, cells, draft, choices)
        else:
            end_to_end.fill(cells, draft, choices)

    entries = [Entry(row.line, _name(row.cells), functools.partial(fill, row)) for row in rows]
    return Source(path, entries, sheet=sheet)


def _name(cells: Mapping[str, str]) -> str | int | None:
    if "testcase_name" in cells:
        return cells["testcase_name"]
    name = cells.get("case_id", "").removesuffix(".0")
    return int(name) if name.isdecimal() and len(name) < 19 else name
