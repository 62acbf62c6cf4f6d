"""The NPU adapter against the stand-in. One run holds most of the cases, because each run imports torch."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

STAND_IN = Path(__file__).parents[1] / "stand_in"
NEG = "op: torch.neg\ninputs: {x: [4]}\n"
CASES = {
    "fused": "op: torch_npu.npu_swiglu(x)\ndtype: fp16\ninputs: {x: [4, 64]}\ngolden: silu(x[:, :32]) * x[:, 32:]",
    "gradient": "op: x * x\ninputs: {x: [64]}\ngrad: [x]",
    "factory": "op: x + ones(4)\ninputs: {x: [4]}",
    "no-kernel": "op: torch.digamma\ninputs: {x: {shape: [4], uniform: [2, 3]}}",
    "no-kernel-is-not-the-expected-error": "op: torch.digamma\ninputs: {x: [4]}\nraises: not supported",
    "own-cpu-path": "op: torch.logit\nmatrix: {n: [4, 5]}\ninputs: {x: {shape: [n], uniform: [0.1, 0.4]}}",
    "own-cpu-path-in-a-sequence": "op: x.logit()\nsequence: true\nmatrix: {n: [4, 5]}\ninputs: {x: [n]}",
    "fp64": "op: torch.neg\ndtype: fp64\ninputs: {x: [4]}",
    "queued-error": "op: torch_npu.npu_fail_later(x)\ninputs: {x: [4]}\ngolden: x",
    "after-the-error": NEG,
    "conv": "op: conv1d(x, w)\ninputs: {x: [1, 8, 32], w: [4, 8, 3]}\nstandard: torch",
    "conv-hf32": "op: conv1d(x, w)\ninputs: {x: [1, 8, 32], w: [4, 8, 3]}\nstandard: torch\nswitches: {hf32: true}",
    "matmul-hf32": "op: a @ b\ninputs: {a: [8, 64], b: [64, 8]}\nstandard: torch\nswitches: {hf32: true}",
    "matmul": "op: a @ b\ninputs: {a: [8, 64], b: [64, 8]}\nstandard: torch",
    "gaps": "op: torch_npu.npu_scribble(x)\ninputs: {x: {shape: [4], layout: strided, values: 0}}\ngolden: x",
    "nz-view": "op: torch.neg\ninputs: {x: {shape: [16, 16], format: FRACTAL_NZ, layout: strided}}",
    "saturation-only": NEG + "switches: {inf_nan: false}",
    "other-chip": NEG + "requires: {soc: Ascend950}",
    "this-chip": NEG + "requires: {soc: Ascend910B}\nskip: {reason: old, when: cann_version < '8.2'}",
}
SEEN = {  # strides, offset, format, device, JIT
    "strided": ("layout: strided", "", [12, 2, 0, 2, 0, 0]),
    "offset": ("layout: offset", "", [6, 1, 3, 2, 0, 0]),
    "broadcast": ("layout: {strides: [0, 1]}", "", [0, 1, 0, 2, 0, 0]),
    "nz": ("format: FRACTAL_NZ, layout: transposed", "", [1, 4, 0, 29, 0, 0]),
    "jit": ("layout: contiguous", "switches: {jit_compile: true}", [6, 1, 0, 2, 0, 1]),
    "jit-is-off-again": ("layout: contiguous", "", [6, 1, 0, 2, 0, 0]),
}
for name, (keys, more, seen) in SEEN.items():
    CASES[name] = (
        f"op: torch_npu.npu_describe(x)\ninputs: {{x: {{shape: [4, 6], {keys}}}}}\ngolden: tensor({seen})\n{more}"
    )


def run(folder, cases, *flags, machine=""):
    (folder / "cases.yaml").write_text("\n---\n".join(f"name: {name}\n{text}" for name, text in cases.items()))
    variables = {"PYTHONPATH": str(STAND_IN), "STAND_IN": machine, "TORCH_NPU_WARNING_DISABLE": "1"}
    command = [sys.executable, "-m", "runner", "cases.yaml", "--results", "results.jsonl", *flags]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    results = folder / "results.jsonl"
    lines = [json.loads(line) for line in results.read_text().splitlines()] if results.exists() else []
    return done, {line.get("id", "run"): line for line in lines}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    done, records = run(tmp_path_factory.mktemp("npu"), CASES, "-j", "1")
    assert "npu:0" in done.stdout.splitlines()[0], done.stderr
    return records


@pytest.mark.parametrize(
    "name", ["fused[dtype=fp16]", "gradient", "factory", "after-the-error", "conv", "matmul", "this-chip", *SEEN]
)
def test_passes(found, name):
    assert found[name]["status"] == "pass", found[name]["message"]


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("no-kernel", "error", "fell back to the CPU"),
        ("no-kernel-is-not-the-expected-error", "error", "fell back to the CPU"),
        ("own-cpu-path[n=4]", "error", "fell back to the CPU"),
        ("own-cpu-path[n=5]", "error", "fell back to the CPU"),
        ("own-cpu-path-in-a-sequence[n=5]", "error", "fell back to the CPU"),
        ("fp64[dtype=fp64]", "error", "became fp32"),
        ("queued-error", "error", "ERR00100"),
        ("conv-hf32", "fail", "close"),
        ("matmul-hf32", "fail", "close"),
        ("gaps", "fail", "between the strides"),
        ("nz-view", "error", "not FRACTAL_NZ"),
        ("saturation-only", "skip", "saturation"),
        ("other-chip", "skip", "Ascend950"),
    ],
)
def test_does_not_pass(found, name, status, words):
    assert (found[name]["status"], words in found[name]["message"]) == (status, True), found[name]["message"]


def test_the_chip_and_its_switches_are_recorded(found):
    environment = found["run"]["environment"]
    assert (environment["soc"], environment["cann_version"]) == ("Ascend910B3", "8.5.0")
    off = dict.fromkeys(("hf32", "jit_compile", "internal_format", "deterministic"), False)
    assert environment["switches"] == off | {"inf_nan": True}
    assert found["conv-hf32"]["switches"]["hf32"] is True


def test_a_guard_that_cannot_apply_is_recorded_as_skipped(found):
    guards = found["after-the-error"]["guards"]
    assert guards["inputs"] == "ok"
    assert guards["bounds"].startswith("skipped")
    assert guards["unwritten"].startswith("skipped")


def test_another_chip_in_this_process(tmp_path):
    cases = {name: CASES[name] for name in ("nz", "jit", "saturation-only", "own-cpu-path")}
    cases["graph"] = "op: x + 1\nmode: compile\ninputs: {x: {shape: [4], as: numpy}}"
    _, found = run(tmp_path, cases, "--in-process", machine="ascend950 keeps-nd saturating")
    assert [record["status"] for record in list(found.values())[1:]] == [
        "error",
        "skip",
        "pass",
        "error",
        "error",
        "error",
    ]
    assert "ran it eagerly" in found["graph"]["message"]


def test_several_devices_share_the_cases(tmp_path):
    done, found = run(tmp_path, {"many": NEG + "seeds: 400"}, "--device", "npu:1,3", "-j", "2")
    assert done.returncode == 0
    assert found.pop("run")["environment"]["device"] == "npu:1,3"
    assert len(found) == 400
    assert {record["device"] for record in found.values()} <= {"npu:1", "npu:3"}


@pytest.mark.parametrize(
    ("machine", "flags", "words"),
    [("no-cann", (), "libhccl"), ("no-devices", (), "finds no NPU"), ("", ("--device", "npu:4"), "has 4")],
)
def test_an_npu_that_cannot_start_never_becomes_a_cpu_run(tmp_path, machine, flags, words):
    done, found = run(tmp_path, {"one": NEG}, *flags, machine=machine)
    assert (done.returncode, found) == (3, {})
    assert words in done.stderr
    assert "--device cpu" in done.stderr


def test_the_cpu_works_beside_a_broken_torch_npu(tmp_path):
    done, _ = run(tmp_path, {"one": NEG}, "--device", "cpu", machine="no-cann")
    assert done.returncode == 0
