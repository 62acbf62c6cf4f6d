"""Shows how time and memory grow when a job is ten times its usual size.

Each job runs in a process of its own, after a tiny one of its kind that pays for the imports. Only what it adds to that
one's CPU time and peak memory counts. Cases run in the measured process.
"""

import json
from pathlib import Path

import reporting
from model_sizes import FAILING
from running import CASES, CPU, RUNNER, timed

# Runs each command in its folder, and tells the seconds and the MiB that the last one added.
ONE_AFTER_ANOTHER = """
import json, os, re, sys, time
from runner.cli import main
used = []
for folder, words, due in json.loads(sys.argv[1]):
    os.chdir(folder)
    assert main(words) == due
    used.append((time.process_time(), int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]) / 1024))
print(used[-1][0] - used[0][0], used[-1][1] - used[0][1], file=sys.stderr)
"""
ATTENTION = """
op: scaled_dot_product_attention(q, k, v)
dtype: bf16
inputs: {{q: [{rows}, 1, 128, 64], k: [{rows}, 1, 128, 64], v: [{rows}, 1, 128, 64]}}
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
    timed(folder, *RUNNER, *many_cases(folder, count, "--dump", "dumps", "--dump-all")[0])
    return ["judge", "dumps"], 0


def reports(folder: Path, count: int) -> tuple[list[str], int]:
    reporting.write_results(folder, count)
    return reporting.REPORT.split(), 1


def imports(folder: Path, count: int) -> tuple[list[str], int]:
    reporting.write_table(folder / "table.csv", count, count)
    return ["import", "table.csv", *reporting.IMPORT.split()], 0


# Each job has a function that writes its files and gives its command and exit code, then a tiny and a usual size.
JOBS = {
    "{:,} cases": (many_cases, 2, 10_000),
    "A batch of {:,} for bf16 attention": (one_case(ATTENTION), 1, 256),
    "{:,} rows of a norm, with gradients": (one_case(NORM), 2, 2000),
    "A loop of {:,} turns that stores its state in bf16": (one_case(SCAN), 2, 500),
    "{:,} rows of 4,096 that fail": (one_case(FAILING), 1, 2048),
    "`judge` on {:,} dumps": (judging, 2, 1000),
    "`report` of {:,} records": (reports, 30, 20_000),
    "`import` of {:,} rows": (imports, 2, 20_000),
}


def at_ten_times(folder: Path) -> list[list[str]]:
    rows = []
    for number, (work, (prepare, tiny, usual)) in enumerate(JOBS.items()):
        commands = []
        for size in (tiny, usual, 10 * usual):
            (place := folder / f"{number}-{size}").mkdir()
            commands.append([str(place), *prepare(place, size)])
        (short, little), (long, much) = (
            map(float, timed(folder, "-c", ONE_AFTER_ANOTHER, json.dumps([commands[0], command]))[1])
            for command in commands[1:]
        )
        figures = f"{long:.1f} s, {much:.0f} MiB", f"{usual:,}: {short:.1f} s, {little:.0f} MiB"
        growth = f"{long / short:.1f} times the time, {much / little:.1f} times the memory"
        rows.append([work.format(10 * usual), *figures, growth, "10"])
    return rows


def memory_of_the_parent(folder: Path) -> list[list[str]]:
    """With workers, the parent holds only the cases and their totals."""
    peaks = []
    for count in (10_000, 100_000):
        words = [word for word in many_cases(folder, count)[0] if word != "--in-process"]
        peaks.append(timed(folder, *RUNNER, *words)[1][1])
    little, much = peaks
    return [["The parent's memory for 100,000 cases", f"{much} MiB", f"10,000 cases {little} MiB", "", "500 MiB"]]
