"""A definition of flashinfer-bench, with its workloads, becomes cases and a file that holds its reference."""

import json
import sys

import pytest
import torch
import yaml
from safetensors.torch import save_file

REFERENCE = """import torch

@torch.no_grad()
def run(table, rows, scale):
    assert table.shape[1] == 64
    picked = table[rows.long()].to(torch.float32) * scale
    return picked.softmax(-1).to(torch.bfloat16), picked.logsumexp(-1)
"""
DEFINITION = {
    "name": "pick_h64",
    "op_type": "gather",
    "axes": {"pages": {"type": "var"}, "batch": {"type": "var"}, "hidden": {"type": "const", "value": 64}},
    "inputs": {
        "table": {"shape": ["pages", "hidden"], "dtype": "bfloat16"},
        "rows": {"shape": ["batch"], "dtype": "int32"},
        "scale": {"shape": None, "dtype": "float32"},
    },
    "outputs": {
        "output": {"shape": ["batch", "hidden"], "dtype": "bfloat16"},
        "lse": {"shape": ["batch"], "dtype": "float32"},
    },
    "reference": REFERENCE,
}
SOLUTIONS = f"""{REFERENCE}
def into(table, rows, scale, output, lse):
    output[:], lse[:] = run(table, rows, scale)

def forgets_lse(table, rows, scale, output, lse):
    output[:] = run(table, rows, scale)[0]

def off(table, rows, scale):
    return run(table, rows, scale * 1.2)
"""
STORED = {"type": "safetensors", "path": "./blob/rows.safetensors", "tensor_key": "rows"}


def workload(pages=50, **inputs):
    inputs = {"table": {"type": "random"}, "rows": STORED, "scale": {"type": "scalar", "value": 0.5}} | inputs
    return json.dumps({"definition": "pick_h64", "workload": {"axes": {"pages": pages, "batch": 20}, "inputs": inputs}})


@pytest.fixture
def imported(write, cli, folder):
    def imported(lines, *flags, op="run", **changes):
        write("set/definitions/gather/pick_h64.json", json.dumps(DEFINITION | changes))
        if lines:
            write("set/workloads/gather/pick_h64.jsonl", "\n".join(lines))
        write("solutions.py", SOLUTIONS)
        (folder / "set/blob").mkdir()
        save_file({"rows": torch.arange(40, 0, -2, dtype=torch.int32)}, folder / "set/blob/rows.safetensors")
        flags = flags or ("-o", "out/pick.yaml")
        return cli("import", "set/definitions/gather/pick_h64.json", "--op", f"solutions.{op}", *flags)

    yield imported
    for name in ("solutions", "pick_h64_reference"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("op", "status"), [("run", "pass"), ("into", "pass"), ("forgets_lse", "fail"), ("off", "fail")]
)
def test_a_solution_is_judged_in_either_calling_style(imported, cli, records, op, status):
    assert imported([workload(), workload(pages=41, scale={"type": "random"})], op=op).code == 0
    modules = ["--import", "solutions.py", "--import", "out/pick_h64_reference.py"]
    cli("out/pick.yaml", *modules, "--device", "cpu", "--in-process", "--results", "results.jsonl")
    assert [record["status"] for record in records()] == [status] * 2, records()[0]["message"]
    assert all(("stock-only" in str(record.get("warnings"))) == (status == "pass") for record in records())


def test_only_free_axes_are_scaled_down(imported, folder):
    imported([workload(pages=4096, rows={"type": "random"}), workload(pages=4096)], "--elements", 2048, "-o", "a.yaml")
    drawn, stored = (case["let"] for case in yaml.safe_load_all((folder / "a.yaml").read_text()))
    assert (drawn["pages"], drawn["hidden"], stored["pages"]) == (32, 64, 4096)


def test_each_faulty_workload_is_listed_with_its_line(imported):
    done = imported([workload(), "{", workload(rows=STORED | {"path": "gone"}), workload(pages=-1), workload(x={})])
    assert done.code == 1
    for line, said in enumerate(("not valid JSON", "is missing", "the axis pages", "no input called x"), 2):
        assert any(f".jsonl:{line}: " in text and said in text for text in done.err.splitlines()), done.err


@pytest.mark.parametrize(
    ("lines", "changes", "said"),
    [
        ([], {}, "no workload gives a value to the axis pages"),
        ([workload()], {"op_type": "sampling"}, "`follows`"),
        ([workload()], {"reference": "def ("}, "defines run"),
    ],
)
def test_a_definition_that_cannot_be_a_case_is_refused(imported, lines, changes, said):
    done = imported(lines, **changes)
    assert done.code == 2
    assert said in done.err


def test_the_reference_needs_a_place(imported):
    assert "give -o" in imported([workload()], "-o", "-").err


def test_the_reference_replaces_no_file(imported, write):
    mine = write("out/pick_h64_reference.py", "# mine")
    assert "--force" in imported([workload()]).err
    assert mine.read_text() == "# mine"
