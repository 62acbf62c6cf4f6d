"""No file that was meant is left out for the case of its suffix, or because a link leads to it."""

import pytest

HERE = ("--device", "cpu", "--in-process")
GOOD = "{op: x + x, inputs: {x: [8]}, golden: 2 * x}"
BAD = "{op: -x, inputs: {x: [8]}, golden: x}"


@pytest.mark.parametrize("path", ["cases", "cases/*", "cases/*.yaml", "**/*.yaml"])
def test_a_suffix_in_capitals_is_run(write, cli, path):
    write("cases/good.yaml", GOOD)
    write("cases/BAD.YAML", BAD)
    done = cli(path, *HERE)
    assert (done.code, "1 passed, 1 failed" in done.out) == (1, True), done.said


def test_standards_plans_and_definitions_may_have_one(write, cli):
    write("standards/team.YAML", "extends: torch")
    write("standards/plans/few.Yml", "each_input: {zero: {fill: zero}}")
    write("goldens/more/NEG.YAML", "define: negated(x)\ngolden: -x")
    write("near/base.YAML", "extends: team")
    write("near/own.YML", "extends: base")
    write("OTHER.YAML", "extends: few")
    write("a.yaml", "{op: -x, inputs: {x: [8]}, golden: negated(x), standard: near/own.YML}")
    done = cli("list", "a.yaml", "--plan", "OTHER.YAML")
    assert (done.code, "a[variant=x-zero]" in done.out) == (0, True), done.said


def test_dumps_and_results_may_have_one(write, cli, folder):
    cli(write("a.yaml", BAD), *HERE, "--dump", "dumps", "--results", "runs/A.JSONL")
    (dump,) = (folder / "dumps").iterdir()
    dump.rename(dump.with_suffix(".NPZ"))
    assert (cli("judge", "dumps").code, cli("report", "runs").code) == (1, 1)
    assert "would overwrite a source file" in cli("a.yaml", *HERE, "--junit", "NEW.YAML").err


def test_a_linked_folder_is_walked_once_and_a_link_upwards_is_not(write, cli, folder):
    write("cases/real/good.yaml", GOOD)
    write("elsewhere/bad.yaml", BAD)
    write("compose.yaml", "services: {}")
    for link, target in {"linked": "../elsewhere", "alias": "real", "real/back": "..", "up": ".."}.items():
        (folder / "cases" / link).symlink_to(target)
    assert cli("list", "cases").out.splitlines() == [
        "cases/linked/bad.yaml:1  bad",
        "cases/real/good.yaml:1  good",
        "2 case(s)",
    ]


def test_definitions_are_found_through_a_link(write, cli, folder):
    write("shared/neg.yaml", "define: negated(x)\ngolden: -x")
    (folder / "goldens").mkdir()
    (folder / "goldens/shared").symlink_to("../shared")
    assert cli("check", write("a.yaml", "{op: -x, inputs: {x: [8]}, golden: negated(x)}")).code == 0
