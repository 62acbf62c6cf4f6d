"""How often the diagnosis of a failure names the step of the golden in which a mistake was planted.

The operators and their model-labelled mistakes are in named_cases/. A fault is caught if its status is `fail`. It then
has the right step if some output's diagnosis names a step, and every step that is named counts as right.
"""

import argparse
import json
import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

CASES = Path(__file__).resolve().parent / "named_cases"
sys.path.append(str(CASES))

from planting import MISTAKES  # noqa: E402


def documents(folder, pattern):
    runpy.run_path(str(folder / "fused.py"))
    for text in (folder / "cases.yaml").read_text().split("---\n"):
        operator = re.search(r"^name: (\w+)", text, re.MULTILINE)[1]
        if re.search(pattern, operator):
            yield f"{text}matrix: {{mistake: {json.dumps(['sound', *MISTAKES[operator]])}}}\n"


def run_cases(options):
    with tempfile.TemporaryDirectory() as folder:
        cases, results = Path(folder, "cases.yaml"), Path(folder, "results.jsonl")
        cases.write_text("---\n".join(documents(CASES / options.set, options.k)))
        command = [sys.executable, "-m", "runner", cases, "--results", results]
        command += ["--import", CASES / "planting.py", "--import", CASES / options.set / "fused.py"]
        command += ["--device", "cpu", "-j", options.jobs, "--seed", options.seed, "--standard", options.standard]
        done = subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)
        if not results.exists():
            sys.exit(done.stdout + done.stderr)
        return [record for record in map(json.loads, results.read_text().splitlines()) if record["type"] == "case"]


def outcome(record):
    """What happened to a case, and the details."""
    operator, mistake = re.match(r"(\w+)\[.*mistake=(\w+)", record["id"]).groups()
    status, message = record["status"], record.get("message", "")[:200]
    if mistake == "sound":
        return {"pass": "sound", "fail": "false alarm"}.get(status, "sound, but no verdict"), message
    if status != "fail":
        return "missed" if status == "pass" else "fault, but no verdict", message
    right = MISTAKES[operator][mistake].steps.split()
    named = [
        (output["name"], entry)
        for output in record["outputs"]
        for entry in output.get("diagnosis", ())
        if entry["kind"] == "step"
    ]
    details = f"is in {' or '.join(right)}"
    details += "".join(f"\n    {output} names {entry['step']}: {entry['text']}" for output, entry in named)
    if not named:
        return "no step", details
    return "right step" if all(entry["step"] in right for _, entry in named) else "wrong step", details


def rate(part, whole):
    return f"{part} of {whole} ({part / max(whole, 1):.1%})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", choices=("first", "second", "third", "fourth", "fifth", "held-out"))
    parser.add_argument("--standard", default="derived")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("-j", "--jobs", type=int, default=1)
    parser.add_argument("-k", default="", help="a regular expression for the operators' names")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    judged = [(*outcome(record), record["id"]) for record in run_cases(options)]
    for kind, details, case in sorted(judged, key=lambda one: (one[0], one[2])) if options.verbose else ():
        if kind != "sound":
            print(f"{kind}: {case} {details}".rstrip())
    count = [kind for kind, _, _ in judged].count
    sound_errors, fault_errors = count("sound, but no verdict"), count("fault, but no verdict")
    sound = count("sound") + count("false alarm") + sound_errors
    caught, missed = count("right step") + count("wrong step") + count("no step"), count("missed") + fault_errors
    print(f"false alarms: {rate(count('false alarm'), sound)}, and {sound_errors} more with no verdict")
    print(f"faults missed: {rate(missed, missed + caught)}, of which {fault_errors} had no verdict")
    for kind in ("right step", "wrong step", "no step"):
        print(f"{kind}: {rate(count(kind), caught)}")


if __name__ == "__main__":
    main()
