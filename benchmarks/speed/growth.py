"""Shows how time and memory grow when a job is ten times its usual size.

A tiny job of the same kind gives the cost of starting, which is taken off both. Cases run in the measured process.
"""

from pathlib import Path

import reporting
from model_sizes import FAILING
from running import CASES, CPU, RUNNER, timed

ATTENTION = """
op: scaled_dot_product_attention(q, k, v)
dtype: bf16
inputs: {{q: [{rows}, 4, 256, 64], k: [{rows}, 4, 256, 64], v: [{rows}, 4, 256, 64]}}
"""
NORM = """
op: rms_norm(x, [1024], w, 1e-6)
inputs: {{x: [{rows}, 1024], w: [1024]}}
grad: [x, w]
"""
SCAN = """
dtype: bf16
inputs: {{gates: {{shape: [{rows}, 64], uniform: [0, 1]}}, x: [{rows}, 64]}}
op:
  state: zeros_like(x[0])
  states: {{for: {{gate: gates, row: x}}, do: {{state: gate * state + row}}}}
  out: stack(states)
"""


def one_case(case: str):
    def command(folder: Path, size: int) -> tuple[list[str], int]:
        (folder / "case.yaml").write_text(case.format(rows=size))
        return ["case.yaml", *CPU, "--in-process"], 0

    return command


def many_cases(folder: Path, count: int, *flags: str) -> tuple[list[str], int]:
    (folder / "case.yaml").write_text(CASES.format(seeds=count // 2, shape=[64]))
    return ["case.yaml", *CPU, "--in-process", "--results", "results.jsonl", *flags], 0


def judging(folder: Path, count: int) -> tuple[list[str], int]:
    timed(folder, *RUNNER, *many_cases(folder, count, "--dump", f"dumps of {count}", "--dump-all")[0])
    return ["judge", f"dumps of {count}"], 0


def reports(folder: Path, count: int) -> tuple[list[str], int]:
    reporting.write_results(folder, count)
    return reporting.REPORT.split(), 1


def imports(folder: Path, count: int) -> tuple[list[str], int]:
    reporting.write_table(folder / "table.csv", count, count)
    return ["import", "table.csv", *reporting.IMPORT.split()], 0


# Each job has a function that writes its files and gives its command and exit code, then a tiny and a usual size.
JOBS = {
    "{:,} cases": (many_cases, 2, 10_000),
    "A batch of {:,} for bf16 attention": (one_case(ATTENTION), 1, 16),
    "{:,} rows of a norm, with gradients": (one_case(NORM), 2, 2000),
    "A loop of {:,} turns that stores its state in bf16": (one_case(SCAN), 2, 500),
    "{:,} rows of 4,096 that fail": (one_case(FAILING), 1, 2048),
    "`judge` on {:,} dumps": (judging, 2, 1000),
    "`report` of {:,} records": (reports, 30, 20_000),
    "`import` of {:,} rows": (imports, 2, 20_000),
}


def at_ten_times(folder: Path) -> list[list[str]]:
    rows = []
    for work, (prepare, tiny, usual) in JOBS.items():
        found = []
        for size in (tiny, usual, 10 * usual):
            words, due = prepare(folder, size)
            seconds, (_, peak) = timed(folder, *RUNNER, *words, due=due)
            found.append((seconds, int(peak)))
        (start, base), (short, little), (long, much) = found
        growth = f"{(long - start) / (short - start):.1f} times the time, {(much - base) / max(little - base, 1):.1f}"
        beside = f"{usual:,}: {short:.1f} s, {little} MiB"
        rows.append([work.format(10 * usual), f"{long:.1f} s, {much} MiB", beside, f"{growth} times the memory", "10"])
    return rows
