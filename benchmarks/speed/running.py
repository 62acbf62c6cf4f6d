"""Times whole runs, start-up included, beside the same checks in parametrised pytest."""

import math
import os
import subprocess
import sys
import time
from pathlib import Path

from runner.bundled import bundled

CASES = """
op: torch.nn.functional.silu
dtype: [fp16, bf16]
seeds: {seeds}
inputs: {{x: {shape}}}
"""
PEER = """
import pytest
import torch

@pytest.mark.parametrize("seed", range({seeds}))
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_silu(dtype, seed):
    x = torch.randn({shape}, generator=torch.Generator().manual_seed(seed)).to(dtype)
    golden = torch.nn.functional.silu(x.double())
    torch.testing.assert_close(torch.nn.functional.silu(x), golden.to(dtype), equal_nan=True)
"""
# Runs the command line in this process, then tells what the process itself has used.
SELF_REPORT = """
import re, sys
from runner.cli import main
try:
    sys.exit(main(sys.argv[1:]))
finally:
    peak = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]  # ru_maxrss starts at the parent's size.
    print("torch" in sys.modules, int(peak) // 1024, file=sys.stderr)
"""
RAISES = "silu(x).view(7)\ngolden: silu(x)"
LARGE_CALLS = """
import time, torch, runner
x = torch.randn(4096, 4096).bfloat16()
runner.assert_op(torch.nn.functional.silu, lambda x: x * x.sigmoid(), x[:8])
for _ in range(6):
    started = time.perf_counter()
    runner.assert_op(torch.nn.functional.silu, lambda x: x * x.sigmoid(), x)
    print(time.perf_counter() - started)
"""
RUNNER, PYTEST, CPU = ("-c", SELF_REPORT), ("-m", "pytest", "-q"), ("--device", "cpu")


def timed(folder: Path, *words: object, due: int = 0) -> tuple[float, list[str]]:
    """The seconds that Python takes, and the last words on standard error."""
    variables = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    started = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, words)], cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode != due:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - started, done.stderr.split()[-2:]


def least(folder: Path, rounds: int, *commands: tuple[object, ...]) -> list[float]:
    """Returns the least time of each command. They take turns."""
    times = [[timed(folder, *command)[0] for command in commands] for _ in range(rounds)]
    return list(map(min, zip(*times, strict=True)))


def row(work: str, ours: float, peer: str, theirs: float, target: object = "") -> list[str]:
    return [work, f"{ours:.2f} s", f"{peer} {theirs:.2f} s", f"{theirs / ours:.1f} times as fast", str(target)]


def against_pytest(folder: Path, count: int, shape: list[int], target: float, rounds: int) -> list[list[str]]:
    (folder / "silu.yaml").write_text(CASES.format(seeds=count // 2, shape=shape))
    (folder / "test_silu.py").write_text(PEER.format(seeds=count // 2, shape=shape))
    plugin = (*PYTEST, "-p", "runner.pytest_plugin", "silu.yaml", "--runner-device", "cpu")
    peer, command, plugged = least(folder, rounds, (*PYTEST, "test_silu.py"), (*RUNNER, "silu.yaml", *CPU), plugin)
    return [
        row(f"{count:,} cases of {math.prod(shape):,} elements", command, "pytest", peer, target),
        row("The same through the pytest plugin", plugged, "pytest", peer),
    ]


def planned(folder: Path, rounds: int) -> list[list[str]]:
    """The peer makes as many plain draws as the plan makes variants."""
    shape = [64, 1000]
    (folder / "silu.yaml").write_text(CASES.format(seeds=10, shape=shape))
    command = (*RUNNER, "silu.yaml", *CPU, "--plan", "stress", "--results", "results.jsonl")
    timed(folder, *command)
    count = len((folder / "results.jsonl").read_text().splitlines()) - 1
    (folder / "test_silu.py").write_text(PEER.format(seeds=count // 2, shape=shape))
    ours, peer = least(folder, rounds, command, (*PYTEST, "test_silu.py"))
    return [row(f"`--plan stress` on 20 cases, which makes {count:,} runs", ours, "pytest", peer)]


def from_dumps(folder: Path, rounds: int) -> list[list[str]]:
    rows = []
    for count, shape in ((2000, [32, 32]), (8, [2048, 4096])):
        (folder / "silu.yaml").write_text(CASES.format(seeds=count // 2, shape=shape))
        timed(folder, *RUNNER, "silu.yaml", *CPU, "--dump", count, "--dump-all")
        ours, run = least(folder, rounds, (*RUNNER, "judge", count), (*RUNNER, "silu.yaml", *CPU))
        rows.append(row(f"`runner judge` on {count:,} dumps of {math.prod(shape):,} elements", ours, "their run", run))
    return rows


def raising(folder: Path, rounds: int) -> list[list[str]]:
    (folder / "silu.yaml").write_text(CASES.format(seeds=50, shape=[64]))
    (folder / "raises.yaml").write_text(CASES.format(seeds=50, shape=[64]).replace("torch.nn.functional.silu", RAISES))
    runs = (("silu.yaml", 0), ("raises.yaml", 1))
    times = [[timed(folder, *RUNNER, file, "--device", "cpu", due=due)[0] for file, due in runs] for _ in range(rounds)]
    passing, failing = map(min, zip(*times, strict=True))
    ratio = f"{failing / passing:.2f} times the time"
    return [["100 cases whose op raises", f"{failing:.2f} s", f"100 that pass {passing:.2f} s", ratio, "1.5"]]


def first_call(folder: Path, rounds: int) -> list[list[str]]:
    """Each round has an empty cache. By its sixth call, the compiled pass is ready."""
    times = []
    for number in range(rounds):
        environment = os.environ | {"RUNNER_CACHE": str(folder / f"empty cache {number}")}
        times.append(map(float, subprocess.check_output([sys.executable, "-c", LARGE_CALLS], env=environment).split()))
    first, second, *_, last = map(min, zip(*times, strict=True))
    beside = f"the second {second:.2f} s, the sixth {last:.2f} s"
    ratio = f"{first / second:.2f} times the second's time"
    return [["The first large `assert_op` on a new machine", f"{first:.2f} s", beside, ratio, "1.5"]]


def without_torch(folder: Path) -> list[list[str]]:
    rows = []
    for label, words in (
        ("`runner check` on the bundled cases", ("check", bundled("cases"))),
        ("`runner --help`", ("--help",)),
    ):
        seconds, (imported, _) = timed(folder, *RUNNER, *words)
        rows.append(
            [label, f"{seconds:.2f} s", "", "imports torch" if imported == "True" else "no torch import", "none"]
        )
    return rows
