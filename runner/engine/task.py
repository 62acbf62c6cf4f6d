"""What the engine is asked to do. Importing this does not import torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runner.imports import Import
from runner.load.options import LoadOptions
from runner.results.types import CaseRecord
from runner.results.verdict import MismatchLimits
from runner.spec.case import Case
from runner.spec.chip import Chip
from runner.spec.standard import Standard

if TYPE_CHECKING:
    from runner.engine.seen import Seen
    from runner.judge.ranks import Share
    from runner.tensors.host_tensor import InputValues

GOLDEN_DEVICES = ("auto", "cpu", "device")
WAITING = "waiting"  # the phase of a rank that waits for the others


@dataclass(frozen=True)
class EngineOptions:
    """What holds for every case of a run."""

    choices: LoadOptions = field(default_factory=LoadOptions)
    imports: tuple[Import, ...] = ()
    guards: bool = True
    golden_device: str = "auto"  # one of GOLDEN_DEVICES
    listing: MismatchLimits = field(default_factory=MismatchLimits)
    dump: Path | None = None
    dump_all: bool = False
    time: bool = False  # whether the op of each passing case is timed
    deny: frozenset[str] = frozenset()  # the codes of warnings that turn a pass into an error; or `all`, or `xfail`
    chips: tuple[Chip, ...] = ()  # of which the device chooses one; by default, those that can be seen from here

    @property
    def seed(self) -> int:
        return self.choices.seed


@dataclass(frozen=True)
class Seat:
    """A worker's place among the ranks of a group."""

    rank: int
    size: int
    folder: Path  # in which the ranks find each other, and leave the parts of a dump
    devices: str  # those of all the ranks, as --device names them


@dataclass(frozen=True)
class RankEnding:
    """How a case ended on one rank."""

    record: CaseRecord  # that of the whole case, unless the rank is stranded
    stranded: "Share | None"  # what it has found, if it could not wait for the other ranks
    is_fit: bool  # whether the group can go on to another case


@dataclass(frozen=True, slots=True)
class Task:
    """One case for a worker."""

    case: Case
    inputs: Path | None = None  # a dump whose inputs take the place of drawn ones
    baseline: Path | None = None  # a dump whose results take the place of the case's baseline
    given: "InputValues | None" = None  # a Python caller's own tensors, likewise
    golden: Any = None  # of those tensors, if it has run already
    seen: "Seen | None" = None  # what a model's own call gave on those tensors, so that the op need not run
    explained_by: Standard | None = None  # under which a failing result is judged too, for `within_rounding`
    alone: bool = False  # it has failed, and is run again by a worker that has run nothing else
    lost: CaseRecord | None = None  # the record of a crash or a hang: only the inputs are wanted, for a dump
