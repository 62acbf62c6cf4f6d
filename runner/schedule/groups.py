"""Supervises the ranks of a case: workers that all do the same task, and that are kept or ended together."""

import contextlib
import functools
import os
import re
import signal
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from runner import machine
from runner.engine.task import EngineOptions, RankEnding, Seat, Task
from runner.judge.case import conclude
from runner.judge.ranks import conclude_ranks
from runner.results.types import BAD, CaseRecord, Environment, Finding, Phase
from runner.schedule.heartbeat import tail_of
from runner.schedule.job import Handler, Job, SetPhase
from runner.schedule.pool import Finished, Loss, Pool, Worker
from runner.spec.case import Case
from runner.spec.conditions import reason_to_skip
from runner.spec.ranks import ranks_in_words

if TYPE_CHECKING:
    from runner.devices.base import Device

_GRACE = 0.5  # After one rank's op has raised, the others have this many seconds to say how theirs ended.
_IN_A_COLLECTIVE = re.compile(r'most recent call first\):\n\s*File "[^"\n]*/torch/distributed/')


class PoolWithRanks(Pool[CaseRecord]):
    """Runs the cases that have ranks after the others, one at a time, so that they have the devices to themselves."""

    options: EngineOptions
    environment: Environment
    _group: "_Group | None" = None

    def run(self, units: Sequence[list[Task]]) -> Iterator[Finished[CaseRecord]]:
        self._ranked = deque(sorted(filter(_needs_ranks, units), key=lambda unit: unit[0].case.ranks))
        yield from super().run([unit for unit in units if not _needs_ranks(unit)])
        while self._ranked:
            yield from self._run_on_ranks(self._ranked.popleft())
            yield from super().run([])

    def run_next(self, task: Task) -> None:
        if _needs_ranks([task]):
            self._ranked.appendleft([task])
        else:
            super().run_next(task)

    def close(self) -> None:
        self._end_group()
        super().close()

    def _run_on_ranks(self, unit: list[Task]) -> Iterator[Finished[CaseRecord]]:
        if unit[0].case.template.sequence or unit[0].alone:
            self._end_group()
        restarted = False
        for task in unit:
            size = task.case.ranks
            environment = self.environment | {"device": _together(self._devices[:size])}
            if reason := self._reason_to_skip(task.case):
                record = conclude(task.case, environment, [Finding("skip", reason)], {}, deny=self.options.deny)
                yield Finished(task, record, "", environment)
                continue
            for worker in list(self._workers.values()):
                self._dismiss(worker)
            if self._group and not self._group.can_serve(size):
                self._end_group()
            self._group = self._group or _Group(self, size, environment)
            finished = replace(self._group.run_case(task), restarted=restarted)
            result, is_stranded = finished.result, self._group.is_stranded
            if not self._group.is_fit:
                self._end_group()
                restarted |= is_stranded or isinstance(result, Loss)
            if (
                is_stranded
                and self.options.dump
                and not task.alone
                and not isinstance(result, Loss)
                and result["status"] in BAD
            ):
                # That task only stores the case's inputs.
                self.run_next(replace(task, lost={**result, "log": finished.log}))
            else:
                yield finished

    def _reason_to_skip(self, case: Case) -> str | None:
        with contextlib.suppress(Exception):  # The ranks will report a `when` that raises.
            if reason := reason_to_skip(case, self.environment):
                return reason
        if self._devices == ["cpu"] or case.ranks <= len(self._devices):
            return None
        kind = self._devices[0].partition(":")[0]
        return f"needs {case.ranks} devices, and this run has {len(self._devices)}; --device {kind}:all takes them all"

    def _end_group(self) -> None:
        if self._group:
            self._group.close()
            self._group = None


def _needs_ranks(unit: list[Task]) -> bool:
    return bool(unit[0].case.ranks) and not unit[0].lost


def _is_busy(worker: Worker) -> bool:
    return bool(worker.units)


def _together(devices: Sequence[str]) -> str:
    """Names the devices as --device does, such as npu:0,1."""
    return ",".join([devices[0], *(device.partition(":")[2] for device in devices[1:])])


def _rank(options: EngineOptions, seat: Seat, device: "Device", set_phase: SetPhase) -> Handler[RankEnding]:
    from runner.engine.rank import Rank

    return Rank(options, seat, device, set_phase)


class _Group(Pool[RankEnding]):
    """Supervises the workers of one process group. They come from the fork server of a pool that has none meanwhile."""

    def __init__(self, pool: PoolWithRanks, size: int, environment: Environment) -> None:
        super().__init__(pool.settings, pool._forkserver)
        self._names, self._devices, self.loaded = pool._names, pool._devices, pool.loaded
        self.options, self.environment = pool.options, environment
        self.is_fit = True  # This says whether the group can go on to another case.
        self.is_stranded = False  # This says whether a rank left the last case without waiting for the others.
        self._folder = tempfile.TemporaryDirectory(prefix="runner-")
        self._ranks: list[Worker] = []
        if self._devices == ["cpu"]:  # Each rank would otherwise import it for itself, to trace its first golden.
            self._forkserver.preload("torch._dynamo")
        for rank in range(size):
            seat = Seat(rank, size, Path(self._folder.name), environment["device"])
            self.job = Job(functools.partial(_rank, self.options, seat), self.options.imports)
            self._ranks.append(self._spawn(rank % len(self._devices)))
            self._ranks[-1].heartbeat.cores = machine.cores() // size

    def can_serve(self, size: int) -> bool:
        """Says whether the group has this size and is alive. An idle rank says nothing, unless it has died."""
        return len(self._ranks) == size and not any(worker.has_spoken() for worker in self._ranks)

    def run_case(self, task: Task) -> Finished[CaseRecord]:
        self.is_fit = False
        while not all(worker.environment for worker in self._ranks):
            list(self._step())
            if lost := [rank for rank, worker in enumerate(self._ranks) if worker.name not in self._workers]:
                finding = Finding("error", f"{ranks_in_words(lost)} could not start: {self._refusal}")
                return Finished(task, conclude(task.case, self.environment, [finding], {}), "", self.environment)
        for worker in self._ranks:
            worker.units.append([task])
            worker.heartbeat.set_phase(Phase.BETWEEN_CASES)
            worker.send_units()
        endings: dict[int, RankEnding] = {}
        logs: dict[int, str] = {}
        patience = float("inf")
        while len(endings) < len(self._ranks) and (time.monotonic() < patience or self._is_dying()):
            for finished in self._step():
                rank, result = finished.environment["rank"], finished.result
                if isinstance(result, Loss):
                    loss = replace(result, who=f"rank {rank}") if result.status == "crash" else result
                    return Finished(task, loss, finished.log, self.environment)
                endings[rank], logs[rank] = result, finished.log
                patience = min(patience, time.monotonic() + _GRACE) if result.stranded else patience
        stranded = {rank: ending.stranded for rank, ending in endings.items() if ending.stranded}
        self.is_fit, self.is_stranded = all(ending.is_fit for ending in endings.values()), bool(stranded)
        deny = self.options.deny
        record = conclude_ranks(task.case, self.environment, stranded, deny) if stranded else endings[0].record
        log = "\n".join(f"rank {rank}: {line}" for rank in sorted(logs) for line in logs[rank].splitlines())
        return Finished(task, record, log, self.environment)

    def close(self) -> None:
        for worker in list(self._workers.values()):
            self._dismiss(worker)
        self._folder.cleanup()

    def _is_dying(self) -> bool:
        """Says whether a rank has hung up, so that the fork server is about to say how it ended."""
        return any(worker.channel.closed for worker in self._ranks)

    def _check_clock(self, worker: Worker) -> Iterator[Finished[RankEnding]]:
        """Ends a case in which a rank is late.

        A rank that waits for the others is never late. Of those that are, one outside a collective is to blame.
        """
        if not worker.environment:
            yield from super()._check_clock(worker)
            return
        phase, seconds = worker.heartbeat.read()
        alike = [other for other in self._ranks if other.units and other.heartbeat.read()[0] == phase]
        limit = self._limit(worker, phase)
        if (
            seconds <= limit
            or worker.has_spoken()
            or (phase == Phase.WAITING and len(alike) < sum(map(_is_busy, self._ranks)))
        ):
            return
        for other in alike:
            with contextlib.suppress(OSError):
                os.kill(other.pid, signal.SIGUSR1)  # The worker prints where it stands.
        time.sleep(0.2)
        outside = [other for other in alike if not _IN_A_COLLECTIVE.search(tail_of(other.log.fileno()))]
        late = outside or alike or [worker]
        who = ranks_in_words([self._ranks.index(other) for other in late])
        returned = [rank for rank, other in enumerate(self._ranks) if other not in alike]
        if returned and phase == Phase.OP and not outside:
            who += f", in a collective that {ranks_in_words(returned)} did not join,"
        yield from self._lose(late[0], Loss("timeout", f"did not answer within {limit:g} s", phase, seconds, who=who))
