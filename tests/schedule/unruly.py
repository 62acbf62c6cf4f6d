"""Kernels that harm the process which runs them."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

state = {"poisoned": False, "calls": 0}


def segfaults(x):
    os.write(2, b"last words of the driver\n")
    ctypes.string_at(0)


def exits(x):
    os._exit(0)


def leaves(x):
    sys.exit(0)


def is_killed(x):
    os.kill(os.getpid(), signal.SIGKILL)


def hangs(x):
    child = subprocess.Popen(["sleep", "600"])
    Path("pids.part").write_text(f"{os.getpid()} {os.getppid()} {child.pid}")
    Path("pids.part").rename("pids")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    time.sleep(600)


def poisons(x):
    state["poisoned"] = True
    raise RuntimeError("device-side assert triggered")


def needs_a_sound_device(x):
    assert not state["poisoned"]
    return x.clone()


def counts(x):
    state["calls"] += 1
    return x * 0 + state["calls"]


def waits(x, gate):
    return hangs(x) if gate and not Path("open").exists() else x.clone()


def forks(x):
    if child := os.fork():
        os.waitpid(child, 0)
    return x + (child == 0)


def forks_and_goes_on(x):
    return x + (os.fork() == 0)


def dawdles(x):
    time.sleep(0.02)
    return x.clone()
