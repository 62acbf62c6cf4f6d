import codecs
import math

import pytest
from loading import NEGATE, assert_refused, cases_in, ids_in

from runner.dtypes import BF16, FP16
from runner.errors import BadInput
from runner.load.suite import find_files

pytestmark = pytest.mark.usefixtures("folder")

CHINESE = "name: 取负\ndescription: 逐元素取负，含尾块\nmatrix: {长度: [4]}\nop: torch.neg\ninputs: {输入: [长度]}\n"


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("1e-3", 0.001),
        ("1.0e3", 1000.0),
        ("-1E+2", -100.0),
        (".5", 0.5),
        ("010", 10),
        ("0x10", 16),
        ("1_000_000", 1000000),
        ("-inf", -math.inf),
        (".inf", math.inf),
        ("None", None),
        ("true", True),
        ("no", "no"),
        ("on", "on"),
        ("1:30", "1:30"),
        ("2024-01-02", "2024-01-02"),
        ("'1e-3'", "1e-3"),
        ("'inf'", "inf"),
        ("2**10", "2**10"),
    ],
)
def test_a_scalar_means_what_it_looks_like(written, value):
    found = cases_in(f"{NEGATE}matrix:\n  v:\n    - {written}\n")[0].values["v"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    "saved",
    [
        CHINESE.encode(),
        codecs.BOM_UTF8 + CHINESE.encode(),
        CHINESE.replace("\n", "\r\n").encode(),
        CHINESE.encode("utf-16"),
        CHINESE.rstrip().encode(),
        f"---\n{CHINESE}---\n".encode(),
        f"%YAML 1.2\n---\n{CHINESE}...\n---\n# nothing yet\n".encode(),
    ],
    ids=["plain", "bom", "crlf", "utf-16", "no-last-newline", "empty-document", "directive"],
)
def test_every_way_of_saving_gives_the_same_case(saved):
    (case,) = cases_in(saved, name="用例 一/取负.yaml")
    assert case.key == ("用例 一/取负.yaml", "取负[长度=4]")


def test_a_description_may_be_left_empty():
    assert ids_in(f"description:\n{NEGATE}") == ["c"]


def test_lines_are_counted_alike_with_a_bom_and_crlf():
    assert_refused(codecs.BOM_UTF8 + b"op: torch.neg\r\n\r\ndtpye: fp16\r\n", 3, "dtype")


def test_another_encoding_is_named_as_the_cause():
    assert_refused(f"{NEGATE}description: 取负\n".encode("gbk"), 3, "UTF-8")


def test_anchors_and_merge_keys_let_the_nearer_key_win():
    (case,) = cases_in("""
        op: torch.addcmul
        inputs:
          a: &common {shape: [4], dtype: fp16}
          b: *common
          c:
            dtype: bf16
            <<: *common
        """)
    found = [(spec.shape.text, spec.dtype.text) for spec in case.template.inputs]
    assert found == [("[4]", "'fp16'"), ("[4]", "'fp16'"), ("[4]", "'bf16'")]


@pytest.mark.parametrize("spelling", ["fp16", "FP16", "float16", "half", "torch.float16", "Float16"])
def test_a_dtype_is_one_value_under_all_its_spellings(spelling):
    assert ids_in(f"{NEGATE}dtype: {spelling}") == ["c[dtype=fp16]"]
    assert ids_in(f"{NEGATE}matrix: {{dt: [{spelling}, bf16]}}\nwhere: dt == fp16") == ["c[dt=fp16]"]


def test_a_word_is_a_dtype_only_among_dtypes():
    cases = cases_in(f"{NEGATE}matrix: {{dt: [half, bf16], style: [half, interleave]}}")
    assert [(case.values["dt"], case.values["style"]) for case in cases[::2]] == [(FP16, "half"), (BF16, "half")]


def test_folders_and_globs_give_each_file_once_in_order(write):
    for name in ("suite/b.yaml", "suite/a.yml", "suite/deep/c.yaml", "suite/.hidden/d.yaml", "suite/notes.txt"):
        write(name, NEGATE)
    found = find_files(["suite", "suite/*", "./suite/b.yaml"])
    assert list(map(str, found)) == ["suite/a.yml", "suite/b.yaml", "suite/deep/c.yaml"]


def test_a_file_whose_name_looks_like_a_glob_is_found(write):
    write("sizes[1].yaml", NEGATE)
    assert list(map(str, find_files(["sizes[1].yaml"]))) == ["sizes[1].yaml"]


def test_a_missing_path_suggests_its_neighbour(write):
    write("matmul.yaml", NEGATE)
    with pytest.raises(BadInput, match=r"did you mean 'matmul\.yaml'"):
        find_files(["matmull.yaml"])


def test_a_bundled_set_is_found_from_any_folder():
    assert "basic.yaml" in [path.name for path in find_files(["@matmul"])]


def test_an_op_that_raises_costs_only_its_own_case(run_cases):
    found = run_cases(
        "op: a @ b\ndtype: fp16\nmatrix: {K: [3, 4, 3.0]}\nlet: {k: int(K)}\ninputs: {a: [2, 3], b: [k, 2]}"
    )
    assert [record["status"] for record in found] == ["pass", "error", "pass"]
    assert "the op (cases.yaml:1) raised" in found[1]["message"]
