"""--resume, --failed, --shard, --device and the rerun command."""

import json
import shlex

import pytest
import torch

from runner import machine
from runner.devices.names import DeviceSelection, parse_devices
from runner.imports import find_import
from runner.schedule.executor import ExecutorSettings

HERE = ("--device", "cpu", "--in-process")
RESULTS = (*HERE, "--results", "results.jsonl")
CASES = """
    name: scaled
    op: x * scale
    matrix: {scale: [1, 1.01, 1.0]}
    inputs: {x: [8]}
    golden: x
    standard: mine
    ---
    name: other
    op: x + 0
    inputs: {x: [8]}
    standard: exact
"""
MINE = "params: {all: {limit: 0}}\nchecks: {largest: max(error) <= limit}"


@pytest.fixture
def again(write, folder, cli, records):
    """After a first run: runs once more, and gives the exit code and the ids that were really run."""
    write("a.yaml", CASES)
    write("standards/mine.yaml", MINE)
    assert cli("a.yaml", *RESULTS).code == 1

    def again(*words):
        lines = [json.loads(line) | {"old": True} for line in (folder / "results.jsonl").read_text().splitlines()]
        write("results.jsonl", "".join(json.dumps(line) + "\n" for line in lines))
        done = cli(*words, *RESULTS)
        return done.code, [record["id"] for record in records() if "old" not in record]

    return again


def test_resuming_a_finished_run_runs_nothing_and_keeps_its_verdict(again, records):
    assert again("a.yaml", "--resume") == (1, [])
    assert len(records()) == 4


def test_resume_reruns_what_has_changed(again, write, records):
    write("a.yaml", CASES.replace("x + 0", "x * 1").replace("1.0]", "2]"))
    assert again("a.yaml", "--resume") == (1, ["scaled[scale=2]", "other"])
    write("standards/mine.yaml", MINE.replace("0", "100"))
    assert again("a.yaml", "--resume") == (1, ["scaled[scale=1]", "scaled[scale=1.01]", "scaled[scale=2]"])
    assert [record["status"] for record in records()] == ["pass", *["error"] * 3]  # as so wide a limit passes zeros


def test_resume_with_a_filter_loses_nothing(again, records):
    assert again("a.yaml", "--resume", "-k", "other") == (0, [])
    assert len(records()) == 4


def test_resume_refuses_another_seed(again, records):
    assert again("a.yaml", "--resume", "--seed", "1") == (2, [])
    assert len(records()) == 4


@pytest.mark.parametrize(("version", "said"), [("1", "version should be a whole number"), (2, "upgrade runner")])
def test_resume_refuses_a_version_that_it_cannot_read(write, cli, version, said):
    before = json.dumps({"type": "run", "version": version, "environment": {}}) + "\n"
    results = write("results.jsonl", before)
    done = cli(write("a.yaml", "op: -x\ninputs: {x: [2]}"), *RESULTS, "--resume")
    assert (done.code, said in done.err, results.read_text()) == (2, True, before)


def test_failed_reruns_what_went_wrong(again, cli, records):
    assert cli("--failed", "results.jsonl", *HERE, "--results", "second.jsonl").code == 1
    assert [record["id"] for record in records("second.jsonl")] == ["scaled[scale=1.01]"]
    assert again("a.yaml", "--failed", "results.jsonl") == (1, ["scaled[scale=1.01]"])
    assert len(records()) == 4


def test_shards_cover_the_run_once_and_keep_sequences_whole(write, cli, records):
    write(
        "a.yaml", "op: -x\nseeds: 7\ninputs: {x: [2]}\n---\nname: s\nop: -x\nseeds: 3\nsequence: true\ninputs: {x: [2]}"
    )
    for index in (1, 2, 3):
        assert cli("a.yaml", *HERE, "--shard", f"{index}/3", "--results", f"{index}.jsonl").code == 0
    parts = [[record["id"] for record in records(f"{index}.jsonl")] for index in (1, 2, 3)]
    assert len({name for part in parts for name in part}) == sum(map(len, parts)) == 10
    assert sorted(sum(name.startswith("s[") for name in part) for part in parts) == [0, 0, 3]
    assert cli("report", "1.jsonl", "2.jsonl", "3.jsonl").code == 0
    assert cli("report", "1.jsonl", "3.jsonl").code == 1


def test_the_printed_command_reruns_just_that_case(write, cli, records):
    write("-it's a.yaml", "name: -$(x) 名\nop: -x\nmatrix: {n: [1, 11, [1, 2]]}\ninputs: {x: [2]}\ngolden: x")
    done = cli("./-it's a.yaml", *RESULTS, "--seed", "5", "--standard", "{torch: {rtol: 0.5}}")
    first = records()[0]
    command = shlex.split(next(line for line in done.out.splitlines() if "rerun:" in line).partition("rerun:")[2])
    assert cli(*command[1:], *RESULTS).code == 1
    assert [record["outputs"] for record in records()] == [first["outputs"]]


@pytest.mark.parametrize(
    ("words", "code", "said"),
    [
        (("--shard", "0/2"), 2, "from 1 to N"),
        (("--device", "tpu"), 2, "--device tpu"),
        (("--device", "npu"), 3, "torch_npu is not installed"),
        (("--resume",), 2, "--results"),
        (("--results", "a.yaml"), 2, "overwrite"),
        (("--dump-all",), 2, "--dump"),
        (("--import", "absent.py"), 2, "no such file"),
        (("-k", "absent"), 5, "nothing to run"),
        pytest.param(
            ("--device", "cuda"), 3, "no device", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU")
        ),
    ],
)
def test_bad_usage(write, cli, words, code, said):
    done = cli(write("a.yaml", "op: -x\ninputs: {x: [2]}").name, *HERE, *words)
    assert (done.code, said in done.err) == (code, True), done.said


@pytest.mark.parametrize(
    ("text", "request_"),
    [
        (None, DeviceSelection()),
        ("all", DeviceSelection(None, ())),
        ("NPU:0,2", DeviceSelection("npu", (0, 2))),
        ("cuda:all", DeviceSelection("cuda", ())),
    ],
)
def test_device_requests(text, request_):
    assert parse_devices(text) == request_


@pytest.mark.parametrize("devices", [["cpu"], ["npu:0"], [f"npu:{index}" for index in range(8)]])
def test_cores_are_not_oversubscribed(monkeypatch, devices):
    monkeypatch.setattr(machine, "cores", lambda: 16)
    assert len(devices) <= ExecutorSettings().workers(devices) * ExecutorSettings().torch_threads(devices) <= 16


def test_failed_keeps_the_seed_and_the_standards_of_that_run(write, cli, records):
    write("a.yaml", "op: x * 1.0000005\ninputs: {x: [64]}\ngolden: x\nstandard: torch")
    assert cli("a.yaml", *RESULTS, "--seed", "3", "--require-standard", "exact").code == 1
    before = records()[0]["outputs"]
    assert cli("--failed", "results.jsonl", *RESULTS).code == 1
    assert records()[0]["outputs"] == before


def test_failed_follows_a_case_whose_id_has_changed(again, write):
    write("a.yaml", CASES.replace("1.0]}", "1.0], n: [1]}"))
    code, ran = again("--failed", "results.jsonl")
    assert (code, "scaled[scale=1.01,n=1]" in ran, "other" in ran) == (1, True, False)


def test_the_files_that_an_import_imports_are_watched(write):
    write("outer.py", "import os, inner")
    write("inner.py", "from outer import os")
    before = find_import("outer.py").digest()
    write("unrelated.py", "")
    assert find_import("outer.py").digest() == before
    write("inner.py", "")
    assert find_import("outer.py").digest() != before


def test_a_forgotten_import_is_named_though_the_function_is_also_a_method(write, cli):
    done = cli("list", write("a.yaml", "op: mine.softmax\ninputs: {x: [2]}"))
    assert (done.code, "pass --import mine" in done.err) == (2, True)
