"""Runs cases on a Dask cluster. This is the client's side."""

import asyncio
import concurrent.futures
import contextlib
import hashlib
import logging
import pickle
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from runner.engine.task import EngineOptions, Task
from runner.errors import RunnerError, Unavailable, describe
from runner.imports import Import
from runner.judge.case import conclude
from runner.results.types import CaseRecord, Environment, Finding
from runner.schedule.dask_worker import Parcel, release, work
from runner.schedule.executor import ExecutorSettings
from runner.schedule.wire import pack
from runner.spec.case import Template
from runner.storage import write_atomically, writing
from runner.text import one_line

_PATIENCE = 60  # A cluster may be silent, or have no worker, for this many seconds.
_BATCH_SECONDS = 2
_CONNECT_SECONDS = 15
_LOGS = ("distributed", "distributed.client")
_CANCELLED = (asyncio.CancelledError, concurrent.futures.CancelledError)


def _pack(value: object, places: Mapping[Path, str], templates: Mapping[Template, int]) -> Parcel:
    """Pickles a value, together with its files.

    `places` has each file or folder that travels, with its path on the other side. `templates` travel apart.
    """

    def name_of(item: object) -> str | int | None:
        if isinstance(item, Path):
            return places.get(item)
        return templates.get(item) if type(item) is Template else None

    files = {
        str(Path(place, file.relative_to(path))): file.read_bytes()
        for path, place in places.items()
        for file in (path.rglob("*") if path.is_dir() else [path])
        if file.is_file() and "__pycache__" not in file.parts
    }
    return pack(value, name_of), files


def _places(folder: str, paths: Iterable[Path | None]) -> dict[Path, str]:
    return {path: f"{folder}/{hashlib.sha256(bytes(path)).hexdigest()[:16]}/{path.name}" for path in paths if path}


def _travelling(module: Import) -> list[Path]:
    if not (module.local and module.path):
        return []
    return [module.path] if module.path.is_dir() else module.files()


def _first_cause(error: BaseException) -> BaseException:
    """Returns the error at the root of a chain, such as the refused connection behind Dask's own errors."""
    cause = error.__cause__ or getattr(error, "real_error", None)
    # The cancelling of a last try is no Exception, and is passed over.
    return _first_cause(cause) if isinstance(cause, Exception) else error


class Cluster:
    """Executes cases by sending them in batches to a Dask scheduler."""

    def __init__(self, settings: ExecutorSettings) -> None:
        try:
            import distributed
        except ImportError:
            raise Unavailable("--cluster needs Dask: install this package with its extra `cluster`") from None
        self.settings, self.dask, self._run = settings, distributed, uuid.uuid4().hex
        self._lost = False
        with contextlib.ExitStack() as stack:
            for log in map(logging.getLogger, _LOGS):  # These logs tell of a lost connection in tracebacks.
                stack.callback(log.setLevel, log.level)
                log.setLevel(logging.CRITICAL + 1)
            try:
                self.client = distributed.Client(settings.cluster, timeout=_CONNECT_SECONDS)
            except Exception as error:
                cause = one_line(describe(_first_cause(error)))
                raise Unavailable(f"--cluster {settings.cluster}: no Dask scheduler answers: {cause}") from None
            self._exit = stack.pop_all()

    def start(self, options: EngineOptions) -> Environment:
        self.options = options
        places = {path: f"imports/{path.name}" for module in options.imports for path in _travelling(module)}
        self._numbers: dict[Template, int] = {}
        self._templates: list[Any] = []  # This has a future of each template's parcel, by the template's number.
        setup = _pack((self.settings, options), places, {})
        with self._talking():
            self._setup = self._send_once(setup)
            (probe,) = self._finished([self._submit([])])
            self.environment: Environment = self._result(probe)[0]
            workers = sum(self._threads().values())
        return {**self.environment, "workers": workers, "cluster": self.settings.cluster}

    def run(self, units: Sequence[list[Task]]) -> Iterator[CaseRecord]:
        with self._talking():
            yield from self._records(units)

    def _records(self, units: Sequence[list[Task]]) -> Iterator[CaseRecord]:
        queue, pace = deque(units), float(_BATCH_SECONDS)
        flying: dict[Any, list[list[Task]]] = {}
        while queue or flying:
            threads = list(self._threads().values()) or [1]
            while queue and len(flying) < 2 * len(threads):
                size = min(_BATCH_SECONDS / pace, len(queue) / (4 * sum(threads)), 256)
                batch = [queue.popleft() for _ in range(min(max(int(size), 1) * max(threads), len(queue)))]
                flying[self._submit(batch)] = batch
            for future in self._finished(list(flying)):
                batch = flying.pop(future)
                if not isinstance(future.exception(), self.dask.KilledWorker):
                    _, records, dumps = self._result(future)
                    pace = max(sum(record["seconds"] for record in records) / len(records), 1e-4)
                    yield from (self._with_dump(record, dumps) for record in records)
                elif len(batch) > 1:
                    flying |= {self._submit([unit]): [unit] for unit in batch}
                else:
                    crash = [Finding("crash", "each Dask worker that was given this case died")]
                    for task in batch[0]:
                        yield conclude(task.case, self.environment, crash, {"seconds": 0}, deny=self.options.deny)

    def newly_loaded(self) -> list[Path]:
        return []  # What a worker loads lies on another machine.

    def close(self) -> None:
        with self._exit:
            with contextlib.suppress(Exception):  # If this fails, the pools close themselves.
                if self.client.status == "running" and not self._lost:
                    releases = [
                        self.client.submit(release, self._run, workers=[worker], allow_other_workers=True, pure=False)
                        for worker in self._threads()
                    ]
                    self.dask.wait(releases, timeout=5)
            with contextlib.suppress(OSError, self.dask.TimeoutError):
                self.client.close(timeout=5)

    @contextlib.contextmanager
    def _talking(self) -> Iterator[None]:
        """Turns the many errors by which Dask tells of a scheduler that has gone into one clear error."""
        try:
            yield
        except RunnerError:
            raise
        except (Exception, asyncio.CancelledError) as error:
            from distributed.comm.core import CommClosedError

            of_dask = (*_CANCELLED, ConnectionError, CommClosedError, self.dask.TimeoutError)
            if self.client.status == "running" and not isinstance(error, of_dask):
                raise
            raise self._gone() from None

    def _gone(self) -> Unavailable:
        self._lost = True
        return Unavailable(
            f"--cluster {self.settings.cluster}: the Dask scheduler has stopped or no longer answers; "
            "with --results, --resume goes on from here"
        )

    def _threads(self) -> dict[str, int]:
        """Returns each worker's number of threads. Asking is also how a scheduler that has fallen silent is noticed."""
        try:
            threads: dict[str, int] = self.client.nthreads(callback_timeout=_PATIENCE)
        except OSError:
            raise self._gone() from None
        return threads

    def _send_once(self, parcel: Parcel) -> Any:
        """Sends a parcel as a task of its own, which reaches each worker once and is redone if its holder is lost."""
        return self.client.submit(pickle.loads, pickle.dumps(parcel), pure=False)

    def _submit(self, batch: list[list[Task]]) -> Any:
        tasks = [task for unit in batch for task in unit]
        templates = {}
        for template in dict.fromkeys(task.case.template for task in tasks):
            if template not in self._numbers:
                self._numbers[template] = len(self._templates)
                self._templates.append(self._send_once(_pack(template, _places("files", template.files), {})))
            templates[self._numbers[template]] = self._templates[self._numbers[template]]
        places = _places("data", {path for task in tasks for path in (task.inputs, task.baseline)})
        parcel = _pack(batch, places, self._numbers)
        return self.client.submit(work, self._run, self._setup, templates, parcel, pure=False)

    def _finished(self, futures: list[Any]) -> list[Any]:
        staffed = time.monotonic()
        while not (done := [future for future in futures if future.done()]):
            try:
                self.dask.wait(futures, timeout=1, return_when="FIRST_COMPLETED")
            except self.dask.TimeoutError:
                if self._threads():
                    staffed = time.monotonic()
                if time.monotonic() - staffed > _PATIENCE:
                    raise Unavailable(f"--cluster {self.settings.cluster}: no worker for {_PATIENCE} s") from None
        return done

    def _result(self, future: Any) -> Any:
        try:
            return future.result()
        except (RunnerError, *_CANCELLED):
            raise
        except Exception as error:
            advice = "each worker needs this version of runner, and torch"
            raise Unavailable(f"--cluster {self.settings.cluster}: {describe(error, 400)}; {advice}") from None

    def _with_dump(self, record: CaseRecord, dumps: dict[str, bytes]) -> CaseRecord:
        if "dump" in record and self.options.dump:
            path = self.options.dump / Path(record["dump"]).name
            with writing(path), write_atomically(path) as stream:
                stream.write(dumps[path.name])
            record["dump"] = str(path)
        return record
