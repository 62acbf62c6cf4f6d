"""Whole runs under a small plan, from the command line to the certificate's JSON."""

import json
from pathlib import Path

import numpy as np
import pytest

from runner.certify.operator import operator_in

HERE = ("--device", "cpu", "--in-process")
CASES = """
    name: add
    op: a + b
    dtype: [fp16, bf16]
    seeds: 1
    let: {shape: "any_shape([1, 2], [8, 300])"}
    inputs: {a: shape, b: shape}
    golden: a + b
    ---
    {name: mismatched, op: a + b, inputs: {a: [3], b: [4]}, raises: must match}
"""
PLAN = """
    extends: cann-l0
    cases: 12
    per_dtype: 6
    repeat: 2
    scenarios:
      upper-bound: {each_size: 1099511627776}
      nan: {fill: nan, shapes: 1}
      inf: null
      minus-inf: null
      both-infs: null
    certificate:
      level: house
      ranks: [1, 2]
      output_elements: 100
      recheck: {seeds: 12, least_seeds: 10, resamples: 100, quantile: 0.025, bound: 1.0, checks: [mare, mere, rmse]}
"""
WAIVER = "upper-bound: No card holds this <much> & more"


@pytest.fixture
def run(write, cli, folder):
    """Gives how the command ended, and its certificate."""
    write("add.yaml", CASES)
    write("house.yaml", PLAN)
    write("waivers.yaml", WAIVER)

    def run(*words, command=("add.yaml", "--plan", "house.yaml", *HERE)):
        done = cli(*command, "--certificate", "cert", *words)
        assert done.code in (0, 1), done.said
        return done, json.loads((folder / "cert.json").read_text())

    return run


def rows(certificate, status):
    return {row["name"]: row for row in certificate["subjects"][0]["requirements"] if row["status"] == status}


def test_a_shape_too_large_is_a_gap_until_it_is_waived(run, write, folder, records):
    done, certificate = run("--results", "results.jsonl")
    assert (done.code, certificate["certified"], list(rows(certificate, "unmet"))) == (1, False, ["upper-bound"])
    assert done.out.endswith("Not certified at house: 1 requirement neither met nor waived\n")
    assert "not run at [1099511627776]" in rows(certificate, "unmet")["upper-bound"]["cases"][0]["note"]
    assert rows(certificate, "met")["repeats"]["run"] == "2"
    assert rows(certificate, "met")["ranks"]["run"] == "1, 2"

    write("waivers.yaml", f"{WAIVER}\nranks: Not needed")
    done, certificate = run("--waivers", "waivers.yaml", command=("report", "results.jsonl"))
    assert (done.code, certificate["verdict"]) == (0, "Certified at house, with 1 requirement waived")
    assert [(waiver["requirement"], waiver["used"]) for waiver in certificate["waivers"]] == [
        ("upper-bound", True),
        ("ranks", False),
    ]
    digest = records()[0]["outputs"][0]["standards"][0]["digest"]
    assert certificate["standards"] == [{"name": "cann-l0", "digest": digest}]
    page = (folder / "cert.html").read_text()
    for text in (digest, certificate["environment"]["torch_version"], "this &lt;much&gt; &amp; more", "own plan"):
        assert text in page


def test_shards_and_a_resumed_run_reach_the_same_certificate(run, cli, folder):
    waived = ("--waivers", "waivers.yaml")
    for number in (1, 2):
        done = cli("add.yaml", "--plan", "house.yaml", *HERE, "--shard", f"{number}/2", "--results", f"{number}.jsonl")
        assert (done.code, f"certifies nothing: the run is only shard {number}/2" in done.out) == (0, True)
    done, half = run(*waived, command=("report", "1.jsonl"))
    assert (done.code, half["void"][0]) == (1, "missing shard 2/2")
    done, merged = run(*waived, command=("report", "1.jsonl", "2.jsonl"))
    assert (done.code, merged["certified"]) == (0, True)

    done, filtered = run(*waived, "--results", "results.jsonl", "-k", "not bf16")
    assert (done.code, "certifies nothing: the run was filtered" in filtered["verdict"]) == (1, True)
    done, resumed = run(*waived, "--results", "results.jsonl", "--resume")
    assert (done.code, "are kept" in done.err) == (0, True)
    assert list(rows(resumed, "met").values()) == list(rows(merged, "met").values())

    lines = (folder / "results.jsonl").read_text().splitlines(keepends=True)
    (folder / "results.jsonl").write_text("".join(lines[:-1]))
    done, short = run(*waived, command=("report", "results.jsonl"))
    assert (done.code, short["certified"], "is unfinished" in short["verdict"]) == (1, False, True)


def test_an_interrupted_run_replaces_an_earlier_certificate(run, write, cli, folder):
    write("cert.json", '{"certified": true}')
    write("stops.py", "def add(a, b):\n    raise KeyboardInterrupt")
    write("add.yaml", CASES.replace("op: a + b", "op: stops.add", 1))
    assert cli("add.yaml", "--plan", "house.yaml", *HERE, "--import", "stops.py", "--certificate", "cert").code == 130
    assert "certifies nothing: the run was cut short" in json.loads((folder / "cert.json").read_text())["verdict"]


def test_a_plan_that_takes_a_bundled_levels_name_is_held_to_it(run, write, cli, folder):
    write("house.yaml", PLAN.replace("level: house", "level: l0"))
    write("standards/cann-l0.yaml", "checks: {anything: max(error) <= 1e30}")
    done = cli("add.yaml", "--plan", "house.yaml", *HERE, "--standards", "standards", "--results", "r.jsonl")
    certificate = json.loads((folder / "r-certificate.json").read_text())
    assert (done.code, certificate["certified"], "certifies nothing" in done.out) == (0, False, True)
    assert rows(certificate, "unmet")["cases"]["required"] == "5,000 distinct"
    for reason in (
        "the plan is scaled down: its `cases` is 12, and that of cann-l0 is 5,000",
        "the plan's `scenarios` differs from that of cann-l0",
        "the standard cann-l0 that applied is not the bundled one",
    ):
        assert reason in certificate["void"]


def test_each_shortfall_is_named(run, write):
    write("unaided.py", "import torch\nadd = lambda a, b: a + b")
    write("add.yaml", "op: unaided.add\ndtype: fp16\ninputs: {a: [4], b: [4]}\nallow: {golden-is-op: to see it named}")
    certificate = run("--import", "unaided.py", "--no-guards")[1]
    unmet = rows(certificate, "unmet")
    assert set(unmet) == {
        *("cases", "cases-per-dtype", "ranks", "output-elements", "filled-memory", "independence"),
        *("empty", "lower-bound", "upper-bound", "invalid-arguments"),
    }
    assert unmet["cases"]["run"].startswith("2 distinct, of ")


def test_failures_are_waived_one_by_one(run, write):
    write("add.yaml", CASES.replace("op: a + b", "op: (a + b).nan_to_num()", 1))
    failed = [case["id"] for case in rows(run("--results", "r.jsonl")[1], "unmet")["verdicts"]["cases"]]
    assert [name.rpartition("variant=")[2] for name in failed] == ["nan-0]", "nan-0]"]
    for ids, code in ((failed[:1], 1), (failed, 0)):
        write("waivers.yaml", f"{WAIVER}\nverdicts: [{{ids: {json.dumps(ids)}, reason: It flushes NaN by design}}]")
        assert run("--waivers", "waivers.yaml", command=("report", "r.jsonl"))[0].code == code


def test_real_inputs_are_those_of_stored_cases(run, write):
    write("house.yaml", PLAN.replace("level: house", "level: house\n      real_inputs: 0.1"))
    np.save("x.npy", np.arange(9, dtype="f2"))
    real = "name: real\nop: x + x\nseeds: {}\ninputs: {{x: {{file: x.npy}}}}\n"
    write("real.yaml", real.format(1) + "---\n" + real.format(1).replace("real", "other"))
    assert "real-inputs" in rows(run()[1], "unmet")
    assert rows(run("real.yaml")[1], "met")["real-inputs"]["run"] == "2 cases on stored inputs passed"
    write("real.yaml", real.format(2).replace("x + x", "x * x"))
    assert rows(run("real.yaml")[1], "unmet")["real-inputs"]["run"].endswith("2 more called another operator")


def test_only_the_same_operator_can_refuse_for_it(run, write):
    write("add.yaml", CASES.replace("op: a + b, inputs", "op: a * b, inputs"))
    done, certificate = run("--waivers", "waivers.yaml")
    assert (done.code, list(rows(certificate, "unmet"))) == (1, ["invalid-arguments"])
    assert "0 cases with `raises` passed; 1 more called another operator" in done.out


@pytest.mark.parametrize(
    ("subject", "other", "same"),
    [
        ("a + b", "b + a", True),
        ("a + b", "torch.ops.aten.add.Tensor(a, b)", True),
        ("a @ b", "torch.mm(a, b.T)", True),
        ("softmax(a, axis)", "a.softmax(a.dim() + 1)", True),
        ("F.gelu", "gelu(a.to(int8))", True),
        ("own.add", "y: own.add(a, b.int(), -1)\nz: y[0]", True),
        ("torch_npu.npu_swiglu(a)", "torch.ops.npu.npu_swiglu.default(a, 9)", True),
        ("add_program(len(a))", "add_program(-1)", True),
        ("a + b", "a @ b", False),
        ("softmax(a * b, -1)", "a * b", False),
        ("own.add(a, b)", "a + b", False),
        ("own.add(a, b)", "torch.add(a, b)", False),
        ("own.add(a, b)", "other.add(a, b)", False),
        ("own.gelu(own.pack(a))", "own.pack(a)", False),
        ("add(len(a))", "add(a, b)", False),
        ("a.sum()", "a.view(7)", False),
    ],
)
def test_which_ops_are_one_operator(subject, other, same):
    first, second = (operator_in({"call": call, "inputs": {"a": {}, "b": {}}}) for call in (subject, other))
    assert (first == second) == same
    assert first != operator_in({"call": subject, "inputs": {"a": {}, "b": {}}, "mapped": {"torch": "port"}})


@pytest.mark.parametrize(
    ("file", "words"),
    [
        ("add.json", ("--certificate", "add")),
        ("add.html", ("--certificate", "add.JSON")),
        ("house-certificate.json", ()),
        ("r-certificate.html", ("--results", "r.jsonl")),
    ],
)
@pytest.mark.usefixtures("run")
def test_it_overwrites_no_strangers_file(write, cli, file, words):
    mine = write(file, '{"op": "Add"}')
    done = cli("add.yaml", "--plan", "house.yaml", *HERE, *words)
    assert (done.code, f"{file}: --certificate would overwrite" in done.err) == (2, True), done.said
    assert mine.read_text() == '{"op": "Add"}'


def test_a_run_that_dies_leaves_no_earlier_certificate(run, write, cli, shell, folder):
    assert run("--waivers", "waivers.yaml")[1]["certified"]
    earlier = {suffix: (folder / f"cert.{suffix}").read_text() for suffix in ("json", "html")}

    def left_after(command, name, *words):
        files = [write(f"{name}.{suffix}", text) for suffix, text in earlier.items()]
        assert command(*words).code != 0
        return [file.exists() for file in files]

    write("dies.py", "import os\nos.kill(os.getpid(), 9)")
    planned = ("--plan", "house.yaml", *HERE)
    assert left_after(shell, "c", "add.yaml", *planned, "--import", "dies.py", "--certificate", "c") == [False] * 2
    assert left_after(cli, "c", "report", "absent.jsonl", "--certificate", "c") == [False] * 2
    assert left_after(cli, "r-certificate", "absent.yaml", *planned, "--results", "r.jsonl") == [False] * 2
    assert left_after(cli, "house-certificate", "absent.yaml", *planned, "--id", "one") == [True] * 2
    write("house.yaml", "cases: [")
    assert left_after(cli, "house-certificate", "add.yaml", *planned) == [False] * 2


@pytest.mark.parametrize(
    ("waivers", "words", "said"),
    [
        ("uper-bound: x", (), "waivers.yaml:1: there is no requirement 'uper-bound'; did you mean 'upper-bound'?"),
        ("ranks: x\nverdicts: They are fine", (), "waivers.yaml:2: failures are waived one by one"),
        ("ranks: ' '", (), "a waiver needs a reason"),
        ("ranks: {template: ad, reason: x}", (), "no template 'ad'; did you mean 'add'?"),
        ("ranks: {why: x}", (), "waivers.yaml:1: "),
        (WAIVER, ("--certificate", "run", "--html", "run.html"), "run.html has another use"),
        (WAIVER, ("--certificate", "cert", "--plan", "stress"), "needs a run under a plan that ends in one"),
    ],
)
@pytest.mark.usefixtures("run")
def test_a_mistake_is_refused_before_anything_runs(write, cli, waivers, words, said):
    write("waivers.yaml", waivers)
    done = cli("add.yaml", "--plan", "house.yaml", *HERE, "--waivers", "waivers.yaml", *words)
    assert (done.code, done.out, said in done.err) == (2, "", True), done.said


@pytest.mark.parametrize(
    ("golden", "requirement"),
    [
        ("golden: situations.add_seven(wide(a), b)", "verdicts"),
        ("golden: situations.add_seven(a, b)\n    allow: {golden-is-op: a waiver by another name}", "independence"),
        ("golden: a + b\n    baseline: {op: a.float() + b + 7.01}", "verdicts"),
    ],
)
def test_passes_that_checked_nothing_certify_nothing(run, write, golden, requirement):
    write("add.yaml", CASES.replace("op: a + b", "op: situations.add_seven(a, b)", 1).replace("golden: a + b", golden))
    certificate = run("--import", Path(__file__).parents[1] / "product/situations.py")[1]
    assert (certificate["certified"], requirement in rows(certificate, "unmet")) == (False, True)


def test_data_that_tells_nothing_certifies_nothing(run, write):
    write("add.yaml", CASES.replace("op: a + b", "op: (a + b) * 0").replace("golden: a + b", "golden: (a + b) * 1e-60"))
    assert "telling-data" in rows(run()[1], "unmet")
