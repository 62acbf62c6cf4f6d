"""The rows of all TTK's tables have literal cells, attributes, labels and conditions, which this module reads."""

import functools
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from runner.convert.cells import as_number, as_tuple, read_cell
from runner.convert.choices import Choices
from runner.convert.draft import Draft
from runner.convert.python_files import PythonFile, read_python
from runner.convert.refusal import Unconvertible
from runner.convert.ttk.tolerances import standards_of
from runner.dtypes import DType
from runner.errors import BadInput, nearest
from runner.results.figures import figure
from runner.text import one_line

SHARED_LITERALS = ("attributes", "precision_tolerances", "absolute_precision", "is_enabled", "soc_series")
TEXT_COLUMNS = ("testcase_name", "api_name", "op_name", "golden_api", "network_name", "remark", "priority")
BATCH_COLUMNS = ("batch_seed", "batch_axis", "batch_slice_info")

_EMPTY = ("None", "()", "{}", "[]")
_DECIMAL_COMMA = re.compile(r"\d+,\d+([eE][-+]?\d+)?")  # This is one number as much of Europe saves it, and not a pair.
_PLUGIN = Path("assets", "golden.py")


class MisspeltColumn(BadInput):
    """This error stops the whole table, every row of which would lose that column."""


class TableRow:
    """This is one row. `text` holds its cells as they are written, and `cells` the values of those in `literals`."""

    def __init__(
        self, draft: Draft, text: Mapping[str, str], literals: tuple[str, ...], unused: Collection[str] = ()
    ) -> None:
        self.draft = draft
        self.text = {column: cell for column, cell in text.items() if cell != "None"}
        if _DECIMAL_COMMA.fullmatch(floor := self.text.get("absolute_precision", "")):
            self.text["absolute_precision"] = floor.replace(",", ".")
        self.cells = {column: read_cell(column, self.text[column]) for column in literals if column in self.text}
        self.attributes = self.mapping("attributes")
        for column, cell in self.text.items():
            if column not in self.cells and column not in TEXT_COLUMNS and column not in unused and cell not in _EMPTY:
                self._leave_out(column, literals)
        draft.description = self.text.get("remark", "")
        if "network_name" in self.text:
            draft.tags.append(self.text["network_name"])
        if "priority" in self.text:
            draft.tags.append(f"priority-{figure(as_number(self.text['priority']))}")

    def _leave_out(self, column: str, literals: tuple[str, ...]) -> None:
        if column in BATCH_COLUMNS:
            self.draft.note(f"{column} is not converted: results are not compared across cases")
            return
        meant = _meant(column, literals)
        if meant and meant not in self.text:
            raise MisspeltColumn(f"unknown column '{one_line(column)}'; rename it, to '{meant}' if that is meant")
        self.draft.note(f"the column '{one_line(column)}' is not one of this table's columns, and is left out")

    def mapping(self, column: str) -> dict[str, Any]:
        found = self.cells.get(column) or {}
        if not isinstance(found, dict) or not all(str(key).lstrip("@#").isidentifier() for key in found):
            raise Unconvertible(f"{column} must map names to values, as in {{'dim': -1}}")
        if marked := [str(key) for key in found if str(key).startswith(("@", "#"))]:
            self.draft.note(f"{column}: {marked[0]} is marked as no plain argument, and is left out")
        return {str(key): value for key, value in found.items() if key not in marked}

    def literal(self, column: str) -> Any:
        return read_cell(column, self.text[column])

    def indexes(self, column: str, count: int) -> list[int]:
        """Reads positions among `count` tensors. A negative one counts from the end."""
        indexes = [index for index in as_tuple(self.cells.get(column)) if index is not None]
        if not all(isinstance(index, int) for index in indexes):
            raise Unconvertible(f"{column} must list whole numbers, as in (2,), not {self.text[column]}")
        if beyond := [index for index in indexes if not -count <= index < count]:
            raise Unconvertible(f"there is no tensor number {beyond[0]} to be an output; they count from 0")
        return sorted({index % count for index in indexes})

    def standards(self, choices: Choices, dtypes: list[DType | None]) -> list[Any]:
        """Returns a standard for each output, or none if the case's own has been set or the default applies."""
        pairs, floors = self.text.get("precision_tolerances", "None"), self.text.get("absolute_precision", "None")
        found = standards_of(pairs, floors, choices.second_tolerance, tuple(dtypes))
        if found and "precision_tolerances" in self.text and choices.second_tolerance == "ptol":
            self.draft.note("precision_tolerances is read as (rtol, share of elements that may miss); see --tolerances")
        if any(choice != found[0] for choice in found):
            return found
        if found:
            self.draft.case["standard"] = found[0]
        return []

    def add_outputs(self, dtypes: list[DType], choices: Choices) -> list[str]:
        """States each result's dtype and standard, and gives their names."""
        names = self.draft.set_outputs(dtypes)
        standards = self.standards(choices, [*dtypes] or [self.draft.values.get("dtype")])
        if standards and len(standards) != len(names):
            raise Unconvertible(f"precision_tolerances has {len(standards)} entries for {len(names)} output(s)")
        for name, standard in zip(names, standards, strict=False):
            self.draft.case["outputs"][name]["standard"] = standard
        return names

    def add_conditions(self) -> None:
        enabled, chips = self.cells.get("is_enabled", True), as_tuple(self.cells.get("soc_series"))
        if enabled not in (True, False):
            raise Unconvertible(f"is_enabled must be True or False, not {self.text['is_enabled']}")
        if not all(isinstance(chip, str) and re.fullmatch(r"-?\w+", chip) for chip in chips):
            raise Unconvertible("soc_series must list chips, as in ('Ascend910B', '-Ascend310P')")
        if wanted := [chip for chip in chips if not chip.startswith("-")]:
            self.draft.case["requires"] = {"soc": wanted}
        excluded = [chip[1:] for chip in chips if chip.startswith("-")]
        excuses: list[Any] = [] if enabled else ["is_enabled is False"]
        excuses += [{"reason": f"not for {chip}", "when": f"soc.startswith('{chip}')"} for chip in excluded]
        if excuses:
            self.draft.case["skip"] = excuses if excuses[1:] else excuses[0]


@functools.lru_cache(maxsize=256)
def _meant(column: str, known: tuple[str, ...]) -> str | None:
    """Returns the known column from which this one differs by a slip of a letter or two."""
    meant = nearest(column, known)
    if meant and abs(len(meant) - len(column)) <= 2 and len(set(meant) ^ set(column)) <= 2:
        return meant
    return None


class Plugin:
    """A plugin is the Python golden that lies beside a table. It is read only if --import names it."""

    def __init__(self, table: Path, choices: Choices) -> None:
        candidates = (folder / _PLUGIN for folder in table.absolute().parents[:3])
        self.path = next((path for path in candidates if path.is_file()), None)
        self.module = choices.named(self.path) if self.path else None

    @functools.cached_property
    def file(self) -> PythonFile:
        assert self.path
        return read_python(self.path)

    def function_for(self, mode: str, operator: str) -> str | None:
        """Returns the name of the function that the file's `__golden__` registers for an operator."""
        registered = self.file.constant("__golden__") if self.module else None
        for key in (mode, operator):
            registered = registered.get(key) if isinstance(registered, dict) else None
        return registered if isinstance(registered, str) and registered in self.file.signatures else None

    @property
    def advice(self) -> str:
        if self.path and not self.module:
            return f"give --golden, or --import {self.path.name} to use the one in {_PLUGIN.parent}/"
        return "give --golden"
