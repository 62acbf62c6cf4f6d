import re
import subprocess
import sys

import pytest

from runner.bundled import bundled

SOFTMAX = """
    op: softmax(x, -1)
    dtype: fp16
    inputs: {x: [8, 4096]}
"""


def row(text, first):
    (line,) = [line for line in text.splitlines() if re.match(rf"\| {re.escape(first)} +\|", line)]
    return [cell.strip() for cell in line.split("|")[2:-1]]


def test_a_team_standard_is_scored_by_fault_and_dtype(cli, write):
    write("anything.yaml", "checks: {always: max(error) >= 0}")
    done = cli("audit", "--standard", "anything.yaml", "-k", "rms_norm and R=40", "--verbose")
    assert done.code == 0, done.said
    assert row(done.out, "anything.yaml")[0].startswith("0/")
    assert row(done.out, "zeros") == ["1/1"] * 3
    assert row(done.out, "one NaN") == ["0/1"] * 3
    assert "anything.yaml: miss: zeros in rms_norm[dtype=bf16,R=40,H=250,std=1]" in done.out


def test_with_no_standard_every_bundled_one_is_scored(cli):
    done = cli("audit", "-k", "rotary and R=50 and bf16")
    assert done.code == 0, done.said
    assert all(row(done.out, path.stem) for path in bundled("standards").glob("*.yaml"))
    assert "held out: false alarms" in done.out
    assert "diagnoses of the faults that derived fails" in done.out


def test_as_compare_hides_the_formula(cli):
    words = ["audit", "--standard", "calibrated", "--standard", "benchmark", "-k", "layer_norm and fp32 and mean=100"]
    alone, helped = (cli(*words, "--as-compare", how).out for how in ("alone", "baseline"))
    assert not row(alone, "calibrated")[0].startswith("0/")
    assert row(helped, "calibrated")[0].startswith("0/")
    assert int(row(alone, "benchmark")[2]) > int(row(helped, "benchmark")[2])


def test_what_a_standard_cannot_judge_is_neither_a_miss_nor_a_false_alarm(cli, write):
    write("half.yaml", "{params: {fp16: {limit: 1}}, checks: {small: max(error) <= limit}}")
    done = cli("audit", "--standard", "half.yaml", "-k", "gelu and bf16 and std=10")
    alarms, misses, unjudged, _ = row(done.out, "half.yaml")
    counts = [int(re.fullmatch(r"0/(\d+) .*", cell)[1]) for cell in (alarms, misses)]
    assert int(unjudged) == sum(counts) > 0


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (["--standard", "calibratd"], 2, "calibrated"),
        (["-k", "no-such-operator"], 5, "no case of the corpus"),
        (["missing.yaml"], 2, "no such file"),
        (["missing.yaml", "--as-compare", "alone"], 2, "leave out the paths"),
    ],
)
def test_bad_usage(cli, words, code, said):
    done = cli("audit", *words)
    assert (done.code, said in done.err, "Traceback" in done.err) == (code, True, False)


def test_help_imports_no_torch():
    code = "import sys, runner.cli.commands.audit; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_loose_standard_lets_faults_through_a_users_case(cli, write):
    case = write("softmax.yaml", SOFTMAX).name
    done = cli("audit", case, "--standard", "{torch: {atol: 0.1}}")
    assert done.code == 1
    assert re.search(r"softmax.yaml:1: out: torch\S* lets through: zeros\n +softmax\[dtype=fp16\]", done.out)
    assert "one NaN" not in done.out
    strict = cli("audit", case)
    first, *mutants, last = strict.out.splitlines()
    assert (strict.code, last) == (0, "1 case: 10 faults planted, 0 let through")
    assert first.startswith(f"softmax.yaml:1: would miss {len(mutants)} of 6 mutants")


@pytest.mark.parametrize(
    "case",
    [
        "{op: torch_npu.npu_swiglu(x), dtype: bf16, inputs: {x: [4, 256]}, golden: 'silu(x[:, :128]) * x[:, 128:]'}",
        "{op: x.max(-1), inputs: {x: [70, 9]}}",
        "{op: x * y, dtype: [fp32, complex64], inputs: {x: [3, 70], y: [3, 70]}, grad: [x]}",
        "{op: x.int(), inputs: {x: [70]}, golden: floor(sqrt(99 * x)), outputs: {y: {dtype: int8, valid: x > 0}}}",
        "{op: x > 0, inputs: {x: [3, 70]}}",
        "{op: x.clone(), dtype: [e4m3, int8, uint8, fp64], inputs: {x: [3, 70]}}",
        "{op: exp(x), inputs: {x: {shape: [70], special: [nan, inf]}}, outputs: {y: {valid: x > 0}}}",
        "{op: x.flip(0), inputs: {x: [70]}, golden: x.msort(), outputs: {y: {actual: got.y.msort()}}}",
        "{op: a @ b, inputs: {a: [8, 64], b: [64, 64]}, standard: flash-attention}",
    ],
)
def test_all_sorts_of_case_can_be_audited(cli, write, case):
    done = cli("audit", write("case.yaml", case).name)
    assert done.code == 0, done.said
    assert int(re.search(r"(\d+) faults planted, 0 let through", done.out)[1]) >= 3


def test_a_case_that_expects_only_zeros_cannot_catch_them(cli, write):
    done = cli("audit", write("case.yaml", "{op: relu(x), inputs: {x: {shape: [9], uniform: [-2, -1]}}}").name)
    assert (done.code, "lets through: zeros" in done.out) == (1, True)


@pytest.mark.parametrize(
    ("case", "said"),
    [
        ("{op: x.argmax(), inputs: {x: [9]}, golden: 'x[got.i] * 0 + x.argmax()', outputs: [i]}", "reads got.i"),
        ("{op: x @ x, inputs: {x: [2, 3]}}", "the golden"),
        ("{op: x / 3, inputs: {x: [9]}, standard: {checks: {never: max(error) < 0}}}", "even the correctly rounded"),
    ],
)
def test_a_case_that_cannot_be_audited_is_named(cli, write, case, said):
    alone = cli("audit", write("odd.yaml", case).name)
    assert (alone.code, "odd.yaml:1: NOT audited" in alone.out, said in alone.out) == (5, True, True), alone.said
    among_others = cli("audit", "odd.yaml", write("softmax.yaml", SOFTMAX).name)
    assert (among_others.code, "1 case NOT audited" in among_others.out) == (1, True)


def test_an_expected_error_is_named_but_is_no_finding(cli, write):
    write("raises.yaml", "{op: x @ x, inputs: {x: [2, 3]}, raises: shapes}")
    done = cli("audit", "raises.yaml", write("softmax.yaml", SOFTMAX).name)
    assert (done.code, "nothing to plant a fault in: it expects an error" in done.out) == (0, True)
