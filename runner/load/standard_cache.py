"""Some callers choose standards again and again. Each choice is kept here until a file behind it changes."""

import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from runner.load.standards import Catalogue
from runner.spec.standard import Standard

T = TypeVar("T")

_KEPT = 1024
_WATCHED = 64  # Each call reads at most this many files and folders again.


def _contents(path: str) -> bytes | list[str] | None:
    """Times of modification are too coarse to show a quick edit, so the contents stand for the version."""
    try:
        if path.endswith(os.sep):
            return os.listdir(path) if os.access(path, os.F_OK) else None
        with open(path, "rb", buffering=0) as stream:
            return stream.read()
    except OSError:
        return None


class Choices(Catalogue):
    """This catalogue keeps what is made from it, and notes each file and folder that those things depend on."""

    def __init__(self, folders: Sequence[Path | str]) -> None:
        super().__init__(folders)
        self._seen: dict[str, bytes | list[str] | None] = {}
        self._made: dict[str, Any] = {}

    def _watch(self, path: str) -> None:
        if path not in self._seen:
            self._seen[path] = _contents(path)

    def names(self, near: Path) -> dict[str, list[Path]]:
        for folder in (*self.folders, *(above / "standards" for above in (near, *near.parents))):
            self._watch(f"{folder}{os.sep}")
        return super().names(near)

    def load(self, path: Path) -> Standard | None:
        self._watch(str(path))
        return super().load(path)

    def is_usable(self) -> bool:
        """Says whether no file has changed or had a mistake, which a catalogue reports only once."""
        is_small = len(self._made) < _KEPT and len(self._seen) < _WATCHED
        return is_small and not self.problems and all(_contents(path) == was for path, was in self._seen.items())

    def kept(self, key: object, make: Callable[[], T]) -> T:
        """Returns what `make` gives, or its earlier answer for this key."""
        if (name := repr(key)) not in self._made:
            self.definitions.clear()  # Their files are not watched.
            self._made[name] = make()
        return cast(T, self._made[name])

    def standards(self, selection: Any) -> tuple[Standard, ...]:
        """Chooses as `choose` does, from the current folder."""
        return self.kept(selection, lambda: self.choose(selection, origin="standard"))


_latest = threading.local()


def current_choices(folders: Sequence[Path | str] = ()) -> Choices:
    """Returns this thread's last catalogue if it still holds for the current folder, or else a new one."""
    place = os.getcwd(), repr(folders)
    if getattr(_latest, "place", None) != place or not _latest.choices.is_usable():
        _latest.choices, _latest.place = Choices(folders), place
    return cast(Choices, _latest.choices)
