"""Runs the engine in one of a case's ranks.

Every rank draws all the ranks' inputs, runs its own golden and judges its own results, as any engine does. Two things
are added. The ranks meet before each call of the op, since a collective needs them all, and one of them may want a call
that the others do not, such as on a fresh draw. And they meet at the end, to make one record.
"""

import contextlib
import hashlib
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from runner.devices.base import Device
from runner.devices.process_group import ProcessGroup
from runner.dumps.format import dump_path
from runner.dumps.ranks import join_dumps
from runner.engine.calls import Calls
from runner.engine.engine import Engine
from runner.engine.execute import OpRaised
from runner.engine.pipeline import CaseRun
from runner.engine.task import EngineOptions, RankEnding, Seat, Task
from runner.errors import CaseStopped
from runner.judge.describe import describe_case
from runner.judge.ranks import RankShare, conclude_ranks, findings_of
from runner.reference.inputs import Inputs
from runner.results.types import BAD, CaseDetails, CaseRecord, Finding, OpSeconds, Phase
from runner.spec.case import Case
from runner.spec.ranks import GROUP_NAME

_NO_GROUP = "process group has not been initialized"  # Torch says this of a collective outside the op.
_ADVICE = " Only the op may call a collective; a golden reads ranks.NAME instead"


class Rank:
    """Does a worker's tasks as one rank of a group."""

    def __init__(self, options: EngineOptions, seat: Seat, device: Device, set_phase: Callable[[Phase], None]) -> None:
        self._engine = _RankEngine(options, seat, device, set_phase)
        self.environment = self._engine.environment | {"rank": seat.rank}

    def run(self, task: Task) -> RankEnding:
        engine = self._engine
        record = engine.run(replace(task, case=engine.as_this_rank(task.case)))
        engine.device.needs_restart = False  # A rank that ended itself would make the others raise.
        return RankEnding(record, engine.stranded, engine.is_fit)


class _RankEngine(Engine):
    """Extends the engine so that it meets the other ranks before each call of the op and at the end of a case."""

    def __init__(self, options: EngineOptions, seat: Seat, device: Device, set_phase: Callable[[Phase], None]) -> None:
        super().__init__(options, device, set_phase)
        # This holds what the rank has found, if it could not wait for the other ranks.
        self.stranded: RankShare | None = None
        self.is_fit = True  # This says whether every rank can go on to another case.
        self._seat, self._group = seat, ProcessGroup(device, seat.rank, seat.size, seat.folder / "store")
        self._shares: dict[int, RankShare] = {}
        self._case_run: CaseRun | None = None
        self._part: Path | None = None  # This is the rank's part of the case's dump.
        self._is_following = self._has_raised = False
        device.around_call = self._together

    def as_this_rank(self, case: Case) -> Case:
        named = {GROUP_NAME: self._group.name} if case.values.get(GROUP_NAME) == "" else {}
        return replace(case, rank=self._seat.rank, values=case.values | named)

    def set_phase(self, phase: Phase) -> None:
        super().set_phase(phase)
        self._group.open_to_cases(phase == Phase.OP)

    def _run(self, task: Task) -> tuple[CaseRecord, weakref.ref[Inputs] | None]:
        if self.stranded:  # A stranded rank cannot try a variant again, which would need the other ranks.
            shares = {task.case.rank: self.stranded}
            return conclude_ranks(task.case, self.environment, shares, self.options.deny), None
        self._has_raised = False
        record, large = super()._run(task)
        self._case_run = None
        if self.options.dump and not self.stranded:
            self.set_phase(Phase.WAITING)
            own, self._part = self._part, None
            parts = {rank: part for rank, part in enumerate(self._group.from_all(own)) if part}
            if parts and self._seat.rank == 0:
                self.set_phase(Phase.DUMP)
                join_dumps(path := dump_path(self.options.dump, task.case), parts, findings_of(self._shares))
                record["dump"] = str(path)
        return record, large

    def _prepare(self, task: Task) -> CaseRun:
        self._case_run = run = super()._prepare(task)
        # They are drawn now, so that the time and any mistake are not taken for the op's.
        for rank in range(self._seat.size):
            run.inputs.on_rank(rank)
        return run

    @contextlib.contextmanager
    def _together(self, inputs: Inputs, reseed: bool) -> Iterator[None]:
        """Wraps a call of the op, which starts once all the ranks are about to make it."""
        if not self._is_following:
            self._wait_for_turn(inputs, reseed)
            self.set_phase(Phase.OP)
        try:
            yield
        except Exception:
            self._has_raised = True
            raise

    def _wait_for_turn(self, inputs: Inputs | None = None, reseed: bool = True) -> None:
        """Joins in the calls that other ranks want, until its own is due; or, with no `inputs`, until none is left."""
        own = inputs and (_digest(inputs), reseed)
        while True:
            self.set_phase(Phase.WAITING)
            wishes = self._group.from_all(own)
            if len(set(wishes)) == 1:
                return
            leader, orders = next(rank for rank, wish in enumerate(wishes) if wish), None
            if inputs and leader == self._seat.rank:
                of_ranks = map(inputs.on_rank, range(self._seat.size))
                orders = [(each.case, each.seed, each.data, each.constants, reseed) for each in of_ranks]
            case, seed, data, constants, leader_reseeds = self._group.from_one(leader, orders)
            if own == wishes[leader]:
                return
            theirs = Inputs(case, seed, data)
            theirs.constants = constants | ({GROUP_NAME: self._group.name} if GROUP_NAME in constants else {})
            self._follow(theirs, leader_reseeds)

    def _follow(self, inputs: Inputs, reseed: bool) -> None:
        """Makes a call whose results only another rank will read."""
        compile = self._case_run.calls.compile if self._case_run else None
        calls = Calls(inputs, self.device, False, compile, self.set_phase, self.options.imports)
        self._is_following = True
        try:
            calls.again(reseed=reseed)
        except OpRaised:
            if inputs.case.template.raises is None:
                raise
        finally:
            self._is_following = False

    def _conclude(
        self, case: Case, findings: Sequence[Finding], details: CaseDetails, run: CaseRun | None = None
    ) -> CaseRecord:
        """Makes the record of all the ranks. A rank whose op raised does not wait, as the others may be stuck."""
        details = {**describe_case(case, run.inputs.tensors if run else None), **details, "device": self._seat.devices}
        findings = [Finding(status, text + _ADVICE * (_NO_GROUP in text)) for status, text in findings]
        if not self._has_raised or all(finding.status == "pass" for finding in findings):
            try:
                self._wait_for_turn()
                self.is_fit = not any(self._group.from_all(self.device.needs_restart))
                if self.is_fit:
                    self.set_phase(Phase.OP)
                    self._group.check_step()
                self._shares = dict(enumerate(self._group.from_all(RankShare(findings, details))))
                return conclude_ranks(case, self.environment, self._shares, self.options.deny)
            except CaseStopped as stop:
                findings = [*findings, Finding(stop.status, str(stop))]
        self.stranded, self.is_fit = RankShare(findings, details), False
        return conclude_ranks(case, self.environment, {case.rank: self.stranded}, self.options.deny)

    def _time(self, run: CaseRun, slowest: Callable[[float], float] = float) -> OpSeconds:
        try:
            return super()._time(run, self._slowest)
        except CaseStopped:
            self._has_raised = True
            raise

    def _slowest(self, seconds: float) -> float:
        self.set_phase(Phase.WAITING)
        longest = max(self._group.from_all(seconds))
        self.set_phase(Phase.OP)
        return longest

    def _dump(self, run: CaseRun, record: CaseRecord) -> None:
        """Writes this rank's part of the dump.

        The inputs are stored as the first rank that went wrong saw them, and may be those of a further draw.
        """
        if self.stranded:
            return
        wrong = (rank for rank, share in self._shares.items() if share.statuses & BAD)
        inputs = run.inputs.of_all_ranks if next(wrong, 0) == self._seat.rank else {}
        self._part = self._seat.folder / f"part-{self._seat.rank}.npz"
        self._write_dump(self._part, run, record, inputs)


def _digest(inputs: Inputs) -> bytes:
    """Returns a digest that is the same in each rank that is about to make the same call."""
    digest = hashlib.sha256(repr((inputs.seed, inputs.case.variant)).encode())
    for rank in range(inputs.case.ranks):
        for host in inputs.on_rank(rank).tensors.values():
            digest.update(np.ascontiguousarray(host.values.codes).reshape(-1).view(np.uint8).data)
    return digest.digest()
