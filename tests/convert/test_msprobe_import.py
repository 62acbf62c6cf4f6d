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


def judged(record):
    return [output["name"] for output in record["outputs"]]


@pytest.mark.parametrize("function", ["batch_norm", "instance_norm"])
def test_a_norm_overwrites_its_running_statistics_only_in_training(dump, run_cases, function):
    x, each = tensor("float32", [4, 3, 5]), tensor("float32", [3], Min=0.5, Norm=2.0)
    calls = {
        f"Functional.{function}.{index}.forward": call(x, each, each, each, each, plain(trains), output=x)
        for index, trains in enumerate([True, False])
    }
    records = run_cases(dump(calls).out)
    assert statuses(records) == ["pass", "pass"]
    assert list(map(judged, records)) == [["out", "running_mean", "running_var"], ["out"]]


def test_an_in_place_call_keeps_its_backward_call(dump, run_cases, write):
    x = tensor(requires_grad=True)
    relu = {"Functional.relu.0.forward": call(x, inplace=plain(True)), "Functional.relu.0.backward": {}}
    others = {"Tensor.__imul__.0.forward": call(x, x), "Tensor.__imul__.0.backward": {}}
    records = run_cases(dump(relu | others).out)
    assert statuses(records) == ["pass", "pass"]
    assert [[name for name in judged(one) if "grad" in name] for one in records] == [
        ["grad.input"],
        ["grad.x0", "grad.x1"],
    ]
    unmasked = "input.add_((input.relu() - input).detach())"
    [wrong] = run_cases(dump(relu, "--op", unmasked, "--golden", "input.relu()").out)
    assert [output["name"] for output in wrong["outputs"] if not output["passed"]] == ["grad.input"]


def test_a_backward_call_that_is_left_out_is_noted(dump):
    done = dump({"Torch.abs.0.forward": call(tensor()), "Torch.abs.0.backward": {}})
    assert "a backward call is left out" in done.err


def test_a_name_that_lost_its_linalg_is_told_by_its_arguments_and_results(dump):
    square, number = tensor("float32", [4, 4]), tensor("float32", [])
    calls = {
        "Torch.inv.0.forward": call(square, output=square),
        "Torch.norm.0.forward": call(square, ord=plain(1), output=number),
        "Torch.norm.1.forward": call(square, p=plain(1), output=number),
        "Torch.diagonal.0.forward": call(tensor(shape=[2, 3, 3]), output=tensor(shape=[2, 3])),
        "Torch.diagonal.1.forward": call(tensor(shape=[2, 3, 3]), output=tensor(shape=[3, 2])),
    }
    functions = [document["op"].partition("(")[0].removeprefix("torch.") for document in documents(dump(calls).out)]
    assert functions == ["linalg.inv", "linalg.norm", "norm", "linalg.diagonal", "diagonal"]


@pytest.mark.parametrize("function", ["torch.linalg.norm", "torch.norm"])
@pytest.mark.parametrize("shared", [True, False])
def test_a_name_that_fits_two_functions_is_told_by_the_stack_or_refused(dump, write, function, shared):
    key = "Torch.norm.0.forward"
    calls = {key: call(tensor("float32", [4, 4]), plain(1), output=tensor("float32", []))}
    assert "it may be torch.norm or torch.linalg.norm" in dump(calls).err
    frames = [
        "File /lib/msprobe/core/dump/api_dump/api_registry.py, line 95, in api_function, \n return api(*args)",
        f"File /model.py, line 3, in forward, \n size = {function}(x, 1)",
    ]
    write("step0/stack.json", json.dumps({"0": [[key], frames]} if shared else {key: frames}))
    assert documents(dump(calls).out)[0]["op"] == f"{function}(input, 1)"


def test_calls_run_as_msprobe_really_records_them(dump, run_cases):
    wide, narrow = tensor("float32", [4, 4], Norm=5.0), tensor("bfloat16", [4, 4])
    labels = tensor("int64", [4], Min=-100, Max=3, Mean=None, Norm=None)
    calls = {
        "Functional.linear.0": call(wide, wide, None, output=narrow),  # under autocast
        "Functional.softmax.0": call(tensor(), plain(-1), dtype=plain("None", "torch.dtype")),
        "Functional.dropout.0": call(tensor(), plain(0.1), plain(False), plain(False)),
        "Functional.cross_entropy.0": call(wide, labels, output=tensor("float32", [])),
        "Tensor.sqrt.0": call(tensor(Min=0.0, type="torch.distributed.tensor.DTensor")),
        "Tensor.__ifloordiv__.0": call(tensor(), plain(2)),
    }
    done = dump({f"{key}.forward": value for key, value in calls.items()})
    assert done.code == 0, done.err
    assert documents(done.out)[0]["dtype"] == "bf16"
    assert statuses(run_cases(done.out)) == ["pass"] * len(calls)


@pytest.mark.parametrize(
    ("key", "record", "cause"),
    [
        ("Functional.dropout", call(tensor(), plain(0.1), plain(True)), "it draws random numbers"),
        ("Torch.abs", {"output": [tensor()]}, "its inputs were not dumped"),
        ("Torch.mm", call(tensor(), tensor()), "the call cannot be made again"),
    ],
)
def test_a_call_that_could_not_run_is_refused(dump, key, record, cause):
    done = dump({f"{key}.0.forward": record})
    assert (done.code, cause in done.err) == (2, True)
