import json

import ml_dtypes
import numpy as np
import pytest
from judged import PUBLISHED

from runner.tensors.torch_bridge import torch

GOLDEN = np.random.default_rng(0).normal(size=(4, 3, 5)).astype("f4")


@pytest.fixture
def compare(cli):
    """With a.bin in fp16 and g.npy in fp32, which agree."""
    GOLDEN.astype("f2").tofile("a.bin")
    np.save("g.npy", GOLDEN)
    return lambda words: cli("compare", *words.split())


def output_of(done):
    return json.loads(done.out)["outputs"][0]


def spoil(*places):
    actual = GOLDEN.astype("f2")
    for place in places:
        actual[place] = np.nan
    actual.tofile("a.bin")


def test_any_mix_of_files(compare):
    GOLDEN.tofile("g.bin")
    GOLDEN.astype("f2").tofile("same.bin")
    torch.save(torch.tensor(GOLDEN).bfloat16(), "a.pt")
    np.save("a.npy", GOLDEN.astype(ml_dtypes.bfloat16))
    for words in (
        "a.bin g.npy --dtype fp16",
        "a.bin g.bin --dtype half --golden-dtype float32 --shape 4x15",
        "a.bin same.bin --dtype fp16 --standard bitwise",
        "a.pt g.bin --golden-dtype fp32",
        "a.npy a.pt --dtype bf16",
        "a.bin g.npy --dtype fp16 --standard cann-l2 --baseline same.bin",
        "a.bin g.npy --dtype fp16 --standard cann-l2 --baseline g.bin --baseline-dtype fp32",
    ):
        done = compare(words)
        assert (done.code, ": pass" in done.out) == (0, True), done.said


def test_a_failure_lists_elements_by_the_tensors_own_index(compare):
    spoil((2, 1, 3), (3, 0, 0))
    done = compare("a.bin g.npy --dtype fp16 --max-mismatches 1 --show-matches")
    assert done.code == 1
    assert all(text in done.out for text in ("2 mismatch", "[2, 1, 3]", "[0, 0, 0]"))
    assert "[3, 0, 0]" not in done.out


def test_a_view_is_rebuilt_from_its_storage(compare):
    np.concatenate([[np.nan] * 3, GOLDEN.T.reshape(-1), [np.nan]]).astype("f2").tofile("a.bin")
    assert compare("a.bin g.npy --dtype fp16 --shape 4,3,5 --strides 1,4,12 --offset 3").code == 0
    assert compare("a.bin g.npy --dtype fp16 --shape 4,3,5 --strides 1,4,12 --offset 4").code == 1
    assert (
        compare("g.npy a.bin --golden-dtype fp16 --golden-strides 1,4,12 --golden-offset 3 --judge-as fp16").code == 0
    )


def test_packed_integers_against_each_form_of_golden(compare):
    np.array([0xE1, 0x07], "u1").tofile("a.bin")
    for dtype in ("i1", "i4", "f4", ml_dtypes.int4):
        np.save("g.npy", np.array([1, -2, 7], dtype))
        assert compare("a.bin g.npy --dtype int4").code == 0
    np.save("packed.npy", np.array([0xE1, 0x06], "u1"))
    assert output_of(compare("a.bin packed.npy --dtype int4 --shape 3 --json"))["worst"][0]["index"] == [2]


def test_a_valid_prefix(compare):
    spoil(np.s_[2:])
    assert "30 elements" in compare("a.bin g.npy --dtype fp16 --valid 30").out
    assert [compare(f"a.bin g.npy --dtype fp16 --valid {count}").code for count in (30, 31, 0)] == [0, 1, 1]


def test_only_the_non_empty_groups_are_judged(compare):
    spoil(0, 2)
    np.save("groups.npy", [0, 64, 64, 100])
    assert output_of(compare("a.bin g.npy --dtype fp16 --group-list groups.npy --json"))["n"] == 30
    spoil(0, 2, (3, 1, 4))
    output = output_of(compare("a.bin g.npy --dtype fp16 --group-list 0,64,64,100 --json"))
    assert [element["index"] for element in output["worst"]] == [[3, 1, 4]]


def test_groups_of_rows_end_at_the_last_one(compare):
    spoil(3)
    GOLDEN.tofile("g.bin")
    words = "a.bin g.bin --dtype fp16 --golden-dtype fp32 --shape 12,5 --group-list"
    assert [compare(f"{words} {ends}").code for ends in ("4,4,9", "4,4,10", "4,4,13")] == [0, 1, 2]


def test_reduction_and_the_teams_settings_apply(compare, write):
    np.save("a.npy", GOLDEN + np.float32(5e-4))
    write("pyproject.toml", '[tool.runner]\nstandard = "flaggems"\nbaseline = "a-dump"')
    assert compare("a.npy g.npy").code == 1
    assert compare("a.npy g.npy --reduction 8").code == 0
    assert compare("a.npy g.npy --reduction 8 --require-standard torch").code == 1


def test_typed_files_of_different_shapes_fail(compare):
    np.save("a.npy", GOLDEN.reshape(12, 5))
    done = compare("a.npy g.npy")
    assert (done.code, "[12, 5]" in done.out) == (1, True)


def test_tensors_whose_shape_says_that_they_are_empty_pass_with_a_warning(compare):
    np.savez("empty.npz", a=np.zeros((0, 3)), b=np.zeros((0, 3)))
    done = compare("empty.npz:a empty.npz:b")
    assert (done.code, "no value was compared" in done.out) == (0, True)


def test_the_results_file_is_strict_json_and_names_the_standard(compare, records):
    spoil(0)
    assert compare("a.bin g.npy --dtype fp16 --standard torch --results results.jsonl").code == 1
    (record,) = records()
    assert (record["status"], record["outputs"][0]["standard"]) == ("fail", "torch")
    assert record["outputs"][0]["worst"][0]["actual"] == "nan"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a.bin g.npy", "give --dtype"),
        ("a.bin g.npy --dtype fp32", "expected 240 bytes for [4, 3, 5] of fp32, but found 120 bytes"),
        ("g.npy a.bin", "give --golden-dtype"),
        ("a.bin g.npy --dtype fp16 --offset 1", "it needs 122 bytes, but there are 120 bytes"),
        ("a.bin g.npy --dtype fp61", "did you mean 'fp16'"),
        ("a.bin g.npy --dtype fp16 --shape 4,-1", "whole numbers"),
        ("g.npy g.npy --dtype fp16", "it holds fp32, not fp16"),
        ("g.npy missing.npy", "missing.npy: No such file"),
        ("g.npy g.npy --standard benchmark", "give --baseline"),
        ("g.npy g.npy --standard tourch", "did you mean 'torch'"),
        ("g.npy g.npy --valid 61", "in a tensor of 60"),
        ("g.npy g.npy --group-list 3,2,5,6", "never falls"),
        ("g.npy g.npy --group-list 1,2,3", "--split"),
        ("g.npy g.npy --group-list 1,2,3 --split k", "3 groups"),
        ("g.npy g.npy --group-list g.npy", "whole numbers"),
        ("g.npy g.npy --group-list 1 --valid 1", "not both"),
        ("g.npy g.npy --results g.npy", "would overwrite"),
    ],
)
def test_bad_usage_exits_with_2_and_says_why(compare, words, message):
    done = compare(words)
    assert done.code == 2
    assert message in done.err


def test_standards_lists_every_name_and_shows_the_numbers_of_one(cli):
    assert {line.split()[0] for line in cli("standards").out.splitlines() if line} >= {*PUBLISHED, "calibrated"}
    shown = cli("standards", "{cann-l2: {fp16: {mare: 3}}}").out
    assert ["fp16", "3", "1.2", "1.2"] in [line.split()[:4] for line in shown.splitlines()]
    assert "2**-11" in shown


def test_standards_shows_a_teams_files_and_their_mistakes(cli, write):
    write("standards/ours.yaml", "extends: torch\nparams: {fp16: {rtol: 2e-3}}")
    (ours,) = json.loads(cli("standards", "ours", "--json").out)
    assert (ours["file"], ours["params"]["fp16"]["rtol"]) == ("standards/ours.yaml", 2e-3)
    write("standards/broken.yaml", "checks: {close: max(eror) < 1}")
    done = cli("standards")
    assert (done.code, "ours" in done.out, "standards/broken.yaml:1" in done.err) == (2, True, True)


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("empty.bin none.bin --dtype fp16", "empty"),
        ("nan.npy nan.npz", "golden-nan"),
        ("g.npy ./link.npy", "same-file"),
        ("both.npz:a both.npz:a", "same-file"),
        ("a.bin a.bin --dtype fp16 --golden-offset 0", "same-file"),
        ("a.bin g.npy --dtype fp16 --standard cann-l1 --baseline a.bin", "same-file"),
    ],
)
def test_a_pass_that_says_nothing_is_an_error_unless_it_is_allowed(compare, folder, records, words, code):
    np.save("nan.npy", np.full(4, np.nan))
    np.savez("nan.npz", np.full(4, np.nan))
    (folder / "empty.bin").touch()
    (folder / "none.bin").touch()
    np.savez("both.npz", a=GOLDEN, b=GOLDEN)
    (folder / "link.npy").symlink_to("g.npy")
    done = compare(words)
    assert (done.code, f"[{code}]" in done.out) == (1, True), done.said
    words += f" --allow {code}"
    done = compare(f"{words} --deny little-valid")
    assert (done.code, f"[{code}]" in done.out) == (0, True), done.said
    for denied in (code, "all"):
        done = compare(f"{words} --deny {denied} --results results.jsonl")
        assert (done.code, "error: --deny refuses" in done.out, records()[0]["status"]) == (1, True, "error")


def test_two_tensors_of_one_file_are_compared_with_no_warning(compare):
    np.savez("all.npz", out=GOLDEN.astype("f2"), golden=GOLDEN, wrong=-GOLDEN, groups=[2, 4])
    np.tile(GOLDEN.reshape(-1), 2).tofile("twice.bin")
    assert compare("all.npz:out all.npz:golden --deny all --group-list all.npz:groups --split m").code == 0
    assert compare("twice.bin twice.bin --dtype fp32 --shape 60 --offset 0 --golden-offset 60 --deny all").code == 0
    done = compare("all.npz:wrong all.npz:golden")
    assert (done.code, "all.npz:wrong against all.npz:golden" in done.out) == (1, True)
