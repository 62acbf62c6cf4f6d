"""How often `report --against` calls an unchanged kernel slower, and how often it lists one that is.

    python benchmarks/timing.py [RUNS]

One suite is timed in that many runs. Every ordered pair of them is compared, as it is and with the later run's times
multiplied. The peer is the usual rule of a benchmark's CI: a median that has grown by a tenth, or by half.
"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import runner
from runner.report.slower import Timing, slowdown, timing_of

SUITE = [
    {"op": "x + y", "dtype": ["fp16", "fp32"], "matrix": {"n": [16, 4096, 300000]}, "inputs": {"x": ["n"], "y": ["n"]}},
    {"op": "x @ x.T", "dtype": ["bf16", "fp32"], "matrix": {"n": [8, 64, 256]}, "inputs": {"x": ["n", "n"]}},
    {"op": "softmax(x, -1)", "matrix": {"n": [33, 2048]}, "inputs": {"x": [32, "n"]}},
    {"op": "layer_norm(x, [n])", "matrix": {"n": [33, 1024]}, "inputs": {"x": [32, "n"]}, "grad": ["x"]},
    {"op": "x.mul_(y)", "mutates": ["x"], "matrix": {"n": [16, 100000]}, "inputs": {"x": ["n"], "y": ["n"]}},
    {"op": "sort(x).values", "matrix": {"n": [100, 50000]}, "inputs": {"x": ["n"]}},
]
RULES = {
    "runner": slowdown,
    "median x 1.1": lambda old, new: new.median > 1.1 * old.median,
    "median x 1.5": lambda old, new: new.median > 1.5 * old.median,
}
FACTORS = (2, 3, 5, 50)


def timed_runs(count):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "suite.yaml")
        path.write_text("\n---\n".join(json.dumps({"name": f"op{i}", **case}) for i, case in enumerate(SUITE)))
        return [list(map(timing_of, runner.run(path, device="cpu", time=True))) for _ in range(count)]


def report(runs):
    pairs = list(itertools.permutations(runs, 2))
    cases = [timings for pair in pairs for timings in zip(*pair, strict=True)]
    print(f"{len(runs)} runs of {len(runs[0])} cases")
    for name, is_slower in RULES.items():
        quiet = sum(not any(map(is_slower, *pair)) for pair in pairs)
        found = [
            sum(bool(is_slower(old, Timing(by * new.median, by * new.spread, new.yardstick))) for old, new in cases)
            for by in FACTORS
        ]
        shares = ", ".join(f"{by} x: {count / len(cases):.0%}" for by, count in zip(FACTORS, found, strict=True))
        print(f"{name:14} lists nothing in {quiet} of {len(pairs)} pairs; lists {shares}")


if __name__ == "__main__":
    report(timed_runs(int(sys.argv[1]) if sys.argv[1:] else 20))
