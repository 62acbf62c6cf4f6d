"""Standards for callers that choose again and again: each choice is kept until a file behind it changes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from runner.load.standards import Catalogue
from runner.spec.standard import Standard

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


class _Watched(Catalogue):
    """Notes each file and folder that a choice depends on."""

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


_choices: dict[tuple[str, str], tuple[_Watched, tuple[Standard, ...]]] = {}


def choose_standards(selection: Any, folders: Sequence[Path | str] = ()) -> tuple[Standard, ...]:
    """As `Catalogue.choose`, from the current folder."""
    key = os.getcwd(), repr((selection, folders))
    catalogue, standards = _choices.get(key, (None, ()))
    if catalogue is None or not catalogue.is_current():
        catalogue = _Watched(folders)
        standards = catalogue.choose(selection, origin="standard")
        if len(_choices) >= _KEPT:
            _choices.clear()
        _choices[key] = catalogue, standards
    return standards
