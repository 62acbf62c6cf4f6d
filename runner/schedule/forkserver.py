"""The fork server is a process that imports torch once, never touches a device, and forks a worker on request.

It leads a session of its own, so that it outlives a killed parent just long enough to kill the workers.
"""

import contextlib
import gc
import importlib
import inspect
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from types import FrameType, ModuleType

from runner.errors import Unavailable
from runner.schedule.heartbeat import tail_of

_MESSAGE = 1 << 12
# malloc's caches of small blocks keep the holes between large tensors from joining, so that the heap grows and grows.
_DEFAULTS = {"OPENBLAS_NUM_THREADS": "1", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0"}
_START = "import sys; sys.path[:] = sys.argv[2:]; from runner.schedule.forkserver import serve; serve(int(sys.argv[1]))"


def launch(channel: int, log: int) -> "subprocess.Popen[bytes]":
    """Starts a process that serves on `channel` and prints to `log`."""
    return subprocess.Popen(
        [sys.executable, "-c", _START, str(channel), *map(os.path.abspath, sys.path)],
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=[channel],
        start_new_session=True,
        env=environment(),
    )


def environment() -> dict[str, str]:
    return {**_DEFAULTS, **os.environ, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}


class ForkServer:
    """This is the parent's end of the fork server, which says ("born", name, pid) and ("died", name, exit code)."""

    def __init__(self) -> None:
        self.socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            self._process = launch(theirs.fileno(), self._log.fileno())
        self._forked = False

    def preload(self, module: str) -> None:
        self._send(module, [])

    def fork(self, name: int, descriptors: Sequence[int]) -> None:
        self._forked = True
        self._send(name, descriptors)

    def _send(self, message: str | int, descriptors: Sequence[int]) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` will report the error.
            socket.send_fds(self.socket, [pickle.dumps(message)], descriptors)

    def receive(self) -> tuple[str, int, int]:
        with contextlib.suppress(ConnectionError):
            if data := self.socket.recv(_MESSAGE):
                message: tuple[str, int, int] = pickle.loads(data)
                return message
        raise Unavailable(f"the process that starts the workers has ended:\n{tail_of(self._log.fileno())}")

    def close(self) -> None:
        self.socket.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5 if self._forked else 0)
        self._process.kill()
        self._process.wait()
        self._log.close()


_started_early: list[ForkServer] = []


@contextlib.contextmanager
def started_early() -> Iterator[None]:
    """Starts the block's first fork server now, so that torch is imported while this process imports the rest."""
    _started_early.append(ForkServer())
    try:
        yield
    finally:
        if _started_early:
            _started_early.pop().close()


def new_fork_server() -> ForkServer:
    return _started_early.pop() if _started_early else ForkServer()


def kill_group(pid: int) -> None:
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def _modules_of_frames_known() -> Iterator[None]:
    """Lets `inspect` read a frame's module from its globals meanwhile.

    Torch asks where each of its custom operators is defined. To answer, `inspect` would resolve the path of every
    module that is loaded, which takes a tenth of the whole import.
    """
    search = inspect.getmodule

    def getmodule(object: object, _filename: str | None = None) -> ModuleType | None:
        known = sys.modules.get(object.f_globals.get("__name__", "")) if isinstance(object, FrameType) else None
        return known or search(object, _filename)

    inspect.getmodule = getmodule
    try:
        yield
    finally:
        inspect.getmodule = search


def serve(descriptor: int) -> None:
    gc.disable()
    with _modules_of_frames_known():
        from runner.schedule.worker import work

    parent = socket.socket(fileno=descriptor)
    alarm, bell = socket.socketpair()
    bell.setblocking(False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(bell.fileno())
    children: dict[int, int] = {}
    try:
        while True:
            ready = select.select([parent, alarm], [], [])[0]
            if alarm in ready:
                alarm.recv(_MESSAGE)
                for pid in list(children):
                    if (ended := os.waitpid(pid, os.WNOHANG))[0]:
                        with contextlib.suppress(OSError):
                            os.killpg(pid, signal.SIGKILL)  # This ends whatever the worker started.
                        parent.send(pickle.dumps(("died", children.pop(pid), os.waitstatus_to_exitcode(ended[1]))))
                continue
            data, descriptors, _, _ = socket.recv_fds(parent, _MESSAGE, 8)
            if not data:
                break
            if not descriptors:
                importlib.import_module(pickle.loads(data))
                continue
            gc.freeze()
            if (pid := os.fork()) == 0:
                try:
                    signal.set_wakeup_fd(-1)
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    for end in (parent, alarm, bell):
                        end.close()
                    gc.enable()
                    work(*descriptors)
                finally:
                    os._exit(1)
            children[pid] = pickle.loads(data)
            for received in descriptors:
                os.close(received)
            parent.send(pickle.dumps(("born", children[pid], pid)))
    except ConnectionError:
        pass
    finally:
        for pid in children:
            kill_group(pid)
    signal.alarm(3)  # A worker that is stuck in a driver may never end.
    for pid in children:
        os.waitpid(pid, 0)
    os._exit(0)
