"""Times a warm call of an op, with no guards. The timer is `timeit`, on a clock that waits for the device."""

import math
import resource
import statistics
import time
import timeit
from collections.abc import Callable

from runner.devices.base import CPU, Device
from runner.engine.calls import Calls
from runner.results.types import OpSeconds, Phase

_BLOCK = 0.002  # A block of calls should last this many seconds, so that reading the clock counts for little.
_MOST_BLOCKS, _LEAST_BLOCKS = 21, 5
_ENOUGH = 1.0  # After this many seconds, a slow op makes do with fewer blocks.
_MOST_CALLS = 4096  # One block has no more calls than this.
_MOST_COPIES = 16  # One block has no more copies of the inputs than this, for an op that uses them up.


def time_op(calls: Calls, slowest: Callable[[float], float]) -> OpSeconds:
    """Times the op, and raises CaseStopped if it raises. `slowest` waits for all the ranks and gives the top time.

    Each block has newly placed inputs, so the spread includes what their addresses do to the time.
    """
    template = calls.template
    uses_up = bool(template.mutates or calls.native or (template.grad and template.grad.overwrites_upstream))

    def block(number: int) -> float:
        calls.set_phase(Phase.OP)
        made = [calls.new(calls.inputs) for _ in range(1 + number * uses_up)]
        warm_up, *others = [call.bare_work() for call in made]
        following = iter(others)
        timer = timeit.Timer((lambda: next(following)()) if uses_up else warm_up, warm_up, _Clock(calls.device))
        slowest(0)
        with calls.modules.in_use():
            return slowest(made[0].timed(timer, number) / number)

    number = 1
    for _ in range(2):  # One call alone is slower than one of many.
        number = min(math.ceil(_BLOCK / max(block(number), 1e-9)), _MOST_COPIES if uses_up else _MOST_CALLS)
    times: list[float] = []
    paces: list[float] = []
    # The yardstick is warmed up, so that the op has no part in its time.
    yardstick = timeit.Timer(_fixed_work, _fixed_work, _Clock(CPU))
    while len(times) < (_MOST_BLOCKS if sum(times) * number < _ENOUGH else _LEAST_BLOCKS):
        times.append(block(number))
        paces.append(slowest(yardstick.timeit(1)))
    low, median, high = statistics.quantiles(times, method="inclusive")
    median, spread, pace = (float(f"{seconds:.4g}") for seconds in (median, high - low, statistics.median(paces)))
    return {"median": median, "spread": spread, "count": len(times) * number, "yardstick": pace}


def _fixed_work() -> None:
    """Does work whose time shows how quick the host is just now.

    A busy machine slows a compiler as it does torch's dispatch.
    """
    compile("def f(a, b):\n    return [x * b + 1 for x in sorted(a) if x % 3]\n" * 4, "", "exec")


class _Clock:
    """Reads wall time once the device is idle. On a CPU it stands still while other processes have the op's core."""

    def __init__(self, device: Device) -> None:
        self._device, self._now = device, 0.0
        self._last = self._readings()

    def __call__(self) -> float:
        self._device.synchronize()
        readings = self._readings()
        wall, working, waits, interruptions = (now - then for now, then in zip(readings, self._last, strict=True))
        # A process that never chose to wait was either at work, or kept from it.
        was_only_interrupted = self._device.kind == "cpu" and interruptions and not waits
        self._now, self._last = self._now + (working if was_only_interrupted else wall), readings
        return self._now

    @staticmethod
    def _readings() -> tuple[float, ...]:
        usage = resource.getrusage(resource.RUSAGE_SELF)
        return time.perf_counter(), time.thread_time(), usage.ru_nvcsw, usage.ru_nivcsw
