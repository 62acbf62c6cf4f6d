"""A record claims only what its evidence supports."""

from pathlib import Path

import pytest

KERNELS = Path(__file__).with_name("evidence_kernels.py")


@pytest.fixture
def run(run_cases):
    return lambda text, *flags: run_cases(text, "--import", KERNELS, *flags)[0]


def kinds(record):
    return [found["kind"] for found in record["outputs"][0].get("diagnosis", ())]


def test_a_kernel_of_its_own_is_judged_though_its_bits_equal_the_baseline_s(run):
    case = "op: evidence_kernels.doubled(x) * 1.5\ngolden: x * 3\ninputs: {x: [4096]}\nstandard: benchmark"
    assert run(case)["status"] == "pass"


def test_only_memory_that_keeps_each_filler_is_called_unwritten(run):
    skipped, computed = (
        run(f"op: evidence_kernels.{name}(x)\ngolden: x * 1\ninputs: {{x: [64]}}")
        for name in ("skips_one", "computes_a_nan_of_all_ones")
    )
    assert (skipped["status"], skipped["guards"]["unwritten"], "unwritten" in kinds(skipped)) == (
        "fail",
        "broken",
        True,
    )
    assert (computed["status"], computed["guards"]["unwritten"], kinds(computed)) == ("fail", "ok", [])


@pytest.mark.parametrize(("factor", "is_said"), [(1.0102, True), (1.2, False)])
def test_the_baseline_is_called_just_as_wrong_only_if_it_is(factor, is_said, run):
    case = f"op: x * {factor}\ngolden: x * 1\nbaseline: {{op: x + x / 100}}\ninputs: {{x: [4096]}}\n"
    record = run(case + "standard: {params: {all: {}}, checks: {near: max(error) <= max(baseline_error) / 9}}")
    assert (record["status"], "baseline" in kinds(record)) == ("fail", is_said)


@pytest.mark.parametrize("required", ["exact", "bitwise"])
def test_a_required_standard_binds_an_integer_output(required, run):
    case = "op: x + 1\ndtype: int32\ngolden: x\ninputs: {x: [64]}\nstandard: one-step"
    assert (run(case)["status"], run(case, "--require-standard", required)["status"]) == ("pass", "fail")
