from pathlib import Path

HERE = Path(__file__).parent


def test_the_sample_runs(cli, run_cases):
    records = run_cases(cli("import", HERE / "sample.csv").out)
    others = {record["id"].partition("[")[0]: record["status"] for record in records if record["status"] != "pass"}
    assert len(records) == 11
    assert others == {"switched_off": "skip", "convolution": "skip"}


def test_every_way_of_passing_arguments_runs_and_passes(cli, run_cases):
    records = run_cases(cli("import", HERE / "operators.csv").out)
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
