import ast
import csv
import io
import re
from pathlib import Path
from unittest import mock

import pytest
from imported import ODD_CELLS, documents, saved

from runner.convert import conversion, torch_signatures, trial
from runner.convert.cells import read_cell
from runner.convert.ttk import end_to_end
from runner.convert.ttk.row import TEXT_COLUMNS

HERE = Path(__file__).parent
SAMPLE = (HERE / "sample.csv").read_text(encoding="utf-8")
ADD = {"api_name": "torch.add", "tensor_view_shapes": "((4,5),(4,5))", "tensor_dtypes": "('float16',)"}
HEADER, GOOD = "testcase_name,api_name,tensor_view_shapes,tensor_dtypes,attributes\n", 'good,torch.abs,"((3,),)",fp16\n'


@pytest.fixture
def case_of(convert):
    def case_of(*flags, **cells):
        done = convert(saved([(ADD | cells).keys(), (ADD | cells).values()]), *flags)
        assert done.code == 0, done.err
        return documents(done.out)[0]

    return case_of


def test_a_row_becomes_a_readable_case(case_of):
    assert case_of(
        testcase_name="007",
        tensor_dtypes="('float16','int32')",
        tensor_formats="(29,'ND')",
        input_data_ranges="((-1,1,nan),(0,9))",
        tensor_view_strides="((10,2),None)",
        tensor_view_offsets="(1,0)",
        tensor_storage_shapes="((4,10),None)",
        attributes="{'alpha': 2}",
        precision_tolerances="((0.002,0.001),)",
        absolute_precision="1e-5",
        soc_series="('Ascend910B','-Ascend910B4')",
        network_name="llama",
        priority="2.0",
        remark="尾块",
    ) == {
        "name": "007",
        "description": "尾块",
        "tags": ["llama", "priority-2"],
        "op": "torch.add(input, other, alpha=2)",
        "dtype": "fp16",
        "inputs": {
            "input": {
                "shape": [4, 5],
                "uniform": [-1, 1],
                "special": ["nan", -1, 1],
                "layout": {"strides": [10, 2], "offset": 1},
                "format": "FRACTAL_NZ",
            },
            "other": {"shape": [4, 5], "dtype": "int32", "integers": [0, 9], "special": [0, 9]},
        },
        "standard": {"isclose": {"rtol": 0.002, "ptol": 0.001, "atol": 1e-5}},
        "requires": {"soc": ["Ascend910B"]},
        "skip": {"reason": "not for Ascend910B4", "when": "soc.startswith('Ascend910B4')"},
    }


def test_the_other_reading_of_a_tolerance(case_of):
    case = case_of("--tolerances", "rtol,atol", precision_tolerances="(0.002,0.001)")
    assert case["standard"] == {"isclose": {"rtol": 0.002, "ptol": 0, "atol": 0.001}}
    assert "standard" not in case_of(absolute_precision="1e-8")


@pytest.mark.parametrize("dtypes", ["(('fp16','bf16'),)", "('fp16','bf16')"])
def test_a_list_of_tensors_takes_nested_or_flat_entries(case_of, dtypes):
    ranges = "(((0,1),(5,5)),)"
    inputs = case_of(
        api_name="torch.cat", tensor_view_shapes="(((2,),(3,)),)", tensor_dtypes=dtypes, input_data_ranges=ranges
    )["inputs"]
    assert inputs == {
        "tensors_0": {"shape": [2], "uniform": [0, 1]},
        "tensors_1": {"shape": [3], "dtype": "bf16", "values": 5},
    }


def test_the_schemas_of_an_installed_torch_npu_place_the_arguments(case_of, write, folder, monkeypatch):
    write("site/torch_npu/__init__.py", "raise ImportError")
    schema = "custom:\n- func: npu_pick(Tensor self, int dim, Tensor index, Tensor? bias) -> Tensor\n  op_api: true\n"
    write("site/torch_npu/csrc/aten/npu_native_functions_by_codegen.yaml", schema)
    monkeypatch.syspath_prepend(folder / "site")
    monkeypatch.setattr(torch_signatures, "_schemas", torch_signatures._schemas.__wrapped__)
    case = case_of(api_name="torch_npu.npu_pick", attributes="{'dim':1}", golden_api="torch.gather")
    assert case["op"] == "torch_npu.npu_pick(self, 1, index, bias=None)"
    assert case["golden"] == "torch.gather(self, 1, index)"


ROWS = list(csv.reader(io.StringIO(SAMPLE)))
SAVED = {
    "bom": SAMPLE.encode("utf-8-sig"),
    "gbk": SAMPLE.encode("gbk"),
    "unicode text": saved(ROWS, delimiter="\t").encode("utf-16"),
    "semicolons": "sep=;\n" + saved(ROWS, delimiter=";"),
    "carriage returns": SAMPLE.replace("\n", "\r"),
    "title and gaps": saved([["算子用例 api_name"], [], ROWS[0], [""] * 9, *ROWS[1:], []]),
    "padded": saved([["", *(f" {cell} " for cell in row), "", ""] for row in ROWS]),
    "headings": saved([[cell.replace("_", " ").title() for cell in ROWS[0]], *ROWS[1:]]),
    "unquoted": SAMPLE.replace('"', ""),
    "full width": saved([[cell.translate(str.maketrans("(),':", "（），’：")) for cell in row] for row in ROWS]),
    "header repeated": saved([*ROWS[:4], ROWS[0], *ROWS[4:]]),
    "booleans": SAMPLE.replace(",False", ",FALSE").replace(",True", ",TRUE"),
}


@pytest.mark.parametrize("way", SAVED)
def test_however_the_table_was_saved(convert, way):
    done = convert(SAVED[way])
    assert done.code == 0, done.err
    assert documents(done.out) == documents(convert(SAMPLE).out)
    assert len(documents(done.out)) == len(ROWS) - 1


@pytest.mark.parametrize(
    ("cells", "said"),
    [
        ({"api_name": "aclnnAdd"}, "define aclnn.Add"),
        ({"api_name": "tf.math.add"}, "TensorFlow"),
        ({"api_name": "torch.ad"}, "did you mean 'add'"),
        ({"api_name": "torch.add(x)"}, "dotted name"),
        ({"api_name": "torch.save"}, "cannot reach files"),
        ({"api_name": "torch_npu.npu_add"}, "add `golden`"),
        ({"golden_api": "disable"}, "nothing to judge"),
        ({"tensor_view_shapes": ""}, "tensor_view_shapes is empty"),
        ({"tensor_view_shapes": "((-1,5),(4,5))"}, "tensor_view_shapes: a size must be"),
        ({"tensor_view_shapes": "((4,5),3)"}, "tensor_view_shapes: a shape is"),
        ({"tensor_view_shapes": "((4,5)(4,5))"}, "tensor_view_shapes: cannot read"),
        ({"tensor_dtypes": "('flaot16',)"}, "did you mean 'float16'"),
        ({"tensor_dtypes": "('fp16','fp16','fp16')"}, "3 entries for 2 tensor(s)"),
        ({"tensor_formats": "('ZZZZ',)"}, "tensor_formats: unknown format"),
        ({"tensor_view_strides": "((1,),)"}, "strides do not fit"),
        ({"tensor_view_offsets": "(1,)", "tensor_storage_shapes": "((20,),)"}, "needs 21 elements"),
        ({"input_data_ranges": "((3,1),)"}, "3 is above 1"),
        ({"input_data_ranges": "(('a',1),)"}, "a range is (lo, hi)"),
        ({"attributes": "{'alpha': open('made', 'w')}"}, "attributes: cannot read"),
        ({"attributes": "{'alpha': 9**9**9}"}, "attributes: cannot read"),
        ({"attributes": "{'alpha': 1, 'alpha': 2}"}, "appears twice"),
        ({"attributes": "[1]"}, "must map names"),
        ({"output_tensor_indexes": "(2,)"}, "no tensor number 2"),
        ({"precision_tolerances": "((0.1,1),)"}, "nothing could fail"),
        ({"precision_tolerances": "((0.1,),)"}, "pairs of numbers"),
        ({"is_enabled": "maybe"}, "True or False"),
        ({"attributes": "#REF!", "precision_tolerances": "#N/A"}, "attributes holds #REF!, precision_tolerances holds"),
        ({"input_data_ranges": "(0,1),#DIV/0!"}, "input_data_ranges holds #DIV/0!"),
        ({"attributes": "#BEZUG!"}, "attributes: cannot read"),
        ({"api_name": "torch.ops.mine.pick", "attributes": "{'lens_values': [1]}"}, "which tensor is lens"),
    ],
)
def test_a_bad_row_is_listed_and_costs_no_other(convert, cli, folder, cells, said):
    bad = {"testcase_name": "bad"} | ADD | cells
    good = dict.fromkeys(bad, "") | ADD
    done = convert(saved([bad.keys(), good.values(), bad.values(), good.values()]), "-o", "out.yaml")
    assert done.code == 1
    assert "t.csv:3: bad is not converted: " in done.err
    assert said in done.err
    assert "converted 2 of 3 rows" in done.err
    assert "# t.csv:3: bad is not converted" in (folder / "out.yaml").read_text()
    assert cli("list", "out.yaml").out.endswith("2 case(s)\n")
    assert not (folder / "made").exists()


def test_no_cell_ends_in_a_traceback(convert):
    columns = [*ADD, *(name for name in (*TEXT_COLUMNS, *end_to_end.LITERALS) if name not in ADD)]
    bases = ADD, ADD | {"tensor_dtypes": "int8"}
    changed = [base | {column: cell} for base in bases for column in columns for cell in ODD_CELLS]
    rows = [[cells.get(name) for name in columns] for cells in changed]
    assert f" of {len(rows):,} rows" in convert(saved([columns, *rows])).err


def test_a_stray_quote_swallows_no_row(convert):
    done = convert(HEADER + 'bad,torch.abs,"((3,),),fp16\n' + GOOD + 'long,torch.abs,"((3,),)",fp16,,more\n')
    assert [case["name"] for case in documents(done.out)] == ["good"]
    assert "t.csv:2: line2 is not converted: a double quote is not closed" in done.err
    assert "t.csv:4: long is not converted: 'more' lies beyond the last column" in done.err


def test_whatever_is_left_out_or_renamed_is_said(convert):
    line = 'a,torch.ops.mine.scale,"((3,),)",fp16,,"(100,)",team\n'
    done = convert(HEADER.replace("\n", ",batch_seed,owner\n") + line * 2)
    assert [case["name"] for case in documents(done.out)] == ["a", "a-line3"]
    for said in ("batch_seed is not converted", "'owner' is not one of", "name is repeated", "against itself"):
        assert said in done.err


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "t.csv:1: found no header"),
        (HEADER, "no row under the header"),
        (b"PK\x03\x04", "cannot read this workbook"),
        (HEADER.encode() + b"\xff,\n", "t.csv:2: this is not UTF-8 or GBK"),
        (HEADER.replace("attributes", "api_name") + GOOD, "appears twice"),
        (HEADER.replace("attributes", "atributes") + GOOD.replace("\n", ",{'a':1}\n"), "to 'attributes'"),
        ('testcase_name,op_name,input_shapes\na,abs,"((3,),)"\n', "kernel or GE"),
    ],
)
def test_a_file_that_cannot_be_used(convert, folder, content, said):
    done = convert(content, "-o", "out.yaml")
    assert done.code == 2
    assert said in done.err
    assert not (folder / "out.yaml").exists()


def test_no_file_is_replaced_unasked(convert, write):
    mine = write("mine.yaml", "op: mine")
    assert convert(HEADER + GOOD, "-o", "mine.yaml").code == 2
    assert mine.read_text() == "op: mine"
    assert convert(HEADER + GOOD, "-o", "t.csv", "--force").code == 2
    assert convert(HEADER + GOOD, "-o", "mine.yaml", "--force").code == 0
    assert documents(mine.read_text())[0]["name"] == "good"


def test_a_table_too_long_for_one_file_is_split(convert, cli, folder, monkeypatch):
    monkeypatch.setattr(conversion, "_MOST_BYTES", 1000)
    assert convert(SAMPLE).code == 2
    assert convert(SAMPLE, "-o", "parts/out.yaml").code == 0
    assert len(list(folder.glob("parts/out-*.yaml"))) > 1
    assert cli("list", "parts").out.endswith("11 case(s)\n")


def test_a_format_that_only_names_the_dimensions_needs_no_npu(case_of):
    for name in ("NCHW", "ncw", "NHWC", 0, 47):
        assert "format" not in case_of(tensor_formats=repr(name))["inputs"]["input"]


def test_a_wrapper_places_tensors_and_their_contents_by_its_own_signature(case_of, write):
    write("wrap.py", "raise SystemExit\ndef pick(x, axis, lens, scale=2.0): ...")
    attributes = "{'axis': 1, 'lens_values': [1, 2, 3, 4]}"
    shapes = "((4,5),(2,2))"
    case = case_of("--import", "wrap.py", api_name="wrap.pick", tensor_view_shapes=shapes, attributes=attributes)
    assert case["op"] == "wrap.pick(x, 1, lens)"
    assert case["inputs"]["lens"] == {"shape": [2, 2], "values": [[1, 2], [3, 4]]}


def test_a_golden_with_fewer_parameters_goes_without_and_says_so(convert):
    cells = ADD | {"attributes": "{'alpha': 1}", "golden_api": "torch.maximum"}
    done = convert(saved([cells.keys(), cells.values()]))
    assert documents(done.out)[0]["golden"] == "torch.maximum(input, other)"
    assert "torch.maximum has no parameter alpha" in done.err


def test_rows_keep_their_names_until_five_are_alike(convert):
    rows = [f'n{size},torch.abs,"(({size},),)",fp16\n' for size in range(1, 6)]
    assert [case["name"] for case in documents(convert(HEADER + "".join(rows[:4])).out)] == ["n1", "n2", "n3", "n4"]
    [case] = documents(convert(HEADER + "".join(rows)).out)
    assert case["matrix"]["case"] == [{"case": f"n{size}", "input_shape": [size]} for size in range(1, 6)]


@pytest.mark.parametrize("text", ["(1,)", "((1,2))", "(5)", "((),(3, ),)", "(-0,0.0,-0.0,1e-3)", "(1,2),(3,)", "-7"])
def test_a_cell_of_numbers_reads_as_in_python(text):
    assert repr(read_cell("", text)) == repr(ast.literal_eval(text.replace("-0,", "-0.0,")))


@pytest.mark.parametrize(("cell", "atol"), [("0,5", 0.5), ("0,001", 0.001), ("1,50E-05", 1.5e-5)])
def test_a_decimal_comma_is_one_number(case_of, cell, atol):
    assert case_of(tensor_dtypes="fp32", absolute_precision=cell)["standard"] == {"isclose": {"atol": atol}}


def test_rows_that_are_nearly_alike_keep_their_own_values(convert):
    rows = [("((64,),)", "((0.0, 1, nan),)"), ("((2,),)", "((0.0, 1, nan),)"), ("((64,),)", "((-0.0, 1, nan),)")]
    columns = ("api_name", "tensor_dtypes", "tensor_view_shapes", "input_data_ranges")
    done = convert(saved([columns, *(("torch.abs", "('float16',)", *row) for row in rows)]))
    assert re.findall(r"special: (\[.*?\])", done.out) == ["[nan, 0.0, 1]", "[nan]", "[nan, -0.0, 1]"]


def test_rows_that_differ_only_in_name_share_a_template_and_stay_apart(convert, write, cli):
    done = convert(HEADER + "".join(f'n{number},torch.abs,"((3,),)",fp16\n' for number in range(5)))
    assert len(documents(done.out)) == 1
    listed = cli("list", write("cases.yaml", done.out)).out
    assert re.findall(r"case=(n\d)", listed) == [f"n{number}" for number in range(5)]


def test_a_call_is_tried_once_for_all_its_sizes_but_again_for_another_flag(convert, monkeypatch):
    monkeypatch.setattr(trial, "_BY_FORM", {})
    row = """n{0}{1},torch.nn.functional.batch_norm,"((4,{0}),({0},),({0},))",fp32,"{{'training':{1}}}"\n"""
    rows = [row.format(size, training) for training in (False, True) for size in (2, 3)]
    with mock.patch.object(trial, "tried", wraps=trial.tried) as tried:
        cases = documents(convert(HEADER + "".join(rows)).out)
    assert [len(case.get("mutates", ())) for case in cases] == [0, 0, 2, 2]
    assert tried.call_count == 2
