import collections

import pytest
from loading import NEGATE, assert_refused, cases_in, ids_in

from runner.spec.conditions import applicable, reason_to_skip
from runner.spec.seeds import seed_for

pytestmark = pytest.mark.usefixtures("folder")

RANDOM = (
    f"{NEGATE}seeds: 600\nlet:\n  n: between(1, 3)\n  f: between(0.0, 1)\n  c: choice(['a', 'b', 'z'], [1, 4, 0])\n"
)
ASCEND = {"device": "npu:1", "soc": "Ascend910B3", "torch_version": "2.10.0+cpu", "cann_version": "8.2.RC1"}


def test_an_id_is_the_name_and_the_values_in_order():
    found = ids_in(f"name: basic\n{NEGATE}matrix: {{M: [1, 2], lens: [[40, 7]]}}\ndtype: [half, bf16]\n")
    assert found == [f"basic[dtype={dtype},M={M},lens=[40,7]]" for dtype in ("fp16", "bf16") for M in (1, 2)]


def test_a_template_with_no_axis_is_named_after_its_file():
    assert ids_in(NEGATE, name="deep/negate.yaml") == ["negate"]


def test_a_mapping_sets_several_names_together():
    found = ids_in(f"{NEGATE}matrix:\n  pair: [{{a: 1, b: true}}, {{b: null, a: 1e-6}}]\n")
    assert found == ["c[a=1,b=true]", "c[a=1e-06,b=null]"]


def test_both_modes_share_their_data():
    cases = cases_in(f"{NEGATE}seeds: 1\nmode: [eager, compile]\n")
    assert [case.id for case in cases] == ["c[seed=0,mode=eager]", "c[seed=0,mode=compile]"]
    assert {case.data_id for case in cases} == {"c[seed=0]"}


def test_lets_see_the_matrix_and_each_other():
    (case,) = cases_in(f"{NEGATE}matrix: {{lens: [[5, 9]]}}\nlet:\n  n: ceil_div(sum(lens), 4)\n  size: [n, n * 2]\n")
    assert case.values["size"] == [4, 8]


def test_where_guards_the_lets_after_it_and_may_read_lets():
    text = f"{NEGATE}matrix: {{n: [0, 2, 3, 4]}}\nlet: {{part: 12 // n}}\nwhere: [n > 0, part != 4]\n"
    assert ids_in(text) == ["c[n=2]", "c[n=4]"]


def test_outputs_that_are_all_ignored_in_one_combination_are_refused():
    assert_refused(f"{NEGATE}matrix: {{n: [1, 2]}}\noutputs: {{y: {{ignore: n > 1}}}}\n", 4, "nothing to judge", "n=2")


def test_random_lets_follow_their_distributions():
    values = [case.values for case in cases_in(RANDOM)]
    whole, chosen = (collections.Counter(one[name] for one in values) for name in "nc")
    assert sorted(whole) == [1, 2, 3] and all(150 < count < 250 for count in whole.values())
    assert sorted(chosen) == ["a", "b"] and 80 < chosen["a"] < 160
    assert 0.45 < sum(one["f"] for one in values) / 600 < 0.55


def test_random_lets_depend_on_the_seed_and_the_id_alone():
    def drawn(text, **options):
        return [case.values["f"] for case in cases_in(text, **options)]

    first = drawn(RANDOM)
    assert drawn(RANDOM.replace("  n: between(1, 3)\n", ""), name="moved/c.yaml") == first
    assert drawn(f"{RANDOM}where: seed >= 590\n") == first[590:]
    assert not set(drawn(RANDOM, seed=1)) & set(first)


def test_the_parts_of_a_seed_cannot_run_into_each_other():
    parts = [(1, "1a", "x"), (11, "a", "x"), (1, "1", "ax"), (1, "1a", "y"), (-1, "1a", "x")]
    assert len({seed_for(*part) for part in parts}) == len(parts)


def test_data_does_not_depend_on_filters_or_other_inputs(run_cases):
    def error(text, *flags):
        text += "\nop: x * 0\ngolden: x\nstandard: {checks: {small: max(error) < 1e9}}"
        return run_cases(text, *flags)[-1]["outputs"][0]["checks"][0]["value"]

    first = error("matrix: {n: [5, 9]}\ninputs: {x: [n]}")
    assert error("matrix: {n: [5, 9]}\ninputs: {w: [3], x: [n]}", "-k", "n=9") == first
    assert error("matrix: {n: [5, 9]}\ninputs: {x: [n]}", "--seed", "1") != first


@pytest.mark.parametrize(
    ("when", "holds"),
    [
        ("device == 'npu'", True),
        ("device in ('cpu', 'cuda')", False),
        ("torch_version > '2.9'", True),
        ("torch_version == '2.10'", True),
        ("torch_version < (2, 10)", False),
        ("torch_version >= 2.9", True),
        ("cann_version < '8.10'", True),
        ("soc.startswith('Ascend910B') and dtype == half", True),
        ("mode == 'compile'", False),
    ],
)
def test_when_sees_the_environment(when, holds):
    (case,) = cases_in(f"{NEGATE}dtype: fp16\nxfail:\n  reason: known\n  when: {when}\n")
    assert bool(applicable(case.template.xfails, case, ASCEND)) is holds


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("requires: {device: npu, soc: [Ascend310P, Ascend910B]}", None),
        ("requires: {device: cuda}", "needs cuda, and this run is on npu"),
        ("requires: {soc: Ascend950}", "needs Ascend950, and this chip is Ascend910B3"),
        ("skip: [{reason: never, when: false}, too slow]", "too slow"),
    ],
)
def test_a_skip_has_its_reason(line, reason):
    assert reason_to_skip(cases_in(NEGATE + line)[0], ASCEND) == reason


@pytest.mark.parametrize("op", ["torch_npu.npu_gelu", "torch.ops.npu.npu_gelu(x)"])
def test_an_npu_op_requires_an_npu_by_itself(op):
    (case,) = cases_in(f"op: {op}\ninputs: {{x: [4]}}\ngolden: gelu(x)\n")
    assert reason_to_skip(case, {"device": "cpu"}) == "needs npu, and this run is on cpu"
