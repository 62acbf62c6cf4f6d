"""Plans and waivers among the paths are checked as what they are."""

import pytest

from runner.bundled import bundled


def test_the_bundled_standards_are_valid(cli):
    done = cli("check", bundled("standards"))
    assert (done.code, "4 plans" in done.out) == (0, True), done.said


def test_a_folder_may_hold_every_kind(write, cli):
    write("a.yaml", "{op: -x, inputs: {x: [8]}, golden: negated(x)}")
    write("goldens/negated.yaml", "define: negated(x)\ngolden: -x")
    write("standards/team.yaml", "extends: torch")
    write("standards/plans/team.yaml", "extends: stress")
    write("house.yaml", "extends: cann-l0\ncases: 12")
    write("repeated.yaml", "extends: stress\nrepeat: 3")
    write("gaps.yaml", "cases: Only a few shapes exist\nmix: {reason: Likewise}")
    write("waivers.yaml", "own-scenario: No card holds it")
    assert cli("check", ".").out.startswith("1 case and 2 waiver files and 3 plans and 1 standard and 1 definition:")
    assert cli(".", "--device", "cpu", "--in-process").code == 0


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("standards/plans/p.yaml", "each_inptu: {a: {scale: 2}}", "p.yaml:1: unknown key 'each_inptu'; did you mean"),
        ("standards/plans/p.yaml", "extends: stres", "there is no plan 'stres'"),
        ("p.yaml", "extends: stress\nstandard: torhc", "p.yaml:1: unknown standard 'torhc'"),
        ("p.yaml", "cases: 12", "give both or neither"),
        ("gaps.yaml", "verdicts: They are fine", "failures are waived one by one"),
        ("plans/a.yaml", "opp: x\ninputs: {x: [8]}", "did you mean 'op'?"),
        ("a.yaml", "opp: arange(3)\nstandard: torch", "did you mean 'op'?"),
    ],
)
def test_a_mistake_is_reported_by_the_files_kind(write, cli, name, text, said):
    write(name, text)
    done = cli("check", ".")
    assert (done.code, said in done.err) == (2, True), done.said
