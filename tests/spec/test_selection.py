import pytest
from loading import NEGATE, cases_in

from runner.errors import BadInput
from runner.spec.select import select, shard


@pytest.fixture
def cases(folder):
    return cases_in(
        f"name: add\ntags: [smoke]\n{NEGATE}matrix: {{n: [1, 10]}}\n---\n"
        f"name: add-big\ntags: slow\n{NEGATE}dtype: [fp16, bf16]\n---\n"
        f"name: steps\nsequence: true\n{NEGATE}matrix: {{n: [7, 8, 9]}}\n"
    )


def ids(cases):
    return " ".join(case.id for case in cases)


@pytest.mark.parametrize(
    ("keywords", "chosen"),
    [
        (["BIG"], "add-big[dtype=fp16] add-big[dtype=bf16]"),
        (["n=1"], "add[n=1] add[n=10]"),
        (["add[n=1]"], "add[n=1]"),
        (["add", "bf16"], "add-big[dtype=bf16]"),
        (["add and not (big or n=10)"], "add[n=1]"),
        (["n=8"], "steps[n=7] steps[n=8] steps[n=9]"),
        (["absent"], ""),
    ],
)
def test_keywords(cases, keywords, chosen):
    assert ids(select(cases, keywords, [], [])) == chosen


@pytest.mark.parametrize("keyword", ["add and", "add not big", "(add or big", "add big or steps", "not ()"])
def test_a_malformed_keyword_is_refused(cases, keyword):
    with pytest.raises(BadInput, match="-k"):
        select(cases, [keyword], [], [])


def test_any_tag_will_do_but_every_kind_of_filter_must_hold(cases):
    assert select(cases, [], ["smoke", "slow"], []) == cases[:4]
    assert ids(select(cases, ["add"], ["slow"], ["add[n=1]", "add-big[dtype=bf16]"])) == "add-big[dtype=bf16]"


@pytest.mark.parametrize("count", [1, 2, 3, 9])
def test_shards_cover_each_case_once_and_keep_a_sequence_whole(cases, count):
    parts = [shard(cases, index, count) for index in range(1, count + 1)]
    assert sorted(case.id for part in parts for case in part) == sorted(case.id for case in cases)
    assert sum("steps[n=7] steps[n=8] steps[n=9]" in ids(part) for part in parts) == 1


def test_shards_do_not_depend_on_the_order_of_paths(cases):
    others = cases_in(f"{NEGATE}matrix: {{n: [1, 2, 3]}}", name="d.yaml")
    assert shard(cases + others, 1, 2) == shard(others + cases, 1, 2)
