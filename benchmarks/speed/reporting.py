"""Measures the CPU time of `runner report`, `runner import` and the stress plan, beside that of the last release."""

import collections
import csv
import json
import os
import random
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
RELEASE, ROWS = "0736b55", 20_000

# A tenth of these cases fail. Their real records are the patterns for those of the large run.
CASES = """
name: matmul
op: (a.float() @ b.float()).to(a.dtype) * (1.1 if N == 67 else 1)
matrix: {dtype: [fp16, bf16, fp32], N: [16, 32, 48, 64, 67]}
inputs: {a: [48, 128], b: [128, N]}
golden: a @ b
---
name: swiglu
op: silu(a) * b
matrix: {dtype: [fp16, bf16, fp32], N: [16, 32, 64, 100, 1000]}
inputs: {a: [32, N], b: [32, N]}
golden: a * sigmoid(a) * b
"""
REPORT = "report large.jsonl --html run.html --junit run.xml --csv run.csv"
IMPORT = "--op torch.{name} --golden torch.{name} -o imported.yaml --force"
# Each has its command, and the exit code that is due.
COMMANDS = {
    f"`runner report` of {ROWS:,} records": (REPORT, 1),
    f"`runner import` of {ROWS:,} rows, each with its own shapes": (f"import varied.csv {IMPORT}", 0),
    f"`runner import` of {ROWS:,} copies of one row": (f"import copies.csv {IMPORT}", 0),
}


def measure(source: Path, folder: Path, command: str, *exit_codes: int) -> float:
    """Runs the runner whose code is in `source`, and gives its seconds of CPU time."""
    words = [sys.executable, "-m", "runner", *shlex.split(command)]
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            words, cwd=folder, env=os.environ | {"PYTHONPATH": str(source)}, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in exit_codes:
        sys.exit(f"runner {command} ended unexpectedly:\n{(folder / 'log').read_text()}")
    return usage.ru_utime + usage.ru_stime


def write_results(folder: Path, count: int) -> None:
    """Repeats the records of a real run, each with an id, a shape, a time and figures of its own."""
    (folder / "cases.yaml").write_text(CASES)
    measure(ROOT, folder, "cases.yaml --device cpu --in-process --results small.jsonl", 1)
    header, *patterns = (folder / "small.jsonl").read_text().splitlines()
    chance = random.Random(0)
    with (folder / "large.jsonl").open("w") as stream:
        print(json.dumps(json.loads(header) | {"planned": count, "total": count}), file=stream)
        for number in range(count):
            record = json.loads(patterns[number % len(patterns)])
            record["id"] = record["rerun"][3] = f"{record['id'][:-1]},seed={number}]"
            record["file"], record["seconds"] = f"cases/{number // 200}.yaml", round(chance.random(), 6)
            record["inputs"]["a"]["shape"][0] = chance.randint(1, 4096)
            for check in record["outputs"][0]["checks"]:
                check["value"] *= chance.uniform(0.9, 1)
            print(json.dumps(record), file=stream)


def write_table(path: Path, count: int, period: int) -> None:
    """Writes one of TTK's kernel tables, whose rows repeat, but for their names, after `period` rows."""
    chance = random.Random(0)
    operators = {"abs": 1, "exp": 1, "softmax": 1, "cumsum": 1, "add": 2, "mul": 2, "maximum": 2, "addcmul": 3}
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream)
        columns = "input_shapes input_dtypes output_shapes output_dtypes attributes input_data_ranges"
        writer.writerow(["testcase_name", "op_name", *columns.split(), "precision_tolerances", "absolute_precision"])
        for number in range(count):
            if not number % period:
                chance.seed(0)
            name, inputs = chance.choice(list(operators.items()))
            shape = tuple(chance.randint(1, 256) for _ in range(chance.randint(1, 4)))
            dtype = chance.choice(["float16", "bfloat16", "float32"])
            attributes = {"dim": chance.randrange(len(shape))} if name in ("softmax", "cumsum") else {}
            ranges = tuple(chance.choice([(-1, 1), (-10, 10), (0, 100), (-0.01, 0.01)]) for _ in range(inputs))
            tensors = [(shape,) * inputs, (dtype,) * inputs, (shape,), (dtype,)]
            writer.writerow([f"{name}_{number}", name, *tensors, attributes, ranges, ((0.001, 0.001),), 1e-8])


def released(folder: Path) -> Path:
    release = folder / "release"
    release.mkdir()
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, stdout=subprocess.PIPE)
    subprocess.run(["tar", "x"], cwd=release, input=archive.stdout, check=True)
    return release


def against_release(folder: Path, rounds: int) -> list[list[str]]:
    release, rows = released(folder), []
    write_results(folder, ROWS)
    write_table(folder / "varied.csv", ROWS, ROWS)
    write_table(folder / "copies.csv", ROWS, 1)
    for work, (command, exit_code) in COMMANDS.items():
        turns = [[measure(source, folder, command, exit_code) for source in (release, ROOT)] for _ in range(rounds)]
        then, now = map(min, zip(*turns, strict=True))
        times = f"{now:.1f} s", f"{RELEASE} {then:.1f} s", f"{then / now:.1f} times as fast"
        rows.append([work, *times, "3"])
    return rows


def plan_against_release(folder: Path, rounds: int) -> list[list[str]]:
    """Both run their own stress plan on a case from each of the release's templates that needs no NPU or compiler."""
    release, by_template, chance = released(folder), collections.defaultdict(list), random.Random(0)
    paths = [path for path in sorted((release / "cases").iterdir()) if path.name not in ("npu", "compile", "random")]
    measure(release, folder, shlex.join(["list", *map(str, paths)]), 0)
    for place, name in re.findall(r"^(\S+:\d+)  (.+)$", (folder / "log").read_text(), re.MULTILINE):
        by_template[place].append(name)
    chosen = [chance.choice(names) for names in by_template.values()]
    times: dict[Path, list[float]] = {release: [], ROOT: []}
    runs = {}
    for source in [release, ROOT] * rounds:
        cases = [*map(str, paths), "--plan", "stress"]
        measure(source, folder, shlex.join(["list", *cases]), 0)
        names = re.findall(r"^\S+:\d+  (.+)$", (folder / "log").read_text(), re.MULTILINE)
        runs[source] = [name for name in names if re.sub(r",variant=.*", "]", name) in chosen]
        ids = [f"--id={name}" for name in runs[source]]
        options = ["--device", "cpu", "--in-process", "--results", "results.jsonl"]
        measure(source, folder, shlex.join([*cases, *ids, *options]), 0, 1)
        records = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
        times[source].append(sum(record.get("seconds", 0) for record in records if record["type"] == "case"))
    then, now = min(times[release]), min(times[ROOT])
    work = f"`--plan stress` on {len(chosen)} bundled cases, which makes {len(runs[ROOT]):,} runs"
    return [
        [
            work,
            f"{now:.1f} s",
            f"{RELEASE} {then:.1f} s for {len(runs[release]):,}",
            f"{then / now:.1f} times as fast",
            "1",
        ]
    ]
