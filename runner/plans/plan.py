"""Finds a plan by its name or its path, and works in what it extends."""

import hashlib
import itertools
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.bundled import bundled
from runner.errors import BadInput, InvalidFiles, Problem, suggest
from runner.expr.allowlist import Place, Refused
from runner.expr.evaluate import evaluate_plain
from runner.expr.parse import Scope, parse
from runner.load.folders import yaml_in
from runner.load.schema import read_sole_document
from runner.load.standards import Catalogue, is_path, nearest_folder
from runner.load.suite import MAX_CASES
from runner.load.yaml_io import plain, shown
from runner.spec.validators import whole

_SECTIONS = ("each_input", "all_inputs", "each_size", "second_call", "mix", "scenarios")


@dataclass(frozen=True)
class Plan:
    """Holds a plan, with its `extends` worked in."""

    name: str
    file: Path
    data: dict[str, Any]
    bundled: bool  # This is false for a team's own plan.

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.data).encode()).hexdigest()[:16]

    def entries(self, section: str) -> dict[str, Any]:
        """Returns a section's entries, without those that the plan removes from the plan that it extends."""
        return {name: entry for name, entry in self.data.get(section, {}).items() if entry is not None}

    def size(self, formula: Any, n: int, elements: int) -> int:
        """Returns the new value of a size `n`, in a case whose inputs have this many elements."""
        try:
            expression = parse(str(formula), Scope(Place.DATA, frozenset({"n", "elements"})))
            return whole(evaluate_plain(expression, {"n": n, "elements": elements}), "a size")
        except (Refused, ValueError, ArithmeticError, TypeError, KeyError) as error:
            raise BadInput(f"{shown(self.file)}: the size `{formula}`, where n is {n}: {error}") from None


def find_plan(reference: str, catalogue: Catalogue) -> Plan:
    """Finds and reads a plan, and raises on any mistake in it.

    A name is looked for in the `plans/` of --standards, of the nearest `standards/`, and of the bundled set.
    """
    return read_plan(_files(reference, Path.cwd(), catalogue, ())[0], catalogue)


def _files(reference: str, near: Path, catalogue: Catalogue, opened: tuple[Path, ...]) -> list[Path]:
    folders = [
        folder / "plans" for folder in (*catalogue.folders, *nearest_folder(near, "standards"), bundled("standards"))
    ]
    if is_path(reference):
        files, known = [near / reference], []
    else:
        folders = [near, *folders] if opened else folders  # A plan may extend its neighbour.
        known = [path for folder in folders for path in yaml_in(folder)]
        files = [path for path in known if path.stem == reference]
    found = [path.resolve() for path in files if os.path.isfile(path)]
    if not found:
        raise BadInput(f"there is no plan '{reference}'{suggest(reference, {path.stem for path in known})}")
    # A plan may extend a plan of the same name that it hides.
    if not (others := [path for path in found if path not in opened]):
        raise BadInput(f"the plan '{reference}' extends itself")
    return others


def read_plan(path: Path, catalogue: Catalogue, opened: tuple[Path, ...] = ()) -> Plan:
    document = read_sole_document("plan", path)
    data = plain(document.data)
    if "extends" in data:
        try:
            file = _files(data.pop("extends"), path.parent, catalogue, (*opened, path))[0]
        except BadInput as error:
            raise InvalidFiles([Problem(document.file, document.line_of(("extends",)), str(error))]) from None
        base = read_plan(file, catalogue, (*opened, path)).data
        data = base | {
            key: base[key] | value if isinstance(value, dict) and key != "standard" and key in base else value
            for key, value in data.items()
        }
    plan = Plan(path.stem, path, data, path.parent == (bundled("standards") / "plans").resolve())
    if bool(plan.entries("mix")) != ("cases" in data):
        document.add_error(("cases",), "`cases` says how many variants `mix` makes; give both or neither")
    if max(data.get("cases", 0), data.get("per_dtype", 0)) > MAX_CASES:
        document.add_error(("cases",), f"a run has at most {MAX_CASES:,} cases")
    if not any(map(plan.entries, _SECTIONS)):
        document.add_error((), f"this plan makes no variant; add one of {', '.join(_SECTIONS)}")
    for formula in itertools.chain(plan.entries("each_size").values(), *plan.entries("second_call").values()):
        plan.size(formula, 64, 4096)
    if document.problems:
        raise InvalidFiles(document.problems)
    return plan
