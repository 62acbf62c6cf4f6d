from pathlib import Path

HERE = Path(__file__).parent


def test_the_sample_runs(cli, run_cases):
    records = run_cases(cli("import", HERE / "sample.csv").out)
    others = {record["id"].partition("[")[0]: record["status"] for record in records if record["status"] != "pass"}
    assert len(records) == 11
    assert others == {"switched_off": "skip", "convolution": "skip"}


def test_every_way_of_passing_arguments_runs_and_passes(cli, run_cases):
    records = run_cases(cli("import", HERE / "operators.csv").out, "--allow", "golden-is-op")  # for an integer op
    assert len(records) == 29
    assert [(record["id"], record["message"]) for record in records if record["status"] != "pass"] == []


def test_a_wrong_golden_fails_in_place_and_into_a_buffer(write, cli, run_cases):
    table = """
        testcase_name;api_name;tensor_view_shapes;tensor_dtypes;output_tensor_indexes;golden_api
        right;torch.Tensor.abs_;((40,),);fp16;;torch.abs
        wrong;torch.Tensor.abs_;((40,),);fp16;;torch.relu
        right_out;torch.abs;((40,),(40,));fp16;(1,);torch.absolute
        wrong_out;torch.abs;((40,),(40,));fp16;(1,);torch.relu
    """
    records = run_cases(cli("import", write("t.csv", table)).out)
    assert [record["status"] for record in records] == ["pass", "fail", "pass", "fail"]
    assert all(output["passed"] == (record["status"] == "pass") for record in records for output in record["outputs"])


def test_a_tolerance_finer_than_the_format_passes_rounding_and_nothing_worse(convert, run_cases):
    table = """testcase_name;api_name;tensor_view_shapes;tensor_dtypes;input_data_ranges;precision_tolerances
        bf16;torch.matmul;((24,70),(70,40));bf16;(-3,3);(0.001,0.001)
        subnormal;torch.mul;((500,),(500,));fp16;(-0.005,0.005);(0.005,0)
    """
    assert [record["status"] for record in run_cases(convert(table).out)] == ["pass", "pass"]
    one_step_up = convert(table, "--op", "(input @ other) * 1.008", "--golden", "input @ other").out
    assert run_cases(one_step_up, "-k", "not subnormal")[0]["status"] == "fail"


def test_a_convolution_with_plain_formats_and_a_shorter_golden(convert, run_cases):
    attributes = "{'stride':[1],'padding':[0],'dilation':[1],'transposed':False,'output_padding':[0],'groups':1}"
    table = f"""api_name;tensor_view_shapes;tensor_dtypes;tensor_formats;attributes;output_tensor_indexes;golden_api
        torch.ops.aten.convolution;((1,2,6),(4,2,3),(4,),(1,4,4));fp32;NCW;{attributes};(-1,);torch.conv1d
    """
    assert [record["status"] for record in run_cases(convert(table).out)] == ["pass"]


WRAPPER = """
import torch

def attend(scores, fault=""):
    wide = scores.to(torch.promote_types(scores.dtype, torch.float32))
    total = wide.logsumexp(-1)
    if scores.dtype == torch.float16:
        total = {"": total, "off": total * 1.05, "narrow": total.bfloat16()}[fault]
    return wide.softmax(-1).to(scores.dtype), total
"""


def test_a_result_whose_dtype_no_row_states_may_be_wider_but_not_narrower(write, convert, run_cases):
    write("lse_vendor.py", WRAPPER)
    table = """testcase_name;api_name;tensor_view_shapes;tensor_dtypes;attributes
        right;lse_vendor.attend;((8,16),);fp16;{}
        off;lse_vendor.attend;((8,16),);fp16;{'fault':'off'}
        narrow;lse_vendor.attend;((8,16),);fp16;{'fault':'narrow'}
    """
    done = convert(table, "--import", "lse_vendor.py", "--golden", "(scores.softmax(-1), scores.logsumexp(-1))")
    assert "a float result may have `dtype` or a wider one" in done.err
    records = run_cases(done.out, "--import", "lse_vendor.py")
    assert [record["status"] for record in records] == ["pass", "fail", "fail"]
    assert [output["dtype"] for output in records[0]["outputs"]] == ["fp16", "fp32"]


def test_or_wider_leaves_a_stated_dtype_as_it_is(run_cases):
    case = "{op: x.float().exp(), golden: x.exp(), dtype: fp16, or_wider: true, inputs: {x: [9]}, name: %s}"
    records = run_cases(f"{case % 'open'}\n---\n{case % 'stated, outputs: {out: {dtype: fp16}}'}")
    assert [record["status"] for record in records] == ["pass", "fail"]


def test_a_torch_function_is_held_to_the_dtypes_that_torch_gives(convert):
    table = """api_name;tensor_view_shapes;tensor_dtypes;attributes
        torch.sort;((4,8),);fp16;{}
        torch.native_layer_norm;((4,8),(8,),(8,));fp16;{'normalized_shape':[8],'eps':1e-5}
    """
    assert ["or_wider" in text for text in convert(table).out.split("---")] == [False, True]
