"""`batch` and `invariant`."""

import pytest

from runner.reference import slicing as batch

X = "let: {B: 10}\ninputs: {x: [B, 6], w: [6]}\n"
BATCH = "\nbatch: {x: 0, out: 0}"


@pytest.fixture
def sizes(monkeypatch):
    """The size of the slices of each golden, with a budget so small that these need slicing."""
    plan, sizes = batch.plan_slices, []

    def noting(*arguments):
        slicing = plan(*arguments)
        sizes.append(slicing and slicing.size)
        return slicing

    monkeypatch.setattr(batch, "SLICE_ELEMENTS", 60)
    monkeypatch.setattr("runner.reference.golden.plan_slices", noting)
    return sizes


@pytest.mark.parametrize(
    ("text", "status", "sliced"),
    [
        ("op: softmax(x * w, -1)\ngrad: [x, w]" + BATCH, "pass", True),
        ("op: softmax(x * w, -1).index_fill(0, tensor(9), 0)\ngolden: softmax(x * w, -1)" + BATCH, "fail", True),
        ("op: exp(x * w).reshape(B * 2, 3)" + BATCH, "pass", True),
        (
            "op: exp(x * w).T\ngolden: {e: exp(x * w), y: e.T}\noutputs: {y: {valid: e.T > 1}}\nbatch: {x: 0, y: 1}",
            "pass",
            True,
        ),
        ("op: relu(x * w)\ngolden: where(got.out > 0, x * w, 0)" + BATCH, "pass", True),
        ("op: x.mul_(w).exp_()\nmutates: [x]" + BATCH, "pass", True),
        ("op: softmax(x * w, 0)" + BATCH, "pass", False),
        ("op: x * w * arange(len(x))[:, None]" + BATCH, "pass", False),
    ],
)
def test_slices_give_what_the_whole_would(run_cases, sizes, text, status, sliced):
    (record,) = run_cases(X + text)
    assert (record["status"], [size is not None for size in sizes]) == (status, [sliced]), record["message"]


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ("op: x.reshape(B, 6) * w" + BATCH, "pass", ""),
        ("op: x * w if len(x) > 3 else nextafter(x * w, x)\ngolden: x * w" + BATCH, "fail", "not invariant"),
        ("op: x.reshape(10, 6) * w" + BATCH, "error", "items 0:1 of the 10 alone"),
        ("op: x * w\nbatch: {x: 0, out: 1}", "error", "does not hold 10 items"),
        ("op: x * w\nbatch: {x: 0, w: 0, out: 0}", "error", "different counts"),
    ],
)
def test_invariance(run_cases, text, status, words):
    (record,) = run_cases(f"{X}{text}\ninvariant: true")
    assert (record["status"], words in record["message"]) == (status, True), record["message"]


@pytest.mark.parametrize(
    "lines", ["invariant: true", "batch: {x: 0}\ninvariant: true", "batch: {x: 0, y: 0}", "batch: {out: 0}"]
)
def test_a_batch_that_could_check_nothing_is_refused(write, cli, lines):
    assert cli("check", write("c.yaml", f"{X}op: x * w\n{lines}")).code == 2
