"""What the command line adds to every case."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LoadOptions:
    """What the command line adds to every case."""

    modules: frozenset[str] = frozenset()
    standard: tuple[Any, ...] = ()
    required: tuple[Any, ...] = ()
    seed: int = 0
    goldens: tuple[str, ...] = ()  # folders of definitions, looked in first
    mapped: tuple[tuple[str, str], ...] = ()  # a namespace, and the imported module that stands for it
    plan: str | None = None  # a name or a path; see runner.plans
    chip: str | None = None  # a name or a path; by default the device decides
    allow: tuple[str, ...] = ()  # the codes of warnings that are not to make a pass an error
    default: str | None = None  # the standard of a case that names none
    mode: str | None = None  # eager or compile, in place of each case's own
    spare_maps: frozenset[str] = frozenset()  # the mapped namespaces that these cases need not call
