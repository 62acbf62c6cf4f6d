"""Chips are found as standards are: under --standards, in the nearest `standards/`, and in the bundled set."""

import functools
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner.bundled import bundled
from runner.dtypes import dtype_named
from runner.errors import BadInput, InvalidFiles, Problem, suggest
from runner.load.folders import yaml_in
from runner.load.schema import read_sole_document
from runner.load.standards import is_path, nearest_folder
from runner.load.yaml_io import plain
from runner.spec.chip import GENERIC, Chip, KnownLimit, MatrixUnit

_BUNDLED = (bundled("standards") / "chips").resolve()
_FACTS = ("matrix_unit", "flushes", "functions", "casts", "known_limits")


def candidate_chips(reference: str | None, folders: Sequence[Path | str] = ()) -> tuple[Chip, ...]:
    """Returns the named chip, or else those that may match a device with `generic` last. Any mistake is raised."""
    if reference:
        return (find_chip(reference, folders),)
    chips = visible_chips(folders)
    return (*(chip for chip in chips.values() if chip.definition.get("matches")), chips[GENERIC])


def visible_chips(folders: Sequence[Path | str] = ()) -> dict[str, Chip]:
    """Returns every chip by its name, with a team's own first."""
    files: dict[str, Path] = {}
    for path in _own_files(folders):
        files.setdefault(path.stem, path)
    own = {name: read_chip(path, folders) for name, path in files.items()}
    return own | {name: chip for name, chip in bundled_chips().items() if name not in own}


@functools.cache
def bundled_chips() -> dict[str, Chip]:
    return {path.stem: _bundled_chip(path) for path in _bundled_files()}


@functools.cache
def generic_chip() -> Chip:
    return _bundled_chip(_BUNDLED / f"{GENERIC}.yaml")


def find_chip(reference: str, folders: Sequence[Path | str] = ()) -> Chip:
    return read_chip(_located(reference, Path.cwd(), folders, ()), folders)


def read_chip(path: Path, folders: Sequence[Path | str] = (), opened: tuple[Path, ...] = ()) -> Chip:
    return _bundled_chip(path) if path.parent == _BUNDLED else _read(path, folders, opened)


@functools.cache
def _bundled_chip(path: Path) -> Chip:
    return _read(path, (), ())


def _own_files(folders: Sequence[Path | str]) -> list[Path]:
    places = [Path(folder, "chips").resolve() for folder in (*folders, *nearest_folder(Path.cwd(), "standards"))]
    return [path for place in places if place != _BUNDLED for path in yaml_in(place)]


@functools.cache
def _bundled_files() -> list[Path]:
    return yaml_in(_BUNDLED)


def _located(reference: str, near: Path, folders: Sequence[Path | str], opened: tuple[Path, ...]) -> Path:
    """Finds a chip's file. A chip may extend its neighbour, or the chip of its own name that it hides."""
    known = [*(yaml_in(near) if opened else ()), *_own_files(folders), *_bundled_files()]
    files = [near / reference] if is_path(reference) else [path for path in known if path.stem == reference]
    found = [path.resolve() for path in files if os.path.isfile(path)]
    if not found:
        names = sorted({path.stem for path in known})
        raise BadInput(f"there is no chip '{reference}'{suggest(reference, names)}")
    if not (others := [path for path in found if path not in opened]):
        raise BadInput(f"the chip '{reference}' extends itself")
    return others[0]


def _read(path: Path, folders: Sequence[Path | str], opened: tuple[Path, ...]) -> Chip:
    document = read_sole_document("chip", path)
    data = plain(document.data)
    if path == _BUNDLED / f"{GENERIC}.yaml":
        return chip_of(GENERIC, data, None)
    try:
        file = _located(data.get("extends", GENERIC), path.parent, folders, (*opened, path))
    except BadInput as error:
        raise InvalidFiles([Problem(document.file, document.line_of(("extends",)), str(error))]) from None
    return chip_of(path.stem, data, read_chip(file, folders, (*opened, path)))


def chip_of(name: str, own: dict[str, Any], base: Chip | None) -> Chip:
    """Makes a chip from its own data and its base.

    Of two entries for one kind of operands or one cast, its own holds. Its other facts add to those of its base.
    """
    inherited = base.definition if base else {}
    data = own | {key: [*own.get(key, ()), *inherited[key]] for key in _FACTS if key in inherited}
    units = {
        operands: MatrixUnit(**{key: value for key, value in unit.items() if key not in ("operands", "source")})
        for unit in reversed(data["matrix_unit"])
        for operands in unit["operands"]
    }
    flushes = {(flush["in"], dtype_named(dtype)) for flush in data.get("flushes", ()) for dtype in flush["dtypes"]}
    casts = {
        dtype_named(to): dtype_named(cast["through"]) for cast in reversed(data.get("casts", ())) for to in cast["to"]
    }
    limits = tuple(
        KnownLimit(
            frozenset(limit["calls"]),
            frozenset(map(dtype_named, limit["dtypes"])),
            limit.get("relative", 0),
            limit.get("absolute", 0),
            limit["text"],
        )
        for limit in data.get("known_limits", ())
    )
    digest = hashlib.sha256(json.dumps([data.get(key) for key in _FACTS]).encode()).hexdigest()[:16]
    ulps = max(function["ulps"] for function in data["functions"])
    return Chip(name, digest, data, units, frozenset(flushes), ulps, casts, limits)
