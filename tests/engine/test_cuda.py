"""What only a GPU can show. These are skipped where there is none."""

from pathlib import Path

import pytest
import torch

import runner

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

X = "inputs: {x: [1000]}"
MATMUL = "op: a @ b | inputs: {a: [128, 256], b: [256, 128]}"
CONV = "op: conv2d(x, w) | inputs: {x: [4, 64, 16, 16], w: [64, 64, 3, 3]}"
CASES = [
    (f"op: cuda_kernels.double | {X} | golden: x * 2", "pass", ""),
    (f"op: cuda_kernels.double(x, 1) | {X} | golden: x * 2", "fail", "past the end"),
    (f"op: cuda_kernels.double(x, -1) | {X} | golden: x * 2", "fail", "NaN"),
    (f"op: torch.ops.gpu.forgets | {X} | golden: x * 0", "fail", "NaN"),
    ("op: torch.ops.gpu.forgets | inputs: {x: [40000000]} | golden: x * 0", "fail", "40,000,000 elements"),
    (f"op: x.neg_() | {X}", "fail", "changed"),
    (f"op: x[arange(2000)] | {X} | golden: x", "error", "assert"),
    (MATMUL, "pass", ""),
    (f"{MATMUL} | switches: {{tf32: true}}", "pass", ""),
    (f"{MATMUL} | switches: {{tf32: true}} | standard: calibrated", "fail", ""),
    (f"{MATMUL} | switches: {{deterministic: true}} | repeat: 2", "pass", ""),
    (f"{MATMUL} | baseline: device | standard: benchmark", "skip", "very kernel"),
    (CONV, "pass", ""),
    (f"{CONV} | switches: {{hf32: true}} | standard: calibrated", "fail", ""),
    ("op: x.softmax(-1) | inputs: {x: {shape: [9, 70], layout: strided}} | dtype: bf16 | grad: [x]", "pass", ""),
    (f"op: silu(x) * x | {X} | mode: compile | grad: [x]", "pass", ""),
]


def test_verdicts_on_a_gpu(write):
    texts = [f"name: case{number}\n{text}".replace(" | ", "\n") for number, (text, _, _) in enumerate(CASES)]
    records = runner.run(
        write("a.yaml", "\n---\n".join(texts)), device="cuda", imports=Path(__file__).with_name("cuda_kernels.py")
    )
    pairs = zip(CASES, records, strict=True)
    assert [
        (text, one["status"], one["message"])
        for (text, due, words), one in pairs
        if one["status"] != due or words not in one["message"]
    ] == []
    assert records[0]["guards"] == dict.fromkeys(("inputs", "bounds", "unwritten"), "ok")


def test_a_large_golden_runs_on_the_gpu(write):
    case = "op: a @ b * factor\ngolden: a @ b\nmatrix: {factor: [1, 1.001]}\ninputs: {a: [2048, 1024], b: [1024, 512]}"
    records = runner.run(write("a.yaml", case), device="cuda")
    assert [(one["status"], one["golden_device"]) for one in records] == [("pass", "cuda:0"), ("fail", "cuda:0")]


def test_tensors_on_a_gpu_are_compared():
    x = torch.linspace(-3, 3, 999, dtype=torch.float64)
    assert runner.compare(x.cuda().half(), x.cuda()).passed
    assert not runner.compare(x.cuda().half() * 1.01, x).passed
