"""Scores imported cases beside KernelBench's own check, on its tasks and on faults that are planted in them.

    python benchmarks/generated_kernels.py tasks KERNELBENCH    # a checkout of ScalingIntelligence/KernelBench
    python benchmarks/generated_kernels.py faults KERNELBENCH
    python benchmarks/generated_kernels.py definitions DATA_SET    # flashinfer-bench's

Both checks see each task at the same scaled-down sizes. The planted faults are model-labelled. A fault is left out of
a task whose results it does not change, in float64 on normal inputs and parameters.
"""

import argparse
import contextlib
import copy
import io
import json
import re
import runpy
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import torch
import yaml
from tabulate import tabulate

from runner import cli
from runner.convert.kernelbench.task import KernelBenchTask
from runner.convert.kernelbench.tracing import Drawing
from runner.imports import module_name

TOLERANCES = (1e-2, 1e-4)  # KernelBench's for float32: in its releases v0 and v0.1, and today
TRIALS = 5

# Each is appended to a copy of the task, whose Model is the sound kernel.
CANDIDATES = """

class Copy(Model):
    pass

class InFloat64(Model):
    def forward(self, *args):
        import copy
        wide = [x.double() if torch.is_tensor(x) and x.is_floating_point() else x for x in args]
        out = Model.forward(copy.deepcopy(self).double(), *wide)
        return out.float() if out.is_floating_point() else out

class OtherNames(torch.nn.Module):
    def __init__(self, *args):
        super().__init__()
        self.inner = Model(*args)
    def forward(self, *args):
        return self.inner(*args)

class Zeros(Model):
    def forward(self, *args):
        return torch.zeros_like(super().forward(*args))

class CachedByAddress(Model):
    def forward(self, *args):
        cache = vars(self).setdefault("cache", {})
        if args[0].data_ptr() not in cache:
            cache[args[0].data_ptr()] = super().forward(*args)
        return cache[args[0].data_ptr()].clone()

class IgnoresConstantWeights(Model):
    def forward(self, *args):
        with torch.random.fork_rng([]), torch.no_grad():
            for mine, first in zip(self.parameters(), Model(*self.arguments).parameters()):
                if first.min() == first.max():
                    mine.copy_(first)
        return super().forward(*args)
    def __init__(self, *args):
        super().__init__(*args)
        self.arguments = args

class PositiveInputsOnly(Model):
    def forward(self, x, *args):
        return super().forward(x.abs(), *args)

class DropsLastColumn(Model):
    def forward(self, x, *args):
        return super().forward(torch.cat([x[..., :-1], 0 * x[..., -1:]], -1), *args)

class HalfPercentOff(Model):
    def forward(self, *args):
        out = super().forward(*args)
        return out * 1.005 if out.is_floating_point() else out

class InputsInBf16(Model):
    def forward(self, x, *args):
        return super().forward(x.bfloat16().to(x.dtype), *args)

class ClearsItsInput(Model):
    def forward(self, x, *args):
        out = super().forward(x, *args).clone()
        x.zero_()
        return out
"""
SOUND = ("Copy", "InFloat64", "OtherNames")
FAULTS = [name for name in re.findall(r"^class (\w+)", CANDIDATES, re.MULTILINE) if name not in SOUND]


def command(*words):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(out):
        return cli.main(list(map(str, words))), out.getvalue()


def verdict(case, *flags):
    """Runs a file of cases, and gives the record that went wrong first, or else the first."""
    results = case.with_suffix(".jsonl")
    code, said = command(case, "--device", "cpu", "--in-process", "--results", results, *flags)
    assert code in (0, 1), said
    records = [record for record in map(json.loads, results.read_text().splitlines()) if record["type"] == "case"]
    return next((record for record in records if record["status"] not in ("pass", "skip")), records[0])


def seeded(seed, function, *args):
    torch.manual_seed(seed)
    return function(*args)


@torch.no_grad()
def allclose(reference, candidate, arguments, get_inputs):
    """KernelBench's check at each tolerance: both models from one seed, and the reference first in each trial."""
    models = [seeded(42, kind, *arguments) for kind in (reference, candidate)]
    passes = dict.fromkeys(TOLERANCES, True)
    for trial in range(TRIALS):
        inputs = seeded(trial, get_inputs)
        expected = models[0](*inputs)
        try:
            got = models[1](*inputs)
            for tolerance in TOLERANCES:
                passes[tolerance] &= got.shape == expected.shape and torch.allclose(expected, got, tolerance, tolerance)
        except Exception:
            return [False] * len(TOLERANCES)
    return list(passes.values())


@torch.no_grad()
def changes_anything(reference, candidate, arguments, get_inputs):
    sound, faulty = (seeded(0, kind, *arguments).double() for kind in (reference, candidate))
    for mine, theirs in zip(sound.parameters(), faulty.parameters(), strict=True):
        theirs.copy_(mine.add_(torch.randn_like(mine) * mine.abs().mean().clamp(min=0.01)))
    inputs = [x.double() if torch.is_tensor(x) and x.is_floating_point() else x for x in get_inputs()]
    for _ in range(2):
        inputs[0].normal_()
        expected, before = sound(*copy.deepcopy(inputs)), inputs[0].clone()
        if not torch.allclose(faulty(*inputs), expected, 1e-9, 1e-12, equal_nan=True) or not before.equal(inputs[0]):
            return True
    return False


def score_task(path, folder, names, options, scores):
    """Adds one task to the scores, and gives the status of its copy."""
    copied = folder / f"new_{path.parent.name}_{module_name(path)}.py"
    copied.write_text(path.read_text() + CANDIDATES)
    case = folder / "case.yaml"
    flags = ["--op", f"{copied.stem}.Copy", "--elements", options.elements, "-o", case, "--force"]
    code, said = command("import", path, *flags)
    if code:
        return "not imported", said.partition("converted: ")[2].partition("\n")[0]
    text, imports = case.read_text(), ["--import", path, "--import", copied, "--seed", options.seed]
    record = verdict(case, *imports)
    if record["status"] != "pass" or not names:
        has_warning = "stock-only" in str(record.get("warnings"))
        return record["status"] + ", with no warning" * (record["status"] == "pass" and not has_warning), record[
            "message"
        ]
    task, classes, sizes = KernelBenchTask(path, str), runpy.run_path(str(copied)), yaml.safe_load(text).get("let", {})
    arguments = task.init_inputs(sizes)

    def get_inputs():
        seed = torch.initial_seed()  # the task's own ranges, on other draws in each trial
        return task.inputs(sizes, Drawing("cpu"), seed)

    for name in names:
        if name in SOUND or changes_anything(task.model, classes[name], arguments, get_inputs):
            case.write_text(text.replace(".Copy", f".{name}"))
            ours = verdict(case, *imports)
            passes = [*allclose(task.model, classes[name], arguments, get_inputs), ours["status"] == "pass"]
            scores[name].append(passes)
            if passes[-1] != (name in SOUND):
                print(f"{path.stem}, {name}: {ours['status']} {ours['message'][:200]}")
    return "pass", ""


def score_definitions(data_set, folder, options):
    """Runs the first workload of each definition that imports, with a copy of its reference as the solution."""
    statuses = Counter()
    for path in sorted(data_set.glob("definitions/*/*.json")):
        copied, case = folder / f"new_{module_name(path)}.py", folder / "case.yaml"
        copied.write_text(json.loads(path.read_text())["reference"])
        flags = ["--op", f"{copied.stem}.run", "--import", copied, "--elements", options.elements, "-o", case]
        code, said = command("import", path, *flags, "--force")
        status = re.sub(r"(axis|input) \w+", r"\1", said.partition("converted: ")[2].partition("\n")[0])
        if code < 2:
            reference = folder / f"{module_name(path)}_reference.py"
            record = verdict(case, "--import", copied, "--import", reference, "-k", "case=1,")
            status = record["status"]
            print(path.stem, status, record["message"][:300], flush=True)
        statuses[status] += 1
    print(tabulate(statuses.most_common(), ["Outcome", "Definitions"]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("tasks", "faults", "definitions"))
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--levels", default="12")
    parser.add_argument("--elements", default=2**16)
    parser.add_argument("--seed", default=0)
    parser.add_argument("-k", default="", help="only the tasks whose path has this regular expression")
    options = parser.parse_args()
    names = [*SOUND, *FAULTS] if options.what == "faults" else []
    statuses, scores = Counter(), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        if options.what == "definitions":
            return score_definitions(options.checkout, Path(folder), options)
        for path in sorted(options.checkout.glob(f"KernelBench/level[{options.levels}]/*.py")):
            if re.search(options.k, str(path)):
                status, message = score_task(path, Path(folder), names, options, scores)
                statuses[status] += 1
                if status != "pass":
                    print(f"{path.parent.name}/{path.stem}: {status}: {message[:300]}", flush=True)
    print(f"A copy of the reference, on {statuses.total()} tasks: {dict(statuses)}")
    rows = [[name, len(scores[name]), *map(sum, zip(*scores[name], strict=True))] for name in names]
    if rows:
        print(tabulate(rows, ["Candidate", "Tasks", *(f"Passes allclose {t:g}" for t in TOLERANCES), "Passes runner"]))


if __name__ == "__main__":
    main()
