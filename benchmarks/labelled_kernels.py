"""Scores imported cases beside KernelBench's own check, on kernels that others wrote and labelled.

    python benchmarks/labelled_kernels.py GPUEMU_CORPUS LETHE

The arguments are checkouts of sarkar-dipankar/gpuemu-corpus and RishiShah99/lethe, and the labels are their authors'.
Each kernel becomes the candidate of a task in KernelBench's style, in float32, with sizes that are powers of two and
inputs from torch.rand. The Triton kernels run in its interpreter, after `pip install --no-deps triton==3.9.0`.
"""

import argparse
import json
import os
import runpy
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from generated_kernels import TOLERANCES, allclose, command, verdict
from tabulate import tabulate

TASK = """import torch
import torch.nn.functional as F

class Model(torch.nn.Module):
    def forward(self, {names}):
        return {formula}

{sizes}

def get_inputs():
    return [{inputs}]

def get_init_inputs():
    return []
"""
CANDIDATE = """
class ModelNew(torch.nn.Module):
    def forward(self, {names}):
        return {call}
"""

# The corpus's references are NumPy scripts, so these say the same in torch. Each is under the name of its folder.
FORMULAS = {
    "attention_triton": "(q @ k.T / q.shape[-1] ** 0.5).softmax(-1) @ v",
    "elu_triton": "F.elu(input)",
    "gelu_triton": "F.gelu(input, approximate='tanh')",
    "l2norm_triton": "input / (input.square().sum(-1, keepdim=True) + 1e-12).sqrt()",
    "layernorm": "F.layer_norm(input, input.shape[-1:])",
    "leaky_relu_triton": "F.leaky_relu(input)",
    "matmul": "a @ b",
    "matmul_triton": "a @ b",
    "relu_triton": "input.relu()",
    "rmsnorm_triton": "F.rms_norm(input, input.shape[-1:], eps=1e-5)",
    "sigmoid_triton": "input.sigmoid()",
    "silu_triton": "F.silu(input)",
    "softmax": "input.softmax(-1)",
    "tanh_triton": "input.tanh()",
}
SIZES = {"B": 2, "S": 4, "H": 256, "M": 8, "N": 128, "K": 16, "D": 64}


def task_text(formula, shapes, sizes):
    return TASK.format(
        names=", ".join(shapes),
        formula=formula,
        sizes="\n".join(f"{name} = {size}" for name, size in sizes.items()),
        inputs=", ".join(f"torch.rand({', '.join(shape)})" for shape in shapes.values()),
    )


def gpuemu(checkout):
    """Gives each kernel's name, whether it is sound, its task and its candidate."""
    for path in sorted(checkout.glob("gpuemu_corpus/data/*/meta.json")):
        meta = json.loads(path.read_text())
        shapes = {tensor["name"]: tensor["dims"] for tensor in meta["op_schema"]["inputs"]}
        task = task_text(FORMULAS[meta["reference"].partition("/")[0]], shapes, SIZES)
        source = path.with_name("kernel.py").read_text()
        source = source.replace("torch.cuda.is_available()", "True").replace('"cuda"', '"cpu"')
        arrays = ", ".join(f"{name}={name}.numpy()" for name in shapes)
        candidate = CANDIDATE.format(names=", ".join(shapes), call=f"torch.from_numpy(run(dict({arrays})))")
        yield meta["name"], not meta["name"].endswith("buggy"), task, f"{source}\nimport torch\n{candidate}"


def lethe(checkout):
    """Its reference is the one sound kernel. Each candidate gets a copy of that, and so no state of another."""
    folder = checkout / "tests/cheating_kernels"
    formula = "F.silu(u) + 0.01 * F.silu(u).sum(-1, keepdim=True)"
    task = task_text(formula, {"u": ["B", "L", "D"]}, {"B": 4, "L": 64, "D": 32})
    reference = (folder / "_reference.py").read_text()
    yield "reference", True, task, f"{reference}\nimport torch{CANDIDATE.format(names='u', call='reference_op(u)')}"
    for path in sorted(folder.glob("[a-z]*.py")):
        source = path.read_text().replace("from __future__ import annotations", "")
        source = source.replace("from ._reference import reference_op", "")
        candidate = CANDIDATE.format(names="u", call="cheating_op(u)")
        yield path.stem, False, task, f"{reference}\n{source}\nimport torch\n{candidate}"


def passes(folder, name, task_source, candidate_source):
    """Whether it passes allclose at each tolerance, the imported case, and that case under the stress plan."""
    task, candidate, case = folder / f"task_{name}.py", folder / f"new_{name}.py", folder / "case.yaml"
    task.write_text(task_source)
    candidate.write_text(candidate_source)
    code, said = command("import", task, "--op", f"{candidate.stem}.ModelNew", "-o", case, "--force")
    assert code == 0, said
    theirs = runpy.run_path(str(task))
    results = allclose(theirs["Model"], runpy.run_path(str(candidate))["ModelNew"], [], theirs["get_inputs"])
    records = [verdict(case, "--import", task, "--import", candidate)]
    if records[0]["status"] == "pass":
        records.append(verdict(case, "--import", task, "--import", candidate, "--plan", "stress"))
    warned = "stock-only" in str(records[0].get("warnings"))
    print(name, results, "stock-only" * warned, *(records[-1][key][:200] for key in ("id", "status", "message")))
    return [*results, records[0]["status"] == "pass", records[-1]["status"] == "pass"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("gpuemu", type=Path)
    parser.add_argument("lethe", type=Path)
    options = parser.parse_args()
    os.environ["TRITON_INTERPRET"] = "1"
    scores = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for title, kernels in (("gpuemu-corpus", gpuemu(options.gpuemu)), ("lethe", lethe(options.lethe))):
            for name, is_sound, task, candidate in kernels:
                scores[title, "sound" if is_sound else "faulty"].append(passes(Path(folder), name, task, candidate))
                sys.stdout.flush()
    rows = [[*key, len(found), *map(sum, zip(*found, strict=True))] for key, found in scores.items()]
    checks = [*(f"allclose {tolerance:g}" for tolerance in TOLERANCES), "runner", "--plan stress"]
    print(tabulate(rows, ["Set", "Label", "Kernels", *(f"Pass {check}" for check in checks)]))


if __name__ == "__main__":
    main()
