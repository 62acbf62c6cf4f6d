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
