import pytest
from loading import NEGATE, assert_refused, cases_in, mistakes_in

from runner.dtypes import BF16, DTYPES, FP16, FP32
from runner.errors import InvalidFiles
from runner.load.standard_cache import current_choices

pytestmark = pytest.mark.usefixtures("folder")

TABLE = (
    "params:\n  all: {a: 1, b: 2}\n  fp16: {a: 2**-10}\nchecks:\n  first: max(error) <= a\n  second: rms(error) <= b\n"
)


def limited(limit):
    return f"params: {{all: {{limit: {limit}}}}}\nchecks: {{close: max(error) <= limit}}\n"


def chosen(selection, **options):
    (standard,) = cases_in(f"{NEGATE}standard: {selection}\n", **options)[0].template.standards.chosen
    return standard


def test_a_name_is_sought_in_the_flag_then_the_nearest_folder_then_the_bundle(write):
    def found():
        return chosen("exact", name="team/ops/c.yaml", folders=["given"]).parameters(FP16)

    write("given/other.yaml", limited(0))
    assert found() == {}
    for limit, place in enumerate(["standards", "team/standards", "given"]):
        write(f"{place}/exact.yaml", limited(limit))
        assert found() == {"limit": limit}


def test_a_path_is_relative_to_the_case_file(write):
    write("mine.yaml", limited(1))
    write("team/mine.yaml", limited(2))
    assert chosen("mine.yaml", name="team/c.yaml").parameters(FP16) == {"limit": 2}


def test_the_default_is_derived():
    assert [standard.name for standard in cases_in(NEGATE)[0].template.standards.chosen] == ["derived"]


@pytest.mark.parametrize(
    ("overrides", "half", "brain"),
    [
        ("{}", 2**-10, 1),
        ("{a: 5}", 5, 5),
        ("{all: {a: 5}}", 5, 5),
        ("{half: {a: 7}}", 7, 1),
        ("{fp16: {a: 7}, a: 5}", 7, 5),
    ],
)
def test_overrides_mean_the_same_in_a_case_and_under_extends(write, overrides, half, brain):
    write("standards/table.yaml", TABLE)
    write("standards/child.yaml", f"extends: table\nparams: {overrides}\n")
    for standard in (chosen(f"{{table: {overrides}}}"), chosen("child")):
        assert (standard.parameters(FP16), standard.parameters(BF16)) == ({"a": half, "b": 2}, {"a": brain, "b": 2})


def test_an_override_does_not_leak_into_other_cases():
    loose, usual = cases_in(f"name: a\n{NEGATE}standard: {{torch: {{rtol: 9}}}}\n---\n{NEGATE}standard: torch\n")
    assert [case.template.standards.chosen[0].parameters(FP16)["rtol"] for case in (loose, usual)] == [9, 1e-3]


def test_extends_adds_replaces_and_removes_checks(write):
    write("standards/table.yaml", TABLE)
    write(
        "standards/child.yaml", "extends: table\nchecks: {first: null, second: rms(error) < b, third: max(error) < 9}"
    )
    assert chosen("child").checks == {"second": "rms(error) < b", "third": "max(error) < 9"}


def test_a_team_may_extend_the_standard_that_it_hides(write):
    write("standards/torch.yaml", "extends: torch\nparams: {atol: 0}\n")
    assert chosen("torch").parameters(FP16) == {"rtol": 1e-3, "atol": 0}


def test_a_dtype_with_no_entry_is_not_covered(write):
    write("standards/narrow.yaml", limited(1).replace("all", "fp16"))
    assert chosen("narrow").parameters(FP32) is None
    assert chosen("benchmark").parameters(DTYPES["int8"]) is None


def test_the_digest_follows_the_numbers_and_not_the_prose(write):
    write("standards/table.yaml", TABLE)
    write("standards/retold.yaml", f"description: The same\n{TABLE}")
    assert chosen("retold").digest == chosen("table").digest != chosen("{table: {b: 2.001}}").digest


def test_flags_replace_the_standard_of_the_case_and_add_to_that_of_each_float_output():
    text = "op: (x, x)\ninputs: {x: [4]}\nstandard: [torch, benchmark]\noutputs: {a: null, b: {standard: exact}}\n"

    def names(output, inexact=True, **flags):
        return [standard.name for standard in cases_in(text, **flags)[0].template.standards_of(output, inexact)]

    assert names("a") == ["torch", "benchmark"]
    assert (names("a", standard=("ulp",)), names("b", standard=("ulp",))) == (["ulp"], ["exact"])
    assert (names("b", required=("ulp",)), names("b", False, required=("ulp",))) == (["exact", "ulp"], ["exact"])


def test_an_edit_takes_effect_on_the_next_choice(write):
    for limit in (1, 2):
        write("standards/mine.yaml", limited(limit))
        assert current_choices().standards("mine")[0].parameters(FP16) == {"limit": limit}


def test_choices_share_what_they_have_read_but_a_mistake_is_reported_each_time(write):
    write("standards/mine.yaml", limited(1))
    write("standards/broken.yaml", "checks: {close: max(eror) < 1}")
    assert current_choices().standards("mine")[0] is current_choices().standards(["mine"])[0]
    for selection in ("broken", "broken", ["mine", "broken"]):
        with pytest.raises(InvalidFiles, match="eror"):
            current_choices().standards(selection)
    assert current_choices().standards("mine")[0].parameters(FP16) == {"limit": 1}


@pytest.mark.parametrize(
    ("text", "line", "word"),
    [
        ("checks:\n  close: max(eror) < 1\n", 2, "'error'"),
        ("checks:\n  close: max(error) < 1\nparms: {}\n", 3, "'params'"),
        ("checks: {close: max(error) < 1}\nnonfinite: mach\n", 2, "match"),
        ("params:\n  fp61: {a: 1}\nchecks: {close: max(error) < 1}\n", 2, "'fp16'"),
        ("params:\n  fp16: {a: 1}\n  half: {a: 2}\nchecks: {close: max(error) < a}\n", 3, "keep one"),
        ("params:\n  fp16: {a: 1, b: 1}\n  bf16: {a: 2}\nchecks: {close: max(error) < a * b}\n", 3, "lacks b"),
        ("params:\n  all: {a: nan}\nchecks: {close: max(error) < a}\n", 2, "must be a number"),
        ("let:\n  golden: 0\nchecks: {close: max(actual) < 1}\n", 2, "already has a meaning"),
        ("extends: benchmark\nparams:\n  mree: 1\n", 3, "'mere'"),
        ("extends: exact\nchecks: {mismatches: null}\n", 2, "would pass anything"),
        ("extends: benchmark\nchecks:\n  rsme: null\n", 3, "'rmse'"),
        ("extends: mine\n", 1, "itself"),
        (f"{limited(1)}---\n{limited(2)}", 1, "one document"),
    ],
)
def test_a_mistake_in_a_standard_is_placed_in_its_own_file(write, text, line, word):
    write("standards/mine.yaml", text)
    assert_refused(f"{NEGATE}standard: mine\n", line, word)
    assert mistakes_in(f"{NEGATE}standard: mine\n")[0].file == "standards/mine.yaml"


def test_a_cycle_of_extends_is_refused(write):
    write("standards/a.yaml", "extends: b\n")
    write("standards/b.yaml", "extends: a\n")
    assert_refused(f"{NEGATE}standard: a\n", 1, "cycle")
