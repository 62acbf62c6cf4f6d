"""`with runner.capture(DIR)`, and the run of what it writes."""

import ctypes
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml

import runner
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import load
from runner.reference.inputs import Inputs

pytestmark = pytest.mark.usefixtures("folder")
THIS = Path(__file__).name


@torch.library.custom_op("capture_test::scale", mutates_args=())
def scale(x: torch.Tensor, factor: float = 2.0) -> torch.Tensor:
    return x * factor


def documents(name):
    return list(yaml.safe_load_all(Path("cases", f"{name}.yaml").read_text()))


def replayed(name):
    """The inputs that the last case of a file gets."""
    case = load([f"cases/{name}.yaml"], Catalogue(()), LoadOptions()).cases[-1]
    return {label: host.values.values() for label, host in Inputs(case, 0).tensors.items()}


def run():
    return runner.run("cases", device="cpu", in_process=True)


def summary():
    return Path("cases/summary.txt").read_text()


def next_line():
    return f"{THIS}:{sys._getframe(1).f_lineno + 1}"


def test_each_distinct_call_is_written_once_with_its_count_line_and_strides(capfd):
    a, b = torch.randn(6, 8).half(), torch.randn(9, 16).half()
    with runner.capture("cases"):
        for _ in range(3):
            line = next_line()
            a @ b[:, :8].T
        a @ b[:, 3:11].T
        a @ b[:, :8].contiguous().T
    first, shifted, dense = documents("aten.mm")
    assert (first["op"], first["dtype"]) == ("torch.ops.aten.mm(self, mat2)", "fp16")
    assert (first["description"].startswith("3 calls"), first["description"].endswith(line)) == (True, True)
    layouts = [one["inputs"]["mat2"]["layout"] for one in (first, shifted, dense)]
    assert layouts == [{"strides": [1, 16]}, {"strides": [1, 16], "offset": 3}, "transposed"]
    assert "Captured 6 calls of 2 operators as 4 cases in cases" in capfd.readouterr().err
    assert [record["status"] for record in run()] == ["pass"] * 4


def test_a_backward_call_is_named_for_its_forward_line():
    x = torch.randn(8, requires_grad=True)
    with runner.capture("cases"):
        line = next_line()
        y = x.tanh()
        y.exp().sum().backward()
    description = documents("aten.tanh_backward")[0]["description"]
    assert ("the backward pass of" in description, description.endswith(line)) == (True, True)


@pytest.mark.parametrize("count", [5, 500])
def test_integers_and_masks_keep_their_values(count):
    index = torch.randperm(1000)[:count] + 2**60
    mask = torch.zeros(count).masked_fill(torch.arange(count) % 3 == 1, -torch.inf).bfloat16()
    with runner.capture("cases"):
        index - 1
        mask + 1
        torch.logical_not(index % 2 == 0)
    assert replayed("aten.sub")["self"].tolist() == index.tolist()
    assert replayed("aten.add")["self"].tolist() == mask.tolist()
    assert replayed("aten.logical_not")["self"].tolist() == (index % 2 == 0).tolist()


@pytest.mark.parametrize(
    "make",
    [
        lambda x: x * 0.01 + 1000.25,
        lambda x: (x * 1e-20).bfloat16(),
        lambda x: x.exp().half(),
        lambda x: x.tanh().double() * 1e300,
        lambda x: x.index_fill(0, torch.tensor([7]), 30),
    ],
    ids=["large mean", "tiny", "positive", "huge", "outlier"],
)
def test_floats_are_drawn_like_those_seen(make):
    seen = make(torch.randn(4000))
    with runner.capture("cases"):
        seen.neg()
    assert not Path("cases/data").exists()
    real, drawn = (values / seen.abs().max().item() for values in (seen.double().numpy(), replayed("aten.neg")["self"]))
    assert real.min() <= drawn.min() < drawn.max() <= real.max()
    assert abs(drawn.mean() - real.mean()) < 0.15 * real.std()
    assert drawn.std() == pytest.approx(real.std(), rel=0.25)
    assert drawn.max() - real.mean() > 0.5 * (real.max() - real.mean())


def test_floats_are_stored_on_request_up_to_the_cap():
    x, large, index = torch.randn(300).bfloat16(), torch.randn(2**19), torch.arange(100)
    with runner.capture("cases", store_floats=True, max_size=1):
        x.neg(), x.abs(), large.exp(), index.flip(0)
    assert replayed("aten.neg")["self"].tolist() == x.tolist()
    assert replayed("aten.flip")["self"].tolist() == index.tolist()
    assert "normal(" in documents("aten.exp")[0]["inputs"]["self"]["values"]
    assert len(list(Path("cases/data").iterdir())) == 2
    assert "The cap of 1 MiB left no room for 1 tensor" in summary()


def test_a_warm_up_on_zeros_gives_way_to_real_data():
    calls = [torch.zeros(50), torch.randn(50)]
    with runner.capture("cases"):
        for x in calls:
            x.sin()
    assert len(documents("aten.sin")) == 1
    assert replayed("aten.sin")["self"].std() > 0.5


def test_the_most_extreme_occurrence_is_a_case_too():
    x = torch.randn(500)
    calls = [x, x * 1.5, x * 40, x * 1000, x * 3]
    with runner.capture("cases"):
        for values in calls:
            values.neg()
    assert [case["name"] for case in documents("aten.neg")] == ["neg-1", "neg-1-extreme"]
    assert replayed("aten.neg")["self"].std() == pytest.approx(1000, rel=0.2)


def test_a_plan_scales_a_captured_draw_past_the_values_that_were_seen(write, cli, records):
    x = torch.randn(500, generator=torch.Generator().manual_seed(0))
    with runner.capture("cases"):
        x.neg()
    text = Path("cases/aten.neg.yaml").read_text()
    write("cases/aten.neg.yaml", text.replace("neg(self)", "neg(self).clamp(-6, 6)") + "golden: -self\n")
    assert cli("cases", "--device", "cpu", "--in-process").code == 0
    cli("cases", "--device", "cpu", "--in-process", "--plan", "stress", "--results", "results.jsonl")
    assert any("vast" in record["id"] and record["status"] == "fail" for record in records())


def fill_in_c(x):
    y = torch.zeros_like(x)
    ctypes.memmove(y.data_ptr(), x.data_ptr(), x.nbytes)
    return y


def test_the_summary_says_what_ran_unseen():
    x = torch.randn(8)
    with runner.capture("cases"):
        fill_in_c(x).neg()
    assert "Ran unseen, and so has no case:\n  test_capture.fill_in_c runs a kernel that bypasses" in summary()
    assert "define: test_capture.fill_in_c(x)" in summary()


def test_a_float_that_is_new_at_each_step_makes_few_cases():
    x = torch.randn(8)
    with runner.capture("cases"):
        for step in range(50):
            x * (step + 0.5)
    assert [one["op"][-4:] for one in documents("aten.mul")] == [f"{step}.5)" for step in range(8)]
    assert "42 calls that differ from a case only in a float" in summary()


@pytest.mark.parametrize(
    ("call", "name"),
    [(torch.exp, "exp"), (torch.Tensor.exp_, "exp_"), (lambda x: torch.exp(x, out=torch.empty_like(x)), "exp")],
)
def test_the_first_call_that_makes_inf_is_stored_whole(call, name):
    mild = torch.randn(100).half()
    wild = mild.index_fill(0, torch.tensor([41]), 12)
    before = wild.tolist()
    with runner.capture("cases", max_size=0):
        mild.masked_fill(mild > 0, -torch.inf).softmax(0)
        torch.full([3], torch.nan) + 1
        for x in (mild.clone(), wild):
            line = next_line()
            y = call(x)
        y - y
    assert f"The first call that made Inf from finite inputs is aten.{name}, from " in summary()
    assert name != "exp_" or f"{line}. It is stored whole in cases/first-non-finite.yaml" in summary()
    assert replayed("first-non-finite")["self"].tolist() == before


def test_a_row_that_is_all_masked_is_pointed_out():
    with runner.capture("cases"):
        torch.full([2, 3], -torch.inf).softmax(1)
    assert "made NaN from inputs with Inf and no NaN is aten._softmax" in summary()


def test_an_operator_with_no_golden_is_untested_until_its_definition_is_written(write):
    x = torch.randn(40).half()
    with runner.capture("cases"):
        scale(x, 3.0)
    definition = "define: torch.ops.capture_test.scale(x, factor=2.0)"
    assert "Untested:\n  capture_test.scale (1 call" in summary()
    assert f"Write cases/goldens/capture_test.scale.yaml:\n      {definition}\n" in summary()
    assert summary().endswith(f"runner cases --import {__file__}\n")
    assert [(record["status"], "untested" in record["message"]) for record in run()] == [("skip", True)]
    for formula, status in (("x * factor", "pass"), ("x * 2", "fail")):
        write("cases/goldens/scale.yaml", f"{definition}\ngolden: {formula}")
        assert [record["status"] for record in run()] == [status]


def test_calls_of_many_kinds_replay_soundly():
    x, tied = torch.randn(4, 6, 5).half(), torch.randint(3, (4, 40)).half()
    norm, rows = torch.nn.BatchNorm1d(6), torch.tensor([2, 0])
    with runner.capture("cases"), torch.inference_mode():
        norm(x.float())
        x.to(torch.bfloat16), x.sum(1, dtype=torch.float32), x * x, torch.cat([x, x + 1]), x[:0] + 1
        x.clone().index_put_([rows], x[:2]), x[:, rows], x[0].expand(3, 6, 5).amax(1), x.to(torch.float8_e4m3fn)
        tied.topk(3), tied.topk(4, sorted=False), tied.argsort(), tied.median(1), tied.sort(stable=True)
        torch.arange(0, 1, 0.125, dtype=torch.bfloat16), torch.empty(4, 6, 5).copy_(x)
        torch._foreach_mul_([x.clone(), tied.clone()], 0.5), torch.view_as_complex(x[..., :2].float()).abs()
        torch.nn.functional.gelu(x, approximate="tanh"), x.clamp(-torch.inf, 1)
        torch.nn.functional.dropout(x), tied.to_sparse().to_dense()
    records = run()
    assert {record["id"]: record["message"] for record in records if record["status"] != "pass"} == {
        "add_-1": "it has no narrow float, so on a CPU its golden is the very kernel under test"
    }
    names = {Path(record["file"]).stem.removeprefix("aten.") for record in records}
    assert names >= {"_to_copy", "index_put_", "sort", "topk", "median", "arange", "copy_", "_foreach_mul_", "gelu"}
    assert "aten.dropout (1 call" in summary()
    assert "it takes a sparse" in summary()


def test_wrong_indices_fail_though_ties_may_come_in_any_order(write):
    with runner.capture("cases"):
        torch.randn(4, 40).half().topk(3)
    text = Path("cases/aten.topk.yaml").read_text()
    op = "torch.ops.aten.topk(self, 3)"
    write("cases/aten.topk.yaml", text.replace(op, "(self.flip(-1).topk(3)[0], 39 - self.flip(-1).topk(3)[1])"))
    write("cases/wrong.yaml", text.replace(op, "(self.topk(3)[0], self.flip(-1).topk(3)[1])"))
    assert [record["status"] for record in run() if "topk" in record["id"]] == ["pass", "fail"]


def test_a_call_that_raises_is_kept_only_if_it_ends_the_model():
    table, index = torch.randn(4, 2), torch.tensor([9])
    with runner.capture("survived"), pytest.raises(IndexError):
        torch.embedding(table, index)
    assert not Path("survived/unfinished.yaml").exists()
    with pytest.raises(IndexError), runner.capture("cases"):
        table.neg()
        torch.embedding(table, index)
    assert replayed("unfinished")["indices"].tolist() == [9]
    assert len(documents("aten.neg")) == 1


def test_the_model_goes_on_when_the_cases_cannot_be_written(capfd):
    x = torch.ones(3)
    with runner.capture("cases"):
        Path("cases/aten.neg.yaml").mkdir()
        assert np.array_equal(x.neg() + 3, [2, 2, 2])
    said = capfd.readouterr().err
    assert "recording has stopped, and the model goes on: IsADirectoryError" in said
    for summary in (said, Path("cases/summary.txt").read_text()):
        assert "The capture is incomplete" in summary.splitlines()[-1]


def test_a_folder_with_cases_is_not_overwritten(write):
    kept = write("cases/aten.mm.yaml", "edited")
    with pytest.raises(ValueError, match="not empty"), runner.capture("cases"):
        pass
    assert kept.read_text() == "edited"


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_fused_attention_agrees_with_its_definitions(dtype):
    shared = 2 if torch.__version__ >= "2.9" else 4  # before that, shared heads are not fused
    query, key, value = (torch.randn(2, heads, 9, 8, dtype=dtype, requires_grad=True) for heads in (4, shared, shared))
    mask = torch.randn(9, 9, dtype=dtype).index_fill(0, torch.tensor([3]), -torch.inf)
    upstream = torch.randn_like(query)
    with runner.capture("cases"):
        for options in ({"is_causal": True}, {"attn_mask": mask, "scale": 0.3}):
            out = torch.nn.functional.scaled_dot_product_attention(query, key, value, enable_gqa=True, **options)
            torch.autograd.grad(out, (query, key, value), upstream)
    records = runner.run("cases/*attention*", device="cpu", in_process=True)
    assert [record["message"] for record in records] == [""] * 4
    # With AVX2, torch's bf16 kernel gives a float32 log-sum that is only as good as 16-bit steps, and so a warning.
    is_rough = dtype is torch.bfloat16 and torch.backends.cpu.get_cpu_capability() == "AVX2"
    for record in records:
        rough = [one["name"] for one in record["outputs"] if one["dtype"] == "fp32" and one["arithmetic"] == "steps"]
        assert is_rough or not rough
        warned = [(one["code"], one["message"].partition(":")[0]) for one in record["warnings"]]
        assert warned == [("wide-allowance", name) for name in rough]
