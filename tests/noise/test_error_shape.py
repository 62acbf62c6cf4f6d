"""What the record of a golden adds to `derived`: the test of shape, the resolution, and exact noise."""

import functools
import gc
import json
import weakref

import pytest
import torch

import runner
from runner.dtypes import BF16
from runner.noise import products, rules
from runner.noise.adjoint import Linearised, roundings
from runner.noise.arithmetic import Arithmetic
from runner.noise.step_recorder import StepRecorder
from runner.noise.tracer import Tracer
from runner.tensors.torch_functions import working_in


@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
@pytest.mark.parametrize("store", ["", ".to(dtype).float()"])
@pytest.mark.parametrize("formula", ["(x @ w){}", "silu((x @ w){})", "softmax((x @ w){} / 5, -1)", "(x * x){}.sum(-1)"])
def test_an_error_of_twice_the_resolution_fails(run_cases, dtype, store, formula):
    wide = formula.format(store).replace("x @ w", "x.float() @ w.float()").replace("x * x", "x.float() * x")
    case = f"dtype: {dtype}\ninputs: {{x: [128, 24], w: [24, 64]}}\ngolden: {formula.format('')}\n"
    (sound,) = run_cases(f"{case}op: ({wide}).to(dtype)")
    resolution = sound["outputs"][0]["resolution"]
    assert sound["status"] == "pass"
    assert resolution < {"fp32": 2e-5, "fp16": 2e-3, "bf16": 2e-2}[dtype]
    assert run_cases(f"{case}op: ({wide} * {1 + 2 * resolution}).to(dtype)")[0]["status"] == "fail"


@pytest.mark.parametrize(("factor", "status"), [(1, "pass"), (1.0012, "fail")])
def test_a_scalar_is_judged_on_several_draws(run_cases, cli, factor, status):
    case = f"""
        op: (x * y).float().square().mean() * {factor}
        dtype: bf16
        inputs: {{x: [2000], y: [2000]}}
        golden: (x * y).square().mean()
        outputs: {{out: {{dtype: fp32}}}}
    """
    (record,) = run_cases(case, "--dump", "dumps", "--dump-all")
    assert record["status"] == status
    steps = [one["text"] for one in record["outputs"][0].get("diagnosis", ()) if one["kind"] == "step"]
    assert [text.startswith("over 8 draws") for text in steps] == [True] * (status == "fail")
    assert cli("judge", "dumps").code == (status == "fail")


@pytest.mark.parametrize(
    ("fault", "status"), [("loss * torch.nan", "fail"), ("x.zero_(); loss", "fail"), ("1 / 0", "error")]
)
def test_a_later_draw_that_goes_wrong_decides_the_case(write, run_cases, fault, status):
    *before, result = fault.split("; ")
    write(
        f"later_{status}{len(before)}.py",
        f"""
        import itertools, torch
        calls = itertools.count()
        def loss(x, y):
            loss = (x * y).float().square().mean()
            if next(calls) < 3:
                return loss
            {"".join(before)}
            return {result}
        """,
    )
    case = f"""
        op: later_{status}{len(before)}.loss(x, y)
        dtype: bf16
        inputs: {{x: [2000], y: [2000]}}
        golden: (x * y).square().mean()
        outputs: {{out: {{dtype: fp32}}}}
    """
    (record,) = run_cases(case, "--import", f"later_{status}{len(before)}.py")
    assert (record["status"], "this is draw 4 of the inputs" in record["message"]) == (status, True)


SPELLINGS = {
    "softmax(x, -1) @ w": ["exp(x - x.amax(-1, True))", "a / a.sum(-1, True) @ w"],
    "layer_norm(x, [96]) @ w": ["x - x.mean(-1, True)", "a * rsqrt(a.square().mean(-1, True) + 1e-5) @ w"],
    "silu(x) @ w": ["sigmoid(x)", "x * a @ w"],
    "softplus(x) @ w": ["exp(x)", "log1p(a) @ w"],
    "log_softmax(x @ w / 9, -1)": ["x @ w / 9", "a - a.logsumexp(-1, True)"],
    "x * (1 + x.flip(0))": ["1 + x.flip(0)", "x * a"],
}


@pytest.mark.parametrize(("whole", "steps"), SPELLINGS.items())
def test_a_verdict_does_not_depend_on_how_the_golden_is_spelt(run_cases, whole, steps):
    first, last = steps
    goldens = [
        {"out": whole},
        {"a": first, "out": last},
        {"b": first, "a": "b.clone().T.contiguous().T", "out": last},
        {"a": first, "unused": "(a * a + a).sum()", "out": f"({last}).clone()"},
    ]
    kernel = {"a": first, "out": f"(({last}).float() * factor).to(dtype)"}
    shared = {"op": kernel, "dtype": ["fp32", "fp16"], "inputs": {"x": [64, 96], "w": [96, 48]}}
    cases = [
        shared | {"name": f"n{i}", "golden": one, "matrix": {"factor": [1, 1.004]}} for i, one in enumerate(goldens)
    ]
    records = run_cases("\n---\n".join(map(json.dumps, cases)))
    assert len(records) == 16
    assert [one["id"] for one in records if one["status"] != ("fail" if "1.004" in one["id"] else "pass")] == []


def test_a_rule_that_raises_is_an_error(run_cases, monkeypatch):
    def broken(call):
        raise IndexError("planted")

    for name, rule in rules.RULES.items():
        if rule is products.matrix_product:
            monkeypatch.setitem(rules.RULES, name, broken)
    (record,) = run_cases("op: linear(x, w, b)\ninputs: {x: [9, 300], w: [9, 300], b: [9]}")
    assert record["status"] == "error"
    assert "the rule for mm raised IndexError: planted" in record["message"]


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a + b,
        lambda a, b: a * b,
        lambda a, b: a / b,
        lambda a, b: a**2 + b**3,
        lambda a, b: a.exp() + b.log(),
        lambda a, b: a.rsqrt() * b.tanh(),
        lambda a, b: torch.nn.functional.silu(a) + torch.nn.functional.gelu(b),
        lambda a, b: (a - 1.5).sum(-1),
        lambda a, b: (a - 1.5).cumsum(-1),
        lambda a, b: (a - 1.5) @ b.T,
        lambda a, b: (a * b).softmax(-1),
        lambda a, b: (a * b).log_softmax(-1),
        lambda a, b: torch.conv1d(a[None] - 1.5, b[:4, :, None]),
        lambda a, b: torch.avg_pool1d(a - 1.5, 4),
        lambda a, b: torch.cat([a.amax(-1), b.flip(0)[0]]),
        lambda a, b: a[:, :4].prod(-1),
    ],
)
def test_the_rules_agree_with_the_exact_noise(function):
    """The rules may allow several times more, for other algebra, but never much less."""
    arithmetic, inputs = Arithmetic(stored=BF16), (1 + torch.rand(2, 16, 16)).bfloat16().double()
    tracer, recorder, results = Tracer(arithmetic), StepRecorder(arithmetic, 1 << 20), []
    with working_in(torch.float64):
        for watcher in (tracer, recorder):
            a, b = (one.clone() for one in inputs)
            watcher.add_input(a, BF16)
            watcher.add_input(b, BF16)
            with watcher.running():
                results.append(function(a.sqrt(), b.sqrt()).contiguous())
        rough = tracer.shadow.variance(results[0]) + arithmetic.rounding(results[0], BF16)
        slots = [recorder.slot_of(results[1])]
        linear = Linearised(recorder.record())
        sites = roundings(linear, slots, arithmetic, BF16)
        exact = [
            sum(
                sites[site].energy(adjoint)
                for site, adjoint in linear.adjoints(slots, weights).items()
                if site in sites
            )
            for weights in torch.eye(rough.numel())[:16]
        ]
    assert 0.5 < (rough.flatten()[:16].sum() / sum(exact)).sqrt() < 4


@pytest.mark.parametrize(("scale", "groups", "status"), [(1e-7, 4, "pass"), (1, 4, "pass"), (1, 3, "fail")])
def test_a_top_k_may_choose_another_group_only_near_a_tie(run_cases, scale, groups, status):
    steps = {
        "scores": "sigmoid(x)",
        "best": "scores.topk(2).values.sum(-1).topk(count).indices",
        "kept": "zeros(37, 8).scatter(1, best, 1.0) > 0",
        "out": "where(kept[..., None], scores + y, -inf).flatten(1).topk(8).indices",
    }
    op, golden = ({key: one.replace("count", str(count)) for key, one in steps.items()} for count in (groups, 4))
    inputs = {"x": {"shape": [37, 8, 32], "normal": [0, scale]}, "y": [37, 8, 32]}
    (record,) = run_cases(json.dumps({"op": op, "golden": golden, "inputs": inputs, "allow": {"vacuous": "All tie"}}))
    assert record["status"] == status, record["message"]


@pytest.mark.parametrize(
    ("op", "golden", "is_tie"),
    [
        ("31 - x.flip(-1).argmax(-1)", "x.argmax(-1)", True),
        ("y.gather(-1, 31 - x.flip(-1).argmax(-1, True)) * 3", "y.gather(-1, x.argmax(-1, True)) * 3", True),
        ("30 - x[:, :31].flip(-1).argmax(-1)", "x.argmax(-1)", False),
        ("y[:, 1:].argmax(-1)", "y.argmax(-1)", False),
    ],
)
def test_a_failure_that_a_tie_explains_says_so(run_cases, op, golden, is_tie):
    inputs = {"x": {"shape": [200, 32], "values": "round(normal(0, 3))"}, "y": [200, 32]}
    (record,) = run_cases(json.dumps({"op": op, "golden": golden, "inputs": inputs}))
    assert record["status"] == "fail"
    assert ("tie" in [one["kind"] for one in record["outputs"][0].get("diagnosis", ())]) == is_tie


def test_a_convolution_whose_input_needs_no_gradient_is_judged(run_cases):
    [record] = run_cases("""
        op: F.conv2d(x, w + 0.001 * (w - w.detach()))
        golden: F.conv2d(x, w)
        inputs: {x: [4, 3, 12, 12], w: [8, 3, 3, 3]}
        grad: [w]
    """)
    assert (record["status"], [output["passed"] for output in record["outputs"]]) == ("fail", [True, False])


@pytest.mark.parametrize("golden", ["conv2d(x, w)", "avg_pool2d(x, 2)", "x.cumsum(1)"])
def test_a_short_sum_in_a_large_image_is_allowed_only_its_own_terms(run_cases, golden):
    inputs = "{x: [1, 16, 96, 96], w: [4, 16, 2, 2]}" if "w" in golden else "{x: [1, 16, 96, 96]}"
    (record,) = run_cases(f"op: {golden} * 1.00002\ngolden: {golden}\ninputs: {inputs}")
    assert record["status"] == "fail"
    (record,) = run_cases(f"op: {golden} * 1.000003\ngolden: {golden}\ninputs: {inputs}")
    assert record["status"] == "fail" or record["outputs"][0]["resolution"] < 2e-5


@pytest.mark.parametrize("function", ["silu", "mish", "gelu"])
def test_the_shape_of_a_gradients_error_is_examined_through_an_activation(function):
    def golden(x, y):
        return getattr(torch.nn.functional, function)(x) * y

    def kernel(x, y, factor):
        scaled = x.float() * factor + (x.float() * (1 - factor)).detach()
        return (getattr(torch.nn.functional, function)(scaled) * y).to(x.dtype)

    x, y = torch.randn(64, 512).half().requires_grad_(), torch.randn(64, 512).half()
    last_columns = 1 + 0.001 * (torch.arange(512) >= 496)
    results = [runner.check_op(functools.partial(kernel, factor=f), golden, x, y) for f in (1, last_columns)]
    assert [result.status for result in results] == ["pass", "fail"]


def test_a_steady_error_that_would_show_everywhere_excuses_no_zeros(run_cases):
    case = """
        op: x.float().var(-1, correction=0).to(dtype) * (arange(100) < kept)
        dtype: fp16
        matrix: {kept: [100, 96]}
        inputs: {x: {shape: [100, 1000], normal: [200, 1]}}
        golden: (x * x).mean(-1) - x.mean(-1) ** 2
    """
    assert [record["outputs"][0]["status"] for record in run_cases(case)] == ["pass", "fail"]


def test_the_record_is_freed_with_no_garbage_collection():
    def stepwise(x):
        return x / x.square().mean(-1, keepdim=True).sqrt()

    x, recorders, start = torch.randn(16, 64).bfloat16(), weakref.WeakSet(), StepRecorder.__init__
    with pytest.MonkeyPatch.context() as patch:
        made = []
        patch.setattr(StepRecorder, "__init__", lambda *args: made.append(recorders.add(args[0])) or start(*args))
        gc.disable()
        try:
            verdict = runner.check_op(stepwise, lambda x: x * x.square().mean(-1, keepdim=True).rsqrt(), x)
            assert (verdict.arithmetic, len(made), len(recorders)) == ("steps", 1, 0)
        finally:
            gc.enable()
