"""--dump, judge, replay and --baseline."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from runner.dumps.format import Dump

HERE = ("--device", "cpu", "--in-process")
MINE = "params: {all: {limit: 1e-3}}\nchecks: {largest: max(error) <= limit}"
CASES = """
    name: ../it's <a> case
    op: x * scale
    dtype: fp32
    matrix: {scale: [1.0001, 1.01]}
    inputs: {x: {shape: [4, 6], layout: {strides: [1, 5], offset: 2}}}
    golden: x
    grad: [x]
    standard: mine
"""


@pytest.fixture
def dumped(write, run_cases):
    write("standards/mine.yaml", MINE)
    return run_cases(CASES, "--dump", "dumps", "--dump-all", "--seed", "7")


def test_only_failing_cases_are_dumped_unless_all_are_asked_for(dumped, run_cases, folder):
    assert len(list((folder / "dumps").iterdir())) == 2
    passed, failed = run_cases(CASES, "--dump", "few")
    assert "dump" not in passed
    assert list((folder / "few").iterdir()) == [folder / failed["dump"]]
    with np.load(failed["dump"], allow_pickle=False) as archive:
        assert all(archive[name].dtype == np.uint8 for name in archive.files)


def test_judge_lists_the_verdicts_that_an_edit_changes(dumped, cli, write):
    assert "0 of 2" in cli("judge", "dumps").out
    write("standards/mine.yaml", MINE.replace("1e-3", "0.05"))
    done = cli("judge", "dumps")
    assert (done.code, "fail -> pass" in done.out, "1 of 2" in done.out) == (0, True, True)
    write("cases.yaml", CASES.replace("standard: mine", "standard: {mine: {limit: 0}}"))
    done = cli("judge", "dumps")
    assert (done.code, "pass -> fail" in done.out) == (1, True)


@pytest.mark.parametrize("standard", ["calibrated", "benchmark"])
def test_judge_agrees_with_a_run_under_another_standard(run_cases, cli, records, standard):
    text = "op: (a @ b) * s\ngolden: a @ b\nmatrix: {s: [1, 1.01]}\ndtype: [bf16, fp32]\n"
    text += "inputs: {a: [9, 999], b: [999, 9]}"
    run_cases(text, "--standard", "exact", "--dump", "dumps", "--dump-all")
    cli("judge", "dumps", "--standard", standard, "--results", "judged.jsonl")
    verdicts = [
        {one["id"]: (one["status"], [check["value"] for check in one["outputs"][0]["checks"]]) for one in found}
        for found in (records("judged.jsonl"), run_cases(text, "--standard", standard))
    ]
    assert verdicts[0] == verdicts[1]


def test_a_looser_standard_does_not_mend_a_broken_guard(run_cases, cli):
    run_cases("op: x.neg_()\ninputs: {x: [4]}", "--dump", "dumps")
    assert cli("judge", "dumps", "--standard", "torch").code == 1


def test_a_dump_needs_neither_its_case_nor_its_standard_nor_torch(
    dumped, folder, cli, shell, records, write, monkeypatch
):
    (folder / "cases.yaml").unlink()
    shutil.rmtree(folder / "standards")
    assert cli("replay", "dumps", *HERE, "--results", "results.jsonl").code == 1
    replayed = {record["id"]: [output["checks"][0]["value"] for output in record["outputs"]] for record in records()}
    assert replayed == {one["id"]: [output["checks"][0]["value"] for output in one["outputs"]] for one in dumped}
    write("torch.py", "raise SystemExit('torch was imported')")
    done = shell("judge", "dumps")
    assert ("0 of 2" in done.out, "stored standards apply" in done.err) == (True, True)


def test_replay_keeps_layouts_lists_and_the_data_of_files(run_cases, folder, cli):
    np.save(folder / "y.npy", np.arange(3))
    text = """
        op: (tensor([*x.stride(), x.storage_offset(), *sizes]), y + 0, cat(parts))
        inputs:
          x: {shape: [2, 3], dtype: bf16, layout: {strides: [0, 3], offset: 5}}
          y: {file: y.npy}
          sizes: {values: [2, 0], dtype: int64, as: list}
          parts: {for: {n: sizes}, shape: [n]}
        outputs: {seen: , copy: , joined: {dtype: fp32}}
        golden: (tensor([0, 3, 5, 2, 0]), arange(3), cat(parts))
    """
    assert run_cases(text, "--dump", "dumps", "--dump-all")[0]["status"] == "pass"
    (folder / "y.npy").unlink()
    done = cli("replay", "dumps", *HERE)
    assert done.code == 0, done.said


def test_a_dump_never_imports_code(run_cases, write, cli):
    write("own_kernel.py", "def run(x):\n    return -x")
    run_cases("op: own_kernel.run\ninputs: {x: [4]}\ngolden: x", "--dump", "dumps", "--import", "own_kernel.py")
    done = cli("replay", "dumps", *HERE)
    assert (done.code, "add --import own_kernel.py" in done.err) == (2, True)
    assert cli("replay", "dumps", *HERE, "--import", "own_kernel.py").code == 1


@pytest.mark.parametrize("command", [("judge",), ("replay", *HERE), ("cases.yaml", *HERE, "--baseline")])
@pytest.mark.parametrize("harm", ["cut", "flip", "empty"])
def test_a_damaged_dump_is_named_and_refused(dumped, cli, command, harm):
    path = Path(dumped[1]["dump"])
    data = bytearray(path.read_bytes())
    data[data.index(Dump(path).inputs()["x"].values.codes.tobytes())] ^= 1
    path.write_bytes({"cut": data[:-40], "flip": data, "empty": b""}[harm])
    done = cli(*command, "dumps")
    assert (done.code, path.name in done.err, "damaged" in done.err) == (2, True, True)


def test_another_runs_results_are_the_baseline(run_cases):
    text = "op: {}\ninputs: {{x: [999]}}\ngolden: x\nstandard: benchmark"
    run_cases(text.format("x * 1.001"), "--dump", "theirs")
    assert run_cases(text.format("x * 1.0005"))[0]["status"] == "fail"
    assert run_cases(text.format("x * 1.0005"), "--baseline", "theirs")[0]["status"] == "pass"
    assert run_cases(text.format("x * 1.01"), "--baseline", "theirs")[0]["status"] == "fail"
    assert run_cases(text.format("x * 1.001"), "--baseline", "theirs")[0]["status"] == "skip"
    (other_data,) = run_cases(text.format("x * 1.0005"), "--baseline", "theirs", "--seed", "1")
    assert (other_data["status"], "the input 'x' differs" in other_data["message"]) == ("error", True)
    (absent,) = run_cases(text.format("x * 1.0005") + "\nname: new", "--baseline", "theirs")
    assert (absent["status"], "hold nothing" in absent["message"]) == ("error", True)


def test_judge_sees_an_edited_judge_as(run_cases, write, cli):
    text = "op: x.half().float()\ninputs: {x: [64]}\ngolden: x\n"
    run_cases(text + "outputs: {out: {judge_as: fp16}}", "--dump", "dumps", "--dump-all")
    assert cli("judge", "dumps").code == 0
    write("cases.yaml", text)
    assert cli("judge", "dumps").code == 1


def test_judge_lets_an_xfail_excuse_no_more_than_a_run_does(run_cases, cli):
    text = "op: (-x, x)\ninputs: {x: [8]}\ngolden: (x, x)\noutputs: {a: , b: {expect: x.view(3)}}\nxfail: known"
    assert run_cases(text, "--dump", "dumps")[0]["status"] == "error"
    done = cli("judge", "dumps")
    assert (done.code, "0 of 1" in done.out) == (1, True)


@pytest.mark.parametrize(
    ("edit", "status", "said"),
    [
        ("outputs: {out: {judge_as: fp32}}", "error", "are for fp64, not fp32; run the case again"),
        ("outputs: {out: {judge_as: fp32, standard: torch}}", "pass", ""),
        ("outputs: {out: {valid: a.sum(1) > 0}}", "error", "`outputs` has changed"),
        ("switches: {tf32: true}", "error", "`switches` has changed"),
        ("description: It is only described\nxfail: known", "xfail", "known"),
    ],
)
def test_judge_gives_a_run_s_verdict_on_an_edited_case_or_says_why_it_cannot(
    run_cases, write, cli, records, edit, status, said
):
    text = "op: (a.float() @ b.float()).double()\ndtype: fp64\ninputs: {a: [9, 9], b: [9]}\ngolden: a @ b\n"
    assert run_cases(text, "--dump", "dumps")[0]["status"] == "fail"
    write("cases.yaml", text + edit)
    cli("judge", "dumps", "--results", "judged.jsonl")
    (judged,) = records("judged.jsonl")
    assert (judged["status"], said in judged["message"]) == (status, True), judged["message"]
    assert status == "error" or run_cases(text + edit)[0]["status"] == status
