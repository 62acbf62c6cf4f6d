"""Times the judging of given tensors beside torch's `assert_close`. The turns of the contenders alternate."""

import math
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import torch

import runner

LARGE, HUGE = 1 << 24, 1 << 27
STANDARDS = ("torch", "benchmark", "calibrated", "cann-l1")
MIB = 1 << 20


def tensors(size: int) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """A correctly rounded bf16 result, its float64 golden and a bf16 baseline."""
    generator = torch.Generator().manual_seed(0)
    golden = torch.randn(size, generator=generator).double()
    return golden.bfloat16(), golden, golden.bfloat16()


def least_times(contenders: dict[str, Callable[[], object]], repeat: int) -> dict[str, float]:
    """In milliseconds."""
    times = dict.fromkeys(contenders, math.inf)
    for turn in range(repeat + 1):
        for name, work in contenders.items():
            start = time.perf_counter()
            work()
            if turn:
                times[name] = min(times[name], 1000 * (time.perf_counter() - start))
    return times


def _resident(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) << 10


def extra_memory() -> float:
    """How far the peak of resident memory rises during the first calls of a process, in MiB. It needs Linux."""
    actual, golden, baseline = tensors(HUGE)
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
    before = _resident("VmRSS")
    for name in STANDARDS:
        runner.assert_close(actual, golden, name, baseline)
    return (_resident("VmHWM") - before) / MIB


def against_assert_close(rounds: int) -> list[list[str]]:
    actual, golden, _ = tensors(LARGE)
    contenders = {"ours": partial(runner.assert_close, standard="torch"), "theirs": torch.testing.assert_close}
    rounded = golden.bfloat16()
    ours, theirs = least_times(
        {name: partial(check, actual, rounded) for name, check in contenders.items()}, 3 * rounds
    ).values()
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        memory = fresh.submit(extra_memory).result()
    times = f"{ours:.1f} ms", f"`assert_close` {theirs:.1f} ms", f"{theirs / ours:.1f} times as fast"
    return [
        ["`runner.compare` on 16.8 M bf16 elements", *times, "11"],
        ["Extra memory while comparing 134 M elements", f"{memory:.0f} MiB", "", "", ""],
    ]
