"""--deny, in each command that takes it."""

import re
from pathlib import Path

import runner
from runner.results.warning_codes import WarningCode, denied_codes

HERE = ("--device", "cpu", "--in-process")
CASES = """
    {name: weak, op: x * 0 + 1, inputs: {x: [8]}, golden: ones(8)}
    ---
    {name: known, op: -x, inputs: {x: [8]}, golden: x, xfail: it negates}
    ---
    {name: sound, op: x + x, inputs: {x: [8]}, golden: 2 * x}
"""


def statuses(records):
    return {record["id"]: record["status"] for record in records}


def test_run_replay_and_judge_agree(write, cli, records):
    assert cli(write("a.yaml", CASES), *HERE, "--dump", "dumps", "--dump-all").code == 0
    for words in (("a.yaml", *HERE), ("replay", "dumps", *HERE), ("judge", "dumps")):
        for code, weak, known in (("all", "error", "xfail"), ("xfail", "pass", "fail"), ("empty", "pass", "xfail")):
            done = cli(*words, "--deny", code, "--results", "results.jsonl")
            assert statuses(records()) == {"weak": weak, "known": known, "sound": "pass"}, words
            assert done.code == (code != "empty")


def test_resume_failed_and_the_rerun_command_keep_to_it(run_cases, cli, records):
    run_cases(CASES)
    weak = run_cases(CASES, "--resume", "--deny", "golden-constant")[0]
    assert (weak["id"], weak["status"]) == ("weak", "error")
    assert cli(*weak["rerun"][1:], "--in-process").code == 1
    assert cli("--failed", "results.jsonl", *HERE).code == 1


def test_a_misspelt_code_is_refused(write, cli):
    done = cli(write("a.yaml", CASES), *HERE, "--deny", "golden-constnat")
    assert (done.code, "did you mean 'golden-constant'" in done.err) == (2, True)


def test_every_code_in_the_source_can_be_denied_and_is_in_the_manual():
    package = Path(runner.__file__).parent
    source = "".join(path.read_text(encoding="utf-8") for path in package.rglob("*.py"))
    assert re.findall(r'(?:"code": |warn(?:ing)?\(\s*)"([a-z-]+)"', source) == []
    assert set(re.findall(r"WarningCode\.([A-Z_]+)", source)) == {code.name for code in WarningCode}
    assert denied_codes(",".join(WarningCode)) == list(WarningCode)
    manual = (Path(__file__).parents[2] / "docs/running.md").read_text(encoding="utf-8")
    assert [code for code in WarningCode if f"`{code}`" not in manual] == []
