"""What a standard's formulas and policies mean."""

from math import inf, nan

import numpy as np
import pytest
from judged import failed, held, judged

import runner
from runner.dtypes import FP32
from runner.errors import BadInput, InvalidFiles
from runner.judge.judge import judge
from runner.load.standards import Catalogue
from runner.measure.comparison import Comparison
from runner.measure.evidence import Baseline, Evidence

EQUAL = {"checks": {"equal": "count(actual != rounded) == 0"}}


def checking(text, **rest):
    return {"checks": {"it": text}, **rest}


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("max(error)", 4),
        ("min(actual)", -4),
        ("sum(error)", 7),
        ("mean(error)", 1.75),
        ("rms(error)", 2.5),
        ("count(error > 0)", 2),
        ("error.max()", 4),
        ("mean(error, where=golden > 0)", 1),
        ("max(-golden, where=golden > 0)", -1),
        ("min(error, where=golden > 9) + max(error, where=false) + mean(error, where=false)", 0),
        ("max(baseline_error)", 0.5),
        ("max(ulp)", 2**-9),
        ("max(steps, where=golden == 2)", 1280),
        ("n + k", 11),
        ("eps + tiny + largest", 2**-10 + 2**-14 + 65504),
        ("sum(maximum(actual, golden) - minimum(actual, golden))", 7),
        ("max(1, 5, n)", 5),
        ("sum(clamp(actual, min=0)) + sum(clamp(actual, 0, 1))", 12),
        ("sum(where(0 < golden < 3, 1, 10))", 22),
        ("sum(error > 0) + all(error < 9) + any(error > 9)", 3),
        ("sum(ratio(error, error))", 2),
        ("max(error / max(error))", 1),
        ("max(error if k > 5 else golden)", 4),
        ("max(golden if max(error) > 9 else (-actual if min(error) == 0 else error))", 4),
        ("round_to(0.3, dtype) + round_to(0.3, e5m2)", 0.300048828125 + 0.3125),
        ("0.01 * 700", 7),
        ("7 // 2 + 7 % 4 + 2 ** 3 + sqrt(4) + log2(8)", 19),
    ],
)
def test_the_value_of_a_formula(formula, expected):
    verdict = judged(checking(f"({formula}) <= 0"), "fp16", [1, 5, 3, -4], [1, 2, 3, 0], [1, 2, 3, 0.5], reduction=7)
    assert verdict.checks[0].value == expected


@pytest.mark.parametrize(
    ("check", "value", "relation", "limit", "passed"),
    [
        ("max(error) == 0 or max(error) < 2", 1, "<", 2, True),
        ("max(error) < 3 or max(error) < 2", 1, "<", 3, True),
        ("max(error) < 3 and n > 5", 2, ">", 5, False),
        ("not max(error) > 0.5", 1, "<=", 0.5, False),
        ("n == 3 if k > 1 else n == 2", 2, "==", 2, True),
    ],
)
def test_a_check_reports_the_comparison_that_decided_it(check, value, relation, limit, passed):
    (found,) = judged(checking(check), "fp32", [1, 3], [1, 2]).checks
    assert (found.value, found.relation, found.limit, found.passed) == (value, relation, limit, passed)


@pytest.mark.parametrize(
    "check",
    [
        "max(error / golden) <= 1",
        "not max(error / golden) > 1",
        "mean(error / golden) != 1",
        "maximum(0, max(error / golden)) <= 1",
        "count(error > mean(error / golden)) == 0",
        "count(error > (9 if max(error / golden) > 1 else 8 + ulp)) == 0",
        "max(1 / error) <= inf",
    ],
)
def test_a_statistic_that_is_nan_fails_wherever_it_stands(check):
    assert judged(checking(check), "fp32", [0, 1], [0, 1]).status == "fail"


def test_a_near_miss_is_told_from_its_limit():
    assert (
        "1.000001, but that must be at most 1" in judged(checking("max(actual) <= 1"), "fp64", [1.000001], [1]).message
    )


@pytest.mark.parametrize(
    ("policy", "dtype", "actual", "golden", "passes"),
    [
        ("match", "fp16", inf, 65520, True),
        ("match", "fp16", inf, 65519, False),
        ("match", "fp16", 65504, 65520, False),
        ("match", "fp16", 65504, 65519, True),
        ("match", "fp16", -inf, 1e9, False),
        ("match", "e4m3", 448, 1e9, True),
        ("match", "e4m3", nan, -inf, True),
        ("match", "e4m3", -448, 1e9, False),
        ("match", "e4m3", 448, nan, False),
        ("match", "fp4_e2m1", -6, -100, True),
        ("match", "e8m0", nan, -1, True),
        ("match", "int8", 0, nan, False),
        ("match", "int8", 127, 300, False),
        ("match", "complex64", complex(nan, 1), complex(nan, 2), False),
        ("forbid", "fp16", nan, nan, False),
        ("forbid", "fp16", inf, inf, False),
        ("saturate", "fp16", 65504, inf, True),
        ("saturate", "fp16", -65504, -1e9, True),
        ("saturate", "fp16", inf, 1e9, True),
        ("saturate", "fp16", 0, nan, True),
        ("saturate", "fp16", -65504, inf, False),
        ("saturate", "fp16", 60000, inf, False),
        ("saturate", "fp16", inf, 1, False),
        ("clamp", "fp16", inf, 65504, True),
        ("clamp", "fp16", inf, 65519, True),
        ("clamp", "fp16", 65504, inf, True),
        ("clamp", "fp16", -inf, inf, False),
        ("clamp", "fp16", inf, 60000, False),
        ("any", "fp16", nan, inf, True),
        ("any", "fp16", nan, 1, False),
        ("any", "fp16", 1, nan, False),
        ("count", "fp16", nan, nan, True),
        ("count", "fp16", 0, nan, False),
    ],
)
def test_nonfinite_policies(policy, dtype, actual, golden, passes):
    verdict = judged(EQUAL | {"nonfinite": policy}, dtype, [1, actual], [1, golden])
    assert verdict.status == ("pass" if passes else "fail")


@pytest.mark.parametrize(
    ("actual", "golden", "baseline", "status"),
    [
        (nan, inf, nan, "pass"),
        (inf, inf, nan, "pass"),
        (nan, inf, inf, "fail"),
        (inf, 1, 1, "fail"),
        (inf, 1, inf, "error"),
    ],
)
def test_the_baseline_policy(actual, golden, baseline, status):
    assert judged("cann-l1", "fp16", [1, actual], [1, golden], [1, baseline]).status == status


def test_a_stand_in_for_nan_does_not_make_the_baseline_look_wrong():
    standard = checking("max(baseline_error) == 0", nonfinite="count")
    assert judged(standard, "fp16", [nan, 1], [1000, 1]).passed


def test_masked_and_matched_elements_are_left_out_of_n():
    valid = np.array([True, True, True, False, False])
    standard = checking("n == 2 and n_matched == 1 and max(error) == 0")
    assert judged(standard, "fp32", [1, 2, nan, nan, 9], [1, 2, nan, 4, 5], valid=valid).passed


def test_a_check_of_the_counts_holds_even_where_no_element_is_finite():
    assert judged(checking("n_matched == 0"), "fp32", [nan], [nan]).status == "fail"
    assert judged(checking("count(error > 0) < 0.1 * n"), "fp32", [nan], [nan]).passed


def test_nothing_valid_is_not_a_pass():
    assert judged("torch", "fp32", [1], [1], valid=np.array([False])).status == "error"


def test_a_float_dtype_with_no_entry_is_not_judged():
    verdict = judged("small-value", "fp64", [1], [1])
    assert verdict.status == "error"
    assert "no entry for fp64" in verdict.message


def test_each_standard_of_a_list_must_hold_and_is_recorded():
    verdict = judged(["cosine", "torch"], "fp32", [2, 4], [1, 2])
    assert failed(verdict) == ["close"]
    assert [one["name"] for one in verdict.standards] == ["cosine", "torch"]


@pytest.mark.parametrize("dtype", ["complex32", "complex64", "complex128"])
def test_complex_parts_are_judged_apart_by_default(dtype):
    verdict = judged("tensile", dtype, [1000 + 1j, 2], [1000 + 2j, 2])
    assert (verdict.n, verdict.mismatches) == (4, 1)
    assert (verdict.worst[0]["index"], verdict.worst[0]["part"]) == ([0], "imag")


def test_a_baseline_is_computed_only_if_a_formula_reads_it():
    calls = []

    class OnDemand(Evidence):
        def find(self, question):
            calls.append(question)
            return Baseline(held([1, 2.5], FP32), FP32.eps)

    standards = Catalogue().choose(checking("max(error) == 0 or max(error) <= max(baseline_error)"))
    for actual, expected in (([1, 2], 0), ([1, 2.25], 1)):
        assert judge(Comparison(held(actual, FP32), held([1, 2], FP32), FP32, FP32, evidence=OnDemand()), standards)
        assert len(calls) == expected


@pytest.mark.parametrize(("actual", "status"), [(1.5, "skip"), (1, "pass")])
def test_the_kernel_under_test_is_no_baseline_for_itself(actual, status):
    result = held([actual], FP32)
    evidence = Evidence({"baseline": Baseline(result, FP32.eps, same_kernel=True)})
    subject = Comparison(result, held([1], FP32), FP32, FP32, evidence=evidence)
    assert judge(subject, Catalogue().choose("benchmark")).status == status


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("error < 1", "one truth"),
        ("max(error)", "compare a value with a limit"),
        ("max(eror) < 1", "did you mean 'error'"),
        ("mode(error) < 1", "unknown function"),
        ("max(error, axis=0) < 1", "optional where="),
        ("error[0] < 1", "not allowed in a standard"),
        ("max(round_to(error, fp17)) < 1", "fp17"),
    ],
)
def test_a_faulty_formula_is_refused_when_it_is_read(check, message):
    with pytest.raises(InvalidFiles, match=message):
        runner.compare([1.0], [1.0], checking(check))


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("median(actual)", 24_999.5),
        ("quantile(actual, 0.99)", np.quantile(np.arange(50_000), 0.99)),
        ("quantile(actual, share, where=actual < 101)", 25),
        ("median(abs(actual - median(actual)))", 12_500),
        ("median(1 / actual, where=actual < 2)", np.inf),
        ("quantile(1 / actual, 0, where=actual < 2)", 1),
        ("median(actual, where=actual < 0)", 0),
    ],
)
def test_median_and_quantile_see_every_chunk(formula, expected):
    values = np.random.default_rng(0).permutation(50_000).astype(float)
    standard = {"params": {"all": {"share": 0.25}}, "let": {"median": "1"}, "checks": {"it": f"{formula} <= median"}}
    assert runner.compare(values, values, standard).checks[0].value == pytest.approx(expected)


@pytest.mark.parametrize(
    "formula", ["quantile(error)", "quantile(error, 99)", "quantile(error, error)", "median(error, 1)"]
)
def test_a_quantile_needs_one_share(formula):
    with pytest.raises(BadInput, match="takes"):
        runner.compare(np.ones(3), np.ones(3), {"params": {"all": {}}, "checks": {"it": f"{formula} <= 1"}})


@pytest.mark.parametrize(
    ("check", "closest"),
    [
        ("count(error > 4) == 0", 0.5),
        ("count(error <= 8) >= n", 0.25),
        ("count(error > 1 and error > 4) == 0", 0.5),
        ("count(error > 1) <= 2", None),
        ("max(error) <= 4", None),
    ],
)
def test_a_count_of_mismatches_says_how_near_the_nearest_element_came(check, closest):
    verdict = runner.compare(np.array([1.0, 2, 3]), np.ones(3), {"checks": {"it": check}}, allow="vacuous")
    assert (verdict.passed, verdict.as_record()["checks"][0].get("closest")) == (True, closest)
