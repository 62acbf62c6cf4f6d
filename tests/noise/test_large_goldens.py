"""What makes a large case quick changes no verdict and no value: slices, float32 traces, the device, the fused draw."""

import pytest

from runner import machine
from runner.devices import base, spot_check
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.measure import torch_backend
from runner.noise import products
from runner.reference import examining, inputs, large_noise, site, tracing
from runner.tensors.torch_bridge import torch

CASES = """
name: attention
op: scaled_dot_product_attention(q, k, v, is_causal=True, scale=scale)
golden: scaled_dot_product_attention(q, k, v, is_causal=True)
dtype: bf16
matrix: {scale: [0.25, 0.27]}
inputs: {q: [1, 4, 64, 16], k: [1, 4, 64, 16], v: [1, 4, 64, 16]}
---
name: square product, whose second operand must stay whole
op: a @ b * factor
golden: a @ b
matrix: {factor: [1, 1.0001]}
inputs: {a: [96, 96], b: [96, 96]}
---
name: rows that are not independent
op: softmax(x, 0) * factor
golden: softmax(x, 0)
matrix: {factor: [1, 1.0001]}
inputs: {x: [64, 64]}
---
name: values whose variances float32 cannot hold
op: exp(x) / exp(x - 1) * factor
golden: exp(x) / exp(x - 1)
matrix: {lo: [50, -80], factor: [1, 1.001]}
inputs: {x: {shape: [64, 64], uniform: [lo, lo + 9]}}
---
name: gradients, a mask and infinities
op: log(x * x) * factor
golden: log(x * x)
matrix: {factor: [1, 1.0001]}
inputs: {x: {shape: [64, 600], special: [0]}}
outputs: {out: {valid: x < 1}}
grad: [x]
"""
VERDICTS = ["pass", "fail"] * 6
ON_DEVICE = ("--golden-device", "device")


def figures(records):
    return [check["value"] for record in records for output in record["outputs"] for check in output["checks"][:2]]


@pytest.mark.parametrize("flags", [(), ON_DEVICE], ids=["host", "device"])
def test_slices_and_float32_give_the_noise_of_the_whole(flags, run_cases, monkeypatch):
    whole, traced, trace = run_cases(CASES), [], large_noise.trace
    monkeypatch.setattr(large_noise, "LARGE", 1)
    monkeypatch.setattr(large_noise, "_SLICE", 1 << 12)
    monkeypatch.setattr(large_noise, "trace", lambda *args: traced.append(args) or trace(*args))
    sliced = run_cases(CASES, *flags)
    assert [one["status"] for one in sliced] == [one["status"] for one in whole] == VERDICTS
    assert figures(sliced) == pytest.approx(figures(whole), rel=0.1, nan_ok=True)
    assert any(part.elements < whole.inputs.elements and how.working is torch.float32 for whole, part, how in traced)


def test_a_wrong_guess_at_independent_rows_ends_at_the_first_slice_that_shows_it(run_cases, monkeypatch):
    rows, trace = [], large_noise.trace
    monkeypatch.setattr(large_noise, "LARGE", 1)
    monkeypatch.setattr(large_noise, "_SLICE", 1 << 10)
    monkeypatch.setattr(large_noise, "trace", lambda *args: rows.append(args[1].elements // 64) or trace(*args))
    (record,) = run_cases("op: cumsum(x / 3, 0)\ninputs: {x: [64, 64]}")
    assert (record["status"], rows) == ("pass", [8, 8, 8, 8, 64])


def test_a_few_rows_rule_out_wide_arithmetic_and_no_slice_keeps_its_variances(run_cases, monkeypatch):
    runs, outputs = [], tracing._Run.outputs
    monkeypatch.setattr(large_noise, "LARGE", 1)
    monkeypatch.setattr(large_noise, "_LEAST_HEAD", 1)
    monkeypatch.setattr(tracing._Run, "outputs", lambda run: runs.append(run) or outputs(run))
    sound, _ = run_cases(CASES.split("---")[0])
    assert (sound["status"], sound["outputs"][0]["arithmetic"]) == ("pass", "steps")
    queries = {run.inputs.tensors["q"].values.shape for run in runs if not run.how.arithmetic.stored}
    assert queries == {(1, 1, 8, 16)}
    assert not any(run.tracer.shadow._facts for run in runs)


@pytest.mark.parametrize("factor", ["a * 0.3", "a * 0.3 * (a > 0)", "exp(a)"])
def test_a_factor_that_is_only_rounded_has_the_same_noise_without_a_product_of_its_own(factor, run_cases, monkeypatch):
    case = f"op: ({factor}) @ (b / 3)\ndtype: [bf16, fp16]\ninputs: {{a: [300, 120], b: [120, 300]}}"
    spared = run_cases(case)
    monkeypatch.setattr(products, "_WORTH_SPARING", 1 << 30)
    assert figures(spared) == pytest.approx(figures(run_cases(case)), rel=0.01)


@pytest.mark.parametrize("standard", ["derived", "calibrated", "torch", "benchmark"])
def test_a_golden_on_the_device_gives_the_host_s_figures(standard, run_cases, monkeypatch):
    passes, run = [], torch_backend.run
    monkeypatch.setattr(torch_backend, "run", lambda *args: passes.append(run(*args)) or passes[-1])
    host = run_cases(CASES, "--standard", standard, "--golden-device", "cpu")
    assert not passes
    device = run_cases(CASES, "--standard", standard, *ON_DEVICE)
    assert all(passes)
    assert sum(done.count for done in passes) > 50_000
    assert [(one["status"], one["warnings"]) for one in device] == [(one["status"], one["warnings"]) for one in host]
    assert figures(device) == pytest.approx(figures(host), rel=1e-6, nan_ok=True)


def calls_on_the_device(monkeypatch, change):
    """Passes the device's result of each product, but not the host's, through `change`."""
    dispatch = spot_check.SpotCheck.__torch_dispatch__

    class Product:
        def __init__(self, func):
            self.func, self.calls = func, 0

        def __getattr__(self, name):
            return getattr(self.func, name)

        def __call__(self, *args):
            self.calls += 1
            return change(self.func(*args)) if self.calls == 1 else self.func(*args)

    def watched(self, func, *rest):
        return dispatch(self, Product(func) if func is torch.ops.aten.mm.default else func, *rest)

    monkeypatch.setattr(spot_check.SpotCheck, "__torch_dispatch__", watched)


def out_of_memory(result):
    raise torch.OutOfMemoryError("out of memory")


@pytest.mark.parametrize(
    ("change", "reason"), [(lambda result: result * 1.001, "disagree on mm"), (out_of_memory, "out of memory")]
)
def test_a_golden_that_goes_wrong_on_the_device_runs_on_the_host(change, reason, run_cases, monkeypatch):
    calls_on_the_device(monkeypatch, change)
    case = "op: a @ b * factor\ngolden: a @ b\nmatrix: {factor: [1, 1.001]}\ninputs: {a: [300, 200], b: [200, 100]}"
    records = run_cases(case + "\ngrad: [a]", *ON_DEVICE)
    assert [one["status"] for one in records] == ["pass", "fail"]
    for record in records:
        (warning,) = record["warnings"]
        assert (warning["code"], record["golden_device"]) == ("golden-fallback", "cpu")
        assert reason in warning["message"]


def test_a_device_without_float64_is_refused_for_goldens(cli, write, monkeypatch):
    monkeypatch.setattr(base.Device, "has_float64", False)
    done = cli(write("c.yaml", "op: x * 3\ninputs: {x: [8]}"), "--device", "cpu", "--in-process", *ON_DEVICE)
    assert done.code not in (0, 1)
    assert "has no float64 arithmetic" in done.err


@pytest.mark.parametrize(
    ("size", "kind", "has_float64", "moves"),
    [
        (1 << 21, "cuda", True, True),
        (64, "cuda", True, False),
        (1 << 21, "npu", False, False),
        (1 << 21, "cpu", True, False),
    ],
)
def test_auto_takes_a_large_case_to_a_device_with_float64(size, kind, has_float64, moves, write):
    path = write("c.yaml", f"op: x * 3\ninputs: {{x: {{shape: [{size}], values: 1}}}}")
    (case,) = load([str(path)], Catalogue(), LoadOptions()).cases
    device = type("Card", (base.Device,), {"kind": kind, "has_float64": has_float64})(0)
    assert site.site_for("auto", device, inputs.Inputs(case, 0)).name == (f"{kind}:0" if moves else "cpu")


def test_a_lone_large_case_borrows_the_idle_cores_but_its_op_does_not(write, shell, records, monkeypatch):
    monkeypatch.delenv(machine.THREADS_VARIABLE, raising=False)
    write("probe.py", "import torch\n\ndef threads(x):\n    return torch.tensor([torch.get_num_threads()])")
    write("c.yaml", "op: probe.threads(x)\ngolden: probe.threads(x) * 1000\ninputs: {x: [1024, 1024]}")
    shell("c.yaml", "--device", "cpu", "--import", "probe.py", "--results", "results.jsonl")
    (element,) = records()[0]["outputs"][0]["worst"]
    assert (element["actual"], element["golden"]) == (1, 1000 * min(machine.cores(), 16))


def test_gradients_too_large_for_a_record_are_examined_in_their_first_elements(run_cases, monkeypatch):
    monkeypatch.setattr(examining, "_MOST", 1 << 18)
    monkeypatch.setattr(large_noise, "_SLICE", 1 << 12)
    case = """
        op:
          query: q.float() * factor + (q.float() * (1 - factor)).detach()
          out: (query @ k.float().mT / 4).softmax(-1).to(dtype) @ v * w
        golden: (q @ k.mT / 4).softmax(-1) @ v * w
        dtype: bf16
        matrix: {factor: [1, 1.006]}
        inputs: {q: [1, 16, 64, 16], k: [1, 16, 64, 16], v: [1, 16, 64, 16], w: [16]}
        grad: [q, k, v, w]
    """
    sound, faulty = run_cases(case)
    assert sound["status"] == "pass"
    failed = [
        (out["name"], check["name"]) for out in faulty["outputs"] for check in out["checks"] if not check["passed"]
    ]
    assert failed == [("grad.q", "shape")]
