"""What plans make of a case, and which variants are left out."""

import math
import random
import subprocess
from collections import Counter

import pytest

from runner.engine.checks.variants import is_screened
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.plans.expand import load_with_plan, redrawn, variants_of
from runner.plans.plan import find_plan
from runner.reference.inputs import Inputs
from runner.spec.seeds import draw_shape

HERE = ("--device", "cpu", "--in-process")
ANY_SHAPE = (
    "op: x * 3\ndtype: [fp16, bf16]\nseeds: 2\nlet:\n  shape: any_shape([1, 8], [1, 4096])\ninputs: {x: shape}\n"
)


@pytest.fixture
def planned(write):
    return lambda text, plan: load_with_plan([write("c.yaml", text)], Catalogue(), LoadOptions(plan=plan)).cases


@pytest.fixture
def under(write, run_cases):
    """The record of the one variant that a change makes of the input x."""

    def under(change, text, *flags):
        write("standards/plans/one.yaml", f"each_input: {{it: {change}}}")
        (record,) = run_cases(text, "--plan", "one", "-k", "x-it", *flags)
        return record

    return under


def test_the_count_of_variants_grows_with_the_inputs(planned):
    def count(inputs):
        shapes = ", ".join(f"x{i}: [3, 4, 5]" for i in range(inputs))
        return len(planned(f"op: torch.broadcast_tensors\ninputs: {{{shapes}}}", "stress"))

    assert count(4) - count(3) == count(3) - count(2) == 18
    assert count(2) - count(1) == 18 + 4  # those that change two inputs or more


def test_what_a_case_derives_from_its_draws_still_holds(planned):
    text = """
    op: g + u + i + m
    inputs:
      g: {shape: [40], values: logsigmoid(normal())}
      u: {shape: [40], uniform: [2, 3]}
      i: {shape: [40], dtype: int64, integers: [1, 7]}
      m: {shape: [40], dtype: int64, values: partition(9)}
    """
    seen = []
    cases = [
        case
        for case in planned(text, "stress")
        if not case.variant or (is_screened(case.variant) and case.variant.changes)
    ]
    for case in cases:
        g, u, i, m = (host.values.values() for host in Inputs(case, 0).tensors.values())
        assert (g <= 0).all() and 2 <= u.min() <= u.max() <= 3 and 1 <= i.min() <= i.max() <= 7 and m.sum() == 9
        seen.append(b"".join(one.tobytes() for one in (g, u, i, m)))
    assert seen.count(seen[0]) == 1


@pytest.mark.parametrize(
    ("change", "text", "left_out"),
    [
        ("{scale: 1024}", "op: exp(x)\ndtype: fp16", "range"),
        ("{shift: -100}", "op: x.abs() * 2\nassert: x.max() > 0", "range"),
        ("{fill: zero}", "op: torch.linalg.inv(x)", "range"),
        (
            "{fill: constant}",
            "op: (x + arange(8))[:, 7 - x[0].flip(0).argmax()]\ngolden: (x + arange(8))[:, x[0].argmax()]",
            "ties",
        ),
        ("{layout: transposed}", "op: x.view(-1) * 2", "refused"),
        ("{unread: true}", "op: where(x > 0, x, 0)", "nothing"),
    ],
)
def test_an_unfair_variant_is_left_out(under, change, text, left_out):
    record = under(change, f"{text}\ninputs: {{x: [8, 8]}}")
    assert (record["status"], record["left_out"]) == ("skip", left_out), record["message"]


def test_a_variant_out_of_range_names_the_dtype_that_is_too_narrow(under):
    text = "op: x.half()\ngolden: x\ndtype: fp32\ninputs: {x: [8]}\noutputs: {out: {dtype: fp16}}"
    assert under("{shift: 1048576}", text)["message"].endswith("beyond the range of fp16")


@pytest.mark.parametrize("op", ["round(x * 4)", "x.sort(dim=1, stable=True).indices"])
def test_a_tie_that_the_golden_settles_is_judged(under, op):
    assert under("{bits: 2}", f"op: {op}\ninputs: {{x: [8, 8]}}")["status"] == "pass"


@pytest.mark.parametrize(
    ("at", "zeros"), [("start", [[1, 1, 1, 0]] * 4), ("end", [[0, 1, 1, 1]] * 4), ("rows", [[0] * 4] + [[1] * 4] * 3)]
)
def test_a_fill_lies_where_the_plan_says(write, planned, at, zeros):
    write("standards/plans/one.yaml", f"each_input: {{it: {{fill: zero, share: 0.75, at: {at}}}}}")
    _, case = planned("op: x * 2\ninputs: {x: [4, 4]}", "one")
    assert sorted((Inputs(case, 0).tensors["x"].values.values() == 0).tolist()) == zeros


def test_coarse_integers_are_round_and_in_range(write, planned):
    write("standards/plans/one.yaml", "each_input: {it: {bits: 2}}")
    _, case = planned("op: x * 2\ninputs: {x: {shape: [99], dtype: int64, integers: [200, 999]}}", "one")
    assert set(Inputs(case, 0).tensors["x"].values.values().tolist()) == {200, 256, 384, 512, 768}


def test_inputs_of_different_sizes_get_the_same_draws(planned):
    cases = planned("op: cdist(a, b)\ninputs: {a: [3, 8], b: [5, 8]}", "stress")
    (same,) = (case for case in cases if "variant=same" in case.id)
    a, b = (host.values.values() for host in Inputs(same, 0).tensors.values())
    assert (a == b[:3]).all() and a.std() > 0.5


def test_a_known_fault_need_not_show_in_every_variant(under):
    assert (
        under("{scale: 0.001}", "op: x.clamp(max=1)\ngolden: x\nxfail: clamps\ninputs: {x: [99]}")["status"] == "pass"
    )


def test_data_that_is_weak_on_purpose_is_not_denied(under):
    assert under("{fill: zero}", "op: x * 2\ninputs: {x: [99]}", "--deny", "all")["status"] == "pass"


def test_an_xfail_may_name_a_variant(under):
    text = "op: x.clamp(max=9)\ngolden: x\ninputs: {x: [99]}\nxfail: {reason: clamps, when: variant == 'NAME'}"
    assert [under("{scale: 99}", text.replace("NAME", name))["status"] for name in ("x-it", "y-it")] == [
        "xfail",
        "fail",
    ]


def test_a_failure_is_named_in_words_and_can_be_rerun_replayed_and_shrunk(under, cli, folder):
    text = "op: exp(x) / exp(x).sum()\ngolden: softmax(x, 0)\ninputs: {x: [64]}"
    record = under("{shift: 100}", text, "--dump", "dumps")
    assert record["message"].startswith("x with its draws shifted by 100 times their spread: out:")
    assert (record["id"], record["base"]) == ("cases[variant=x-it]", "cases")
    assert cli("shrink", "cases.yaml", "--plan", "one", *HERE, "--max-tries", "2").code == 0
    (folder / "standards/plans/one.yaml").unlink()
    assert [cli(*words, *HERE).code for words in (["shrunk.yaml"], ["replay", record["dump"]])] == [1, 1]


def test_the_counts_and_the_mix_of_an_acceptance_plan(write, planned):
    write("tenth.yaml", "extends: cann-l1\ncases: 1000\nper_dtype: 70")
    cases = planned(ANY_SHAPE, "tenth.yaml")
    groups = Counter(case.variant.group for case in cases)
    assert [groups[name] for name in ("tiny", "uniform", "normal", "outliers", "nan")] == [102, 306, 408, 204, 8]
    assert (groups["lower-bound"], groups["empty"], groups["upper-bound"]) == (2 * 8, 2 * 36, 2 * 36)
    assert len({repr((case.values["dtype"], case.values["shape"])) for case in cases if case.variant.salt}) == 1020
    assert len({case.id for case in cases}) == len(cases)
    assert {(case.template.repeat, case.template.standards.required[0].name) for case in cases} == {(50, "cann-l1")}
    first, again = (Inputs(case, 0).tensors["x"] for case in (cases[0], redrawn(cases[0], 1)))
    assert first.values.shape == again.values.shape and not first.has_values_of(again)


def test_a_small_acceptance_run(write, run_cases):
    write("small.yaml", "extends: cann-l0\ncases: 6\nper_dtype: 1\nrepeat: 2\nscenarios: {inf: null, both-infs: null}")
    text = "op: exp(x)\ndtype: fp16\nmatrix: {n: [33]}\nlet: {m: 2 * n}\ninputs: {x: [m, 1000000000 if n > 99 else 1]}"
    records = run_cases(text, "--plan", "small.yaml")
    endings = {(record["group"], record.get("left_out") or record["status"]) for record in records}
    passes = {(group, "pass") for group in ("uniform", "normal", "empty", "lower-bound", "nan", "minus-inf")}
    assert endings == {*passes, ("upper-bound", "memory")}
    assert any("scaled by" in record["variant"] for record in records)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("each_input:\n  big: {scael: 3}", "p.yaml:2: unknown key 'scael'"),
        ("extends: stres", "did you mean 'stress'"),
        ("extends: p", "extends itself"),
        ("repeat: 2", "makes no variant"),
        ("mix: {a: {share: 1}}", "give both"),
    ],
)
def test_a_mistake_in_a_plan(write, cli, text, words):
    done = cli("list", write("c.yaml", ANY_SHAPE), "--plan", write("p.yaml", text))
    assert (done.code, words in done.err) == (2, True), done.said


@pytest.mark.parametrize(("ranks", "elements"), [([1, 8], [1, 5000]), ([0, 2], [900, 901]), ([3, 3], [2**30, 2**31])])
def test_any_shape_stays_within_its_bounds(ranks, elements):
    for shape in (draw_shape(random.Random(seed), ranks, elements) for seed in range(200)):
        assert ranks[0] <= len(shape) <= ranks[1] and elements[0] <= math.prod(shape) <= elements[1]


def test_a_c_function_is_given_no_other_layout(write, under):
    write("twice.c", "void twice(float *x, long n) { while (n--) x[n] *= 2; }")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", "libtwice.so", "twice.c"], check=True)
    text, flags = (
        "op: libtwice.twice(x, 6)\ninputs: {x: [2, 3]}\nmutates: [x]\ngolden: 2 * x",
        ("--import", "./libtwice.so"),
    )
    assert under("{layout: strided}", text, *flags)["left_out"] == "nothing"
    assert under("{scale: 8}", text, *flags)["status"] == "pass"


@pytest.mark.parametrize(
    ("text", "plan"),
    [
        ("{op: a + b, seeds: 40, let: {n: 'between(1, 999)'}, inputs: {a: [n, 3], b: [n, 3]}}", "stress"),
        ("{op: -x, seeds: 1, let: {n: 'between(1, 999)'}, inputs: {x: [n]}}", "cann-l0"),
    ],
)
def test_too_many_variants_are_refused_before_any_is_made(write, monkeypatch, text, plan):
    made = []
    monkeypatch.setattr("runner.plans.expand.MAX_CASES", 1000)
    monkeypatch.setattr("runner.plans.expand._varied", lambda *parts: made.append(parts))
    with pytest.raises(ValueError, match="more than the limit of 1,000 cases"):
        load_with_plan([write("c.yaml", text)], Catalogue(), LoadOptions(plan=plan))
    assert made == []


def test_cases_that_share_their_variants_would_each_get_the_same_alone(write):
    text = """
        op: x[i]
        dtype: [fp16, int8]
        matrix: {shape: [[], [4], [1, 4], [3, 1], [3, 4], [0, 4], [2, 1, 4], [5, 3, 4]], low: [0, 1], high: [8, 9]}
        inputs: {x: shape, i: {shape: [2], dtype: int64, integers: [low, high]}}
    """
    cases, plan = load([write("c.yaml", text)], Catalogue(), LoadOptions()).cases, find_plan("stress", Catalogue())
    alone = [variant.id for case in cases for variant in variants_of([case], plan, 0)]
    assert [variant.id for variant in variants_of(cases, plan, 0)] == alone
