"""Runs cases on a Dask cluster. Each of its workers drives a local pool, so that a crash means the same everywhere."""

import hashlib
import pickle
import shutil
import tempfile
import threading
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.engine.task import EngineOptions, Task
from runner.errors import RunnerError, Unavailable, describe
from runner.imports import Import
from runner.judge.case import conclude
from runner.results.types import CaseRecord, Environment, Finding
from runner.schedule.executor import ExecutorSettings
from runner.schedule.local import Local
from runner.schedule.wire import pack, unpack
from runner.spec.case import Template
from runner.storage import write_atomically, writing

_PATIENCE = 60  # seconds for which a cluster may have no worker, and for which an idle pool is kept
_BATCH_SECONDS = 2

Parcel = tuple[bytes, dict[str, bytes]]  # a pickle, and the files that it names


def _pack(value: Any, places: Mapping[Path, str], templates: Mapping[Template, int]) -> Parcel:
    """`places` has each file or folder that travels, with its path on the other side; `templates` travel apart."""

    def name_of(item: Any) -> str | int | None:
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


class _WorkerPool:
    """A run's pool on one Dask worker. It closes itself when idle, in case the client is gone."""

    lock = threading.Lock()
    open: dict[str, "_WorkerPool"] = {}  # noqa: RUF012

    def __init__(self, setup: Parcel) -> None:
        from distributed import get_worker

        self.folder = Path(tempfile.mkdtemp(prefix="runner-"))
        self.templates: dict[int, Template] = {}
        settings, options = self.unpack(setup)
        jobs = settings.jobs or (get_worker().state.nthreads if settings.devices.kind in ("cpu", None) else None)
        self.pool = Local(replace(settings, jobs=jobs))
        self.last_used = time.monotonic()
        try:
            self.environment = self.pool.start(replace(options, dump=options.dump and self.folder / "dumps"))
        except BaseException:
            self.close()
            raise

    def unpack(self, parcel: Parcel) -> Any:
        for place, data in parcel[1].items():
            with write_atomically(self.folder / place) as stream:
                stream.write(data)
        return unpack(parcel[0], lambda name: self.templates[name] if isinstance(name, int) else self.folder / name)

    def close(self) -> None:
        self.pool.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def _release(run: str, idle: float = 0) -> None:
    with _WorkerPool.lock:
        if run in _WorkerPool.open and time.monotonic() - _WorkerPool.open[run].last_used >= idle:
            _WorkerPool.open.pop(run).close()


def _work(
    run: str, setup: Parcel, templates: dict[int, Parcel], batch: Parcel
) -> tuple[Environment, list[CaseRecord], dict[str, bytes]]:
    with _WorkerPool.lock:
        local = _WorkerPool.open[run] = _WorkerPool.open.get(run) or _WorkerPool(setup)
        try:
            for number in templates.keys() - local.templates.keys():
                local.templates[number] = local.unpack(templates[number])
            records = list(local.pool.run(local.unpack(batch)))
        finally:
            local.last_used = time.monotonic()
            timer = threading.Timer(_PATIENCE + 1, _release, (run, _PATIENCE))
            timer.daemon = True
            timer.start()
        dumps = {path.name: path.read_bytes() for path in local.folder.glob("dumps/*")}
        for name in ("dumps", "data"):
            shutil.rmtree(local.folder / name, ignore_errors=True)
        return local.environment, records, dumps


class Cluster:
    """The executor that sends batches of cases to a Dask scheduler."""

    def __init__(self, settings: ExecutorSettings) -> None:
        try:
            import distributed
        except ImportError:
            raise Unavailable("--cluster needs Dask: install this package with its extra `cluster`") from None
        self.settings, self.dask, self._run = settings, distributed, uuid.uuid4().hex
        try:
            self.client = distributed.Client(settings.cluster, timeout=15)
        except (OSError, ValueError) as error:
            raise Unavailable(
                f"--cluster {settings.cluster}: no Dask scheduler answers: {describe(error, 200)}"
            ) from None

    def start(self, options: EngineOptions) -> dict[str, Any]:
        self.options = options
        places = {path: f"imports/{path.name}" for one in options.imports for path in _travelling(one)}
        self._setup = self._send_once(_pack((self.settings, options), places, {}))
        self._numbers: dict[Template, int] = {}
        self._templates: list[Any] = []  # a future of each one's parcel, by its number
        (probe,) = self._finished([self._submit([])])
        self.environment: dict[str, Any] = self._result(probe)[0]
        return {**self.environment, "workers": sum(self.client.nthreads().values()), "cluster": self.settings.cluster}

    def run(self, units: Sequence[list[Task]]) -> Iterator[CaseRecord]:
        queue, pace = deque(units), float(_BATCH_SECONDS)
        flying: dict[Any, list[list[Task]]] = {}
        while queue or flying:
            threads = list(self.client.nthreads().values()) or [1]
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
                    said = "each Dask worker that was given this case died"
                    for task in batch[0]:
                        yield conclude(task.case, self.environment, [Finding("crash", said)], {"seconds": 0})

    def close(self) -> None:
        try:
            if self.client.status == "running":
                self.dask.wait(
                    [
                        self.client.submit(_release, self._run, workers=[one], allow_other_workers=True, pure=False)
                        for one in self.client.nthreads()
                    ],
                    timeout=5,
                )
        except (OSError, self.dask.TimeoutError):
            pass  # the pools close themselves
        finally:
            self.client.close()

    def _send_once(self, parcel: Parcel) -> Any:
        """As a task of its own, it reaches each worker once, and is made again if the worker that holds it is lost."""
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
        return self.client.submit(_work, self._run, self._setup, templates, parcel, pure=False)

    def _finished(self, futures: list[Any]) -> list[Any]:
        staffed = time.monotonic()
        while not (done := [future for future in futures if future.done()]):
            try:
                self.dask.wait(futures, timeout=1, return_when="FIRST_COMPLETED")
            except self.dask.TimeoutError:
                staffed = time.monotonic() if self.client.status == "running" and self.client.nthreads() else staffed
                if time.monotonic() - staffed > _PATIENCE:
                    raise Unavailable(f"--cluster {self.settings.cluster}: no worker for {_PATIENCE} s") from None
        return done

    def _result(self, future: Any) -> Any:
        try:
            return future.result()
        except RunnerError:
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
