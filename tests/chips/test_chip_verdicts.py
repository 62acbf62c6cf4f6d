"""A chip's facts are allowed under that chip, and under another they fail with a diagnosis that names them."""

import pytest
import torch
from simulated_chips import FP8, UNITS, product

import runner

HALF = torch.float16


def judged(result, a, b, chip, **keys):
    case = {"chip": chip, "outputs": {"out": {"dtype": str(result.dtype).removeprefix("torch.")}}, **keys}
    return runner.check_op(lambda a, b: result, lambda a, b: a.double() @ b.double(), a, b, case=case)


def said(verdict, kind):
    assert verdict.status == "fail"
    return " ".join(one["text"] for one in verdict.diagnosis if one["kind"] == kind)


def operands(count, dtype=HALF):
    """Of one sign, and centred."""
    return [torch.stack([torch.rand(shape), torch.randn(shape)]).to(dtype) for shape in ((4, count), (count, 8))]


@pytest.mark.parametrize("count", [256, 16384])
@pytest.mark.parametrize("chip", UNITS)
def test_each_unit_passes_under_its_own_chip(chip, count):
    a, b = operands(count)
    for result, left, right in zip(product(chip, a, b), a, b, strict=True):
        for dtype in (torch.float32, HALF):
            assert (verdict := judged(result.to(dtype), left, right, chip)), verdict


def test_a_hundredth_of_a_percent_fails_where_no_allowance_is_needed():
    a, b = (one[0] for one in operands(16384))
    wrong = (a.double() @ b.double() * (1 - 1e-4)).float()
    assert judged(wrong, a, b, "generic")
    for chip in ("ieee", "mi250", "mi300"):
        assert judged(wrong, a, b, chip).status == "fail"


def test_another_chips_matrix_unit_is_named():
    a, b = (one[0] for one in operands(4096))
    assert "h100" in said(judged(product("h100", a, b), a, b, "ieee"), "chip")


def test_an_fp8_sum_must_be_promoted_unless_the_case_says_otherwise():
    a, b = operands(8192, FP8)
    for promoted, unbroken, left, right in zip(product("h100", a, b, 128), product("h100", a, b), a, b, strict=True):
        assert judged(promoted, left, right, "h100")
        due = "error" if left.float().min() >= 0 else "pass"  # with one sign, the allowance would hide a tenth
        assert judged(unbroken, left, right, "generic").status == due
        assert judged(unbroken, left, right, "h100", switches={"reduced_accumulation": True}).status == due
        verdict = judged(unbroken, left, right, "h100")
        assert "unpromoted fp8 sum" in said(verdict, "switch") and "reduced_accumulation" in said(verdict, "switch")
        assert due == "error" or not said(verdict, "step")  # with one sign, the loss is the same in every element
        assert "unpromoted" in said(judged(unbroken, left, right, "b200"), "chip")


def test_a_flushing_matrix_unit():
    a, b = (torch.randn(16, 256) * 3e-3).half(), torch.randn(256, 16).half()
    result = product("mi250", a, b)
    assert judged(result, a, b, "mi250")
    assert "flush of subnormal numbers in the matrix unit, as on mi250" in said(judged(result, a, b, "mi300"), "chip")
    assert judged(result * 1.02, a, b, "mi250").status == "fail"


def flushed(t):
    return torch.where(t.abs() < torch.finfo(t.dtype).tiny, t * 0, t)


@pytest.mark.parametrize(
    ("function", "draw"),
    [
        (torch.exp, lambda: [torch.randn(64, 64).mul(3).sub(5).half()]),
        (torch.exp, lambda: [torch.rand(64, 64).mul(-100)]),
        (torch.sqrt, lambda: [torch.rand(64, 64).mul(0.01).half()]),
        (torch.log, lambda: [torch.rand(64, 64).mul(0.01).half()]),
        (torch.div, lambda: [torch.randn(64, 64).mul(0.01).half(), torch.randn(64, 64).mul(0.01).half()]),
    ],
)
def test_functions_that_flush(function, draw):
    def kernel(*args):
        return flushed(function(*map(flushed, args)))

    args = draw()
    assert (verdict := runner.check_op(kernel, function, *args, case={"chip": "ascend950"})), verdict
    assert "as on ascend950" in said(runner.check_op(kernel, function, *args), "chip")
    wrong = runner.check_op(lambda *args: kernel(*args) * 1.01, function, *args, case={"chip": "ascend950"})
    assert wrong.status == "fail"


def test_a_flush_excuses_no_other_nan():
    def kernel(x):
        return flushed(x).log().index_fill(0, x.argmax()[None], torch.nan)

    x = torch.rand(4096).mul(0.01).half()
    assert runner.check_op(kernel, torch.log, x, case={"chip": "ascend950"}).status == "fail"


@pytest.mark.parametrize("factor", [1, 0, 4, -1000, torch.nan])
def test_a_flush_excuses_no_step_that_a_kernel_can_keep_in_float32(factor):
    def norm(x):
        return x * (x.square().mean(-1, True) + 1e-5).rsqrt()

    def kernel(x):
        return torch.rms_norm(x.float(), [200], eps=1e-5).mul(factor).half()

    x = torch.randn(8, 200).mul(1e-3).half()
    flushing, generic = (runner.check_op(kernel, norm, x, case={"chip": chip}) for chip in ("ascend950", "generic"))
    assert flushing.status == generic.status == ("pass" if factor == 1 else "fail")
    assert "ascend950" not in str(generic)


def test_a_cast_by_way_of_fp16():
    def quantised(x):
        return (x * 40).round().clamp(-128, 127).to(torch.int8)

    def twice(x, narrow=HALF):
        return (x * 40).to(narrow).round().clamp(-128, 127).to(torch.int8)

    x, on_an_a2 = torch.randn(64, 256), {"chip": "ascend910b"}
    assert runner.check_op(twice, quantised, x, case=on_an_a2)
    assert "by way of fp16, as on ascend910b" in said(runner.check_op(twice, quantised, x), "chip")
    assert runner.check_op(lambda x: twice(x, torch.bfloat16), quantised, x, case=on_an_a2).status == "fail"
    assert (
        runner.check_op(
            lambda x: twice(x).float(), lambda x: (x * 40).round().clamp(-128, 127), x, case=on_an_a2
        ).status
        == "fail"
    )


def test_a_known_limit_is_named_and_still_fails():
    x, on_an_a2 = torch.rand(64, 64) * 2 - 1, {"chip": "ascend910b"}

    def series(size):
        return lambda x: x.double().asin().add(size * x**15).float()

    assert "Asin" in said(runner.check_op(series(6e-5), torch.asin, x, case=on_an_a2), "known-limit")
    assert not said(runner.check_op(series(6e-3), torch.asin, x, case=on_an_a2), "known-limit")
    assert not said(runner.check_op(series(6e-5), torch.asin, x), "known-limit")


def test_tf32_is_not_blamed_for_a_plain_factor():
    a, b = torch.randn(32, 256), torch.randn(256, 32)
    cut = [(t.view(torch.int32) & -8192).view(torch.float32) for t in (a, b)]
    assert "TF32 explains this" in said(judged(cut[0] @ cut[1], a, b, "generic"), "switch")
    verdict = judged(a @ b * 1.0003, a, b, "generic")
    assert "0.03 % too large" in said(verdict, "step") and not said(verdict, "switch")
