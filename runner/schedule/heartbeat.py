"""A few shared bytes in which a worker says what it is doing and since when, at no cost to either side."""

import mmap
import os
import struct
import time

_LAYOUT = struct.Struct("d16s")


class Heartbeat:
    def __init__(self, descriptor: int) -> None:
        os.ftruncate(descriptor, _LAYOUT.size)
        self._memory = mmap.mmap(descriptor, _LAYOUT.size)

    def set_phase(self, phase: str) -> None:
        self._memory[:] = _LAYOUT.pack(time.monotonic(), phase.encode())

    def read(self) -> tuple[str, float]:
        """The phase, and the seconds spent in it."""
        while (seen := self._memory[:]) != self._memory[:]:
            pass
        since, phase = _LAYOUT.unpack(seen)
        return phase.rstrip(b"\0").decode(errors="replace"), time.monotonic() - since

    def close(self) -> None:
        self._memory.close()
