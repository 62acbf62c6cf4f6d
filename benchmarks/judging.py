"""The cost of judging, side by side with its yardsticks. Prints Markdown tables.

    python benchmarks/judging.py [--repeat N]

Each time is the least of N turns, after one that compiles the fused pass. The turns of all contenders alternate.
"""

import argparse
import math
import platform
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import torch
from tabulate import tabulate

import runner
from runner.machine import cores

SMALL, LARGE, HUGE = 1000, 1 << 24, 1 << 27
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


def read_with_torch(*arrays: torch.Tensor) -> None:
    for array in arrays:
        array.view(torch.int64).sum()


def read_with_numpy(*arrays: torch.Tensor) -> None:
    """On one thread, which is the faster way on a busy machine."""
    for array in arrays:
        array.view(torch.int64).numpy().sum()


def timings(size: int, repeat: int) -> dict[str, float]:
    actual, golden, baseline = tensors(size)
    rounded = golden.bfloat16()
    contenders: dict[str, Callable[[], object]] = {
        "assert_close": partial(torch.testing.assert_close, actual, rounded),
        "torch, same tensors": partial(runner.assert_close, actual, rounded, "torch"),
        "read with torch": partial(read_with_torch, actual, golden, baseline),
        "read with numpy": partial(read_with_numpy, actual, golden, baseline),
        **{name: partial(runner.assert_close, actual, golden, name, baseline) for name in STANDARDS},
    }
    return least_times(contenders, repeat)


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--repeat", type=int, default=9, metavar="N")
    repeat = parser.parse_args().repeat
    large, small = timings(LARGE, repeat), timings(SMALL, 50 * repeat)
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        memory = fresh.submit(extra_memory).result()
    ours, theirs = large["torch, same tensors"], large["assert_close"]
    read = min(large["read with torch"], large["read with numpy"])
    reads = large["benchmark"] / read
    targets = [
        (
            "`runner.compare` under `torch`, 16.8 M bf16 elements",
            "8 times as fast as torch.testing.assert_close",
            f"{theirs / ours:.1f} times ({ours:.1f} ms against {theirs:.1f} ms)",
            theirs >= 8 * ours,
        ),
        (
            "The same under `benchmark`, with a baseline",
            "at most 4 times one plain read of the three arrays",
            f"{reads:.1f} times ({large['benchmark']:.1f} ms against {read:.1f} ms)",
            reads <= 4,
        ),
        ("Extra memory while judging 134 M elements", "at most 64 MiB", f"{memory:.0f} MiB", memory <= 64),
    ]
    numba = "with" if find_spec("numba") else "without"
    print(f"{platform.machine()}, {cores()} cores, torch {torch.__version__}, {numba} Numba, least of {repeat}\n")
    rows = [(*row, "yes" if met else "no") for *row, met in targets]
    print(tabulate(rows, ("Work", "Target", "Measured", "Met"), "github"), end="\n\n")
    by_standard = [(f"`{name}`", f"{small[name]:.2f} ms", f"{large[name]:.1f} ms") for name in STANDARDS]
    print(tabulate(by_standard, ("bf16 against a float64 golden", "1,000 elements", "16.8 M elements"), "github"))


if __name__ == "__main__":
    main()
