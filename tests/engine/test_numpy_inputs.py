"""An op that takes NumPy arrays, against a golden in either library."""

import pytest

X = "inputs: {x: {shape: [8, 33], as: numpy}}"
WIDE = "x.astype('float32')"
SOFTMAX = f"op: (np.exp({WIDE}) / np.exp({WIDE}).sum(-1, keepdims=True) * FACTOR).astype(x.dtype)"


@pytest.mark.parametrize("golden", ["softmax(x, -1)", "np.exp(x) / np.exp(x).sum(axis=-1, keepdims=True)"])
@pytest.mark.parametrize(("factor", "status"), [("1", "pass"), ("1.03", "fail")])
def test_either_library_judges_every_float(run_cases, golden, factor, status):
    text = f"{SOFTMAX.replace('FACTOR', factor)}\ndtype: [fp32, fp16, bf16]\n{X}\ngolden: {golden}\n"
    assert [record["status"] for record in run_cases(text)] == [status] * 3


@pytest.mark.parametrize(
    "text",
    [
        "op: x.std(1)\ngolden: x.std(1) + 0",  # in torch, this divides by 32
        "op: x * 2\ngolden: x.transpose(0, 1) * 2",  # in torch, this swaps the axes
        "op: x.max(1)\ngolden: x.max(1) + 0",
        "op: x * 2\ngolden: x + x\nassert: x.size == 264",
        "op: x * 2\noutputs: {out: {expect: x.mul(2)}}",
        "op: x * 2\ngolden: x + x\nassert: x.abs() < 100",
        "op: x * 2\ngolden: x.mul(2)\nbatch: {x: 0, out: 0}",
        "op: x * 2\ndtype: bf16\ngolden: x.mul(2)\nbaseline: native",
    ],
)
def test_a_golden_keeps_the_meaning_of_its_library(run_cases, text):
    [record] = run_cases(f"{text}\n{X}\n")
    assert record["status"] == "pass", record["message"]


def test_a_golden_that_suits_both_has_its_noise_followed(run_cases):
    [record] = run_cases(f"op: x @ x.T\n{X}\ngolden: x @ x.T + 0\n")
    assert record["status"] == "pass"
    assert not record.get("warnings")


def test_an_input_is_made_from_an_array_in_either_library(run_cases):
    made = "y: {values: 'softmax(x, -1)', as: numpy}, z: {values: 'x.take([0], axis=0)', as: numpy}"
    [record] = run_cases(f"op: y * z\n{X[:-1]}, {made}}}\ngolden: softmax(x, -1) * x[:1]\n")
    assert record["status"] == "pass", record["message"]


def test_a_golden_that_suits_neither_gives_both_errors(run_cases):
    [record] = run_cases(f"op: x * 2\n{X}\ngolden: softmax(x, 5)\n")
    assert record["status"] == "error"
    assert "numpy.ndarray" in record["message"]
    assert "Dimension out of range" in record["message"]
