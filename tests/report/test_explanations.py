import math
import shutil
import subprocess

import pytest
from stored_runs import awkward, case, wrong_tail

from runner.report.axes import Axis, wrong_slice
from runner.results.explain import explain_case, explain_output
from runner.results.figures import percent, usage
from runner.text import command_line


def test_a_failure_says_where_why_and_how_to_see_it_again():
    record = wrong_tail() | {
        "guards": {"inputs": "broken", "canary": "ok"},
        "dump": "dumps/tail",
        "log": "a\nlast words",
    }
    first, *rest = explain_case(record)
    text = "\n".join(rest)
    assert first == "FAIL cases/a.yaml:3  tail[N=35]"
    assert "y: fail (fp16 [16, 35], under torch)" in text
    assert "last 3 columns" in text
    assert "48 mismatches" in text
    assert next(line.split()[:3] for line in rest if line.strip().startswith("[")) == ["[7,", "33]", "9"]
    assert "broken guards: inputs\n" in text
    assert "dump: dumps/tail" in text
    assert "| last words" in text
    assert rest[-1] == "  rerun: runner 'my cases.yaml' --id 'tail[N=35]'"


def test_a_value_just_over_its_limit_is_not_shown_as_equal_to_it():
    output = case("a", "fail", 1.00000002, 1.00000001)["outputs"][0]
    assert explain_output(output)[1].split() == ["FAILED", "largest", "1.00000002", "limit", "<=", "1.00000001"]


def test_an_output_that_was_not_judged_gives_its_message():
    assert explain_output({"passed": False, "checks": [], "message": "wrong shape"}) == ["wrong shape", "fail"]


def test_no_line_holds_a_control_character_or_a_workflow_command():
    for line in explain_case(awkward()):
        assert line.isprintable()
        assert not line.lstrip().startswith("::")
        assert "##[" not in line


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_a_printed_command_gives_the_shell_the_same_words():
    words = ["a b", "it's", "$(echo no) `echo no` *", "two\nlines", "\x1b[0m'\\", "中文\t", "##[x]", "::a", ""]
    line = command_line(["printf", r"%s\0", *words])
    assert line.isprintable()
    assert subprocess.run(["bash", "-c", line], capture_output=True).stdout.decode().split("\0")[:-1] == words


@pytest.mark.parametrize(
    ("value", "relation", "limit", "passed", "share"),
    [
        (1, "<=", 4, True, 0.25),
        (8, "<=", 4, False, 2),
        (0, "==", 0, True, 0),
        (3, "==", 0, False, math.inf),
        (0, "<=", 0, True, 0),
        (0.995, ">=", 0.99, True, 0.5),
        (200, ">=", 100, True, 0.5),
        ("nan", "<=", 1, False, math.inf),
        ("inf", "<=", 1, False, math.inf),
        (5, "<=", "inf", True, 0),
        (200, None, 100, True, 0.5),
    ],
)
def test_the_share_of_a_limit(value, relation, limit, passed, share):
    assert usage({"value": value, "relation": relation, "limit": limit, "passed": passed}) == pytest.approx(share)


@pytest.mark.parametrize(
    ("size", "percent_wrong", "words", "subscript"),
    [
        (4, [0, 0, 90, 0], "only 2", "[2]"),
        (100, [0] * 47 + [100], "only 98 to 99", "[98:100]"),
        (6, [0, 5, 0, 5, 5, 0], "only 1, 3 to 4", "[1:5]"),
        (4, [9, 0, 0, 9], "only 0, 3", ""),
        (4, [1, 1, 80, 2], "mostly 2", ""),
        (3, [30, 20, 40], "throughout", ""),
        (12, [1, 0] * 6, "scattered", ""),
        (1, [50], "throughout", ""),
    ],
)
def test_the_wrong_part_of_an_axis(size, percent_wrong, words, subscript):
    axis = Axis(size, percent_wrong)
    assert (axis.in_words(), wrong_slice([axis])) == (words, subscript)


def test_a_failed_check_is_never_shown_as_within_its_limit():
    assert percent(usage({"value": 1, "relation": "<", "limit": 1, "passed": False})) == ">100%"
