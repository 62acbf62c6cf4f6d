"""Commands that share a job give the same answer."""

import json
import pickle

import jsonschema
import numpy as np
import pytest

import runner
from runner.bundled import bundled
from runner.schedule import pool
from runner.tensors.torch_bridge import torch

WRONG = "op: x * 1.0003\ninputs: {x: [64]}\ngolden: x * 1\n"


def test_judge_as_never_loosens_a_required_standard_in_compare(cli):
    golden = np.linspace(1, 2, 64)
    np.save("g.npy", golden)
    np.save("a.npy", (golden * 1.0003).astype(np.float32))
    flags = "compare", "a.npy", "g.npy", "--judge-as", "fp16"
    assert cli(*flags, "--standard", "torch").code == 0
    assert cli(*flags, "--standard", "cosine", "--require-standard", "torch").code == 1


def test_a_shrunk_case_keeps_its_required_standard(cli, write):
    write("c.yaml", WRONG + "standard: cosine\noutputs: {out: {judge_as: fp16}}")
    here = "--device", "cpu", "--in-process"
    assert cli("c.yaml", *here).code == 0
    assert cli("shrink", "c.yaml", "--require-standard", "torch", "-o", "small.yaml", *here).code == 0
    assert cli("small.yaml", *here).code == 1


def test_a_deep_check_finds_mutated_inputs_as_a_run_does(cli, write):
    write("a.yaml", "op: x.add_(1) * 2\ninputs: {x: [4]}\nmutates: [x]\ngolden: ((x + 1) * 2, x + 1)")
    assert cli("a.yaml", "--device", "cpu", "--in-process").code == 0
    done = cli("check", "--deep", "--strict", "a.yaml")
    assert (done.code, done.err) == (0, "")


def test_judging_a_dump_keeps_the_warnings_of_its_run(run_cases, cli, records):
    (before,) = run_cases("op: x * 0\ndtype: fp64\ninputs: {x: [9]}", "--dump", "dumps", "--dump-all")
    assert {"golden-is-op", "vacuous"} <= {warning["code"] for warning in before["warnings"]}
    cli("judge", "dumps", "--results", "again.jsonl")
    assert records("again.jsonl")[0]["warnings"] == before["warnings"]


@pytest.mark.parametrize("standard", ["torch", {"torch": {"rtol": 1e-4}}, ["cosine", "torch"]])
def test_the_rerun_command_of_a_run_from_python_repeats_it(standard, write, cli, records):
    write("c.yaml", WRONG + "standard: cosine")
    (first,) = runner.run("c.yaml", device="cpu", standard=standard, in_process=True, seed=3)
    assert cli(*first["rerun"][1:], "--in-process", "--results", "results.jsonl").code == 1
    assert records()[0]["message"] == first["message"]


def test_a_seed_of_zero_is_a_seed(run_cases, cli, folder, write):
    run_cases(WRONG, "--seed", "5")

    def seed(*flags):
        cli("--failed", "results.jsonl", "--device", "cpu", "--in-process", "--results", "again.jsonl", *flags)
        return json.loads((folder / "again.jsonl").read_text().splitlines()[0])["environment"]["seed"]

    assert (seed(), seed("--seed", "0")) == (5, 0)
    write("pyproject.toml", "[tool.runner]\nseed = 7")
    assert run_cases(WRONG, "--seed", "0")[0]["rerun"][-2:] == ["--seed", "0"]


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_a_run_in_the_callers_process_neither_takes_nor_changes_its_settings(mode, write):
    def state():
        return torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")

    write("c.yaml", "op: a @ b\ninputs: {a: [4, 8], b: [8, 4]}\ngrad: [a]\nstandard: torch")
    with mode():
        before = state()
        (record,) = runner.run("c.yaml", device="cpu", in_process=True)
        assert state() == before
    assert (record["status"], len(record["outputs"])) == ("pass", 2)


def test_a_template_goes_to_each_worker_once(write, monkeypatch):
    sizes, send = [], pool.Worker.send
    monkeypatch.setattr(
        pool.Worker, "send", lambda self, message: (sizes.append(len(pickle.dumps(message))), send(self, message))
    )
    write("c.yaml", f"op: x + n\nmatrix: {{n: {list(range(5000))}}}\nwhere: n < 200\ninputs: {{x: [4]}}")
    assert len(runner.run("c.yaml", device="cpu", jobs=1)) == 200
    assert len(sizes) > 4
    assert sum(size > 30_000 for size in sizes) == 1


def test_a_record_describes_its_case_and_meets_the_schema(run_cases, folder):
    text = """
        description: Twice a view
        op: {y: x * 2, out: y + n}
        matrix: {m: [2, 3]}
        let: {n: m + 1, kind: bf16}
        inputs: {x: {shape: [m, n], dtype: kind, layout: transposed}}
        skip: {when: m == 3, reason: not today}
        """
    ran, skipped = run_cases(text)
    assert (ran["description"], ran["call"]) == ("Twice a view", "y: x * 2\nout: y + n")
    assert ran["values"] == {"n": 3, "kind": "bf16"}
    assert ran["inputs"] == {"x": {"shape": [2, 3], "dtype": "bf16", "layout": "transposed"}}
    assert skipped["inputs"] == {"x": {"shape": [3, 4], "dtype": "bf16", "layout": "transposed"}}
    schema = json.loads((bundled("schemas") / "results.schema.json").read_text())
    for line in (folder / "results.jsonl").read_text().splitlines():
        jsonschema.validate(json.loads(line), schema)


def test_the_schema_and_the_types_name_the_same_fields():
    from runner.results import types

    definitions = json.loads((bundled("schemas") / "results.schema.json").read_text())["definitions"]
    kinds = {"run": types.RunHeader, "case": types.CaseRecord, "output": types.OutputRecord, "check": types.CheckRecord}
    for name, kind in kinds.items():
        assert definitions[name]["properties"].keys() == kind.__annotations__.keys()
