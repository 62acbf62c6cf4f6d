import pytest

from runner.judge import weak_pass


def codes(record):
    assert record["status"] == "pass", record["message"]
    return {warning["code"] for warning in record["warnings"]}


@pytest.mark.parametrize("width", [64, 4096])
def test_vacuous_follows_the_size_of_the_golden(run_cases, width):
    records = run_cases(f"""
        op: x * scale
        matrix: {{scale: [1, 2e-2, 5e-3, 1e-6]}}
        inputs: {{x: {{shape: [4, {width}], uniform: [0.5, 1]}}}}
        standard: {{torch: {{atol: 1e-2}}}}
    """)
    assert [codes(record) for record in records] == [set(), set(), {"vacuous"}, {"vacuous"}]


def test_one_large_element_that_the_sample_misses_clears_the_case(run_cases):
    (record,) = run_cases("""
        op: setitem(x * 1e-9, 1, 1)
        inputs: {x: [100000]}
        standard: torch
    """)
    assert codes(record) == set()


def test_a_standard_that_tolerates_some_mismatches_can_be_vacuous(run_cases):
    (record,) = run_cases("""
        op: x.clone()
        inputs: {x: [1000]}
        standard: {checks: {few: count(error > 0) <= 1000}}
    """)
    assert codes(record) == {"vacuous"}


def test_tiny_values_are_not_vacuous_under_calibrated(run_cases):
    records = run_cases("{op: x * 1e-30, dtype: [bf16, fp32], inputs: {x: [100]}}")
    assert [codes(record) for record in records] == [set(), set()]


@pytest.mark.parametrize(
    ("op", "size", "expected"),
    [
        ("x * 0 + 3", 5000, {"golden-constant"}),
        ("x * 0 + 3", 1, set()),
        ("x * 0", 10, {"golden-constant", "vacuous"}),
        ("x * nan", 5000, {"golden-nan"}),
        ("setitem(x * 0 + 3, 1, 4)", 5000, set()),
    ],
)
def test_degenerate_goldens(run_cases, op, size, expected):
    (record,) = run_cases(f"{{op: '{op}', inputs: {{x: [{size}]}}}}")
    assert codes(record) == expected


def test_zeros_are_not_judged_again_for_goldens_of_like_size(run_cases, monkeypatch):
    judged = []
    judge = weak_pass.judge
    monkeypatch.setattr(weak_pass, "_ZEROS_FAIL", {})
    monkeypatch.setattr(weak_pass, "judge", lambda *arguments: judged.append(1) or judge(*arguments))
    records = run_cases("{op: x.clone(), seeds: 20, inputs: {x: {shape: [100], uniform: [1, 2]}}}")
    assert (len(records), len(judged)) == (20, 1)
