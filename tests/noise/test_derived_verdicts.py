"""What `derived` says of kernels that round as accelerators do, and what it puts in the record."""

import json
from pathlib import Path

import pytest

from runner.tensors.torch_bridge import torch

HERE = Path(__file__).parent
KERNELS = ("--import", HERE / "accelerator_kernels.py")
BIASED = "dtype: bf16\ninputs: {x: [32, 256], w: {shape: [256, 32], normal: [0, 0.06]}, b: [32]}\n"


def codes(record):
    return [warning["code"] for warning in record["warnings"]]


@pytest.mark.parametrize(("file", "status"), [("sound", "pass"), ("faulty", "fail")])
def test_kernels_get_their_verdict_with_no_hint(file, status, run_cases):
    records = run_cases((HERE / f"{file}.yaml").read_text(), *KERNELS)
    assert len(records) > 20
    assert [(one["id"], one["message"]) for one in records if one["status"] != status] == []
    assert not any("no-noise" in codes(one) for one in records)


@pytest.mark.parametrize(
    ("op", "arithmetic", "strict"),
    [
        ("(x.double() @ w.double() + b).to(dtype)", "rounded", "pass"),
        ("((x.float() @ w.float() + b) * (1 + 2e-7)).to(dtype)", "wide", "pass"),
        ("x @ w + b", "steps", "fail"),
    ],
)
def test_the_record_says_which_arithmetic_explains_a_result(op, arithmetic, strict, run_cases):
    case = f"op: {op}\ngolden: x @ w + b\n{BIASED.replace('[32, 256]', '[4096, 256]')}"
    (record,) = run_cases(case)
    assert (record["status"], record["outputs"][0]["arithmetic"]) == ("pass", arithmetic)
    assert run_cases(case, "--standard", "derived-strict")[0]["status"] == strict


def test_the_strict_standard_allows_a_step_that_the_case_names(run_cases):
    golden = "golden: {product: x @ w, out: product + b}\nbaseline: {round: [product]}\n"
    assert run_cases(f"op: x @ w + b\n{golden}{BIASED}", "--standard", "derived-strict")[0]["status"] == "pass"


def test_a_kernel_that_slips_to_narrow_steps_shows_against_an_earlier_run(run_cases, cli, folder):
    run_cases(f"name: biased\nop: (x.float() @ w.float() + b).to(dtype)\ngolden: x @ w + b\n{BIASED}")
    (folder / "results.jsonl").rename("before.jsonl")
    run_cases(f"name: biased\nop: x @ w + b\n{BIASED}")
    said = cli("report", "results.jsonl", "--against", "before.jsonl").out
    assert "biased[dtype=bf16]" in said
    assert "steps" in said


def test_a_wide_allowance_names_the_step_that_causes_it(run_cases):
    golden = "golden:\n  square: x * x\n  spread: square.mean(-1) - x.mean(-1) ** 2\n  out: spread * 2\n"
    op = "op: ((x * x).mean(-1) - x.mean(-1) ** 2) * 2\n"
    (record,) = run_cases(op + golden + "inputs: {x: {shape: [64, 256], normal: [300, 1]}}")
    assert (record["status"], codes(record)) == ("error", ["wide-allowance"])
    assert "sub in the golden's step 'spread' (cases.yaml:4)" in record["warnings"][0]["message"]


def test_under_the_strict_standard_a_golden_that_cancels_excuses_no_kernel(run_cases):
    case = "op: x.var(-1, correction=0) * (1 + error * sin(arange(64)))\nmatrix: {error: [0.000001, 0.002]}\n"
    case += "inputs: {x: {shape: [64, 256], normal: [300, 1]}}"
    sound, faulty = run_cases(case + "\ngolden: (x * x).mean(-1) - x.mean(-1) ** 2", "--standard", "derived-strict")
    assert (sound["status"], codes(sound), faulty["status"]) == ("pass", ["wide-allowance"], "fail")
    assert "judged under calibrated, since rounding could explain" in faulty["message"]


def test_a_call_with_no_rule_is_sampled_and_named(run_cases):
    case = (
        "op: linalg.inv(a + 9 * eye(12)) * factor\nmatrix: {factor: [1, 1.001]}\ngolden: linalg.inv(a + 9 * eye(12))\n"
    )
    sound, faulty = run_cases(case.replace("linalg", "torch.linalg") + "inputs: {a: [12, 12]}")
    assert (sound["status"], faulty["status"]) == ("pass", "fail")
    assert sound["outputs"][0]["no_rule"] == ["aten::linalg_inv_ex"]


def test_a_golden_that_leaves_torch_is_judged_by_the_fallback_and_says_so(run_cases):
    case = "op: a[:, skip:] @ b[skip:]\nmatrix: {skip: [0, 1]}\ninputs: {a: [16, 512], b: [512, 16]}\n"
    sound, faulty = run_cases(case + "golden: accelerator_kernels.numpy_product(a, b)", *KERNELS)
    assert (sound["status"], faulty["status"]) == ("pass", "fail")
    assert (sound["outputs"][0]["standard"], codes(sound)) == ("calibrated", ["no-noise"])


def test_any_standard_may_read_the_noise(run_cases, write):
    write("house.yaml", "params: {all: {}}\nchecks: {near: 'max(ratio(error, 10 * noise + ulp)) <= 1'}")
    case = "op: a @ b * factor\ngolden: a @ b\nmatrix: {factor: [1, 1.0001]}\ninputs: {a: [16, 512], b: [512, 16]}"
    assert [one["status"] for one in run_cases(case, "--standard", "house.yaml")] == ["pass", "fail"]


def test_a_team_keeps_calibrated_as_its_default_with_one_setting(run_cases, write):
    write("pyproject.toml", '[tool.runner]\ndefault-standard = "calibrated"')
    plain, own = run_cases("op: x * 3\ninputs: {x: [8]}\n---\nname: own\nop: x * 3\ninputs: {x: [8]}\nstandard: torch")
    assert [one["outputs"][0]["standard"] for one in (plain, own)] == ["calibrated", "torch"]


def test_a_dump_is_judged_again_with_its_noise(run_cases, cli, folder):
    (record,) = run_cases(f"op: x @ w + b\n{BIASED}", "--dump", "dumps", "--dump-all")
    assert cli("judge", record["dump"], "--results", "again.jsonl").code == 0
    again = json.loads((folder / "again.jsonl").read_text().splitlines()[1])
    assert again["outputs"][0]["arithmetic"] == "steps"
    assert again["outputs"][0]["checks"] == record["outputs"][0]["checks"]
    assert cli("judge", record["dump"], "--standard", "derived-strict").code == 1


def test_a_result_that_only_overflows_is_not_a_silent_pass(run_cases):
    (record,) = run_cases("op: x * 60000\ndtype: fp16\ninputs: {x: {shape: [64], uniform: [2, 3]}}")
    assert "all-overflow" in codes(record)


def test_tracing_leaves_torch_as_it_was(run_cases):
    run_cases(f"op: softmax(x @ w + b, -1)\n{BIASED}grad: [x]")
    assert torch.get_default_dtype() is torch.float32
    assert torch.tensor(1e-40) * 1 > 0
