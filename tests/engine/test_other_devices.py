"""--device with an accelerator that has no class of its own."""

from pathlib import Path

import pytest

from runner.tensors.torch_bridge import torch

ONE = "op: -x\ninputs: {x: [4]}\n"


@pytest.mark.skipif(
    not hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot have a back end in Python",
)
def test_a_back_end_that_an_import_registers(write, cli, records):
    write("a.yaml", "op: a + b if right else a - b\nmatrix: {right: [true, false]}\ninputs: {a: [9], b: [9]}")
    plug_in = Path(__file__).with_name("plug_in_device.py")
    done = cli("a.yaml", "--device", "toy", "--import", plug_in, "--results", "results.jsonl", "-j", "1")
    assert done.out.startswith("device: toy:0"), done.said
    assert [(one["device"], one["status"]) for one in records()] == [("toy:0", "pass"), ("toy:0", "fail")]


def test_a_back_end_whose_tensors_have_no_storage_and_need_its_mode(write, cli, records):
    calls = {"right": "a + b", "wrong": "a - b", "missing": "a.erf()", "strided": "a + c"}
    inputs = "inputs: {a: [9, 2], b: [2], c: {shape: [9, 2], layout: transposed}}"
    write(
        "a.yaml", "---\n".join(f"name: {name}\nsample_of: {name}\nop: {op}\n{inputs}\n" for name, op in calls.items())
    )
    plug_in = Path(__file__).with_name("mode_device.py")
    done = cli("a.yaml", "--device", "boxed", "--import", plug_in, "--results", "results.jsonl", "-j", "1")
    assert "4 operators: 1 right, 1 wrong, 1 missing, 1 not judged" in done.out, done.said
    found = [(one["status"], one["warnings"]) for one in records()]
    assert found == [("pass", []), ("fail", []), ("error", []), ("skip", [])]


@pytest.mark.parametrize(
    ("kind", "code", "said"),
    [
        pytest.param("xpu", 3, "no device xpu:0", marks=pytest.mark.skipif(torch.xpu.is_available(), reason="an XPU")),
        ("cdua", 2, "did you mean 'cuda'"),
        ("mlu_", 2, "torch has no such accelerator"),
        ("meta", 2, "torch has no such accelerator"),
        ("nn", 2, "torch has no such accelerator"),
    ],
)
def test_a_device_that_is_not_there_never_becomes_a_cpu_run(write, cli, kind, code, said):
    done = cli(write("a.yaml", ONE), "--device", kind, "--in-process")
    assert (done.code, said in done.err) == (code, True), done.said
