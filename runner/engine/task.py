"""What the engine is asked to do. Importing this does not import torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.imports import Import
from runner.load.template import Choices
from runner.results.verdict import Listing
from runner.spec.case import Case


@dataclass(frozen=True)
class Options:
    choices: Choices = field(default_factory=Choices)
    imports: tuple[Import, ...] = ()
    guards: bool = True
    listing: Listing = field(default_factory=Listing)
    dump: Path | None = None
    dump_all: bool = False

    @property
    def seed(self) -> int:
        return self.choices.seed


@dataclass(frozen=True, slots=True)
class Task:
    case: Case
    inputs: Path | None = None  # a dump whose inputs take the place of drawn ones
    baseline: Path | None = None  # a dump whose results take the place of the case's baseline
    lost: dict[str, Any] | None = None  # the record of a crash or a hang: only the inputs are wanted, for a dump
