"""Some callers choose standards again and again. Each choice is kept here until a file behind it changes."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from runner.load.standards import Catalogue
from runner.spec.standard import Standard

T = TypeVar("T")

_KEPT = 256


def _contents(path: str) -> bytes | list[str] | None:
    """Times of modification are too coarse to show a quick edit, so the contents stand for the version."""
    try:
        if path.endswith(os.sep):
            return os.listdir(path) if os.access(path, os.F_OK) else None
        with open(path, "rb", buffering=0) as stream:
            return stream.read()
    except OSError:
        return None


class _WatchedCatalogue(Catalogue):
    """This catalogue notes each file and folder that a choice depends on."""

    def __init__(self, folders: Sequence[Path | str]) -> None:
        super().__init__(folders)
        self.seen: dict[str, bytes | list[str] | None] = {}

    def _watch(self, path: str) -> None:
        if path not in self.seen:
            self.seen[path] = _contents(path)

    def names(self, near: Path) -> dict[str, list[Path]]:
        for folder in (*self.folders, *(above / "standards" for above in (near, *near.parents))):
            self._watch(f"{folder}{os.sep}")
        return super().names(near)

    def load(self, path: Path) -> Standard | None:
        self._watch(str(path))
        return super().load(path)

    def is_current(self) -> bool:
        return all(_contents(path) == contents for path, contents in self.seen.items())


_choices: dict[tuple[str, str], tuple[_WatchedCatalogue, Any]] = {}


def kept(key: object, make: Callable[[Catalogue], T], folders: Sequence[Path | str] = ()) -> T:
    """Returns what `make` gives for a new catalogue, or its earlier answer for this key if no standard has changed."""
    place = os.getcwd(), repr((key, folders))
    if place not in _choices or not _choices[place][0].is_current():
        catalogue = _WatchedCatalogue(folders)
        made = make(catalogue)
        if len(_choices) >= _KEPT:
            _choices.clear()
        _choices[place] = catalogue, made
    return cast(T, _choices[place][1])


def choose_standards(selection: Any, folders: Sequence[Path | str] = ()) -> tuple[Standard, ...]:
    """Chooses as `Catalogue.choose` does, from the current folder."""
    return kept(selection, lambda catalogue: catalogue.choose(selection, origin="standard"), folders)
