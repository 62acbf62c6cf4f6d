"""A failure under an acceptance plan is run again on new data."""

import json
import os

import pytest

PLAN = """
    standard: cann-l0
    cases: 5
    mix: {uniform: {share: 1, uniform: [1, 2]}}
    certificate:
      level: house
      recheck: {checks: [mare, mere, rmse], seeds: 20, least_seeds: 10, resamples: 200, quantile: 0.025, bound: 1}
"""
KERNELS = """
    import itertools

    calls = itertools.count(-1)


    def power(x, first, later):
        \"""Its first result is `first` times too large, and its others `later` times. With 0, each step is in fp16.\"""
        factor = first if next(calls) < 0 else later
        return (x.float().square().square().square() * factor).half() if factor else x.square().square().square()
"""
CASE = """
    op: {}.power(x, {})
    dtype: fp16
    seeds: 1
    let: {{n: "between(100, 200)"}}
    inputs: {{x: [n]}}
    golden: x.square().square().square()
"""


@pytest.fixture
def run(write, cli, records, folder):
    """In a worker, which has its own count of calls. Gives the exit code, the records and the certificate."""

    def run(factors, *words, plan=PLAN):
        write("plan.yaml", plan)
        write("lucky.py", KERNELS)
        write("a.yaml", CASE.format("lucky", factors))
        flags = ["--plan=plan.yaml", "--import=lucky.py", "--device=cpu", "-j1", "--results=results.jsonl", *words]
        code = cli("a.yaml", *flags).code
        return code, records(), json.loads((folder / "results-certificate.json").read_text())

    return run


def test_an_unlucky_draw_is_cleared_and_listed(run):
    code, records, certificate = run("0, 1")
    (cleared,) = [record for record in records if "recheck" in record]
    assert (code, [record["status"] for record in records]) == (0, ["pass"] * 5)
    assert (cleared["recheck"]["draws"], cleared["recheck"]["failures"]) == (20, 0)
    assert [warning["code"] for warning in cleared["warnings"]] == ["passed-recheck"]
    assert [item["id"] for item in certificate["subjects"][0]["rechecked"]] == [cleared["id"]]
    assert run("0, 1", "--deny", "passed-recheck")[0] == 1


def test_a_steady_error_that_would_pass_the_first_test_fails_the_recheck(run):
    code, records, _ = run("0, 1.0002")
    (failed,) = [record for record in records if record["status"] != "pass"]
    assert (code, failed["recheck"]["failures"], "above the bound of 1" in failed["message"]) == (1, 0, True)


def test_a_wrong_kernel_is_rechecked_only_until_that_is_plain(run, cli):
    code, records, _ = run("0, 0", "--dump", "dumps")
    assert (code, [record["status"] for record in records]) == (1, ["fail"] * 5)
    assert [record["recheck"]["failures"] for record in records if "recheck" in record] == [20] * 3
    assert len(os.listdir("dumps")) == 5
    done = cli(*records[0]["rerun"][1:], "-j1")
    assert (done.code, "1 failed" in done.out, "certifies nothing" in done.out) == (1, True, True)


@pytest.mark.parametrize("first", ["nan", "1.01"])
def test_only_a_ratio_that_rounding_explains_is_rechecked(run, first):
    code, records, _ = run(f"{first}, 1")
    assert (code, records[0]["status"], "recheck" in records[0]) == (1, "fail", False)


def test_a_redraw_that_fails_in_another_way_confirms_the_failure(run):
    records = run("0, nan")[1]
    (record,) = [record for record in records if "recheck" in record]
    assert (record["status"], "20 in another way" in record["message"]) == ("fail", True)


def test_too_few_draws_clear_nothing(run):
    records = run("0, 1", plan=PLAN.replace("least_seeds: 10", "least_seeds: 21"))[1]
    assert ["too few" in record["message"] for record in records if record["status"] == "fail"] == [True]


def test_a_kernel_that_is_wrong_at_one_value_is_never_cleared(write, cli, records):
    write("plan.yaml", PLAN.replace("cases: 5", "cases: 60").replace("[1, 2]", "[0.2, 1]"))
    write("holed.py", "def sigmoid(x): return x.sigmoid() * (x != 0.25)")
    case = "op: holed.sigmoid(x)\ndtype: bf16\nseeds: 1\nlet: {n: 'between(100, 200)'}\ninputs: {x: [n]}\n"
    write("a.yaml", case + "golden: sigmoid(x)")
    assert cli("a.yaml", "--plan=plan.yaml", "--import=holed.py", "--device=cpu", "--results=results.jsonl").code == 1
    assert {record["status"] for record in records()} == {"pass", "fail"}
    assert not any("recheck" in record for record in records())
