"""The faults of the published comparators, none of which the bundled standards keep."""

from math import inf, nan

import numpy as np
import pytest
from judged import PUBLISHED, failed, held, judged, ones_but

import runner
from runner.dtypes import DTYPES
from runner.errors import BadInput
from runner.load.standards import Catalogue
from runner.tensors.formats import table

RANDOM = np.random.default_rng(0)
NORMAL, TINY = RANDOM.normal(size=2000), RANDOM.uniform(-1e-3, 1e-3, 2000)
NEAR_ONE = RANDOM.uniform(0.5, 1, 2000)
RATIOS = ["benchmark", "small-value-benchmark", "cann-l0", "cann-l1", "cann-l2", "msprobe-benchmark", "flash-attention"]


@pytest.mark.parametrize("name", PUBLISHED)
class TestEveryStandard:
    def test_nan_or_inf_for_a_finite_golden_fails(self, name):
        for wrong in (nan, inf, -inf):
            assert judged(name, "fp16", [wrong] * 8, [1.0] * 8).status == "fail"
            assert judged(name, "fp16", [1, 2, wrong, 3], [1, 2, 4, 3]).status == "fail"

    def test_a_golden_that_is_not_finite_accepts_nothing_else(self, name):
        for actual, golden in [(0, nan), (1, nan), (0, inf), (1, -inf), (-inf, inf), (nan, inf), (inf, nan)]:
            assert judged(name, "fp16", [1, actual], [1, golden]).status == "fail"

    def test_a_correct_nan_inf_or_overflow_passes(self, name):
        assert judged(name, "fp16", [nan, inf, -inf, inf, 1], [nan, inf, -inf, 1e6, 1]).passed
        assert judged(name, "fp16", [nan, inf], [nan, inf]).passed

    def test_one_nan_does_not_switch_the_checks_off(self, name):
        assert judged(name, "fp16", [nan, 5, -5, 5], [nan, 1, 1, 1]).status == "fail"

    def test_exact_results_pass(self, name):
        for values in ([1.0], [0.0] * 4, [1.0, 1.5, -2.0], 3.0):
            assert judged(name, "fp32", values, values).passed

    def test_empty_tensors_pass_and_say_so(self, name):
        verdict = judged(name, "fp16", np.zeros((3, 0)), np.zeros((3, 0)))
        assert verdict.passed
        assert verdict.n == 0

    def test_shapes_are_compared_and_never_broadcast(self, name):
        for shape in ([0], [1], [3], [5], [1, 4], [2, 2], []):
            verdict = judged(name, "fp16", np.ones(shape), np.ones(4))
            assert verdict.status == "fail"
            assert "shape" in verdict.message

    def test_integers_get_no_float_tolerance_and_never_wrap(self, name):
        off = 2 if name == "one-step" else 1
        assert judged(name, "int32", [20000, 5], [20000, 5]).passed
        assert judged(name, "int32", [20000 + off], [20000]).status == "fail"
        assert judged(name, "int16", [300 + off], [300.0]).status == "fail"
        assert judged(name, "int32", [2**31 - 1], [-(2**31)]).status == "fail"
        assert judged(name, "int8", [127, -128], [127, -128]).passed
        assert judged(name, "int64", [2**62 + off], [2**62]).status == "fail"
        assert judged(name, "uint64", np.array([2**64 - 1], "u8"), np.array([2**64 - 1 - off], "u8")).status == "fail"
        assert judged(name, "bool", [True, False], [True, True]).status == "fail"

    def test_a_correct_rounding_passes_in_every_format_that_it_covers(self, name):
        (standard,) = Catalogue().choose(name)
        for dtype in DTYPES.values():
            if dtype.kind != "float" or standard.parameters(dtype) is None:
                continue
            finer_than_the_format = name == "exact-unrounded" or (
                name in ("isclose", "thousandth") and dtype.eps > 1e-4
            )
            for golden in (NORMAL, TINY, NORMAL * 300):
                golden = np.abs(golden) if dtype.lowest > 0 else golden
                golden = golden.clip(dtype.lowest, dtype.largest)
                if finer_than_the_format:
                    golden = held(golden, dtype).values()
                assert judged(name, dtype, golden, golden).passed, dtype

    def test_says_its_source(self, name, cli):
        assert "source: " in cli("standards", name).out


@pytest.mark.parametrize("name", RATIOS)
class TestRatioToABaseline:
    def test_an_exact_baseline_excuses_nothing(self, name):
        assert judged(name, "fp16", np.full(100, 1.5), np.ones(100)).status == "fail"

    def test_an_exact_baseline_does_not_fail_one_ulp(self, name):
        assert judged(name, "fp16", ones_but(100, 1, 1 + 2**-10), np.ones(100)).passed

    @pytest.mark.parametrize("broken", [nan, inf])
    def test_a_baseline_that_is_not_finite_proves_nothing(self, name, broken):
        baseline = ones_but(100, 1, broken)
        verdict = judged(name, "fp16", np.full(100, 2), np.ones(100), baseline)
        assert verdict.status == "error"
        assert "baseline" in verdict.message
        assert judged(name, "fp16", np.ones(100), np.ones(100), baseline).passed

    def test_a_missing_baseline_is_refused(self, name):
        with pytest.raises(BadInput, match="needs a baseline"):
            runner.compare(np.ones(4, "f2"), np.ones(4), name)

    def test_an_error_a_thousand_times_the_baselines_fails_with_no_small_value(self, name):
        assert judged(name, "fp32", NEAR_ONE + 1e-3, NEAR_ONE).status == "fail"


def test_a_fixed_cap_does_not_fail_a_large_correctly_rounded_value():
    for name in ("cann-mixed", "cann-mixed-b"):
        assert judged(name, "fp16", [1000], [1000.24]).passed


def test_one_large_element_does_not_lift_the_cap_of_the_others():
    golden = ones_but(1000, 1, 30000)
    actual = golden.copy()
    actual[0], actual[1] = 30016, 9
    assert failed(judged("cann-mixed", "fp16", actual, golden)) == ["cap"]


def test_the_small_value_floor_does_not_hide_fp32_errors_unless_asked_to():
    actual = NEAR_ONE * (1 + 5e-5)
    assert failed(judged("cann-l2", "fp32", actual, NEAR_ONE)) == ["mare", "mere", "rmse"]
    assert judged({"cann-l2": {"fixed_floor": "2**-14"}}, "fp32", actual, NEAR_ONE).passed


@pytest.mark.parametrize("scale", [2.0**-8, 1, 2.0**20])
def test_the_rmse_floor_follows_the_scale_of_the_output(scale):
    golden = np.full(100, scale)
    assert judged("cann-l2", "fp32", ones_but(100, 1, 1 + 2**-23) * scale, golden).passed
    assert "rmse" in failed(judged("cann-l2", "fp32", ones_but(100, 2, 1 + 2**-23) * scale, golden))


def test_a_correct_result_passes_where_only_the_baseline_overflowed():
    assert judged("cann-l1", "fp16", [60000, 1], [60000, 1], [inf, 1]).passed


@pytest.mark.parametrize(
    ("dtype", "actual", "golden", "passes"),
    [
        ("e4m3", 448, -448, False),
        ("e4m3", nan, 448, False),
        ("e4m3", 416, 448, True),
        ("e5m2", 2**-16, 0, True),
        ("e5m2", 2**-16, -(2**-16), False),
        ("hifloat8", 2**-16, 1, False),
        ("int8", 127, -128, False),
        ("int4", 7, -8, False),
        ("int4", -1, 0, True),
    ],
)
def test_steps_are_counted_by_value_and_not_by_code(dtype, actual, golden, passes):
    assert judged("one-step", dtype, [actual], [golden]).passed == passes


@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES.values() if dtype.inexact and dtype.bits <= 8], ids=str)
def test_all_neighbouring_values_are_one_step_apart(dtype):
    values = np.unique(table(dtype)[np.isfinite(table(dtype))])
    assert judged("one-step", dtype, values[1:], values[:-1]).passed
    assert judged("one-step", dtype, values[2:], values[:-2]).mismatches == len(values) - 2


def test_isclose_allows_one_bad_element_in_a_thousand_and_a_nan_is_just_one():
    for wrong in (2, nan, inf):
        assert judged("isclose", "fp16", ones_but(1000, 1, wrong), np.ones(1000)).passed
        assert judged("isclose", "fp16", ones_but(1000, 2, wrong), np.ones(1000)).mismatches == 2


def test_cosine_neither_overflows_nor_passes_zeros():
    assert judged("cosine", "fp16", [60000, 59000], [60000, 60000]).passed
    assert judged("cosine", "fp64", [1e200, 1e200], [1e200, 1.01e200]).passed
    assert judged("cosine", "fp64", [1e-200, -1e-200], [1e-200, 1e-200]).status == "fail"
    assert judged("cosine", "fp16", [0, 0], [1, 2]).status == "fail"
    assert judged({"cosine": {"int8": {}}}, "int8", [127] * 300, [126] * 300).passed


def test_the_small_region_judges_the_result_and_not_the_baseline():
    assert failed(judged("small-value-benchmark", "fp16", [1000, 1, 2], [0, 1, 2])) == ["small_values"]


def test_small_value_holds_the_bad_share_to_etol_and_bounds_the_outliers():
    assert judged("small-value", "fp32", ones_but(20000, 1, 2), np.ones(20000)).passed
    assert failed(judged("small-value", "fp16", ones_but(2000, 1, 60000), np.ones(2000))) == ["outliers"]


def test_the_three_kinds_of_equality_differ_as_their_names_say():
    names = ("exact", "exact-unrounded", "bitwise")
    assert [judged(name, "fp16", [-0.0], [0.0]).passed for name in names] == [True, True, False]
    assert [judged(name, "fp16", [0.1], [0.1]).passed for name in names] == [True, False, True]
    assert [judged(name, "int32", [2], [2.4]).passed for name in names] == [True, False, True]
    payloads = np.array([0x7FC00001, 0xFFC00000], "u4").view("f4")
    assert runner.compare(payloads, payloads[::-1], "bitwise", allow="golden-nan").passed


def test_catlass_does_not_pass_zeros_for_a_small_tensor_or_fp16_errors_in_fp32():
    assert failed(judged("catlass", "fp16", np.zeros(2000), TINY)) == ["signal"]
    assert failed(judged("catlass", "fp32", NEAR_ONE + 2**-10, NEAR_ONE)) == ["relative"]


def test_catlass_has_the_floor_of_its_code_for_bf16():
    assert judged("catlass", "bf16", [1, 2**-15], [1, 0]).passed
    assert not judged("catlass", "bf16", [1, 2**-14], [1, 0]).passed


def test_the_ulp_of_zero_is_not_that_of_one():
    assert judged("ulp", "fp16", np.full(10, 2**-11), np.zeros(10)).status == "fail"


def test_fp8_ulps_are_unsigned_and_the_formats_own():
    for dtype, gap in (("e4m3", 2**-3), ("e5m2", 2**-2)):
        assert judged("ulp", dtype, [1.5 - gap], [1.5]).passed
        assert not judged("ulp", dtype, [1.5 - 2 * gap], [1.5]).passed


def test_msprobes_mean_square_is_a_plain_mean_over_the_normal_region():
    verdict = judged("msprobe-benchmark", "fp32", [1.5, 0, 0, 0], [1, 0, 0, 0])
    assert {check.name: check.value for check in verdict.checks}["rmse"] == 0.5


@pytest.mark.parametrize(("per_sqrt_k", "k"), [(0.01, 10000), (0.3, 12)])
def test_a_tensile_tolerance_of_one_does_not_accept_everything(per_sqrt_k, k):
    standard = {"tensile": {"per_sqrt_k": per_sqrt_k}}
    assert not judged(standard, "fp32", [-1000], [1000], reduction=k).passed
    assert judged(standard, "fp32", [1.01], [1], reduction=4).passed


def test_tensile_is_not_blinded_by_overflow():
    assert not judged("tensile", "fp64", [1.7e308], [1e308]).passed


def test_a_print_limit_of_zero_passes_no_mismatch():
    verdict = judged("tensile", "fp32", [2, 1], [1, 1], max_mismatches=0)
    assert (verdict.status, verdict.mismatches, verdict.worst) == ("fail", 1, ())


def test_torch_npu_lets_each_element_meet_either_limit():
    assert judged("torch-npu", "fp32", [1000.05, 5e-5], [1000, 0]).passed


def test_cann_bench_with_and_without_a_baseline():
    actual, golden = held(np.full(10, 1 + 2**-8), "fp16"), np.ones(10)
    assert runner.compare(actual, golden, "cann-bench").passed
    assert not runner.compare(held(np.full(10, 1.02), "fp16"), golden, "cann-bench").passed
    assert not runner.compare(actual, golden, "cann-bench", held(golden, "fp16")).passed
    assert not judged({"cann-bench": {"threshold": 0}}, "fp16", [-0.0], [0.0]).passed


def test_flash_attention_3_adds_its_absolute_term():
    golden = np.array([1e-4, 2e-4])
    assert not judged("flash-attention", "fp16", golden + 5e-5, golden).passed
    assert judged({"flash-attention": {"fa3": True}}, "fp16", golden + 5e-5, golden).passed
