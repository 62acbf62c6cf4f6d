"""What users stored with an earlier release still opens. Each folder of tests/stored was written by that release."""

import json
import shutil
from pathlib import Path

import pytest

HERE = ("--device", "cpu", "--in-process")


@pytest.fixture
def stored_by(folder):
    return lambda release: shutil.copytree(Path(__file__).parents[1] / "stored" / release, folder, dirs_exist_ok=True)


def test_cases_results_and_dumps_of_the_first_release(stored_by, cli):
    stored_by("de9e398")
    assert "0 of 1 verdict(s) change; now 1 fail" in cli("judge", ".").out
    assert [cli(*words, *HERE).code for words in (["replay", "."], ["case.yaml"])] == [1, 1]
    assert "1 failed" in cli("report", "results.jsonl").out


@pytest.mark.parametrize("has_the_case", [True, False])
def test_dumps_with_noise_keep_their_verdicts(stored_by, cli, folder, records, has_the_case):
    stored_by("0736b55")
    if not has_the_case:
        (folder / "noise.yaml").unlink()
    wanted = {"asks-for-nan": "pass", "defined": "pass", "steps": "pass", "steps 1.02": "fail"}
    for command in (["judge"], ["replay", *HERE]):
        cli(*command, "dumps", "--results", "results.jsonl")
        found = {one["id"].partition("[")[0] + " 1.02" * ("1.02" in one["id"]): one["status"] for one in records()}
        assert found == wanted


def test_a_definition_a_plan_waivers_and_a_certificate(stored_by, cli, folder):
    stored_by("0736b55")
    then = json.loads((folder / "add-certificate.json").read_text())
    assert "1 passed" in cli("noise.yaml", "-k", "defined", *HERE).out
    for command in (["report", "add.jsonl"], ["add.yaml", "--plan", "house", *HERE]):
        assert cli(*command, "--waivers", "waivers.yaml", "--certificate", "add-certificate").code == 0
        now = json.loads((folder / "add-certificate.json").read_text())
        assert (now["verdict"], now["plan"]) == (then["verdict"], then["plan"])
