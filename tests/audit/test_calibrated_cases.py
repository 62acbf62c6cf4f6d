"""`calibrated` on kernels outside the corpus, through the whole engine."""

from pathlib import Path

import numpy as np
import pytest
import torch

import runner
from runner.engine.baseline import Baselines
from runner.reference.conditioning import Conditioning

SOUND = {
    "long sums in order": """
        op: ordered_sums.one_by_one(x).to(dtype)
        dtype: [bf16, fp32]
        matrix: {R: [1, 5], data: [{m: 0, s: 1}, {m: 1, s: 0.3}, {m: 0.7, s: 0}, {m: 1000, s: 1}]}
        inputs: {x: {shape: [R, 20000], normal: [m, s]}}
        golden: x.sum(-1)
    """,
    "a sum that cancels to nothing": """
        op: ordered_sums.one_by_one(x)
        inputs: {half: [4, 1000], x: {values: "cat([half, -half], -1)"}}
        golden: x.sum(-1)
    """,
    "the float32 baseline is the kernel": """
        op: "[a @ b, softmax(a, -1), layer_norm(c, [2048]) + a, gelu(3 * a), a.var(-1)][which]"
        matrix: {which: [0, 1, 2, 3, 4]}
        inputs: {a: [8, 2048], b: [2048, 8], c: {shape: [8, 2048], normal: [1000, 1]}}
        grad: [a]
    """,
    "a function four ulps off": """
        op: (log(x).view(int32) + 4).view(fp32)
        matrix: {n: [1, 2000]}
        inputs: {x: {shape: [n], uniform: [0.1, 3]}}
        golden: log(x)
    """,
    "two roundings": """
        op: silu(x) * y
        dtype: [fp16, bf16]
        matrix: {n: [3, 20000]}
        inputs: {x: [n], y: [n]}
    """,
    "a declared intermediate": """
        op: a @ b + c
        dtype: [fp16, bf16]
        matrix: {n: [1, 200]}
        inputs: {a: [8, 100], b: [100, n], c: {shape: [n], normal: [0, 10]}}
        golden: {product: a @ b, y: product + c}
        baseline: {round: [product]}
    """,
    "either side of a jump": """
        op: floor(x * 10)
        inputs: {x: {values: "arange(1, 2000) / 10"}}
    """,
    "a frequent index": """
        op: embedding(token, table)
        inputs:
          token: {shape: [4096], dtype: int64, values: "integers(0, 99) * bernoulli(0.1)"}
          table: [100, 8]
        grad: [table]
    """,
    "a golden that refuses inputs above 1": """
        op: binary_cross_entropy(p, t, reduction='none').cumsum(0) - 20000
        inputs: {p: {shape: [300], uniform: [0, 1], special: [1]}, t: {shape: [300], values: bernoulli(0.5)}}
    """,
    "other dtypes": """
        op: (a.flip(1) @ b.flip(0) if dtype.itemsize > 1 else a.float() @ b.float()).to(dtype)
        dtype: [fp64, complex64, complex128, e4m3, e5m2]
        inputs: {a: [16, 300], b: [300, 16]}
        golden: a @ b
    """,
}

FAULTY = {
    "a tie rounded away from zero": """
        op: floor(x + 0.5)
        dtype: [fp16, fp32]
        inputs: {x: {shape: [500], values: "integers(0, 40) / 4"}}
        golden: round(x)
    """,
    "a term dropped after a discontinuous op": """
        op: floor(x)[:, 1:].sum(-1)
        inputs: {x: {shape: [8, 5000], values: "integers(1, 9)"}}
        golden: floor(x).sum(-1)
    """,
    "a wrong baseline excuses nothing": """
        op: x.var(-1, False) * 1.001
        matrix: {mean: [30, 1000]}
        inputs: {x: {shape: [16, 1024], normal: [mean, 1]}}
        golden: (x * x).mean(-1) - x.mean(-1) ** 2
    """,
    "nor do a mask's large values": """
        op: where(keep, x * 1.01, -1e9)
        dtype: [fp32]
        inputs: {x: [1000], keep: {shape: [1000], dtype: bool, values: bernoulli(0.05)}}
        golden: where(keep, x, -1e9)
    """,
    "one small element among smaller ones": """
        op: setitem(exp(x), 500, 0)
        dtype: [bf16, fp32]
        inputs: {x: {values: "linspace(-60, 0, 1000)"}}
        golden: exp(x)
    """,
    "one subnormal flushed": """
        op: where(abs(x) < tiny, 0, x)
        dtype: [fp16, bf16, fp32]
        let: {tiny: "2 ** -14 if dtype == fp16 else 2 ** -126"}
        inputs: {x: {shape: [100], special: [tiny / 3]}}
        golden: x
    """,
    "tanh for erf": """
        op: gelu(x, approximate='tanh')
        dtype: [fp16, bf16, fp32]
        inputs: {x: [2000]}
        golden: gelu(x)
    """,
    "unbiased variance": """
        op: ((x - x.float().mean(-1, True)) * rsqrt(x.float().var(-1, True, True) + 1e-5)).to(dtype)
        dtype: [fp16, bf16, fp32]
        inputs: {x: [16, 1024]}
        golden: layer_norm(x, [1024])
    """,
    "an int32 mask is no repeated index": """
        op: x * m * 1.00001
        inputs: {x: [40000], m: {shape: [40000], dtype: int32, values: bernoulli(0.5)}}
        golden: x * m
    """,
    "truncation": """
        op: round_to(a.float() @ b.float(), dtype, 'zero').to(dtype)
        dtype: [fp16, bf16, e4m3]
        inputs: {a: [8, 100], b: [100, 8]}
        golden: a @ b
    """,
    "float32 inside a wider dtype": """
        op: (a.cfloat() @ b.cfloat()).to(dtype) if dtype.is_complex else (a.float() @ b.float()).double()
        dtype: [fp64, complex128]
        inputs: {a: [4, 100], b: [100, 4]}
        golden: a @ b
    """,
}


@pytest.fixture(autouse=True)
def calibrated_by_default(write):
    write("pyproject.toml", '[tool.runner]\ndefault-standard = "calibrated"')


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_kernel_passes(name, run_cases):
    records = run_cases(SOUND[name], "--import", Path(__file__).with_name("ordered_sums.py"))
    assert records
    assert [(record["id"], record["message"]) for record in records if record["status"] != "pass"] == []


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_kernel_fails(name, run_cases):
    records = run_cases(FAULTY[name])
    assert {record["status"] for record in records} == {"fail"}
    assert all(record["outputs"][0]["checks"] for record in records)


def test_a_correctly_rounded_result_needs_no_probe_and_no_baseline(run_cases, monkeypatch):
    for owner, name in (
        (Conditioning, "sensitivity"),
        (Conditioning, "fan_in"),
        (Conditioning, "drift"),
        (Baselines, "of"),
    ):
        monkeypatch.setattr(owner, name, lambda *_, name=name: pytest.fail(f"{name} was computed"))
    records = run_cases("{op: silu(x), dtype: [fp16, bf16, fp32], inputs: {x: [100, 300]}}")
    assert [record["status"] for record in records] == ["pass"] * 3


@pytest.mark.parametrize("factor", [1, 1.0001, 1.01])
def test_the_verdict_does_not_depend_on_the_units(factor):
    golden = np.random.default_rng(0).normal(size=4000)
    golden[::400] *= 1000
    actual = np.where(np.abs(golden) < 1, golden * factor, golden)
    verdicts = {
        runner.compare((actual * 2.0**power).astype("f4"), golden * 2.0**power).status for power in (-30, -10, 0, 20)
    }
    assert verdicts == {"pass" if factor == 1 else "fail"}


def test_a_baseline_that_raises_is_reported(run_cases):
    (record,) = run_cases(
        "{op: a @ b, inputs: {a: [8, 2048], b: [2048, 8]}, golden: a @ b * 1.000002, baseline: {op: a.view(3)}}"
    )
    (warning,) = [one for one in record["warnings"] if one["code"] == "baseline-unusable"]
    assert "shape '[3]' is invalid" in warning["message"]


def test_any_standard_may_read_the_probes(run_cases):
    (record,) = run_cases("""
        op: (x ** 3).sum(-1)
        inputs: {x: {shape: [50, 400], values: 2}}
        standard:
          checks: {slope: rms(sensitivity) > 0, terms: fan_in > 0, drift: drift >= 0, distinct: n_distinct > 0}
    """)
    values = {check["name"]: check["value"] for check in record["outputs"][0]["checks"]}
    assert values == {"slope": pytest.approx(3 * 8 * 400**0.5, rel=0.15), "terms": 400, "drift": 0, "distinct": 1}


@pytest.fixture
def product():
    random = np.random.default_rng(0)
    a, b = random.normal(size=(16, 1, 4096)).astype("f4"), random.normal(size=(1, 16, 4096)).astype("f4")
    return a * b, (a.astype("f8") * b).sum(-1)


@pytest.mark.parametrize("options", [{}, {"reduction": 4096}, {"baseline": True}])
def test_with_no_formula(product, options):
    terms, golden = product
    options = {"baseline": terms.sum(-1)} if "baseline" in options else options
    assert runner.compare(terms.cumsum(-1)[..., -1], golden, **options).passed
    assert not runner.compare(terms[..., 1:].sum(-1), golden, **options).passed
    assert not runner.compare(terms.astype("f2").sum(-1, "f4"), golden, **options).passed


def test_with_no_formula_only_a_baseline_can_vouch_for_a_hard_problem():
    x = torch.randn(16, 300, generator=torch.Generator().manual_seed(0)) + 300
    golden, baseline = (torch.layer_norm(one, [300]) for one in (x.double(), x))
    actual = (x - x.mean(-1, True)) / (x.var(-1, False, True) + 1e-5).sqrt()
    assert not runner.compare(actual, golden).passed
    assert runner.compare(actual, golden, baseline=baseline).passed
    assert not runner.compare(actual * 1.01, golden, baseline=baseline * 1.01).passed
