"""This module says how many cores and how much memory a process can have, within a container's limits."""

import contextlib
import functools
import math
import os
from collections.abc import Callable
from pathlib import Path

THREADS_VARIABLE = "RUNNER_JUDGE_THREADS"
_MOST_THREADS = 16
_shares: list[Callable[[], int]] = []


def share_cores(count: Callable[[], int]) -> None:
    """Limits a worker to its share. `count` tells how many cores the other workers leave it at the moment."""
    _shares[:] = [count]


def threads() -> int:
    """Returns how many threads the runner may use for its own work on a large tensor."""
    free = _shares[0]() if _shares else cores()
    return max(int(os.environ.get(THREADS_VARIABLE) or min(free, _MOST_THREADS)), 1)


@functools.cache
def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(count, math.ceil(int(quota) / int(period)))
    return count


@functools.cache
def memory() -> int:
    """Returns the memory that a process may use, in bytes."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for file in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", file).read_text()))
    return min(limits)
