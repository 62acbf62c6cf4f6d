"""How often a standard misjudges real Triton kernels, and mutants of them, on a GPU or in Triton's interpreter.

It needs `pip install --no-deps triton==3.9.0 liger-kernel==0.8.7 fla-core==0.6.2 einops==0.8.2`. The published kernels
count as sound, and the mutants are model-labelled. A mutant is caught if its status is `fail`. It gets the same data
as the sound kernel, and is left out if it gives the same results.

Each set has a folder in triton_cases/. The held-out set was written without sight of the rules or verdicts of
`derived`. A folder named triton would pass for the package, and break torch in every benchmark.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from triton_cases.real import HERE, MUTANTS, SETS, folder_name


def write_cases(folder, source, pattern):
    """Each mutant has its own file, where it keeps the id of the sound case, and so its data."""
    for text in (source / "cases.yaml").read_text().split("---\n"):
        operator = re.search(r"^name: (\w+)", text, re.MULTILINE)[1]
        if re.search(pattern, operator):
            (folder / f"{operator}.sound.yaml").write_text(text)
            for mutant, (_, _, *conditions) in MUTANTS[operator].items():
                changed = text.replace(f"run('{operator}'", f"run('{operator}:{mutant}'")
                where = "".join(f"where: {condition}\n" for condition in conditions)
                (folder / f"{operator}.{mutant}.yaml").write_text(changed + where)


def run_cases(folder, store, options):
    results = folder / "results.jsonl"
    command = [sys.executable, "-m", "runner", folder, "--import", HERE / "real.py", "--results", results]
    command += ["--device", options.device, "-j", options.jobs, "--seed", options.seed]
    command += ["--standard", options.standard]
    environment = {**os.environ, "TRITON_RESULTS": str(store), "TRITON_INTERPRET": str(int(options.device == "cpu"))}
    done = subprocess.run(list(map(str, command)), env=environment, cwd=folder, capture_output=True, text=True)
    if not results.exists():
        sys.exit(done.stdout + done.stderr)
    return [record for record in map(json.loads, results.read_text().splitlines()) if record["type"] == "case"]


def changes_results(store, operator, mutant, dtype):
    """Whether some stored result of the mutant, in this dtype, differs from the sound kernel's on the same data."""
    wanted = {"fp32": "float32", "fp16": "float16", "bf16": "bfloat16"}[dtype]
    for path in (store / folder_name(operator, mutant)).glob(f"{wanted}-*.pt"):
        sound = store / folder_name(operator, "") / path.name
        if sound.exists() and not all(map(torch.equal, torch.load(path, "cpu"), torch.load(sound, "cpu"))):
            return True
    return False


def outcome(record, store):
    operator, mutant, _ = Path(record["file"]).name.split(".")
    if mutant == "sound":
        return {"pass": "sound", "fail": "false alarm"}.get(record["status"], "sound, but no verdict")
    if record["status"] in ("pass", "fail") and not changes_results(store, operator, mutant, record["dtype"]):
        return "unchanged"
    return {"pass": "missed", "fail": "caught"}.get(record["status"], "mutant, but no verdict")


def mark_doubtful(judged):
    """Set apart the mutants that fail only in outputs where the sound kernel fails too."""

    def failed(record):
        return {output["name"] for output in record["outputs"] if output["status"] == "fail"}

    alarms = {record["id"]: failed(record) for kind, record in judged if kind == "false alarm"}
    for kind, record in judged:
        doubtful = kind == "caught" and record["id"] in alarms and failed(record) <= alarms[record["id"]]
        yield "caught where the sound kernel fails" if doubtful else kind, record


def rate(part, whole):
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=SETS)
    parser.add_argument("--cache", type=Path, metavar="DIR", help="store the kernels' results here, by input")
    parser.add_argument("--device", default="cpu", help="cuda compiles the kernels; give each device its own cache")
    parser.add_argument("--standard", default="derived")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument("-k", default="", help="a regular expression for the operators' names")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        store = (options.cache or folder / "store").resolve()
        write_cases(folder, HERE / options.set, options.k)
        judged = [(outcome(record, store), record) for record in run_cases(folder, store, options)]
    judged = list(mark_doubtful(judged))
    for kind, record in sorted(judged, key=lambda pair: (pair[0], pair[1]["file"])) if options.verbose else ():
        if kind not in ("sound", "caught"):
            print(f"{kind}: {Path(record['file']).stem} {record['dtype']} {record.get('message', '')[:200]}".rstrip())
    count = [kind for kind, _ in judged].count
    sound_errors, mutant_errors = count("sound, but no verdict"), count("mutant, but no verdict")
    doubtful = count("caught where the sound kernel fails")
    sound, mutants = count("sound") + count("false alarm"), count("caught") + doubtful + count("missed")
    print(f"false alarms: {rate(count('false alarm'), sound + sound_errors)}, and {sound_errors} more with no verdict")
    print(
        f"mutants missed: {rate(count('missed') + mutant_errors, mutants + mutant_errors)}, "
        f"of which {mutant_errors} had no verdict; {count('unchanged')} left out as unchanged"
    )
    print(f"mutants caught only in outputs where the sound kernel fails too: {doubtful}")


if __name__ == "__main__":
    main()
