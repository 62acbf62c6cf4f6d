"""Sizes, ties, NaN, far rows, second calls and sentinels: each finds its fault, and blames no sound kernel."""

import itertools
from pathlib import Path
from unittest import mock

import hunted
import pytest
import torch

import runner
from runner.reference import noise

KERNELS = ("--import", Path(__file__).with_name("hunted.py"))
HERE = ("--device", "cpu", "--in-process")
PRODUCT = "inputs: {x: [4, 64], w: [64, 6]}\ngolden: x @ w"
GATED = "op: hunted.gated(x, w)\ninputs: {x: [3, 32], w: [16]}\ngolden: "
SQUARE = "inputs: {x: [8, 8]}"


@pytest.fixture
def only(write, run_cases):
    """The records of the variants of a plan with one section, by their names."""

    def only(plan, text, *flags):
        write("plan.yaml", plan)
        records = run_cases(text, "--plan", "plan.yaml", *KERNELS, *flags)
        assert records[0]["status"] == "pass", records[0]["message"]
        return {record["id"].rpartition("variant=")[2][:-1]: record for record in records[1:]}

    return only


def endings(records):
    return {name: record.get("left_out") or record["status"] for name, record in records.items()}


def test_equal_sizes_move_together(only):
    records = only("each_size: {less: n - 1}", f"op: hunted.whole_blocks(x, w)\n{PRODUCT}")
    assert endings(records) == {"x.0-less": "pass", "x.1-less": "fail", "w.1-less": "pass"}
    assert records["x.1-less"]["message"].startswith("the shape of x = [4, 63]; the shape of w = [63, 6]: out:")


def test_a_refused_size_is_tried_again_rounder(only):
    records = only("each_size: {less: n - 1}", f"op: hunted.needs_eights(x, w)\n{PRODUCT}")
    assert (records["x.1-less"]["status"], records["x.1-less"]["inputs"]["x"]["shape"]) == ("fail", [4, 56])


def test_a_square_becomes_oblong(only):
    records = only("each_size: {less: n - 1}", f"op: hunted.square_only(x)\ngolden: x.sum(1)\n{SQUARE}")
    assert set(endings(records).values()) == {"fail"}


@pytest.mark.parametrize(
    ("text", "name", "shapes"),
    [
        (f"{GATED}x.chunk(2, 1)[0] * x.chunk(2, 1)[1] * w", "w.0", [[3, 30], [15]]),
        (f"{GATED}x[:, :16] * x[:, 16:] * w", "x.1", [[3, 30], [15]]),
        ("op: layer_norm(x, [32], w)\ninputs: {x: [3, 32], w: [32]}", "x.1", [[3, 31], [31]]),
        ("op: x * w\nlet: {n: 16, m: 2 * n}\ninputs: {x: [3, m], w: [m]}", "n", [[3, 30], [30]]),
        ("op: x[i] * 2\ninputs: {x: [9], i: {shape: [99], dtype: int64, integers: [0, 8]}}", "x.0", [[8], [99]]),
    ],
)
def test_the_golden_shows_what_must_follow(only, cli, text, name, shapes):
    record = only("each_size: {less: n - 1}", text, "--dump", "dumps", "--dump-all")[f"{name}-less"]
    assert (record["status"], [one["shape"] for one in record["inputs"].values()]) == ("pass", shapes)
    assert cli("replay", record["dump"], *HERE, *KERNELS).code == 0


def test_a_size_of_one_does_not_broadcast_over_one_that_stayed(only):
    text = "op: x * s[:, None]\ninputs: {x: [8, 8], s: [8]}"
    assert [one["shape"] for one in only("each_size: {one: 1}", text)["x.0-one"]["inputs"].values()] == [[1, 8], [1]]


def test_a_golden_that_spells_a_size_as_a_number_blames_no_kernel(only):
    records = only("each_size: {less: n - 1}", "op: hunted.root_scaled(x)\ngolden: x / 8\ninputs: {x: [5, 64]}")
    assert endings(records) == {"x.0-less": "pass", "x.1-less": "size"}
    assert "the number 8 in the case may rest on the size 64" in records["x.1-less"]["message"]


def test_a_fixed_number_that_equals_the_new_size_is_still_fixed(only):
    records = only("each_size: {eight: 8}", "op: hunted.root_scaled(x)\ngolden: x / 8\ninputs: {x: [5, 64]}")
    assert endings(records) == {"x.0-eight": "pass", "x.1-eight": "size"}


def test_given_offsets_that_no_longer_span_their_axis_blame_no_kernel(write):
    def kernel(x, ends):
        return torch.stack([x[start:end].sum(0) for start, end in itertools.pairwise(ends)])

    def reference(x, ends):
        return torch.stack([part.sum(0) for part in x.tensor_split(ends[1:-1])])

    plan = {"plan": write("plan.yaml", "each_size: {less: n - 1}")}
    runner.assert_op(kernel, reference, torch.linspace(-1, 2, 96).view(12, 8), torch.tensor([0, 3, 7, 12]), case=plan)


def test_a_case_cannot_plant_a_sentinel_by_name(write, cli):
    done = cli("list", write("c.yaml", f"op: -x\n{SQUARE}\nvariant: {{inputs: {{x: {{plant: sentinel}}}}}}"))
    assert (done.code, "give the number" in done.err) == (2, True), done.said


def test_a_failure_at_another_size_can_be_shrunk(only, cli):
    only("each_size: {less: n - 1}", f"op: hunted.whole_blocks(x, w)\n{PRODUCT}")
    words = ("--plan", "plan.yaml", "--id", "cases[variant=x.1-less]", "--max-tries", "1")
    assert cli("shrink", "cases.yaml", *words, *HERE, *KERNELS).code == 0
    assert cli("shrunk.yaml", *HERE, *KERNELS).code == 1


@pytest.mark.parametrize(
    ("change", "text", "ending"),
    [
        ("{fill: zero}", "op: where(x == 0, 77.0, sign(x))\ngolden: sign(x)", "fail"),
        ("{fill: zero}", "op: (x > 0) * 1.0\ngolden: (x >= 0) * 1.0", "fail"),
        ("{bits: 1}", "op: hunted.last_argmax(x)\ngolden: x.argmax(1)", "pass"),
        ("{fill: constant}", "op: hunted.last_argmax(x)\ngolden: x.argmax(1)", "pass"),
        ("{fill: constant}", "op: hunted.last_argmax(x, x.std(1) == 0)\ngolden: x.argmax(1)", "fail"),
        ("{bits: 1}", "op: hunted.top_two(x, False)\ngolden: TOP", "pass"),
        ("{bits: 1}", "op: hunted.top_two(x, True)\ngolden: TOP", "fail"),
        ("{fill: zero, share: 0.2}", "op: maximum(x, 0 * x)\ngolden: relu(x)\ngrad: [x]", "pass"),
        ("{scale: 1024}", "op: x * x / 4096\ngolden: {s: x * x, y: s / 4096}\ndtype: fp16", "fail"),
        ("{layout: transposed}", "op: hunted.faults_on_views(x)\ngolden: x * 2", "error"),
        ("{layout: far}", "op: hunted.narrow_offsets(x)\ngolden: x * 2", "fail"),
        ("{layout: far}", "op: x.mul_(2)\nmutates: [x]", "pass"),
        ("{fill: nan, at: one}", "op: where(x > 0, x, 0)\ngolden: relu(x)", "fail"),
        ("{fill: nan, at: one}", "op: relu(x)\ngolden: where(x > 0, x, 0)", "pass"),
        ("{fill: nan, at: one}", "op: x.nan_to_num(-9).amax(1)\ngolden: x.max(1).values", "fail"),
        ("{fill: nan, at: one}", "op: x.sum(1) + 0 * x.roll(-1, 0).sum(1)\ngolden: x.sum(1)", "fail"),
        ("{fill: nan, at: one}", "op: ones(8, 8).tril() @ x\ngolden: x.cumsum(0)", "pass"),
        ("{fill: nan, at: one}", "op: x.cumsum(0)\ngolden: ones(8, 8).tril() @ x", "pass"),
        ("{fill: inf, at: one}", "op: x.nan_to_num() * 0.5\ngolden: x / 2", "fail"),
        ("{fill: -inf, share: 0.5, at: start}", "op: softmax(x - x[:, :1], 1)\ngolden: softmax(x, 1)", "fail"),
    ],
)
def test_what_has_one_answer_is_judged_and_nothing_else(only, change, text, ending):
    text = text.replace("TOP", "full_like(x, -inf).scatter(1, x.topk(2).indices, x.topk(2).values)")
    record = only(f"each_input: {{it: {change}}}", f"{text}\n{SQUARE}")["x-it"]
    assert (record.get("left_out") or record["status"]) == ending, record["message"]


def test_an_fp8_input_leaves_no_variant_out(only):
    text = "op: x * w.half()\ngolden: x * w\ndtype: fp16\ninputs: {x: [9], w: {shape: [9], dtype: float8_e4m3fn}}"
    assert endings(only("each_input: {it: {scale: 8}}", text)) == {"x-it": "pass", "w-it": "pass"}


def test_a_nan_that_the_case_itself_holds_leaves_no_variant_out(only):
    text = "op: x * w\ninputs: {x: {shape: [9], values: 'setitem(normal(), 5, nan)'}, w: [9]}"
    assert endings(only("each_input: {it: {scale: 8}}", text)) == {"x-it": "pass", "w-it": "pass"}


def test_one_rounding_that_a_constant_input_repeats_is_no_mistake(cli):
    bag = "embedding-bag[dtype=fp16,how=mean,variant=table-constant]"
    assert cli("@indexing/accumulating.yaml", "--plan", "stress", "--id", bag, *HERE).code == 0


@pytest.mark.parametrize(
    ("check", "ending"),
    [("", "nothing"), ("assert: (got.y >= 0).all()", "pass"), ("assert: (got.y > 0).all()", "fail")],
)
def test_data_that_leaves_no_element_valid_is_judged_by_the_assertions_alone(only, check, ending):
    text = f"op: x * x\noutputs: {{y: {{valid: x != 0}}}}\n{SQUARE}\n{check}"
    assert endings(only("each_input: {it: {fill: zero}}", text)) == {"x-it": ending}


def test_a_size_that_is_refused_does_not_grow_without_bound(only):
    text = "op: hunted.needs_eights(x, w)\ninputs: {x: [4, 32], w: [32, 6]}\ngolden: x @ w\nassert: len(x) in [4, 128]"
    assert endings(only("each_size: {more: n + 1}", text))["x.0-more"] == "range"


def test_outliers_at_the_edges_show_a_dropped_tail(only):
    text = "op: x * rsqrt(x.float()[:, 1:].square().sum(1, True)).to(dtype)\ngolden: x * rsqrt(x.square().sum(1, True))"
    records = only("each_input: {it: {edges: 64}}", f"{text}\ndtype: bf16\ninputs: {{x: [4, 4096]}}")
    assert endings(records) == {"x-it": "fail"}


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        (f"op: hunted.packed(x, w, False)\n{PRODUCT}", "fail"),
        (f"op: hunted.packed(x, w, True)\n{PRODUCT}", "pass"),
        (f"op: hunted.one_buffer(x)\ngolden: x * 2\n{SQUARE}", "fail"),
        (f"op: x.mul_(2)\nmutates: [x]\n{SQUARE}", "pass"),
    ],
)
def test_new_values_at_the_same_addresses(only, text, ending):
    assert endings(only("second_call: {again: []}", text)) == {"again": ending}


def test_another_shape_at_the_same_address(only):
    text = "op: hunted.remembers_the_width(x)\ngolden: x.cumsum(1)\ninputs: {x: [4, 16]}"
    records = only("second_call: {again: [], regrouped: [2 * n, n // 2]}", text)
    assert endings(records) == {"again": "pass", "regrouped": "fail"}


@pytest.mark.parametrize(("skips", "ending"), [(True, "pass"), (False, "fail")])
@pytest.mark.parametrize("sentinel", ["-1", "unused"])
def test_a_definitions_sentinel_is_planted(only, skips, ending, sentinel):
    text = f"""
    op: hunted.store(cache, rows, slots, {skips})
    inputs: {{cache: [9, 4], rows: [3, 4], slots: {{shape: [3], dtype: int64, values: "distinct(0, 7)"}}}}
    ---
    define: hunted.store(cache, rows, slots, skips, unused=-1)
    sentinels: {{slots: {sentinel}}}
    golden: cache.index_put((slots[slots != -1],), rows[slots != -1])
    """
    assert endings(only("each_input: {it: {plant: sentinel, share: 0.25}}", text)) == {"slots-it": ending}


def test_a_failure_that_needs_an_earlier_call_is_named_and_all_are_one_finding(write, cli, records):
    write("plan.yaml", "each_input: {large: {scale: 8}, tiny: {scale: 0.1}}\nsecond_call: {again: []}")
    write("c.yaml", f"op: hunted.replayed(x)\ngolden: x * 2\n{SQUARE}")
    done = cli("c.yaml", "--plan", "plan.yaml", *KERNELS, "--device", "cpu", "-j1", "--results", "results.jsonl")
    found = {record.get("group"): (record["status"], record.get("needs_earlier_call")) for record in records()}
    assert found[None] == ("pass", None) and found["large"] == found["tiny"] == ("fail", True)
    assert (done.out.count("\nFAIL "), "more variant" in done.out) == (1, True), done.out


def test_the_summary_counts_the_variants_that_passed_on_weak_data(write, cli):
    write("plan.yaml", "each_input: {underflowing: {scale: 1.0e-30}, large: {scale: 8}}")
    done = cli(write("c.yaml", f"op: x * x\ngolden: x.square()\n{SQUARE}"), "--plan", "plan.yaml", *HERE)
    assert (done.code, "1 case: passed on a plan's data that a plainly wrong" in done.out) == (0, True), done.out


def test_a_plan_that_left_out_most_of_itself_is_no_pass(write, cli):
    write("plan.yaml", "each_input: {a: {scale: 9}, b: {scale: 20}, c: {shift: 9}, d: {shift: 20}, e: {scale: 0.5}}")
    done = cli(write("c.yaml", f"op: x * 2\nassert: x.max() < 5\n{SQUARE}"), "--plan", "plan.yaml", *HERE)
    assert (done.code, "left out 4 of its 5 variants" in done.out, "INCOMPLETE" in done.out) == (1, True, True)
    verdict = runner.check_op(
        lambda x: x * 2, lambda x: x + x, torch.randn(64), case={"plan": "plan.yaml", "assert": "x.max() < 5"}
    )
    assert (verdict.status, "left out 4 of its 5" in verdict.message) == ("error", True)


def test_given_tensors_get_other_sizes_and_a_second_call(write):
    plan = {"plan": write("plan.yaml", "each_size: {less: n - 1}\nsecond_call: {again: []}")}
    x, w = torch.randn(4, 64), torch.randn(64, 6)
    runner.assert_op(lambda x, w: hunted.packed(x, w, True), lambda x, w: x @ w, x, w, case=plan)
    assert "[4, 63]" in runner.check_op(hunted.whole_blocks, lambda x, w: x @ w, x, w, case=plan).message
    stale = runner.check_op(lambda x, w: hunted.packed(x, w, False), lambda x, w: x @ w, x, w, case=plan)
    assert stale.message.startswith("after a call with other values")


def test_an_audit_lists_the_mutants_that_a_case_would_miss(write, cli):
    write("c.yaml", "op: x * rsqrt(x.square().mean(-1, True) + 1e-6)\ndtype: bf16\ninputs: {x: [4, 64]}")
    write("plan.yaml", "each_input: {tiny: {scale: 0.001}}")
    missed = "an epsilon: 1e-06 in `add` is left out"
    assert [missed in cli("audit", "c.yaml", *flags).out for flags in ((), ("--plan", "plan.yaml"))] == [True, False]


@pytest.mark.parametrize(
    ("plan", "words"), [("each_size: {a: m + 1}", "the size `m + 1`"), ("second_call: {a: [n / 3]}", "whole number")]
)
def test_a_mistake_in_a_size(write, cli, plan, words):
    done = cli("list", write("c.yaml", f"op: -x\n{SQUARE}"), "--plan", write("p.yaml", plan))
    assert (done.code, words in done.err) == (2, True), done.said


def test_layouts_share_the_noise_of_their_case_and_other_values_do_not(only, monkeypatch):
    traced = mock.Mock(wraps=noise.trace)
    monkeypatch.setattr(noise, "trace", traced)
    plan = "each_input: {transposed: {layout: transposed}, tiny: {scale: 0.001}, strided: {layout: strided}}"
    variants = only(plan, "op: x @ w * (1 if w.stride(1) != 2 else 1.0001)\n" + PRODUCT)
    assert {name for name, record in variants.items() if record["status"] != "pass"} == {"w-strided"}
    assert len({call.args[1].case.id for call in traced.call_args_list}) == 3


@pytest.mark.parametrize(("matches", "status", "steps"), [("wrong", "xfail", 0), ("another fault", "fail", 1)])
def test_a_variants_step_is_looked_for_unless_an_xfail_excuses_it(write, run_cases, matches, status, steps):
    write("plan.yaml", "all_inputs: {tiny: {scale: 0.001}}")
    case = f"op: x @ w * 1.1\n{PRODUCT}\nxfail: {{reason: known, matches: {matches}}}"
    _, variant = run_cases(case, "--plan", "plan.yaml")
    kinds = [one["kind"] for one in variant["outputs"][0].get("diagnosis", ())]
    assert (variant["status"], kinds.count("step")) == (status, steps)
