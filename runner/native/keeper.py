"""This script runs a program, and leaves none of its processes behind: `keeper.py FOLDER COMMAND...`.

It prints the program's exit code, and sends the program's output to standard error. Its standard input is a pipe from
the worker, which closes however the worker ends; it then kills the program and removes the folder.
It imports nothing of this package, so that it starts quickly.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys

_PR_SET_CHILD_SUBREAPER = 36


def keep(folder: str, command: list[str]) -> None:
    libc = ctypes.CDLL(None)
    if hasattr(libc, "prctl"):  # A process that leaves the group, as under mpirun or `timeout`, still comes back to us.
        libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    alarm, bell = os.pipe()
    os.set_blocking(bell, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
    os.chdir(folder)
    # The dynamic loader's log takes the first free descriptor, which must not be one that a shell script may redirect.
    taken = [(os.POSIX_SPAWN_DUP2, 0, number) for number in range(3, 10)]
    try:
        pid = os.posix_spawn(
            command[0],
            command,
            {**os.environ, "PWD": folder},
            file_actions=[(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, 2, 1), *taken],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores these, and the program should not.
        )
    except OSError as error:
        sys.exit(str(error))
    abandoned = False
    while not (abandoned or os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
        abandoned = 0 in select.select([0, alarm], [], [])[0]
        if not abandoned:
            os.read(alarm, 4096)
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(OSError):
            kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    _end_the_rest()
    if abandoned:
        import shutil

        shutil.rmtree(folder, ignore_errors=True)
    else:
        print(code)


def _end_the_rest() -> None:
    """Kills the remaining processes. Each hands its own children to us, until there are none."""
    with contextlib.suppress(ChildProcessError, PermissionError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                os.wait()


def _children() -> list[int]:
    children = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stream:
            if int(stream.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(name))
    return children


if __name__ == "__main__":
    keep(sys.argv[1], sys.argv[2:])
