"""Lets a supervisor read a worker's phase and the end of its log without asking the worker."""

import mmap
import os
import struct
import time

from runner.results.types import Phase

_LAYOUT = struct.Struct("d16s")  # One more byte follows, for the cores.


class Heartbeat:
    """Shares a few bytes in which a worker says what it is doing and since when, and is told its share of cores."""

    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, _LAYOUT.size + 1)
        self._memory = mmap.mmap(descriptor, _LAYOUT.size + 1)

    def set_phase(self, phase: Phase) -> None:
        self._memory[:-1] = _LAYOUT.pack(time.monotonic(), phase.encode())

    def read(self) -> tuple[str, float]:
        """Returns the phase and the seconds spent in it. The phase is text, since a worker may die as it writes."""
        while (seen := self._memory[:-1]) != self._memory[:-1]:
            pass
        since, phase = _LAYOUT.unpack(seen)
        return phase.rstrip(b"\0").decode(errors="replace"), time.monotonic() - since

    @property
    def cores(self) -> int:
        return self._memory[-1]

    @cores.setter
    def cores(self, count: int) -> None:
        self._memory[-1] = min(count, 255)

    def close(self) -> None:
        self._memory.close()


def tail_of(descriptor: int, size: int = 4000) -> str:
    """Returns the end of a process's log."""
    end = os.fstat(descriptor).st_size
    return os.pread(descriptor, size, max(end - size, 0)).decode(errors="replace").strip() if end else ""
