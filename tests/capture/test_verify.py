"""`with runner.verify()`, on small models with planted faults."""

import ctypes
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest
import torch
import transformer
import yaml
from replacing import replaced
from torch import nn

import runner

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously")]
THIS = Path(__file__).stem
HERE = ("--device", "cpu", "--in-process")
aten = torch.ops.aten


def next_line():
    return sys._getframe(1).f_lineno + 1


def statuses(run):
    return {record["id"].partition("[")[0]: record["status"] for record in run.records}


def rerun(cli, record):
    """Without the imports, which are loaded here already."""
    return cli(record["rerun"][1], *HERE, "--import", __file__).code


@torch.library.custom_op("verify_test::square", mutates_args=())
def square(x: torch.Tensor) -> torch.Tensor:
    return (x * x).clamp(max=60_000)


class Block(nn.Module):
    line = next_line() + 2

    def forward(self, x):
        return 3 * x + square(x).rsqrt().clamp(max=1)


def test_a_sound_model_keeps_its_results_and_only_real_faults_of_torch_are_named(capfd):
    with runner.verify(results="results.jsonl") as run:
        digest = transformer.step()
    assert digest == transformer.step()
    # On a CPU these add up their gradients in bf16.
    assert {record["op"] for record in run.failures} <= {
        "aten.embedding_dense_backward",
        "aten.native_layer_norm_backward",
    }
    assert (run.gaps, sum(record["status"] == "pass" for record in run.records) > 40) == ([], True)
    (record,) = [record for record in run.records if record["op"] == "aten.gelu_backward"]
    assert (record["calls"], record["module"], record["line"]) == (2, "layers.layers.1", 20)
    assert record["origin"].startswith("the backward pass of layers.layers.1 (TransformerEncoderLayer) at ")


def test_a_fault_of_a_late_layer_is_named_and_its_case_fails_alone(write, cli, capfd):
    write("goldens/square.yaml", "define: torch.ops.verify_test.square(x)\ngolden: {out: x * x}\noutputs: {out: null}")
    model, x = nn.Sequential(*(Block() for _ in range(7))), torch.rand(4, 32) + 1
    with runner.verify("suspects", results="results.jsonl") as run:
        model(x)
    (record,) = run.failures
    assert (run.verdict, run.exit_code, run.records[0]) == ("FAILED", 1, record)
    assert f"verify_test.square, from 5 (Block) at {__file__}:{Block.line}" in run.first_wrong
    assert f"The first wrong call\n  {run.first_wrong}" in capfd.readouterr().out
    assert (record["calls"], record["module"]) == (7, "6")  # the worst
    Path("goldens/square.yaml").unlink()
    assert rerun(cli, record) == 1
    done = cli("report", "results.jsonl", "--html", "run.html")
    assert (done.code, "called from: 6 (Block)" in done.out) == (1, True)


def test_the_effort_goes_to_new_values_and_the_golden_never_runs_a_replaced_kernel():
    x = torch.rand(8, 16)
    with replaced("exp", lambda x: aten.exp.out(x.clamp(-30, 9), out=torch.empty_like(x))), runner.verify() as run:
        for step in range(300):
            (x * (20 if step == 277 else 1)).exp()
    (record,) = run.failures
    assert (record["op"], record["calls"], record["calls_judged"] < 12) == ("aten.exp", 300, True)


def test_an_exact_call_on_a_cpu_can_fail_but_never_counts_as_a_pass():
    x = torch.arange(40)
    with replaced("neg", lambda x: x * -1 - (x == 33).long()), runner.verify() as run:
        x.neg(), x.abs()
    assert statuses(run) == {"neg-1": "fail", "abs-1": "skip"}


def test_every_call_finds_a_fault_that_no_value_gives_away():
    x, calls = torch.rand(8, 16), iter(range(20))
    flaky = replaced("neg", lambda x: x * (-1.01 if next(calls) == 17 else -1))
    with flaky, runner.verify(every_call=True) as run:
        for _ in range(20):
            x.neg()
    assert [(record["status"], record["calls_judged"]) for record in run.records] == [("fail", 20)]


def test_a_large_call_is_judged_on_rows_that_include_the_last_and_the_extreme():
    a, b = torch.randn(300, 256).bfloat16(), torch.randn(256, 700).bfloat16()
    one_hot = torch.zeros(40, 3000).index_fill(1, torch.tensor([777]), 1)
    with runner.verify() as run:
        a @ b, a.float().cumsum(0), aten._log_softmax_backward_data(one_hot, one_hot - 9, 1, torch.float32)
    assert run.passed
    assert all(record["outputs"][0]["n"] < 40_000 for record in run.records)
    assert run.records[0]["inputs"]["mat2"]["shape"] == [256, 700]

    a[123] *= 100
    for spoil in (lambda out: out[:, -1].zero_(), lambda out: out.clamp_(-1000, 1000)):

        def product(a, b, spoil=spoil):
            spoil(out := aten.mm.out(a, b, out=a.new_empty(0)))
            return out

        with replaced("mm", product), runner.verify() as run:
            a @ b
        assert [record["outputs"][0]["shape"] for record in run.failures] == [[300, 700]]


def test_plain_data_and_calls_in_place_are_no_suspects():
    weights = [nn.Parameter(torch.randn(size)) for size in range(3, 9)]
    optimiser, norm = torch.optim.AdamW(weights, 1e-12, foreach=True), nn.BatchNorm1d(5)
    with runner.verify() as run:
        x = torch.zeros(4, 5)
        x.mul_(2), x.log() * 0, norm(torch.randn(6, 5)), torch.topk(x, 2)
        x.resize_(100)
        sum(weight.sum() for weight in weights).backward()
        optimiser.step()
    assert (run.verdict, run.gaps) == ("PASSED", [])
    assert (statuses(run)["randn-1"], statuses(run)["foreach_addcdiv_-1"]) == ("skip", "pass")


def copy_in_c(x, share=1.0):
    y = torch.zeros_like(x)
    ctypes.memmove(y.data_ptr(), x.data_ptr(), int(share * x.nbytes))
    return y


def test_a_kernel_in_c_leaves_the_run_incomplete_until_it_is_defined(write, cli):
    x, layer = torch.randn(64), types.SimpleNamespace(kernel=copy_in_c)
    with runner.verify() as run:
        x.data_ptr(), torch.empty(9).half(), layer.kernel(x).sin()
    definition = f"define: {THIS}.copy_in_c(x, share=1.0)"
    assert (run.verdict, run.exit_code, len(run.gaps)) == ("INCOMPLETE", 1, 1)
    assert f"complete `{definition}`" in run.gaps[0]

    write("goldens/copy.yaml", f"{definition}\ngolden: x")
    with runner.verify("suspects") as run:
        layer.kernel(x), copy_in_c(x, share=0.5)
    assert (statuses(run), run.gaps) == ({"copy_in_c-2": "fail", "copy_in_c-1": "pass"}, [])
    assert rerun(cli, run.failures[0]) == 1
    assert layer.kernel is copy_in_c and not hasattr(copy_in_c, "__wrapped__")
    assert "data_ptr" not in vars(torch.Tensor)


def through_numpy(x):
    return torch.from_numpy(np.tanh(x.numpy()))


def through_dlpack(x):
    return torch.from_dlpack(np.tanh(np.from_dlpack(x)))


def in_place_on_an_array(x):
    np.tanh(x.numpy(), out=x.numpy())
    return x


def as_a_view_of_an_array(x):
    return torch.from_numpy(x.numpy()[1:])


EXTENSION = torch.library.Library("verify_extension", "DEF")
for name, kernel in (("hidden", through_numpy), ("plain", torch.tanh)):
    EXTENSION.define(f"{name}(Tensor x) -> Tensor")
    EXTENSION.impl(name, kernel, "CompositeImplicitAutograd")


@pytest.mark.parametrize(
    ("kernel", "verdict"),
    [
        (through_numpy, "INCOMPLETE"),
        (through_dlpack, "INCOMPLETE"),
        (in_place_on_an_array, "INCOMPLETE"),
        (torch.ops.verify_extension.hidden, "INCOMPLETE"),
        (as_a_view_of_an_array, "PASSED"),
        (torch.ops.verify_extension.plain, "PASSED"),
    ],
)
def test_a_kernel_that_the_dispatcher_never_shows_leaves_the_run_incomplete(kernel, verdict):
    class Layer(nn.Module):
        def forward(self, x):
            return kernel(x).sin()

    x = torch.randn(64)
    with runner.verify() as run:
        Layer()(x)
    assert run.verdict == verdict, run.gaps


def test_a_triton_launch_is_named_and_a_module_is_watched_from_its_import(write, folder, monkeypatch):
    write("triton/__init__.py", "")
    write("triton/runtime/__init__.py", "")
    write("triton/runtime/jit.py", "class JITFunction:\n    fn = abs\n    def run(self, x):\n        x.numpy()[0] = 0")
    launch = "JITFunction().run(x)\n    return x + 0"
    write("lazy.py", f"from triton.runtime.jit import JITFunction\ndef launch(x):\n    {launch}")
    monkeypatch.syspath_prepend(folder)
    found = []
    for definition in ("", "define: lazy.launch(x)\ngolden: x"):
        write("goldens/lazy.yaml", definition)
        x = torch.randn(5)
        with monkeypatch.context() as patch, runner.verify() as run:
            for name in ("lazy", "triton", "triton.runtime", "triton.runtime.jit"):
                patch.setitem(sys.modules, name, None)
                del sys.modules[name]
            from lazy import launch

            launch(x)
        found.append([*run.gaps, *(record["message"] for record in run.failures)])
    assert "lazy.launch launches a Triton kernel, abs (seen 1 time, first from lazy.py:3)" in found[0][0]
    assert [message[:28] for message in found[1]] == ["the op changed its input 'x'"]


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w, mistake):
        ctx.save_for_backward(x, w)
        ctx.mistake = mistake
        return x * w

    @staticmethod
    def backward(ctx, upstream):
        x, w = ctx.saved_tensors
        return upstream * w, (upstream * x)[ctx.mistake :].sum(0), None


scale = Scale.apply


@pytest.mark.parametrize(("mistake", "status"), [(0, "pass"), (1, "fail")])
def test_a_function_with_its_own_backward_pass_has_its_gradients_judged(write, cli, mistake, status):
    write("goldens/scale.yaml", f"define: {THIS}.Scale.apply(x, w, mistake)\ngolden: x * w")
    x, w = torch.randn(9, 16, requires_grad=True), torch.randn(16, requires_grad=True)
    with runner.verify("suspects") as run:
        (scale(x, w, mistake).sin() * x).sum().backward()
    assert (statuses(run)["Scale-1"], statuses(run)["Scale-1-backward"], run.gaps) == ("pass", status, [])
    assert [rerun(cli, record) for record in run.failures] == [1] * mistake
    assert {record["file"] for record in run.records} == {__file__}


class CopyInC(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return copy_in_c(x)

    @staticmethod
    def backward(ctx, upstream):
        return copy_in_c(upstream)


def test_the_kernels_of_an_autograd_function_need_only_one_definition():
    x = torch.randn(8, requires_grad=True)
    with runner.verify() as run:
        (CopyInC.apply(x) * x).sum().backward()
    (gap,) = run.gaps
    assert "seen 2 times" in gap and f"complete `define: {THIS}.CopyInC.apply(x)`" in gap


def test_work_with_no_golden_or_a_faulty_one_is_never_passed(write):
    x = torch.randn(8)
    with runner.verify() as run:
        square(x).neg(), x.to_sparse()
    assert (run.verdict, statuses(run)["square-1"]) == ("INCOMPLETE", "skip")
    assert "complete `define: torch.ops.verify_test.square(x)`" in run.gaps[0] and "sparse" in run.gaps[1]
    write("goldens/square.yaml", "define: torch.ops.verify_test.square(x)\ngolden: x @ x @ x")
    with runner.verify() as run:
        square(x).neg()
    assert (run.verdict, "square.yaml:2" in run.gaps[0]) == ("INCOMPLETE", True)
    write("goldens/square.yaml", "define: torch.ops.verify_test.square(x)\ngolden: FORMULA")
    with pytest.raises(ValueError, match=r"square\.yaml:2: unknown name 'FORMULA'"), runner.verify():
        pytest.fail("the model ran")


def test_a_new_thread_is_seen_and_an_error_leaves_the_run_incomplete():
    x = torch.randn(8)
    with pytest.raises(KeyError), runner.verify() as run:
        (thread := threading.Thread(target=x.tanh)).start()
        thread.join()
        raise KeyError
    assert (statuses(run), run.gaps, run.passed) == ({"tanh-1": "pass"}, ["the block raised an error"], False)


def careless(graph, examples):
    for node in graph.graph.find_nodes(op="call_function", target=nn.functional.silu):
        node.target = nn.functional.hardswish
    graph.recompile()
    return lambda *inputs: graph(*inputs)


def test_a_compiled_region_is_judged_against_its_own_graph(cli):
    model = nn.Sequential(nn.Linear(16, 32), nn.SiLU(), nn.Linear(32, 8)).bfloat16()
    x = torch.randn(12, 16).bfloat16()
    sound = torch.compile(lambda x: model(x).float().view(-1, 4)[1:] * 2, backend="aot_eager")
    with runner.verify() as run:
        sound(x).square().sum().backward()
    assert (statuses(run)["region-1"], statuses(run)["region-1-backward"], run.passed) == ("pass", "pass", True)

    faulty = nn.Sequential(nn.Identity(), torch.compile(model, backend=careless))
    faulty(x)
    with runner.verify("suspects") as run:
        faulty(x)
    (record,) = run.failures
    assert (record["op"], record["module"]) == ("compiled.region", "1")
    case = yaml.safe_load(Path(record["rerun"][1]).read_text())
    assert (case["mode"], case["compile"]["backend"]) == ("compile", f"{THIS}.careless")
    assert rerun(cli, record) == 1


def test_the_command_judges_a_script_and_says_how_it_ended(write, cli, records):
    write("runner.py", "")
    write("goldens/own.yaml", "define: model.halve(x)\ngolden: x / 2")
    write("model.py", """
        import sys, torch, runner

        def halve(x):
            return x * 0.501

        print(halve(torch.arange(9.0).sin())[0].item())
        sys.exit(7)
    """)  # fmt: skip
    done = cli("verify", "--results", "results.jsonl", "--junit", "run.xml", "--", sys.executable, "model.py")
    assert (done.code, done.out.split()[0]) == (1, "0.0"), done.said
    assert "halve-1[dtype=fp32]: model.halve, from model.py:6" in done.out
    assert "the model exited with code 7" in done.out
    assert [record["status"] for record in records()] == ["fail", "pass", "pass"]
    assert cli("verify", "--", sys.executable, "-c", "pass").code == 5
    assert cli("verify", "--standard", "derivd", "--", sys.executable, "model.py").code == 2
