"""Spares the tests an import of torch for each run that has workers.

One process imports it, and forks a fork server for each run, in that run's folder and environment. The fork server's
own code is the real one. A process of a test's own joins in by importing this module: see `arguments`.
"""

import contextlib
import gc
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from runner.schedule import forkserver

ADDRESS = "RUNNER_TEST_WARM_START"


@contextlib.contextmanager
def keeping_warm():
    """Runs start warm meanwhile. torch is imported when the first one does."""
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(f"{folder}/socket")
        listener.listen()
        command = [sys.executable, __file__, str(listener.fileno())]
        # It ends when its input does, so it does not outlive the tests.
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()], env=forkserver.environment()
        ):
            listener.close()
            with (
                mock.patch.dict(os.environ, {ADDRESS: f"{folder}/socket"}),
                mock.patch.object(forkserver, "launch", WarmLaunch),
            ):
                yield


def arguments(module):
    """As `python -m module`, but with warm starts."""
    start = f"import sys; sys.path.append({str(Path(__file__).parent)!r}); import runpy, warm_start; "
    return [sys.executable, "-c", f"{start}runpy.run_module({module!r}, run_name='__main__', alter_sys=True)"]


class WarmLaunch:
    """Takes the place of `forkserver.launch`, and of the process that it gives."""

    def __init__(self, channel, log):
        self.line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.line.connect(os.environ[ADDRESS])
        request = os.getcwd(), forkserver.environment(), list(map(os.path.abspath, sys.path))
        socket.send_fds(self.line, [pickle.dumps(request)], [channel, log])

    def wait(self, timeout=None):
        """It holds the other end of the line until it exits."""
        if timeout is None:
            self.line.close()
        else:
            select.select([self.line], [], [], timeout)

    def kill(self):
        """It ends by itself once its channel is closed."""


def serve(listener):
    gc.disable()
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        import runner.schedule.worker  # noqa: F401

        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        with listener.accept()[0] as line:
            request, (channel, log), _, _ = socket.recv_fds(line, 1 << 20, 2)
            if os.fork() == 0:
                os.setsid()
                listener.close()
                folder, environment, sys.path[:] = pickle.loads(request)
                os.chdir(folder)
                os.environ.clear()
                os.environ.update(environment)
                for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (log, 1), (log, 2)):
                    os.dup2(source, target)
                forkserver.serve(channel)
            os.close(channel)
            os.close(log)
    os._exit(0)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])))
elif ADDRESS in os.environ:
    forkserver.launch = WarmLaunch
