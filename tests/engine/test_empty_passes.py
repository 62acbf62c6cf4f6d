"""Cases that would pass, or be excused, though nothing about the op was judged."""

import sys

import pytest
import torch

from runner.results.warning_codes import UNCHECKED

KERNELS = """
import torch

def swish(x): return x * torch.sigmoid(x)
def flip_rows(x): return x if len(x) == 1 else x.flip(0)
def total(x, dim): return x.sum(dim)
def hungry(x): return torch.empty(1 << 45)
def misspelt(x): return dimension
def picky(x): raise TypeError("only fp16 is supported")
def _twice(x): return x + x
def broken_backend(graph, examples): raise RuntimeError("no such dim")
"""


@pytest.fixture
def ending(write, run_cases):
    write("empty_pass_kernels.py", KERNELS)

    def ending(text, *flags):
        text = text.replace("mine.", "empty_pass_kernels.") + "\ninputs: {x: [1, 8]}"
        (record,) = run_cases(text, "--import", "empty_pass_kernels.py", *flags)
        return record

    yield ending
    sys.modules.pop("empty_pass_kernels", None)


@pytest.mark.parametrize(
    ("op", "pattern", "status"),
    [
        ("torch.softmax(x, dimm=5)", "dim", "error"),
        ("torch.ops.aten.softmax.int(x)", "dim", "error"),
        ("mine.total(x)", "dim", "error"),
        ("mine.total(x, 0, 1)", "TypeError", "error"),
        ("mine.hungry(x)", "RuntimeError", "error"),
        ("mine.misspelt(x)", "dim", "error"),
        ("mine.hungry(x)", "can't allocate memory", "pass"),
        ("mine.picky(x)", "TypeError", "pass"),
        ("mine.total(x, 5)", "Dimension", "pass"),
    ],
)
def test_only_the_ops_own_error_meets_raises(ending, op, pattern, status):
    assert ending(f"op: {op}\nraises: {pattern}")["status"] == status


def test_a_backends_own_error_does_not_meet_raises(ending):
    record = ending("op: x + 1\nraises: dim\nmode: compile\ncompile: {backend: mine.broken_backend}")
    assert (record["status"], "compiler failed" in record["message"]) == ("error", True)


@pytest.mark.parametrize(
    ("xfail", "status"),
    [
        ("when: cann_version < '8.1'", "fail"),
        ("when: cann_version != '8.1'", "fail"),
        ("when: cann_version == ''", "xfail"),
        ("when: device == 'xpu'", "fail"),
        ("matches: dtype", "fail"),
        ("matches: shape", "xfail"),
    ],
)
def test_an_xfail_excuses_only_what_it_names(ending, xfail, status):
    assert ending(f"op: x[0]\ngolden: x\nxfail:\n  reason: known\n  {xfail}")["status"] == status


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("xfail: dtype == bf16", 2),
        ("skip: {reason: device != npu and dtype == bf16}", 2),
        ("xfail: wrong when K > 64", 0),
        ("xfail: error > tolerance", 0),
        ("requires: {device: gpu}", 2),
        ("requires: {device: mlu}", 0),
    ],
)
def test_a_condition_in_place_of_a_reason_is_refused(write, cli, line, code):
    assert cli("check", write("c.yaml", f"op: x * 2\ninputs: {{x: [4]}}\n{line}")).code == code


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("op: mine.swish(x)", ["golden-is-op"]),
        ("op: mine.swish(x)\ngolden: mine.swish(x)", ["golden-is-op"]),
        ("op: mine.flip_rows(x)\ngolden: flipud(x)", ["result-aliases-input"]),
        ("op: mine.flip_rows(x)\ngolden: x[:]", []),
        ("op: mine.flip_rows(x)\noutputs: {y: {expect: x}}", []),
        ("op: x.to(dtype)\ngolden: round_to(x, dtype)", []),
        ("op: x * 3\ngolden: (x * 3, x * 4)\noutputs: [a]", ["golden-unused"]),
        ("op: mine._twice(x)\ngolden: 2 * x", []),
        ("op: torch.ops.aten._softmax(x, -1, False)\ngolden: softmax(x, -1)", []),
        ("op: torch._foreach_add([x], [x])", []),
    ],
)
def test_the_warnings_of_a_pass(ending, text, codes):
    record = ending(text)
    status = "error" if UNCHECKED.keys() & codes else "pass"
    assert (record["status"], [warning["code"] for warning in record["warnings"]]) == (status, codes)


@pytest.mark.parametrize("expect", ["got.y.reshape(x.shape)", "got.y + 0 * x"])
def test_an_expected_value_may_not_follow_the_result(ending, expect):
    record = ending(f"op: x * 5\noutputs:\n  y:\n    expect: {expect}")
    assert (record["status"], "own result" in record["message"]) == ("error", True)


def test_a_required_standard_is_not_taken_from_beside_the_case(write, cli, folder, monkeypatch):
    write("standards/house.yaml", "checks: {close: max(error) < 0.001}")
    write("cases/standards/house.yaml", "checks: {close: max(error) < 0.01}")
    write("cases/standards/theirs.yaml", "checks: {close: max(error) < 0.01}")
    write("cases/c.yaml", "op: x + 0.005\ngolden: x\ninputs: {x: [4]}\nstandard: house")
    run = ("--device", "cpu", "--in-process")
    assert cli("cases/c.yaml", *run, "--require-standard", "house").code == 1
    assert cli("cases/c.yaml", *run, "--require-standard", "theirs").code == 0
    write("pyproject.toml", "[tool.runner]\nrequire-standard = 'house'")
    monkeypatch.chdir(folder / "cases")
    assert cli("c.yaml", *run).code == 1


def test_a_required_standard_binds_an_integer_output_that_it_lists(write, ending):
    write("standards/whole.yaml", "params: {int32: {most: 0}}\nchecks: {equal: max(error) <= most}")
    case = "op: x + 1\ngolden: x\nstandard: one-step\ndtype: "
    assert ending(f"{case}int32", "--require-standard", "whole")["status"] == "fail"
    assert ending(f"{case}int16", "--require-standard", "whole")["status"] == "pass"


def test_a_file_gives_a_named_tensor_with_its_strides(folder, run_cases):
    torch.save({"a": torch.rand(3, 5).T, "b": torch.rand(2)}, folder / "saved.pt")
    case = "op: tensor(x.stride())\ngolden: tensor({})\ninputs: {{x: {{file: 'saved.pt:a'{}}}}}\n"
    for strides, layout in (([1, 5], ""), ([3, 1], ", layout: contiguous")):
        assert run_cases(case.format(strides, layout))[0]["status"] == "pass"
