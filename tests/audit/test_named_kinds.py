"""Diagnoses of faults that the corpus does not plant in this form."""

import numpy as np
import pytest

import runner

RANDOM = np.random.default_rng(1)
GOLDEN = RANDOM.normal(size=(70, 100))
ROWS, COLUMNS = np.indices(GOLDEN.shape)
FLAT = np.arange(GOLDEN.size).reshape(GOLDEN.shape)


def masked(values, bits):
    return (values.astype("f4").view("i4") & -(1 << 23 - bits)).view("f4")


NAMED = {
    "last rows": (GOLDEN + (ROWS >= 64), ["tail"], "last 6 rows"),
    "last column": (GOLDEN * (COLUMNS < 99), ["tail"], "last column"),
    "some of a tail": (GOLDEN * ((COLUMNS < 96) | (GOLDEN < 1)), ["tail"], "last 4 columns"),
    "flat tail": (GOLDEN * (FLAT < 6976), ["tail"], "last 24 elements"),
    "rows of a tile": (GOLDEN + (ROWS % 8 == 7), ["periodic"], "every 8 rows"),
    "an odd period": (GOLDEN + (COLUMNS % 7 == 0), ["periodic"], "every 7 columns"),
    "flat period": (GOLDEN + (FLAT % 128 == 127), ["periodic"], "every 128 elements"),
    "factor": (GOLDEN * -0.5, ["factor"], "-0.5"),
    "stored as fp16": (GOLDEN.astype("f2"), ["bits"], "10 mantissa bits"),
    "cut to bf16": (masked(GOLDEN, 7), ["bits", "truncated"], "toward zero"),
    "flushed": (GOLDEN * (np.abs(GOLDEN) > 0.01), ["flushed"], "flushed to zero"),
    "zeros": (GOLDEN * 0, ["zeros"], "all zeros"),
}
UNNAMED = {
    "one element": GOLDEN + (FLAT == 1234),
    "a row in the middle": GOLDEN + (ROWS == 30),
    "a column in the middle": GOLDEN + (COLUMNS == 64),
    "scattered": GOLDEN + (RANDOM.random(GOLDEN.shape) < 0.01),
    "half of them": np.abs(GOLDEN),
    "an offset": GOLDEN + 0.001,
    "a smooth error": GOLDEN + 1e-3 * np.sin(GOLDEN),
    "shifted": np.roll(GOLDEN, 1),
    "growing along a row": GOLDEN + RANDOM.normal(size=GOLDEN.shape) * 1e-4 * (COLUMNS / 100) ** 8,
}


@pytest.mark.parametrize("name", NAMED)
def test_a_kind_is_named(name):
    actual, kinds, words = NAMED[name]
    verdict = runner.compare(actual.astype("f4"), GOLDEN)
    assert [found["kind"] for found in verdict.diagnosis] == kinds
    assert words in str(verdict)


@pytest.mark.parametrize("name", UNNAMED)
def test_nothing_is_said_without_evidence(name):
    verdict = runner.compare(UNNAMED[name].astype("f4"), GOLDEN)
    assert (verdict.status, verdict.diagnosis) == ("fail", ())


def test_the_last_element_is_a_tail_only_where_one_is_left_over():
    for size, kinds in ((1025, ["tail"]), (1024, [])):
        golden = GOLDEN.reshape(-1)[:size]
        verdict = runner.compare(np.append(golden[:-1], 9).astype("f4"), golden)
        assert [found["kind"] for found in verdict.diagnosis] == kinds


def test_a_baseline_that_is_just_as_wrong(run_cases):
    (record,) = run_cases("""
        op: (x * x).mean(-1) - x.mean(-1) ** 2
        inputs: {x: {shape: [64, 256], normal: [3000, 1]}}
        standard: calibrated
    """)
    assert record["status"] == "fail"
    assert "baseline" in [found["kind"] for found in record["outputs"][0]["diagnosis"]]
