"""A run overwrites no stranger's file, and one that dies leaves no earlier verdict in its place."""

import pytest

import runner

HERE = ("--device", "cpu", "--in-process")
CASE = "{op: x + x, inputs: {x: [8]}, golden: 2 * x}"
REPORTS = ("html", "junit", "csv", "markdown", "results")


@pytest.fixture(autouse=True)
def passed(write, cli):
    write("a.yaml", CASE)
    assert cli("a.yaml", *HERE, "--results", "run.jsonl", "--junit", "run.xml", "--html", "run.html").code == 0


@pytest.mark.parametrize("text", ["# Notes", '{"type": "x"}\n', "<!doctype html><p>Mine", '<testsuites name="pytest">'])
def test_a_strangers_file_is_refused(write, cli, text):
    mine = write("mine", text)
    commands = [("a.yaml", *HERE, f"--{flag}") for flag in ("results", "junit", "html")]
    for command in (*commands, *(("report", "run.jsonl", f"--{flag}") for flag in REPORTS)):
        done = cli(*command, "mine")
        assert (done.code, "which it did not write" in done.err) == (2, True), done.said
    with pytest.raises(ValueError, match="which it did not write"):
        runner.run("a.yaml", in_process=True, results="mine")
    assert mine.read_text() == text


def test_an_empty_file_and_an_earlier_report_are_replaced(write, cli):
    files = [write(f"out.{flag}", "") for flag in REPORTS]
    flags = [f"--{flag}=out.{flag}" for flag in REPORTS]
    assert [cli("report", "run.jsonl", *flags).code for _ in range(2)] == [0, 0]
    assert all(file.read_text() for file in files)
    assert cli("report", "absent.jsonl", *flags).code == 2
    assert cli("report", "out.results").code == 1
    assert not any(file.exists() for file in files[:-1])


def test_a_run_that_dies_leaves_nothing_green_and_loses_no_record(write, cli, folder, records):
    before = records("run.jsonl")
    write("a.yaml", "op: x +")
    assert cli("a.yaml", *HERE, "--results", "run.jsonl", "--junit", "run.xml", "--html", "run.html").code == 2
    assert ((folder / "run.xml").exists(), (folder / "run.html").exists()) == (False, False)
    done = cli("report", "run.jsonl")
    assert (done.code, "a later run was to replace" in done.out, records("run.jsonl")) == (1, True, before)

    write("a.yaml", CASE)
    assert "1 case(s) are kept" in cli("a.yaml", *HERE, "--results", "run.jsonl", "--resume").err
    assert cli("report", "run.jsonl").code == 0
