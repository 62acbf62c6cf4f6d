"""Describes what the engine is asked to do. Importing this does not import torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from runner.imports import Import
from runner.load.options import LoadOptions
from runner.results.types import CaseRecord
from runner.results.verdict import MismatchLimits
from runner.spec.case import Case
from runner.spec.chip import Chip
from runner.spec.standard import Standard

if TYPE_CHECKING:
    from runner.engine.seen import Seen
    from runner.judge.ranks import RankShare
    from runner.reference.golden import Golden
    from runner.tensors.host_tensor import InputValues

GOLDEN_DEVICES = ("auto", "cpu", "device")


@dataclass(frozen=True)
class EngineOptions:
    """Holds the options that apply to every case of a run."""

    choices: LoadOptions = field(default_factory=LoadOptions)
    imports: tuple[Import, ...] = ()
    guards: bool = True
    golden_device: str = "auto"  # This is one of GOLDEN_DEVICES.
    listing: MismatchLimits = field(default_factory=MismatchLimits)
    dump: Path | None = None
    dump_all: bool = False
    time: bool = False  # This says whether the op of each passing case is timed.
    # Warnings with these codes turn a pass into an error. `all` and `xfail` may be among them.
    deny: frozenset[str] = frozenset()
    # The device chooses one of these. By default they are those that can be seen from here.
    chips: tuple[Chip, ...] = ()

    @property
    def seed(self) -> int:
        return self.choices.seed


@dataclass(frozen=True)
class Seat:
    """Describes a worker's place among the ranks of a group."""

    rank: int
    size: int
    folder: Path  # Here the ranks find each other, and leave the parts of a dump.
    devices: str  # These are the devices of all the ranks, as --device names them.


@dataclass(frozen=True)
class RankEnding:
    """Says how a case ended on one rank."""

    record: CaseRecord  # This is the record of the whole case, unless the rank is stranded.
    stranded: "RankShare | None"  # This holds what the rank has found, if it could not wait for the other ranks.
    is_fit: bool  # This says whether the group can go on to another case.


@dataclass(frozen=True, slots=True)
class Task:
    """Asks a worker to run one case."""

    case: Case
    inputs: Path | None = None  # The inputs of this dump take the place of drawn ones.
    baseline: Path | None = None  # The results of this dump take the place of the case's baseline.
    given: "InputValues | None" = None  # A Python caller's own tensors take the place of drawn ones.
    golden: "Golden | None" = None  # This is the golden of the given tensors, if it has run already.
    seen: "Seen | None" = None  # A model's own call gave this on the given tensors, so the op need not run.
    explained_by: Standard | None = None  # A failing result is judged under this standard too, for `within_rounding`.
    alone: bool = False  # The case has failed, and is run again by a worker that has run nothing else.
    # This is the record of a crash or a hang. Only the inputs are then wanted, for a dump.
    lost: CaseRecord | None = None
