"""Does a run's work on a Dask worker, through a local pool, so that a crash means the same everywhere."""

import shutil
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.results.types import CaseRecord, Environment
from runner.schedule.local import Local
from runner.schedule.wire import unpack
from runner.spec.case import Template
from runner.storage import write_atomically

_IDLE_SECONDS = 60  # An idle pool is kept for this long.

Parcel = tuple[bytes, dict[str, bytes]]  # A parcel is a pickle, and the files that it names.


class _WorkerPool:
    """Holds a run's pool on one Dask worker. It closes itself when idle, in case the client is gone."""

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


def release(run: str, idle: float = 0) -> None:
    with _WorkerPool.lock:
        if run in _WorkerPool.open and time.monotonic() - _WorkerPool.open[run].last_used >= idle:
            _WorkerPool.open.pop(run).close()


def work(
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
            timer = threading.Timer(_IDLE_SECONDS + 1, release, (run, _IDLE_SECONDS))
            timer.daemon = True
            timer.start()
        dumps = {path.name: path.read_bytes() for path in local.folder.glob("dumps/*")}
        for name in ("dumps", "data"):
            shutil.rmtree(local.folder / name, ignore_errors=True)
        return local.environment, records, dumps
