import json

import pytest
import torch
from imported import documents, statuses, with_each_part_replaced


def tensor(dtype="float16", shape=(4, 16), **more):
    statistics = {"Max": 3.0, "Min": -1.0, "Mean": 1.0, "Norm": 10.0}
    return {"type": "torch.Tensor", "dtype": f"torch.{dtype}", "shape": shape, **statistics, **more}


def plain(value, kind=None):
    return {"type": kind or type(value).__name__, "value": value}


def call(*arguments, output=None, **keywords):
    return {"input_args": arguments, "input_kwargs": keywords, "output": [output or tensor()]}


@pytest.fixture
def dump(convert):
    def dump(data, *flags):
        whole = {"task": "tensor", "level": "L1", "dump_data_dir": "/moved/dump_tensor_data", "data": data}
        return convert(json.dumps(whole), *flags, name="step0/dump.json")

    return dump


def test_values_are_drawn_from_the_statistics_where_there_is_no_file(dump):
    done = dump({"Functional.softmax.0.forward": call(tensor(data_name="gone.pt"), dim=plain(-1))})
    [document] = documents(done.out)
    assert document["op"] == "torch.nn.functional.softmax(input, dim=-1)"
    assert document["inputs"]["input"]["values"] == "normal(1.0, 0.75).clamp(-1.0, 3.0)"
    assert "not in dump_tensor_data/" in done.err


def test_dumped_tensors_are_the_inputs(dump, folder, cli, records):
    (folder / "step0/dump_tensor_data").mkdir(parents=True)
    torch.save(torch.full((4, 16), 7.0).half(), folder / "step0/dump_tensor_data/x.pt")
    calls = {"Torch.abs.0.forward": call(tensor(data_name="x.pt"))}
    dump(calls, "--golden", "input * 0 + 7", "-o", "cases/step.yaml")
    done = cli("cases", "--device", "cpu", "--in-process", "--results", "results.jsonl")
    assert done.code == 0, done.said
    assert statuses(records()) == ["pass"]


def test_every_kind_of_call_runs(dump, run_cases):
    index = [plain([None, 2, None], "slice"), plain("...", "ellipsis")]
    calls = {
        "Tensor.__rsub__.0": call(tensor(), plain(-1.5)),
        "Tensor.__iadd__.0": call(tensor(), tensor()),
        "Tensor.__mul__.0": call(tensor(), plain(2)),
        "Tensor.__getitem__.0": call(tensor(), index),
        "Tensor.__getitem__.1": call(tensor(), index[0]),
        "Tensor.__setitem__.0": call(tensor(), index, plain(0)) | {"output": [None]},
        "Tensor.to.0": call(tensor("float32"), plain("torch.bfloat16", "torch.dtype"), output=tensor("bfloat16")),
        "Tensor.float.0": call(tensor(), output=tensor("float32")),
        "Tensor.view.0": call(tensor(), plain([8, 8], "torch.Size")),
        "Torch.cat.0": call([tensor(), tensor(shape=[2, 16])]),
        "Torch.ones.0": call([plain(2)], device=plain("npu:0", "torch.device"), output=tensor("float32")),
        "Functional.embedding.0": call(tensor("int64", Min=0), tensor(), None),
        "Aten.relu.0": call(tensor(Min=float("-inf"), Mean=float("nan"), requires_grad=True)),
    }
    done = dump({f"{key}.forward": value for key, value in calls.items()} | {"Aten.relu.0.backward": {}})
    assert done.code == 0, done.err
    records = run_cases(done.out)
    assert [(record["id"], record["message"]) for record in records if record["status"] != "pass"] == []
    assert len(records) == len(calls)
    assert [output["name"] for output in records[-1]["outputs"]] == ["out", "grad.self"]


def test_what_is_no_operator_call_is_listed(dump):
    keys = ["Module.fc.Linear.forward.0", "Distributed.all_reduce.0.forward", "Torch.abs.0.backward"]
    done = dump(dict.fromkeys([*keys, "Torch.empty_like.0.forward", "NPU.npu_unheard_of.0.forward"], call(tensor())))
    assert done.code == 2
    assert "not converted, not supported: 4 rows\nnot converted, no golden: 1 row" in done.err


def test_no_field_ends_in_a_traceback_or_an_invalid_case(dump, cli):
    whole = json.loads(json.dumps(call(tensor(data_name="x"), dim=[plain(1)])))
    calls = with_each_part_replaced(whole, [None, -1, 1e400, 1e300, "\0x\0", [], {}])
    done = dump({f"Torch.sum.{n}.forward": one for n, one in enumerate(calls)}, "-o", "out.yaml")
    assert done.code == 1
    assert cli("check", "out.yaml").code == 0


def test_recorded_infinities_appear_beside_the_finite_range(dump):
    recorded = tensor(shape=[4.0, "16"], Max=float("inf"), Max_except_inf_nan=5.0, Mean=float("inf"))
    [document] = documents(dump({"Torch.abs.0.forward": call(recorded)}).out)
    assert document["inputs"]["input"] == {"shape": [4, 16], "uniform": [-1, 5], "special": ["inf"]}
