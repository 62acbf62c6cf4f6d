"""TTK's kernel and aclnn tables."""

import pytest
from imported import ODD_CELLS, documents, statuses, table

from runner.convert.ttk import aclnn, kernel

SUM = {
    "testcase_name": "sum",
    "op_name": "reduce_sum",
    "input_shapes": "((4,6),(1,))",
    "input_dtypes": "('float16','int32')",
    "output_dtypes": "('float16',)",
    "attributes": "{'axes': [1], 'keep_dims': True}",
}
ADDS = {
    "testcase_name": "adds",
    "api_name": "aclnnAdds",
    "tensor_view_shapes": "((4,6),(4,6))",
    "tensor_dtypes": "('float16','float32')",
    "attributes": "{'other': 1.5}",
    "scalar_dtypes": "('float32','int32')",
    "scalar_data_ranges": "((0,1),(3,3))",
}
TABLE = "op/tests/st/arch35/t.csv"
SUMS = "x.sum(axes.tolist(), keep_dims)"


@pytest.fixture
def sources(write):
    write("op/op_host/reduce_sum_def.cpp", 'this->Input("x"); this->Input("axes"); this->Output("y");')
    declared = "const aclTensor* self, const aclScalar* other, const aclScalar* alpha, aclTensor* out"
    write("op/op_api/adds.h", f"int aclnnAddsGetWorkspaceSize({declared}, uint64_t* size, aclOpExecutor** executor);")
    golden = """
        import numpy as np
        __golden__ = {"kernel": {"reduce_sum": "summed"}, "aclnn": {"aclnnAdds": "added"}}
        def summed(x, axes, *, keep_dims, **facts):
            assert list(facts["input_dtypes"]) == ["float16", "int32"]
            return np.sum(x, tuple(axes), keepdims=keep_dims)
        def added(self, other, alpha, out=None): ...
    """
    return write("op/tests/assets/golden.py", golden)


def test_a_kernel_row_asks_for_its_op_and_names_its_arguments(convert, sources):
    done = convert(table(SUM), name=TABLE)
    assert done.code == 2
    assert "give --op (the row's arguments: x, axes, keep_dims)" in done.err
    assert "does not take these arguments" in convert(table(SUM), "--op", "torch.sum", name=TABLE).err


def test_a_python_golden_is_used_only_if_it_is_named(convert, sources, cli, records):
    rows = table(SUM, SUM | {"testcase_name": "other", "attributes": "{'axes': [0], 'keep_dims': False}"})
    assert "golden" not in documents(convert(rows, "--op", SUMS, name=TABLE).out)[0]
    wrong_without_keep_dims = f"{SUMS} + (0 if keep_dims else 1)"
    convert(rows, "--op", wrong_without_keep_dims, "--import", "golden.py", "-o", "out.yaml", name=TABLE)
    cli("out.yaml", "--import", sources, "--device", "cpu", "-j", "1", "--results", "results.jsonl")
    assert statuses(records()) == ["pass", "fail"]


def test_lists_outputs_files_and_the_older_layout(convert, run_cases, folder):
    (folder / "x.bin").write_bytes(bytes([1, 2, 3]))
    rows = table(
        {"op_name": "cat", "stc_inputs": "[[2], [3]]", "stc_input_dtypes": "['fp32']", "dyn_inputs": "[[-1], [-1]]"}
        | {"stc_input_as_list_distribution": "[2]", "other_runtime_params": "{'dim': 0}"},
        {"op_name": "sort", "input_shapes": "((9,),)", "input_dtypes": "bf16", "output_dtypes": "('bf16','int64')"},
        {"op_name": "neg", "input_shapes": "((3,),)", "input_dtypes": "int8", "manual_input_binaries": "('x.bin',)"},
        {"op_name": "abs_", "input_shapes": "((9,),)", "input_dtypes": "fp16", "output_inplace_indexes": "(0,)"},
        {"op_name": "abs", "input_shapes": "((9,),)", "input_dtypes": "fp16", "output_dtypes": "('fp32',)"},
    )
    done = convert(rows, "--op", "torch.{name}")
    assert (done.code, "note" in done.err) == (0, False), done.err
    assert documents(done.out)[2]["inputs"]["x0"]["file"] == "x.bin"
    assert statuses(run_cases(done.out, "--allow", "golden-is-op")) == ["pass", "pass", "pass", "pass", "fail"]


def test_short_ranges_marked_attributes_and_outputs_over_a_list(convert):
    cells = {"op_name": "scale", "input_shapes": "(((2,),(3,)),(1,),(1,))", "input_dtypes": "fp32"}
    cells |= {"input_data_ranges": "((0,1),(2,3))", "attributes": "{'@mode': 64}"}
    done = convert(table(cells | {"output_inplace_indexes": "(0, 1, None, 2)"}), "--op", "x0")
    [document] = documents(done.out)
    assert [one["uniform"] for one in document["inputs"].values()] == [[0, 1], [2, 3], [-2, 2]]
    assert document["mutates"] == ["x0", "x1"]
    assert "@mode is marked" in done.err
    assert "input_data_ranges is short" in done.err


def test_a_device_format_takes_the_logical_shape(convert):
    cells = {"input_shapes": "((1,1,16,16),)", "input_ori_shapes": "((9,7),)", "input_formats": "('FRACTAL_NZ',)"}
    [document] = documents(convert(table({"op_name": "abs", "input_dtypes": "fp16"} | cells), "--op", "abs").out)
    assert document["inputs"]["x0"] == {"shape": [9, 7], "uniform": [-2, 2], "format": "FRACTAL_NZ"}


def test_the_header_orders_an_aclnn_call(convert, sources):
    [document] = documents(convert(table(ADDS), "--golden", "torch.add", name=TABLE).out)
    assert document["op"] == "aclnn.Adds(self, 1.5, 3, out)"
    assert document["golden"] == "torch.add(self, 1.5, alpha=3)"
    assert (document["outputs"], list(document["inputs"])) == ({"out": {"dtype": "fp32"}}, ["self"])
    [document] = documents(convert(table(ADDS), "--import", sources, name=TABLE).out)
    assert document["golden"] == "golden.added(self, 1.5, 3, None)"
    assert "give --golden, or --import golden.py" in convert(table(ADDS), name=TABLE).err


def test_with_no_header_the_order_is_assumed_aloud(convert):
    assert "header is not in op_api/" in convert(table(ADDS), "--golden", "x0").err
    cells = ADDS | {"scalar_dtypes": "", "output_tensor_indexes": "(-1,)"}
    done = convert(table(cells), "--golden", "x0 + other")
    assert documents(done.out)[0]["op"] == "aclnn.Adds(x0, 1.5, out)"
    assert "the order is taken to be inputs, attributes, outputs" in done.err
    in_place = cells | {"api_name": "aclnnInplaceAdd", "attributes": "", "output_tensor_indexes": ""}
    [document] = documents(convert(table(in_place), "--golden", "x0 + x1").out)
    assert (document["op"], document["mutates"]) == ("aclnn.InplaceAdd(x0, x1)", ["x0"])


@pytest.mark.parametrize(("cells", "columns"), [(SUM, kernel.LITERALS), (ADDS, aclnn.LITERALS)])
def test_no_cell_ends_in_a_traceback_or_an_invalid_case(convert, cli, sources, cells, columns):
    rows = [cells | {column: cell} for column in columns for cell in ODD_CELLS]
    done = convert(table(*rows), "--op", "zeros(1)", "--golden", "zeros(1)", "-o", "out.yaml", name=TABLE)
    assert f" of {len(rows):,} rows" in done.err
    assert cli("check", "out.yaml").code == 0
