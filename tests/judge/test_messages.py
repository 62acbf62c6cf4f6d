"""A failure opens with what is wrong, in the words of its standard, and those words change no verdict."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from judged import PUBLISHED, judged, ones_but

import runner
from runner.load.standards import Catalogue
from runner.spec.sentences import check_sentence

HERE = ("--device", "cpu", "--in-process")
WORST = {"params": {"all": {"most": 2}}, "checks": {"worst": "max(error) <= most"}}
OFF_BY_ONE = "op: x + 1\ninputs: {x: [8]}\ngolden: x\n"


def message(standard, count=3, value=10, size=100):
    return judged(standard, "fp32", ones_but(size, count, value), np.ones(size)).message


def saying(sentence):
    return WORST | {"sentences": {"worst": sentence}}


@pytest.mark.parametrize("name", [*PUBLISHED, "calibrated", "derived", "derived-strict"])
def test_each_bundled_check_has_a_sound_sentence(name):
    (standard,) = Catalogue().choose(name)
    assert standard.sentences.keys() == standard.checks.keys()
    for sentence in standard.sentences.values():
        check_sentence(sentence, standard)


@pytest.mark.parametrize("name", [*PUBLISHED, "calibrated"])
def test_each_bundled_standard_fails_in_its_own_words(name):
    said = message(name, 30, -1)
    assert re.match(r"(30 of 100 elements are wrong|the 100 elements fail as a whole): ", said)
    assert "the check `" not in said and "{" not in said


@pytest.mark.parametrize(
    ("standard", "said"),
    [
        (saying("off by {value}, {times} times { limit }."), "off by 9, 4.5 times 2"),
        (saying("{sum(error) * 1000.01} in all,\n against {most}"), "27,000 in all, against 2"),
        (WORST, "the check `worst` of the standard inline measures 9, but that must be at most 2"),
        (
            saying("{value} of {1 / 0}"),
            "the check `worst` of the standard inline measures 9, but that must be at most 2",
        ),
        ({"extends": "exact"}, "each must equal the correctly rounded golden, but the worst is off by 9"),
        ({"extends": "exact", "sentences": {"mismatches": None}}, "measures 3, but that must be exactly 0"),
        ({"extends": "exact", "checks": {"mismatches": "count(error > 1) < 2"}}, "3, but that must be less than 2"),
    ],
)
def test_the_sentence_follows_the_count(standard, said):
    assert re.fullmatch(f"3 of 100 elements are wrong: .*{re.escape(said)}", message(standard))


def test_a_standard_that_counts_a_nan_as_one_wrong_element_says_so():
    assert message("isclose", value=np.nan).startswith("3 of 100 elements are wrong, 3 of them by a NaN or an Inf: ")


def test_a_mean_blames_no_single_element():
    assert message({"checks": {"mean": "mean(error) <= 0.1"}}).startswith("the 100 elements fail as a whole: ")


@pytest.mark.parametrize(
    ("actual", "golden", "said"),
    [
        ([np.nan, 1, 1], [1, 1, 1], "1 of 3 elements is NaN or Inf where the golden is finite"),
        ([1, 1, 1], [np.inf, np.nan, 1], "2 of 3 elements are finite where NaN or Inf is expected"),
        ([np.nan, 1], [1, np.nan], "all 2 elements are different from the golden where one of the two is NaN or Inf"),
        ([np.inf, 10], [1, 1], "1 of 2 elements is NaN or Inf where the golden is finite; among the rest, off by 9"),
    ],
)
def test_nan_and_inf_are_counted_apart(actual, golden, said):
    assert judged(saying("off by {value}"), "fp32", actual, golden).message == said


@pytest.mark.parametrize(
    ("sentences", "complaint"),
    [
        ("{wurst: off}", "no check 'wurst'.*worst"),
        ("{worst: 'off by {valeu}'}", "valeu"),
        ("{worst: 'off by {value'}", "brace"),
        ("{worst: 'off by {error}'}", "one number"),
        ("{worst: 'off by {max(baseline_error)}'}", "needs 'baseline'"),
        ("{worst: {value: }}", "text"),
    ],
)
def test_a_bad_sentence_is_refused_with_its_line(sentences, complaint, write, cli):
    write("standards/mine.yaml", f"checks: {{worst: max(error) <= 2}}\nsentences: {sentences}\n")
    done = cli("standards", "mine")
    assert done.code == 2 and re.search(f"mine.yaml:2: .*{complaint}", done.out + done.err)


def test_a_sentence_is_no_part_of_the_digest_and_a_new_one_shows_at_once():
    x, digests = torch.ones(8), set()
    for sentence in ("first", "second", None):
        verdict = runner.check_op(lambda x: x + 9, lambda x: x * 1, x, standard=saying(sentence))
        assert verdict.message.endswith(sentence or "at most 2")
        digests.add(verdict.standards[0]["digest"])
    assert len(digests) == 1


def test_the_error_is_set_against_all_that_rounding_explains():
    """A copy has no noise, so one ulp is twice its own rounding, however many deviations that is."""
    x = torch.linspace(1, 1.9, 64).half()
    with pytest.raises(AssertionError, match=r"^all 64 elements are wrong: the largest error is 2 times what rounding"):
        runner.assert_op(lambda x: x + 2**-10, lambda x: x.clone(), x)


def test_every_report_opens_with_the_same_words(write, cli, records):
    golden = "golden: {p: 'softmax(x, -1)', mixed: p @ v}"
    write("a.yaml", f"op: softmax(x, -1)[:, :32] @ v[:32]\ninputs: {{x: [16, 37], v: [37, 8]}}\n{golden}\n")
    files = ("--results", "results.jsonl", "--junit", "a.xml", "--dump", "dumps")
    printed = cli("a.yaml", *HERE, *files).out
    said = records()[0]["message"]
    assert re.fullmatch(r"out: all 128 elements are wrong: .* rounding can explain; look at the step `mixed`", said)
    cli("report", "results.jsonl", "--markdown", "a.md")
    for text in (printed, Path("a.md").read_text()):
        assert f"FAIL a.yaml:1  a\n  {said}\n" in text and "FAILED  largest" in text
    assert ElementTree.parse("a.xml").find(".//failure").get("message") == said
    cli("judge", "dumps", "--results", "results.jsonl")
    assert records()[0]["message"] == said


def test_a_dump_keeps_the_sentences_of_a_standard_that_is_gone(write, cli, run_cases, records):
    standard = write("standards/mine.yaml", "checks: {worst: max(error) <= 0.5}\nsentences: {worst: far off}\n")
    (then,) = run_cases(OFF_BY_ONE + "standard: mine", "--dump", "dumps")
    standard.unlink()
    cli("judge", "dumps", "--results", "results.jsonl")
    (now,) = records()
    assert now["message"] == then["message"] == "out: all 8 elements are wrong: far off"
    assert now["outputs"][0]["digest"] == then["outputs"][0]["digest"]


def test_a_released_dump_keeps_its_digest_and_gains_the_words(folder, cli, records):
    shutil.copytree(Path(__file__).parents[1] / "stored/de9e398", folder, dirs_exist_ok=True)
    (then,) = records()
    assert then["message"] in cli("report", "results.jsonl").out
    cli("judge", ".", "--results", "results.jsonl")
    (now,) = records()
    assert "elements are wrong: the largest error is" in now["message"]
    assert now["outputs"][0]["digest"] == then["outputs"][0]["digest"]


MANY = "op: (x + 1, x + 2, x + 3, x, x + 5, x * nan)\ninputs: {x: [8]}\ngolden: (x, x, x, x, x, x)\n"


def test_many_failing_outputs_give_a_few_short_lines(run_cases):
    lines = run_cases(MANY)[0]["message"].splitlines()
    assert [line.partition(":")[0] for line in lines[:3]] == ["out0", "out1", "out2"]
    assert lines[3:] == ["2 more outputs did not pass: out4, out5"]


@pytest.mark.parametrize(
    ("pattern", "status"),
    [
        ("out0: largest is .*, but must be <= 7", "xfail"),
        ("out0: all 8 elements are wrong.*out1", "xfail"),
        ("out5: .*disagree with the golden on NaN", "xfail"),
        ("out5: .*where the golden is finite", "xfail"),
        ("out3", "fail"),
        ("truncation", "fail"),
    ],
)
def test_an_xfail_matches_the_words_or_the_figures_of_any_output(pattern, status, run_cases):
    assert run_cases(MANY + f"xfail: {{reason: known, matches: '{pattern}'}}")[0]["status"] == status


def test_a_tail_is_shown_beside_a_step_only_if_the_two_agree(run_cases):
    def kinds(record):
        return [diagnosis["kind"] for diagnosis in record["outputs"][0]["diagnosis"]]

    window = "softmax(x.masked_fill(~ones(64, 64).bool().tril().triu({}), -inf), -1)"
    case = f"op: {window.format(-56)}\ninputs: {{x: [64, 64]}}\ngolden: {window.format(-55)}\n"
    assert kinds(*run_cases(case, "--standard", "torch")) == ["tail"]
    assert kinds(*run_cases(case)) == ["step"]
    (cut,) = run_cases("op: pad(a @ b[:, :64], (0, 3))\ninputs: {a: [16, 32], b: [32, 67]}\ngolden: a @ b")
    assert kinds(cut) == ["step", "tail"]
    assert "look at" not in cut["message"]  # the golden has only one step
