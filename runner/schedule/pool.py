"""Supervises worker processes, so that a crash or a hang costs one task.

A unit is a list of tasks that must run in order in one process; most hold one. Workers take units in batches that last
about a tenth of a second. When a worker dies or overruns, the task that it was on is reported as a Loss, and the
rest of its batch goes back to the queue.
"""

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
from dataclasses import dataclass
from multiprocessing import Pipe
from pathlib import Path
from typing import Generic, Literal

from runner import machine
from runner.engine.task import Task
from runner.errors import RunnerError, Unavailable
from runner.results.types import Environment, Phase
from runner.schedule.executor import DEFAULT_TIMEOUT, ExecutorSettings
from runner.schedule.forkserver import ForkServer, kill_group, new_fork_server
from runner.schedule.heartbeat import Heartbeat, tail_of
from runner.schedule.job import Job, Result
from runner.schedule.wire import pack
from runner.spec.case import Case, Template

_BATCH_SECONDS, _BATCH_UNITS = 0.1, 64
_DOZE = 0.8  # The supervisor sleeps for this share of the time that the shortest batch is expected to go on.
_FAILED_STARTS = 3  # A device is given up after this many in a row.
# The other phases are the runner's own work, and get at least the default timeout.
TIMED_PHASES = (Phase.OP, Phase.GOLDEN, Phase.BASELINE)


@dataclass(frozen=True)
class Loss:
    """Says how a task cost its worker."""

    status: Literal["crash", "timeout"]
    what: str  # This is what the worker did, such as "was killed by SIGSEGV".
    phase: str
    seconds: float
    signal: str | None = None
    who: str = "the worker"


@dataclass(frozen=True)
class Finished(Generic[Result]):
    """Holds a task that has ended, with its result or its loss."""

    task: Task
    result: Result | Loss
    log: str  # This is the end of what it printed.
    environment: Environment
    restarted: bool = False  # It belongs to a sequence whose process was lost before it.


class Worker:
    """This is the supervisor's end of one worker."""

    def __init__(self, forkserver: ForkServer, name: int, device: int) -> None:
        self.name, self.device = name, device
        self.pid = 0
        self.environment: Environment = {}  # This is empty until the worker is ready.
        self.units: deque[list[Task]] = deque()  # These were sent to it and are not finished.
        self.done = 0  # It has done this many of the first unit's tasks.
        self.used = False
        self._templates: dict[Template, int] = {}  # It holds these templates, numbered as they were sent.
        self.pace = _BATCH_SECONDS  # Its last case took this many seconds.
        self.channel, theirs = Pipe()
        self._news = select.poll()
        self._news.register(self.channel, select.POLLIN)
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        fcntl.fcntl(self.log, fcntl.F_SETFL, os.O_APPEND)
        with theirs, tempfile.TemporaryFile() as shared:
            self.heartbeat = Heartbeat(shared.fileno())
            self.heartbeat.set_phase(Phase.START)
            forkserver.fork(name, [theirs.fileno(), self.log.fileno(), shared.fileno()])

    def has_spoken(self) -> bool:
        return not self.channel.closed and bool(self._news.poll(0))

    def send(self, message: object) -> None:
        with contextlib.suppress(OSError):  # The fork server will report its death.
            self.channel.send(message)

    def send_units(self) -> None:
        """Sends the worker its units. A template may be large and shared by thousands of cases, so it is sent once."""
        held = len(self._templates)

        def number(item: object) -> int | None:
            return self._templates.setdefault(item, len(self._templates)) if type(item) is Template else None

        packed = pack(list(self.units), number)
        self.send((list(itertools.islice(self._templates, held, None)), packed))

    def close(self) -> None:
        for end in (self.channel, self.log, self.heartbeat):
            end.close()


class Pool(Generic[Result]):
    """Supervises the workers for one job. Make it early, as its fork server imports torch in the background."""

    def __init__(self, settings: ExecutorSettings, forkserver: ForkServer | None = None) -> None:
        self.settings = settings
        self.loaded: set[Path] = set()  # The imports have brought these modules and libraries into some worker.
        self._forkserver = forkserver or new_fork_server()
        self._names = itertools.count()
        self._workers: dict[int, Worker] = {}
        self._devices: list[str] = []
        self._failed_starts: Counter[int] = Counter()
        self._refusal: RunnerError | None = None
        self._queue: deque[list[Task]] = deque()
        self._interrupted: set[tuple[str, str]] = set()  # These cases of a sequence come after a crash in it.

    def start(self, job: Job[Result]) -> Environment:
        """Finds the devices and loads the imports."""
        self.job = job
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

    def run(self, units: Sequence[list[Task]]) -> Iterator[Finished[Result]]:
        self._queue += units
        if self._devices == ["cpu"] and any(unit[0].case.mode == "compile" for unit in units):
            self._forkserver.preload("torch._dynamo")
        while self._queue or any(worker.units for worker in self._workers.values()):
            self._deal()
            self._share_cores()
            self._doze()
            yield from self._step()

    def run_next(self, task: Task) -> None:
        """Puts one more task at the head of the queue, while `run` is being read."""
        self._queue.appendleft([task])

    def close(self) -> None:
        self._forkserver.close()
        for worker in self._workers.values():
            worker.close()

    def _spawn(self, device: int) -> Worker:
        worker = Worker(self._forkserver, next(self._names), device)
        self._workers[worker.name] = worker
        worker.send((self.settings, self.job, self._devices, device))
        return worker

    def _deal(self) -> None:
        most = self.settings.workers(self._devices)
        for worker in [worker for worker in self._workers.values() if worker.environment and not worker.units]:
            if self._queue and _starts_afresh(self._queue[0]) and worker.used:
                self._dismiss(worker)
            elif self._queue:
                template = self._queue[0][0].case.template
                size = min(_BATCH_SECONDS / max(worker.pace, 1e-6), len(self._queue) / (2 * most), _BATCH_UNITS)
                worker.units.append(self._queue.popleft())
                while len(worker.units) < size and self._queue and not _starts_afresh(self._queue[0]):
                    if template is not self._queue[0][0].case.template and len(worker.units) >= 8:
                        break  # The pace of one template says little about the next.
                    worker.units.append(self._queue.popleft())
                worker.used = True
                worker.heartbeat.set_phase(Phase.BETWEEN_CASES)
                worker.send_units()
        usable = [index for index in range(len(self._devices)) if self._failed_starts[index] < _FAILED_STARTS]
        if not usable and not self._workers:
            raise Unavailable(f"no worker can be started any more: {self._refusal}")
        most = most * len(usable) // len(self._devices)
        starting = sum(not worker.environment for worker in self._workers.values())
        for _ in range(min(most - len(self._workers), len(self._queue) - starting)):
            load = Counter(worker.device for worker in self._workers.values())
            self._spawn(min(usable, key=load.__getitem__))

    def _share_cores(self) -> None:
        """Gives the cores of idle workers to the busy ones."""
        busy = sum(bool(worker.units or (self._queue and not worker.environment)) for worker in self._workers.values())
        for worker in self._workers.values():
            worker.heartbeat.cores = machine.cores() // max(busy, 1)

    def _doze(self) -> None:
        """Sleeps while results gather, since waking for each quick case would take a core from a worker."""
        left = [worker.pace * (len(worker.units) - 1) for worker in self._workers.values()]
        if (seconds := min(min(left, default=0) * _DOZE, _BATCH_SECONDS)) > 0:
            time.sleep(seconds)

    def _step(self) -> Iterator[Finished[Result]]:
        """Waits a moment for news, and acts on it."""
        poll = select.poll()
        listening = {worker.channel.fileno(): worker for worker in self._workers.values() if not worker.channel.closed}
        for descriptor in (*listening, self._forkserver.socket.fileno()):
            poll.register(descriptor, select.POLLIN)
        ready = [descriptor for descriptor, _ in poll.poll(100)]
        for worker in [listening[descriptor] for descriptor in ready if descriptor in listening]:
            yield from self._hear_all(worker)
        if self._forkserver.socket.fileno() in ready:
            event, name, number = self._forkserver.receive()
            if (named := self._workers.get(name)) and event == "born":
                named.pid = number
            elif named:
                yield from self._hear_all(named)
                if name in self._workers:
                    yield from self._lose(named, _crash(number, *named.heartbeat.read()))
        for worker in list(self._workers.values()):
            if worker.units or not worker.environment:
                yield from self._check_clock(worker)

    def _hear_all(self, worker: Worker) -> Iterator[Finished[Result]]:
        while worker.name in self._workers and worker.has_spoken():
            yield from self._hear(worker)

    def _hear(self, worker: Worker) -> Iterator[Finished[Result]]:
        try:
            kind, *body = worker.channel.recv()
        except Exception:  # The worker has died, or a kernel has written into its channel.
            worker.channel.close()
            return
        if kind == "ready":
            loaded, self._devices, worker.environment = body
            self.loaded.update(loaded)
            self._failed_starts[worker.device] = 0
        elif kind == "refused" and worker.environment:
            raise body[0]
        elif kind == "refused":
            self._failed_to_start(worker, body[0])
        else:
            loaded, result, log, worker.pace, is_last = body
            self.loaded.update(loaded)
            task = worker.units[0][worker.done]
            worker.done += 1
            if worker.done == len(worker.units[0]):
                worker.units.popleft()
                worker.done = 0
            if is_last:
                self._dismiss(worker)
            yield Finished(task, result, log, worker.environment, task.case.key in self._interrupted)

    def _limit(self, worker: Worker, phase: str) -> float:
        limit = (worker.units and worker.units[0][worker.done].case.template.timeout) or self.settings.timeout
        return limit if phase in TIMED_PHASES else max(limit, DEFAULT_TIMEOUT)

    def _check_clock(self, worker: Worker) -> Iterator[Finished[Result]]:
        phase, seconds = worker.heartbeat.read()
        limit = self._limit(worker, phase)
        if seconds > limit and not worker.has_spoken():
            if worker.pid:
                with contextlib.suppress(OSError):
                    os.kill(worker.pid, signal.SIGUSR1)  # The worker prints where it stands.
                time.sleep(0.05)
            yield from self._lose(worker, Loss("timeout", f"did not answer within {limit:g} s", phase, seconds))

    def _lose(self, worker: Worker, loss: Loss) -> Iterator[Finished[Result]]:
        log = tail_of(worker.log.fileno())
        if not worker.environment:
            said = f"a worker {loss.what} while it loaded the device and the imports\n{log}"
            self._failed_to_start(worker, Unavailable(said))
            return
        unit = worker.units.popleft()[worker.done :] if worker.units else []
        self._dismiss(worker)
        if not unit:
            return
        task, *rest = unit
        if rest:
            self._interrupted.update(later.case.key for later in rest)
            self._queue.appendleft(rest)
        yield Finished(task, loss, log, worker.environment, task.case.key in self._interrupted)

    def _failed_to_start(self, worker: Worker, error: RunnerError) -> None:
        self._refusal = error
        self._failed_starts[worker.device] += 1
        self._dismiss(worker)

    def _dismiss(self, worker: Worker) -> None:
        """Ends a worker, and puts what it has not started back in the queue."""
        del self._workers[worker.name]
        self._queue.extendleft(reversed(worker.units))
        if worker.pid:
            kill_group(worker.pid)
        worker.close()


def _starts_afresh(unit: list[Task]) -> bool:
    """Says whether a unit needs a process with empty caches."""
    return unit[0].case.template.sequence or unit[0].alone


def _crash(code: int, phase: str, seconds: float) -> Loss:
    if code >= 0:
        return Loss("crash", f"exited with code {code}", phase, seconds)
    name = signal.Signals(-code).name if -code in list(signal.Signals) else f"signal {-code}"
    hint = ", which is how the system ends a process when memory runs out," if name == "SIGKILL" else ""
    return Loss("crash", f"was killed by {name}{hint}", phase, seconds, name)


def run_each(pool: Pool[Result], cases: Sequence[Case]) -> list[Result | Loss]:
    """Returns a started pool's result for each case, in the cases' order, and shows a progress bar on a terminal."""
    from tqdm import tqdm

    finished = tqdm(
        pool.run([[Task(case)] for case in cases]), total=len(cases), unit="case", leave=False, disable=None, delay=1
    )
    results = {ended.task.case: ended.result for ended in finished}
    return [results[case] for case in cases]
