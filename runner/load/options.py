"""This module holds the options under which cases are loaded."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LoadOptions:
    """These options are what the command line adds to every case."""

    modules: frozenset[str] = frozenset()
    standard: tuple[Any, ...] = ()
    required: tuple[Any, ...] = ()
    seed: int = 0
    goldens: tuple[str, ...] = ()  # These folders of definitions are searched first.
    mapped: tuple[tuple[str, str], ...] = ()  # Each pair is a namespace and the imported module that stands for it.
    plan: str | None = None  # This is a name or a path, which runner.plans looks up.
    chip: str | None = None  # This is a name or a path. By default the device decides.
    allow: tuple[str, ...] = ()  # Warnings with these codes do not make a pass an error.
    default: str | None = None  # This is the standard of a case that names none.
    mode: str | None = None  # This is `eager` or `compile`, and replaces each case's own mode.
    spare_maps: frozenset[str] = frozenset()  # These cases need not call these mapped namespaces.
