"""Definitions, from the lookup of their folders to the dumps of the cases that call them."""

import shutil
import sys

import pytest

KERNELS = """
import torch

def norm(x, gamma, epsilon=1e-6, fault=False):
    rstd = torch.rsqrt(x.float().square().mean(-1, True) + epsilon)
    return (x * rstd * gamma * (1.1 if fault else 1)).to(x.dtype), rstd

def write(cache, rows, slots, fault=False):
    cache[slots.flip(0) if fault else slots] = rows

def top(x, k):
    values, index = x.flip(-1).topk(k)
    return values, x.shape[-1] - 1 - index

def padded(x, n, *, like=None):
    return torch.cat([x[:n] * 2, torch.full_like(x[n:], torch.nan)]).to(x.dtype if like is None else like.dtype)

def scaled(x, by=2, shift=None, *, exact=True, mode=0, axes=(0, 1), kind=torch.float32):
    return x * by

def each_padded(xs, n, fault=False):
    return [padded(x, n - fault).float() for x in xs]

npu_team_norm = norm
"""
DEFINITIONS = """
define: inverse_rms(x, epsilon)
golden: rsqrt(x.square().mean(-1, True) + epsilon)
---
define: defined.norm(self, gamma, epsilon=1e-6, fault=False)
description: RMS norm
covers: [self.dtype != fp64, epsilon > 0]
golden:
  rstd: inverse_rms(self, epsilon)
  y: self * rstd * gamma
outputs:
  y:
  rstd: {dtype: fp32}
---
define: torch_npu.npu_team_norm(self, gamma)
golden: defined.norm(self, gamma)
outputs: {y: , rstd: {dtype: fp32, standard: torch}}
---
define: torch_npu.npu_not_ported(self)
golden: self
---
define: defined.write(cache, rows, slots, fault=False)
mutates: [cache]
golden:
  cache: cache.index_copy(0, slots, rows)
---
define: defined.scaled(x, by=2, *, exact=True)
only_default: shift=None, *, mode=0, axes=[0, 1], kind=fp32
golden: x * by
---
define: defined.each_padded(xs, n, fault=False)
golden: "[2 * x for x in xs]"
each_output: {dtype: fp32, valid: "arange(len(xs[0]))[:, None] < n"}
---
define: defined.top(x, k)
golden:
  values: x.sort(-1, descending=True).values[..., :k]
outputs:
  values:
  index: {dtype: int64, actual: "x.gather(-1, got.index)", expect: values, judge_as: x.dtype}
assert: (got.index.sort(-1).values.diff() > 0).all()
---
define: defined.padded(x, n, *, like=None)
golden: {live: arange(len(x)) < n, out: 2 * x}
outputs:
  out: {valid: live, dtype: "(x if like is None else like).dtype"}
"""
NORM = "dtype: fp16\ninputs: {x: [5, 32], g: [32]}\n"
WIDE = NORM.replace("fp16", "fp32")
WRITE = "inputs: {c: [2, 9, 4], r: [3, 4], s: {dtype: int64, values: [7, 0, 2]}}\n"
IMPORT = ("--import", "defined.py")
HERE = ("--device", "cpu", "--in-process")


@pytest.fixture(autouse=True)
def team(write):
    write("defined.py", KERNELS)
    write("goldens/team/ops.yaml", DEFINITIONS)
    write("goldens/notes.yaml", "[not, a, definition")
    yield
    sys.modules.pop("defined", None)


@pytest.mark.parametrize(
    ("text", "status", "outputs"),
    [
        (WIDE + "op: defined.norm(x, g)\ngrad: [x]", "pass", ["y", "rstd", "grad.x"]),
        (NORM + "op: defined.norm", "pass", ["y", "rstd"]),
        (NORM + "op: defined.norm(x, g, fault=True)", "fail", ["y", "rstd"]),
        (NORM + "op: defined.norm(x, g)[1]", "pass", ["out"]),
        (WIDE + "op: defined.norm(x, g)[0] + 1", "pass", ["out"]),
        (NORM + "op: {x: x * 2, r: 'defined.norm(x, gamma=g)'}", "pass", ["y", "rstd"]),
        (NORM + "op: defined.norm(x, g)\noutputs: [a, b]", "pass", ["a", "b"]),
        (NORM + "op: defined.norm(x, g)\noutputs: {rstd: ignore}", "pass", ["y"]),
        (NORM + "op: defined.norm(x, g)\noutputs: {rstd: {dtype: fp16}}", "fail", ["y", "rstd"]),
        (NORM + "op: defined.norm(x, g)\nbaseline: {round: [rstd]}", "pass", ["y", "rstd"]),
        (NORM + "op: defined.norm(x, g)[1]\ngolden: defined.norm(x, g)\noutputs: [rstd]", "pass", ["rstd"]),
        (NORM + "op: defined.norm(x, g)\ngolden: (x, x)", "fail", ["out0", "out1"]),
        (NORM + "op: defined.norm(x, g, 0)", "error", []),
        (NORM.replace("fp16", "fp64") + "op: defined.norm(x, g)", "error", []),
        (NORM + "op: defined.each_padded([x, -x], 3)", "pass", ["out0", "out1"]),
        (NORM + "op: defined.each_padded([x, -x], 3, True)", "fail", ["out0", "out1"]),
        (NORM + "op: defined.each_padded([x, -x], 3)[-1]", "pass", ["out"]),
        (NORM + "op: defined.each_padded([x, -x], 3)\noutputs: [a, b]", "pass", ["a", "b"]),
        (NORM + "op: defined.each_padded([x], 3)\noutputs: {a: {dtype: fp16}}", "fail", ["a"]),
        (WRITE + "op: defined.write(c[1], r, s)", "pass", ["c"]),
        (WRITE + "op: defined.write(c[1], r, s, True)", "fail", ["c"]),
        ("inputs: {x: {shape: [9, 50], integers: [0, 9]}}\nop: defined.top(x, 4)\noutputs: [v, i]", "pass", ["v", "i"]),
        (
            "inputs: {x: [9], t: {shape: [1], dtype: bf16}}\nop: {x: x + 0, y: 'defined.padded(x, 4, like=t)'}",
            "pass",
            ["out"],
        ),
    ],
)
def test_a_case_is_a_call_and_its_inputs(run_cases, text, status, outputs):
    (record,) = run_cases(text, *IMPORT)
    assert (record["status"], [one["name"] for one in record["outputs"]]) == (status, outputs), record["message"]
    assert status != "error" or "covers only" in record["message"]


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("define: f(x)\ngolden:\n  a: x\n  b: a + y", "bad.yaml:4", "unknown name 'y'"),
        ("define: f(x, **more)\ngolden: x", "bad.yaml:1", "parameters"),
        ("define: f(x)\ngolden: x\ncover: x > 0", "bad.yaml:3", "did you mean 'covers'"),
        ("define: f(x)\ngolden: {y: x}\noutputs: [y, z]", "bad.yaml:3", "no step gives 'z'"),
        ("define: f(x)\ngolden: g(x)\n---\ndefine: g(x)\ngolden: f(x)", "bad.yaml:1", "cycle"),
        ("define: f(x)\ngolden: x\n---\ndefine: f(x)\ngolden: -x", "bad.yaml:4", "already defined"),
        ("define: f(x)\ngolden: x\noutputs: [y]\neach_output: {dtype: fp32}", "bad.yaml:4", "keep one"),
        ("define: f(x)\nonly_default: mode\ngolden: x", "bad.yaml:2", "each with its default"),
        ("define: f(x)\nonly_default: x=0\ngolden: x", "bad.yaml:2", "duplicate parameter"),
        ("define: f(x)\nonly_default: by=1\ngolden: x * by", "bad.yaml:3", "unknown name 'by'"),
        ("define: f(x)\ngolden: [x", "bad.yaml:2", "not valid YAML"),
    ],
)
def test_a_mistake_is_reported_at_its_own_line_and_only_to_its_callers(write, cli, text, place, words):
    write("goldens/bad.yaml", text)
    for path in (write("calls.yaml", "op: x\ngolden: f(x)\ninputs: {x: [2]}"), "goldens/bad.yaml"):
        done = cli("check", path)
        assert (done.code, place in done.err, words in done.err) == (2, True, True), done.said
    assert cli("check", write("other.yaml", "op: x\ngolden: abs(x)\ninputs: {x: [2]}")).code == 0


def test_a_call_must_fit_its_definition(write, cli):
    done = cli("check", write("c.yaml", NORM + "op: defined.norm(x, g, eps=1)"), *IMPORT)
    assert (done.code, "c.yaml:3" in done.err, "ops.yaml:4" in done.err) == (2, True, True), done.said
    assert "add it to `define` or `only_default`" in done.err


@pytest.mark.parametrize(
    ("arguments", "refused"),
    [
        ("3, None, mode=0, axes=(0, 1), kind=torch.float32", None),
        ("shift=None, exact=False, mode=len(x) - 5", None),
        ("3, 0", "shift"),
        ("shift=g", "shift"),
        ("mode=1", "mode"),
        ("mode=None", "mode"),
        ("mode=0 * g[0]", "mode"),
        ("axes=[0]", "axes"),
        ("kind=torch.float16", "kind"),
    ],
)
def test_a_parameter_that_is_not_modelled_may_be_passed_only_at_its_default(run_cases, arguments, refused):
    (record,) = run_cases(f"{NORM}op: defined.scaled(x, {arguments})", *IMPORT)
    assert record["status"] == ("error" if refused else "pass"), record["message"]
    assert not refused or f"covers only calls that leave '{refused}' at its default" in record["message"]


def test_the_order_of_the_folders(write, run_cases):
    write("mine/other.yaml", "define: inverse_rms(x, epsilon)\ngolden: x[:, :1]")
    assert run_cases(NORM + "op: defined.norm", *IMPORT, "--goldens", "mine")[0]["status"] == "fail"


def test_an_edit_changes_the_fingerprint(write, run_cases):
    (before,) = run_cases(NORM + "op: defined.norm", *IMPORT)
    write("goldens/team/ops.yaml", DEFINITIONS.replace("+ epsilon", "+ 1"))
    (after,) = run_cases(NORM + "op: defined.norm", *IMPORT, "--resume")
    assert (before["status"], after["status"]) == ("pass", "fail")


def test_a_dump_and_a_shrunk_case_need_no_folder(run_cases, cli, folder):
    (record,) = run_cases(NORM + "op: defined.norm(x, g, fault=True)", *IMPORT, "--dump", "dumps")
    assert cli("shrink", "cases.yaml", *HERE, *IMPORT, "--max-tries", "2").code == 0
    shutil.rmtree(folder / "goldens")
    for command in (("replay", record["dump"]), ("shrunk.yaml",)):
        done = cli(*command, *HERE, *IMPORT)
        assert (done.code, "1 failed" in done.out) == (1, True), done.said


def test_a_namespace_runs_on_a_port(run_cases):
    ported = NORM + "name: a\nop: torch_npu.npu_team_norm(x, g)\nrequires: {soc: Ascend910B}"
    text = f"{ported}\n---\n{NORM}name: b\nop: torch.ops.npu.npu_not_ported(x)"
    assert [record["status"] for record in run_cases(text)] == ["skip", "skip"]
    ran, absent = run_cases(text, *IMPORT, "--map", "torch_npu=defined", "--dump", "dumps", "--dump-all")
    assert (ran["status"], ran["mapped"], ran["outputs"][1]["standard"]) == ("pass", {"torch_npu": "defined"}, "torch")
    assert (absent["status"], "defined.npu_not_ported" in absent["message"]) == ("skip", True)


def test_they_are_listed_with_what_they_cover(cli):
    done = cli("list", "--definitions", "-k", "defined.norm")
    assert done.out.splitlines()[1:] == [
        "    RMS norm",
        "    covers: self.dtype != fp64",
        "    covers: epsilon > 0",
        "1 definition",
    ]
    assert "    only_default: shift=None, *, mode=0," in cli("list", "--definitions", "-k", "defined.scaled").out
