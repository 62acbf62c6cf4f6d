"""Runs a worker process, which sends ("ready", ...), ("refused", error) and ("done", ...) to its parent."""

import contextlib
import ctypes
import faulthandler
import io
import os
import resource
import signal
import sys
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import runner.engine.engine  # noqa: F401  # loaded once by the fork server, not by each worker
from runner import machine
from runner.devices.discovery import find_devices
from runner.engine.task import Task
from runner.errors import RunnerError
from runner.results.types import Phase
from runner.schedule.executor import ExecutorSettings
from runner.schedule.heartbeat import Heartbeat, tail_of
from runner.schedule.job import Job, StartedJob
from runner.schedule.loaded import LoadedFiles
from runner.schedule.wire import unpack
from runner.spec.case import Template
from runner.tensors.torch_bridge import torch

_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def work(channel: int, log: int, heartbeat: int) -> None:
    os.setpgid(0, 0)
    libc = ctypes.CDLL(None)
    if hasattr(libc, "prctl"):
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    for number, stream in enumerate((sys.stdout, sys.stderr), 1):
        os.dup2(log, number)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, errors="backslashreplace")
    faulthandler.enable(all_threads=False)
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    with contextlib.suppress(OSError):  # When memory runs out, this process goes before the one that keeps the results.
        Path("/proc/self/oom_score_adj").write_text("900")
    os.set_inheritable(channel, False)
    parent = Connection(channel)
    try:
        beat = Heartbeat(heartbeat)
        _serve(parent, _start(parent, beat, libc), beat, log)
    except RunnerError as error:
        parent.send(("refused", error))
    except BaseException:
        traceback.print_exc()


def _start(parent: Connection, heartbeat: Heartbeat, libc: ctypes.CDLL) -> StartedJob[Any]:
    settings: ExecutorSettings
    job: Job[Any]
    settings, job, devices, index = parent.recv()
    loaded = LoadedFiles() if job.imports else None
    devices = devices or find_devices(settings.devices, job.imports)
    torch.set_num_threads(settings.torch_threads(devices))
    machine.share_cores(lambda: settings.threads or heartbeat.cores)
    # The pages of freed tensors are kept, as faulting them in again costs more than most ops.
    if hasattr(libc, "mallopt"):
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, min(machine.memory() // (4 * settings.workers(devices)), 2**31 - 1))
    if devices[index] == "cpu":  # A result too large for a container is then an error, not a kill.
        with contextlib.suppress(ValueError, OSError):
            soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
            resource.setrlimit(
                resource.RLIMIT_DATA, (machine.memory() if soft == resource.RLIM_INFINITY else soft, hard)
            )
    started = StartedJob(job, devices[index], heartbeat.set_phase, loaded)
    parent.send(("ready", started.newly_loaded(), devices, started.environment))
    return started


def _serve(parent: Connection, job: StartedJob[Any], heartbeat: Heartbeat, log: int) -> None:
    templates: list[Template] = []
    while True:
        new_templates, packed = parent.recv()
        templates += new_templates
        units: list[list[Task]] = unpack(packed, templates.__getitem__)
        job.expect(task for unit in units for task in unit)
        for unit in units:
            unfit = False
            for task in unit:
                if os.lseek(log, 0, os.SEEK_END):
                    os.ftruncate(log, 0)
                started = time.perf_counter()
                result = job.run(task)
                unfit |= job.device.needs_restart
                heartbeat.set_phase(Phase.BETWEEN_CASES)
                seconds, is_last = time.perf_counter() - started, unfit and task is unit[-1]
                parent.send(("done", job.newly_loaded(), result, tail_of(log), seconds, is_last))
            if unfit:
                return
