import subprocess
import sys

import pytest
from loading import NEGATE, assert_refused, mistakes_in

pytestmark = pytest.mark.usefixtures("folder")


def rows(*table):
    return [pytest.param(text, words.split("|"), id=text[:50]) for text, words in table]


@pytest.mark.parametrize(
    ("line", "words"),
    rows(
        ("dtpye: fp16", "'dtpye'|'dtype'"),
        ("dtype: fp61", "'fp61'|'fp16'"),
        ("dtype: fp16, bf16", "[fp16, bf16]"),
        ("dtype: []", "empty"),
        ("op: torch.abs", "already set on line 1"),
        ("tags: slow, nightly", "[slow, nightly]"),
        ("matrix: {M: 4}", "write [4]"),
        ("matrix: {M: []}", "empty"),
        ("matrix: {lambda: [1]}", "cannot be a name"),
        ("matrix: {size: [{M: 1, N: 2}, {M: 3}]}", "lacks N"),
        ("matrix: {pair: [{dtype: fp61}]}", "'fp16'"),
        ("let: {µ: 1}", "write it that way"),
        ("let: {a: 1 / 0}", "division by zero"),
        ("let: {a: b, b: 1}", "unknown name 'b'"),
        ("let: {a: 'between(1, 2)'}", "`seeds`"),
        ("where: 1 > 2", "expands to nothing"),
        ("where: ones(1).any()", "without torch"),
        ("golden: x.__class__", "__class__"),
        ("golden: y = x * 2", "`y: ...`"),
        ("golden: softmax（x)", "bracket"),
        ("golden: x.neg_()", "only `op`"),
        ("golden: got.out", "op's own result"),
        ("golden: {a: got.out, b: a * 1}", "op's own result"),
        ("golden_dtype: fp16", "fp64 or fp32"),
        ("baseline: fp16", "native"),
        ("baseline: {on: device}", "needs the key 'op'"),
        ("baseline: {round: [p]}", "not a golden step"),
        ("outputs: {y: ignore}", "nothing to judge"),
        ("outputs: [y, y]", "'y' twice"),
        ("outputs: {y: {expect: got.y}}", "op's own result"),
        ("outputs: {y: {valid: got.y > 0}}", "may not depend on got"),
        ("outputs: {y: {actual: -x}}", "must depend on"),
        ("outputs: {y: {dtype: fp61}}", "'fp16'"),
        ("outputs: [y, grad.x]", "under `grad`"),
        ("assert: [got.uot.any()]", "'out'"),
        ("standard: smal-value", "'smal-value'|'small-value'"),
        ("standard: {benchmark: {mree: 2}}", "'mree'|'mere'"),
        ("standard: {torch: {fp16: 3}}", "must be a mapping"),
        ("standard: {torch: {rtol: 1%}}", "must be a number"),
        ("standard: ../nowhere.yaml", "no standard's file"),
        ("reduction: 4 / 3", "//"),
        ("grad: x", "write [x]"),
        ("grad: [y]", "not an input"),
        ("mutates: [y]", "not an input"),
        ("raises: size (3", "regular expression"),
        ("xfail: true", "must be text"),
        ("xfail: {when: true}", "'reason'"),
        ("xfail: {reason: r, when: device == cpu}", "inner quotes"),
        ("skip: {reason: r, when: device != 'gpu'}", "never 'gpu'"),
        ("skip: {reason: r, when: torch_version < 2.10}", "'2.10'"),
        ("requires: {device: gpu}", "npu, cuda, cpu"),
        ("switches: {hf23: true}", "'hf32'"),
        ("compile: {backend: aot_eager}", "mode: compile"),
        ("sequence: yes", "true or false"),
        ("repeat: 0", "at least 1"),
        ("seeds: 2.0", "whole number"),
        ("timeout: .inf", "finite"),
        ("name: !!python/name:os.getcwd", "plain YAML"),
        ("golden: *x", "no anchor"),
        ("golden: x[0]: 1", "quote"),
    ),
)
def test_a_faulty_key_is_named_with_its_line_and_the_fix(line, words):
    assert_refused(f"{NEGATE}{line}\n", 3, *words)


@pytest.mark.parametrize(
    ("written", "words"),
    rows(
        ("4", "write [4]"),
        ("[-1]", "0 or more"),
        ("[8 / 2]", "ceil_div"),
        ("[4，5]", "ASCII"),
        ("{shpae: [4]}", "'shpae'|'shape'"),
        ("{shape: [4], dtype:fp16}", "space after the colon"),
        ("{shape: [4], values: normal(0, 2)}", "quote"),
        ("{dtype: fp16}", "needs a shape"),
        ("{values: 'normal(0, 1)'}", "needs a shape"),
        ("{shape: [4], normal: [0]}", "2 values"),
        ("{shape: [4], normal: [0, -1]}", "negative"),
        ("{shape: [4], uniform: [2, 1]}", "swap"),
        ("{shape: [4], dtype: int8, integers: [0, 200]}", "does not fit int8"),
        ("{shape: [4], uniform: [0, 1], values: 1}", "keep one"),
        ("{shape: [4], values: rand(4)}", "random"),
        ("{file: absent.npy}", "no file"),
        ("{shape: [4], layout: transposed}", "too few dimensions"),
        ("{shape: [4, 4], layout: tranposed}", "'transposed'"),
        ("{shape: [4, 4], layout: {strides: [1]}}", "one for each"),
        ("{shape: [4], format: FRACTAL_ZN}", "'FRACTAL_NZ'"),
        ("{shape: [4], as: list, layout: strided}", "no layout"),
    ),
)
def test_a_faulty_input_is_named_with_its_line_and_the_fix(written, words):
    assert_refused(f"op: torch.neg\ninputs:\n  x: {written}\n", 3, *words)


@pytest.mark.parametrize(
    ("text", "line", "word"),
    [
        ("", 1, "holds no case"),
        ("# only a comment\n", 1, "holds no case"),
        ("inputs: {x: [4]}\n", 1, "needs the key 'op'"),
        ("- op: torch.neg\n", 1, "'---'"),
        ("op: torch.neg\ninputs:\n  - x: [4]\n", 2, "remove the '- '"),
        ("op: torch.neg\ninputs:\n\tx: [4]\n", 3, "tabs"),
        ("op：torch.neg\ninputs: {x: [4]}\n", 1, "full-width"),
        ("op: torch.neg\ninputs: {x: [4\ndtype: fp16\n", 2, "close the bracket"),
        ("op:torch.neg\ninputs: {x: [4]}\n", 1, "space after the colon"),
        ("name: a\nop:\xa0torch.neg\ninputs: {x: [4]}\n", 2, "no-break"),
        (f"```yaml\n{NEGATE}```\n", 1, "Markdown"),
        ("op: torch.neg\x00\n", 1, "remove the character"),
        ("op: x * scale\ninputs: {x: [4], scale: []}\ngolden: x * scael\n", 3, "'scale'"),
        ("op: torch_npu.npu_mish\ninputs: {x: [4]}\n", 1, "add `golden`"),
        ("op: kernels.mine(x)\ninputs: {x: [4]}\n", 1, "--import kernels"),
        ("op: x\ninputs: {x: {shape: [4], dtype: int32}}\ngrad: [x]\n", 2, "no gradient"),
        ("op: x\nmatrix: {n: [2**10]}\ninputs: {x: [n]}\n", 3, "under `let`"),
        ("op: x\nmatrix: {x: [1]}\ninputs: {x: [4]}\n", 3, "already defined"),
        (f"{NEGATE}raises: boom\nassert: [x.any()]\n", 4, "never be checked"),
        (f"{NEGATE}dtype: [fp16, half]\n", 1, "repeated value"),
        (f"{NEGATE}---\n{NEGATE}", 4, "own `name`"),
    ],
)
def test_a_faulty_document_is_refused(text, line, word):
    assert_refused(text.encode(), line, word)


def test_a_mistake_in_one_combination_names_that_case():
    assert_refused("op: x\nmatrix: {n: [8, 2]}\ninputs: {x: [n - 4]}\n", 3, "c[n=2]")


def test_mistakes_of_every_stage_come_in_one_go():
    problems = mistakes_in("""
        op: torch.nge
        mode: compiled
        input:
          x: [3 / 2]
          y: {shpae: [4]}
          z: [Q]
        goldn: x + yy
        standard: exatc
        ---
        name: second
        op: torch.neg
        dtype: fp61
        """)
    fixes = ["'neg'", "compile", "'inputs'", "//", "'shape'", "'Q'", "'golden'", "'y'", "'exact'", "'fp16'"]
    assert [problem.line for problem in problems] == [1, 2, 3, 4, 5, 6, 7, 7, 8, 12]
    assert [fix for fix, problem in zip(fixes, problems, strict=True) if fix not in problem.message] == []


@pytest.mark.parametrize("faulty", ["let: {n: nine}", "matrix: {n: 9}", "matrix: {n: []}", "lets: {n: 9}"])
def test_a_faulty_definition_causes_no_complaint_where_it_is_used(faulty):
    assert_refused(f"op: x * n\n{faulty}\nwhere: n > 2\ninputs: {{x: [n - 2]}}\n", 2)


@pytest.mark.parametrize("command", ["run", "check", "list"])
def test_one_invalid_file_stops_the_command_before_anything_runs(write, cli, folder, command):
    write("suite/a.yaml", NEGATE)
    write("suite/b.yaml", "op: torch.save(x, 'stray.pt')\ninputs: {x: [4]}\n")
    write("suite/c.yaml", f"{NEGATE}standard: mine\n")
    write("standards/mine.yaml", "checks:\n  close: max(eror) < 1\n")
    done = cli(command, "suite")
    assert done.code == 2
    assert all(part in done.said for part in ("suite/b.yaml:1: 'torch.save'", "standards/mine.yaml:2:", "'error'"))
    assert "Traceback" not in done.said
    assert not (folder / "stray.pt").exists()


def test_loading_does_not_import_torch(write):
    write("c.yaml", "op: softmax(x, -1)\nlet: {n: 'ceil_div(9, 2)', t: ones(3)}\ninputs: {x: [n]}\n")
    script = "import sys, runner.cli; print(runner.cli.main(['check', 'c.yaml']), 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "0 False"
