import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import runner
from runner.tensors.torch_bridge import torch

GOLDEN = np.random.default_rng(0).normal(size=(6, 10))
OURS = "params: {all: {atol: %s}}\nchecks: {close: max(error) <= atol}"

pytestmark = pytest.mark.usefixtures("folder")


@pytest.mark.parametrize(
    "narrow",
    [
        lambda values: values.astype(np.float16),
        lambda values: values.astype(ml_dtypes.bfloat16),
        lambda values: np.asfortranarray(values.astype(">f4")),
        lambda values: torch.tensor(values, requires_grad=True).bfloat16(),
        lambda values: torch.tensor(values).to(torch.float8_e4m3fn),
        np.ndarray.tolist,
    ],
)
def test_tensors_and_arrays_are_judged_by_calibrated_by_default(narrow):
    for golden in (GOLDEN, torch.tensor(GOLDEN)):
        verdict = runner.compare(narrow(GOLDEN), golden)
        assert (verdict.passed, verdict.standard) == (True, "calibrated")
        assert not runner.compare(narrow(GOLDEN * 1.5), golden)


def test_assert_close_raises_with_the_verdicts_explanation():
    actual = GOLDEN.astype("f4")
    runner.assert_close(actual, GOLDEN, "torch")
    actual[4, 7] = 99
    with pytest.raises(AssertionError, match=r"(?s)^layer 3\n.*\[4, 7\] +99") as caught:
        runner.assert_close(actual, GOLDEN, "torch", msg="layer 3")
    assert str(runner.compare(actual, GOLDEN, "torch")) in str(caught.value)


def test_assert_close_raises_for_what_could_not_be_judged():
    with pytest.raises(AssertionError, match="no entry for fp64"):
        runner.assert_close(GOLDEN, GOLDEN, "small-value")


def test_an_edited_standard_takes_effect_at_the_next_call(write):
    write("standards/child.yaml", "extends: ours")
    digests = set()
    for atol in (1, 0, 2, 0):
        path = write("standards/ours.yaml", OURS % atol)
        for standard in ("ours", "child", "standards/ours.yaml", path):
            verdict = runner.compare([1.5], [1.0], standard)
            assert verdict.passed == (atol > 0)
            digests.add(verdict.as_record()["digest"])
    assert len(digests) == 3


def test_a_new_file_hides_a_bundled_standard_until_it_is_removed(write):
    assert not runner.compare([1.5], [1.0], "torch")
    path = write("standards/torch.yaml", OURS % 1)
    assert runner.compare([1.5], [1.0], "torch")
    path.unlink()
    assert not runner.compare([1.5], [1.0], "torch")


def test_standards_may_come_from_a_named_folder(write):
    write("team/ours.yaml", OURS % 1)
    assert runner.compare([1.5], [1.0], "ours", standards="team")


def test_an_unchanged_standard_is_not_parsed_again(monkeypatch):
    assert runner.compare([1.0], [1.0], "flaggems")
    monkeypatch.delattr("runner.load.standards.read_documents")
    assert runner.compare([1.0], [1.0], "flaggems")


def test_reduction_valid_and_judge_as():
    actual = (GOLDEN + 5e-4).astype("f4")
    assert not runner.compare(actual, GOLDEN, "flaggems")
    assert runner.compare(actual, GOLDEN, "flaggems", reduction=8)
    assert runner.compare(actual, GOLDEN, "cann-mixed", judge_as=torch.float16)
    actual[:4] = GOLDEN[:4]
    assert runner.compare(actual, GOLDEN, "torch", valid=torch.arange(6)[:, None] < 4).n == 40
    assert not runner.compare(actual, GOLDEN, "torch", valid=torch.arange(6)[:, None] < 5)


def test_codes_are_decoded_when_their_format_is_named():
    codes = GOLDEN.astype(ml_dtypes.bfloat16).view("u2")
    assert runner.compare(codes, GOLDEN, "benchmark", codes, dtype="bf16").dtype == "bf16"
    assert runner.compare(codes.copy(), codes, "bitwise", dtype="bf16", golden_dtype="bf16")
    assert runner.compare(torch.tensor([0xE1, 0x07], dtype=torch.uint8), [1, -2, 7], dtype="int4")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"standard": "tourch"}, "did you mean 'torch'"),
        ({"standard": {"torch": {"rtoll": 1}}}, "did you mean 'rtol'"),
        ({"standard": []}, "at least one standard"),
        ({"standard": "benchmark"}, "give baseline="),
        ({"baseline": np.ones(3)}, "baseline has the shape"),
        ({"reduction": 0}, "1 or more"),
        ({"reduction": 1.5}, "whole number"),
        ({"max_mismatches": -1}, "whole number"),
        ({"valid": np.ones(10)}, "mask of bool"),
        ({"valid": np.ones(7, bool)}, "does not fit"),
        ({"dtype": "hifloat8"}, "does not carry"),
        ({"judge_as": "int8"}, "cannot be judged as"),
        ({"judge_as": "fp17"}, "unknown dtype"),
    ],
)
def test_bad_arguments_are_value_errors(options, message):
    with pytest.raises(ValueError, match=message):
        runner.compare(GOLDEN.astype("f4"), GOLDEN, **options)


def test_small_arrays_and_files_need_neither_torch_nor_numba():
    np.save("x.npy", GOLDEN)
    np.save("y.npy", GOLDEN)
    script = """if True:
        import sys, runner, runner.cli
        runner.assert_close([1.0], [1.0])
        assert runner.cli.main(["compare", "x.npy", "y.npy"]) == runner.cli.main(["standards"]) == 0
        assert not {"torch", "numba", "llvmlite"} & sys.modules.keys()
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
