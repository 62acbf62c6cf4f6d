"""Supervises worker processes, so that a crash or a hang costs one case."""

import contextlib
import fcntl
import itertools
import os
import select
import signal
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing import Pipe
from typing import Any

from runner.engine.task import EngineOptions, Task
from runner.errors import RunnerError, Unavailable
from runner.judge.case import Record, record_of
from runner.schedule.executor import DEFAULT_TIMEOUT, ExecutorSettings
from runner.schedule.forkserver import ForkServer, kill_group, tail_of
from runner.schedule.heartbeat import Heartbeat

_BATCH_SECONDS, _BATCH_UNITS = 0.05, 64
_FAILED_STARTS = 3  # in a row, after which a device is given up
_TIMED_PHASES = ("op", "golden", "baseline")  # the others are the runner's own work, and get the default at least


class _Worker:
    def __init__(self, forkserver: ForkServer, name: int, device: int) -> None:
        self.name, self.device = name, device
        self.pid = 0
        self.environment: dict[str, Any] = {}  # empty until it is ready
        self.units: deque[list[Task]] = deque()  # sent to it and not finished
        self.done = 0  # of the first unit's tasks
        self.used = False
        self.pace = _BATCH_SECONDS  # what its last case took
        self.channel, theirs = Pipe()
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        fcntl.fcntl(self.log, fcntl.F_SETFL, os.O_APPEND)
        with theirs, tempfile.TemporaryFile() as shared:
            self.heartbeat = Heartbeat(shared.fileno())
            self.heartbeat.set_phase("start")
            forkserver.fork(name, [theirs.fileno(), self.log.fileno(), shared.fileno()])

    def send(self, message: Any) -> None:
        with contextlib.suppress(OSError):  # its death will be reported
            self.channel.send(message)

    def close(self) -> None:
        for end in (self.channel, self.log, self.heartbeat):
            end.close()


class Pool:
    def __init__(self, settings: ExecutorSettings) -> None:
        self.settings = settings
        self._forkserver = ForkServer()
        self._names = itertools.count()
        self._workers: dict[int, _Worker] = {}
        self._devices: list[str] = []
        self._failed_starts: Counter[int] = Counter()
        self._refusal: RunnerError | None = None
        self._queue: deque[list[Task]] = deque()
        self._interrupted: set[tuple[str, str]] = set()  # the cases of a sequence that come after a crash in it

    def start(self, options: EngineOptions) -> dict[str, Any]:
        self.options = options
        first = self._spawn(0)
        while not first.environment:
            list(self._step())
            if self._refusal:
                raise self._refusal
        kind, _, _ = self._devices[0].partition(":")
        indices = ",".join(device.partition(":")[2] for device in self._devices)
        return first.environment | {
            "device": f"{kind}:{indices}".rstrip(":"),
            "workers": self.settings.workers(self._devices),
        }

    def run(self, units: Sequence[list[Task]]) -> Iterator[Record]:
        self._queue += units
        if self._devices == ["cpu"] and any(unit[0].case.mode == "compile" for unit in units):
            self._forkserver.preload("torch._dynamo")
        while self._queue or any(worker.units for worker in self._workers.values()):
            self._deal()
            for record in self._step():
                if (record["file"], record["id"]) in self._interrupted:
                    text = "an earlier case of this sequence ended its process, so this one ran in a new process"
                    record["warnings"].append({"code": "sequence-broken", "message": text})
                yield record

    def close(self) -> None:
        self._forkserver.close()
        for worker in self._workers.values():
            worker.close()

    def _spawn(self, device: int) -> _Worker:
        worker = _Worker(self._forkserver, next(self._names), device)
        self._workers[worker.name] = worker
        worker.send((self.settings, self.options, self._devices, device))
        return worker

    def _deal(self) -> None:
        most = self.settings.workers(self._devices)
        for worker in [worker for worker in self._workers.values() if worker.environment and not worker.units]:
            if self._queue and self._queue[0][0].case.template.sequence and worker.used:
                self._dismiss(worker)  # a sequence starts with empty caches
            elif self._queue:
                template = self._queue[0][0].case.template
                size = min(_BATCH_SECONDS / max(worker.pace, 1e-6), len(self._queue) / (2 * most), _BATCH_UNITS)
                worker.units.append(self._queue.popleft())
                while len(worker.units) < size and self._queue and not self._queue[0][0].case.template.sequence:
                    if template is not self._queue[0][0].case.template and len(worker.units) >= 8:
                        break  # the pace of one template says little about the next
                    worker.units.append(self._queue.popleft())
                worker.used = True
                worker.heartbeat.set_phase("between cases")
                worker.send(list(worker.units))
        usable = [index for index in range(len(self._devices)) if self._failed_starts[index] < _FAILED_STARTS]
        if not usable and not self._workers:
            raise Unavailable(f"no worker can be started any more: {self._refusal}")
        most = most * len(usable) // len(self._devices)
        while len(self._workers) < most and sum(not one.environment for one in self._workers.values()) < len(
            self._queue
        ):
            load = Counter(worker.device for worker in self._workers.values())
            self._spawn(min(usable, key=load.__getitem__))

    def _step(self) -> Iterator[Record]:
        """Waits a moment for news, and acts on it."""
        poll = select.poll()
        listening = {worker.channel.fileno(): worker for worker in self._workers.values() if not worker.channel.closed}
        for descriptor in (*listening, self._forkserver.socket.fileno()):
            poll.register(descriptor, select.POLLIN)
        ready = [descriptor for descriptor, _ in poll.poll(100)]
        for worker in [listening[descriptor] for descriptor in ready if descriptor in listening]:
            yield from self._hear(worker)
        if self._forkserver.socket.fileno() in ready:
            event, name, number = self._forkserver.receive()
            if (named := self._workers.get(name)) and event == "born":
                named.pid = number
            elif named:
                while name in self._workers and not named.channel.closed and named.channel.poll():
                    yield from self._hear(named)
                if name in self._workers:
                    yield from self._lose(named, "crash", *_death(number))
        for worker in list(self._workers.values()):
            if worker.units or not worker.environment:
                yield from self._check_clock(worker)

    def _hear(self, worker: _Worker) -> Iterator[Record]:
        try:
            kind, *body = worker.channel.recv()
        except Exception:  # it has died, or a kernel has written into its channel
            worker.channel.close()
            return
        if kind == "ready":
            self._devices, worker.environment = body
            self._failed_starts[worker.device] = 0
        elif kind == "refused" and worker.environment:
            raise body[0]
        elif kind == "refused":
            self._failed_to_start(worker, body[0])
        else:
            record, is_last = body
            worker.pace, worker.done = record["seconds"], worker.done + 1
            if worker.done == len(worker.units[0]):
                worker.units.popleft()
                worker.done = 0
            if is_last:
                self._dismiss(worker)
            yield record

    def _check_clock(self, worker: _Worker) -> Iterator[Record]:
        phase, seconds = worker.heartbeat.read()
        limit = (worker.units and worker.units[0][worker.done].case.template.timeout) or self.settings.timeout
        limit = limit if phase in _TIMED_PHASES else max(limit, DEFAULT_TIMEOUT)
        if seconds > limit and (worker.channel.closed or not worker.channel.poll()):
            if worker.pid:
                with contextlib.suppress(OSError):
                    os.kill(worker.pid, signal.SIGUSR1)  # it prints where it stands
                time.sleep(0.05)
            yield from self._lose(worker, "timeout", f"did not answer within {limit:g} s", None, phase)

    def _lose(self, worker: _Worker, status: str, what: str, name: str | None, phase: str = "") -> Iterator[Record]:
        phase, seconds = phase or worker.heartbeat.read()[0], worker.heartbeat.read()[1]
        log = tail_of(worker.log.fileno())
        if not worker.environment:
            self._failed_to_start(
                worker, Unavailable(f"a worker {what} while it loaded the device and the imports\n{log}")
            )
            return
        unit = worker.units.popleft()[worker.done :] if worker.units else []
        self._dismiss(worker)
        if not unit:
            return
        task, rest = unit[0], unit[1:]
        self._interrupted.update(later.case.key for later in rest)
        self._queue.extendleft([rest] if rest else [])
        more = {"phase": phase, "log": log, "seconds": round(seconds, 6), **({"signal": name} if name else {})}
        where = f"in the {phase}" if phase in _TIMED_PHASES else f"in the runner's own work ({phase})"
        record = task.lost or record_of(task.case, worker.environment, status, f"the worker {what} {where}", **more)
        if self.options.dump and not task.lost and phase != "inputs":
            self._queue.appendleft([replace(task, lost=record)])
        else:
            yield record

    def _failed_to_start(self, worker: _Worker, error: RunnerError) -> None:
        self._refusal = error
        self._failed_starts[worker.device] += 1
        self._dismiss(worker)

    def _dismiss(self, worker: _Worker) -> None:
        """What it has not started goes back to the queue."""
        del self._workers[worker.name]
        self._queue.extendleft(reversed(worker.units))
        if worker.pid:
            kill_group(worker.pid)
        worker.close()


def _death(code: int) -> tuple[str, str | None]:
    if code >= 0:
        return f"exited with code {code}", None
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
    hint = ", which is how the system ends a process when memory runs out," if name == "SIGKILL" else ""
    return f"was killed by {name}{hint}", name
