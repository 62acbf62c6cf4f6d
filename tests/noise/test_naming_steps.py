"""A failure names the step of the golden that is at fault."""

import json

import pytest

LAYER = """
    op:
      scores: {scores}
      masked: scores.masked_fill(arange(48) - arange(48)[:, None] > {edge}, -inf)
      mixed: softmax(masked, -1)[:, :{count}] @ v.float()[:{count}]
      out: ({out}).to(dtype)
    dtype: {dtype}
    inputs: {{q: [48, 32], k: [48, 32], v: [48, 40], b: [40]}}
    golden:
      scores: q @ k.T / 6
      masked: scores.masked_fill(arange(48) - arange(48)[:, None] > 9, -inf)
      p: softmax(masked, -1)
      mixed: p @ v
      biased: mixed + b
      out: gelu(biased)
"""
SOUND = {"scores": "q.float() @ k.float().T / 6", "edge": 9, "count": 48, "out": "gelu(mixed + b)"}


def layer(dtype="fp16", **mistake):
    return LAYER.format(dtype=dtype, **SOUND | mistake)


def blamed(record):
    found = [one for output in record["outputs"] for one in output.get("diagnosis", ()) if one["kind"] == "step"]
    return [(one["step"], one["text"].partition(";")[0]) for one in found]


@pytest.mark.parametrize("dtype", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("mistake", "step", "text"),
    [
        ({"scores": "q.float() @ k.float().T / 6 * 1.02"}, "scores", "`scores` is 2 % too large"),
        ({"edge": 10}, "masked", "the mask in `masked` has an edge one place too far right"),
        ({"count": 43}, "mixed", "the last 5 terms of `mixed` are missing"),
        ({"out": "gelu(mixed)"}, "biased", "the second operand of the addition that gives `biased` is missing"),
    ],
)
def test_a_failure_names_the_step(run_cases, dtype, mistake, step, text):
    (record,) = run_cases(layer(dtype, **mistake))
    assert (record["status"], blamed(record)) == ("fail", [(step, text)])


@pytest.mark.parametrize(
    ("mistake", "step", "text"),
    [
        ({"out": "silu(mixed + b)"}, "out", "`out` uses silu in place of gelu"),
        (
            {"out": "gelu(mixed + b.roll(1))"},
            "biased",
            "`biased` reads its second operand one place too early along a dimension of size 40",
        ),
        ({"edge": 0}, "masked", "`masked` leaves out its sub"),
    ],
)
def test_a_step_that_is_made_in_another_way_is_named(run_cases, mistake, step, text):
    case = layer(**mistake).replace("[:, None] > 9", "[:, None] - 9 > 0")
    assert blamed(*run_cases(case)) == [(step, text)]


def test_a_small_step_is_named_whatever_its_mistake(run_cases):
    case = """
        op: x / x[:, ::3].abs().amax(-1, True) * w
        inputs: {x: [16, 64], w: [64]}
        golden: {size: "x.square().mean(-1, True).sqrt()", scaled: x / size, out: scaled * w}
    """
    ((step, text),) = blamed(*run_cases(case))
    assert (step, text.partition(",")[0]) == ("size", "wrong values in `size` would give this very result")


def test_a_golden_that_divides_positions_is_examined_too(run_cases):
    case = """
        op: x + b[arange(64) // 4] * 1.02
        inputs: {x: [9, 64], b: [16]}
        golden: {y: 'b[arange(64) // 4]', out: x + y}
    """
    assert blamed(*run_cases(case)) == [("out", "the second operand of the addition that gives `out` is 2 % too large")]


def test_no_step_is_blamed_for_an_error_that_none_explains(run_cases):
    (record,) = run_cases(layer(out="gelu(mixed + b) + sin(arange(1920).view(48, 40) ** 2) / 50"))
    assert (record["status"], blamed(record)) == ("fail", [])


def test_a_step_of_an_imported_golden_is_known_by_its_line(write, run_cases):
    write("lines.py", "def golden(x, w):\n    h = x @ w\n    h = h.tanh()\n    return h @ w.T")
    case = "op: (x @ w * 1.03).tanh() @ w.T\ngolden: lines.golden(x, w)\ninputs: {x: [64, 4], w: [4, 32]}"
    ((step, _),) = blamed(*run_cases(case, "--import", "lines.py"))
    assert step.endswith("lines.py:2")


def test_gradients_are_blamed_only_if_the_forward_pass_is_right(run_cases):
    case = "op: {}\ngolden: {{h: x @ w, out: tanh(h)}}\ninputs: {{x: [64, 4], w: [4, 32]}}\ngrad: [x, w]"
    (forward,) = run_cases(case.format("tanh(x @ w * 1.03)"))
    assert blamed(forward) == [("h", "`h` is 3 % too large")]
    (backward,) = run_cases(case.format("tanh(x @ w * 1.03 - (x @ w).detach() * 0.03)"))
    assert [text.startswith("the gradient through") for _, text in blamed(backward)] == [True, True]


POOL = """
    op: {{{op}}}
    dtype: fp32
    inputs: {{x: [3, 20, 20], b: [3, 20], n: {{shape: [3], dtype: int64, values: "tensor([20, 11, 16])"}}}}
    golden: {{{golden}}}
"""
STEPS = {
    "moved": "x * b[:, None, :]",
    "blend": "0.9 * moved + 0.1 * x.square()",
    "masked": "blend.masked_fill(arange(20) >= n[:, None, None], -inf)",
    "p": "softmax(masked, -1)",
    "mixed": "p @ x",
    "act": "gelu(mixed)",
    "out": "act.transpose(0, 1).reshape(20, 60)",
}


@pytest.mark.parametrize(
    ("step", "wrong", "text"),
    [
        ("moved", "x * b[:, :, None]", "`moved` spreads its second operand along the wrong dimension"),
        ("blend", "0.3 * moved + 0.6 * x.square()", "the terms of `blend` have wrong coefficients"),
        ("masked", "blend.masked_fill(arange(20) >= n[0], -inf)", "`masked`"),
        ("masked", "blend.masked_fill(arange(20) >= n[:, None, None], 0)", "with 0.0 in place of -inf"),
        ("mixed", "p[..., 7:] @ x[:, 7:]", "some terms of `mixed` are missing"),
        ("mixed", "(p @ x).bfloat16().float()", "`mixed` is kept in bf16"),
        ("act", "mixed * sigmoid(1.702 * mixed)", "`act` is another function of its input"),
        ("out", "act.reshape(20, 60)", "leaves out its transpose"),
    ],
)
def test_mistakes_in_views_masks_and_whole_steps_are_named(run_cases, step, wrong, text):
    op, golden = (", ".join(f'{name}: "{code}"' for name, code in s.items()) for s in (STEPS | {step: wrong}, STEPS))
    ((named, said),) = blamed(*run_cases(POOL.format(op=op, golden=golden)))
    assert named == step and text in said


def test_a_factor_is_put_down_to_the_step_that_has_a_number(run_cases):
    case = """
        op: (x.float() * rsqrt(x.float().square().sum(-1, True) / 64) * w).to(dtype)
        dtype: bf16
        inputs: {x: [32, 48], w: [48]}
        golden: {power: "x.square().mean(-1, True)", normed: x * rsqrt(power), out: normed * w}
    """
    assert blamed(*run_cases(case)) == [("power", "`power` is 25 % too small")]


def test_a_dump_keeps_the_shape_and_the_step(run_cases, cli, folder):
    (record,) = run_cases(layer(scores="q.float() @ k.float().T / 6 * 1.0012"), "--dump", "dumps")
    assert "fail as a whole: the errors are small, but they form a pattern" in record["message"]
    assert cli("judge", "dumps", "--results", "again.jsonl").code == 1
    again = json.loads((folder / "again.jsonl").read_text().splitlines()[1])
    assert (again["message"], blamed(again)) == (record["message"], blamed(record))
    assert blamed(record)


def test_among_many_elements_a_plain_factor_is_not_taken_for_another_function(run_cases):
    (record,) = run_cases("{op: silu(x) * 1.1, golden: silu(x), dtype: bf16, inputs: {x: [512, 1024]}}")
    assert blamed(record) == [("out", "`out` is 10 % too large")]


@pytest.mark.parametrize("function", ["silu", "mish", "hardsigmoid", "logsigmoid", "softplus", "hardswish", "elu"])
def test_a_gradient_is_blamed_through_any_activation(run_cases, function):
    case = f"""
        op: {function}(x) * y + 0.02 * y * (x - x.detach())
        inputs: {{x: [32, 64], y: [32, 64]}}
        golden: {{act: {function}(x), out: act * y}}
        grad: [x]
    """
    assert [step for step, _ in blamed(*run_cases(case))] == ["act"]


def test_each_result_of_one_expression_has_its_own_steps(run_cases):
    case = """
        op: exp(x), sigmoid(x) * 1.02, tanh(x) * (1 + scatter * sin(arange(64) ** 2))
        golden: exp(x), sigmoid(x), tanh(x)
        matrix: {scatter: [0]}
        outputs: {e: {}, s: {}, t: {}}
        inputs: {x: [64]}
    """
    assert blamed(*run_cases(case)) == [("s", "`s` is 2 % too large")]
    (record,) = run_cases(case.replace(" * 1.02", "").replace("[0]", "[0.1]"))
    assert (record["status"], blamed(record)) == ("fail", [])


def test_no_mutation_gives_wrong_indices_to_a_call_that_does_not_check_them(write, shell, records):
    case = """
        op: max_pool1d(x + (x - x.detach()) * sin(arange(40) ** 2) / 5, 2)
        golden: max_pool1d(x, 2)
        inputs: {x: [3, 4, 40]}
        seeds: 4
        grad: [x]
    """
    shell(write("pool.yaml", case), "--device", "cpu", "--results", "results.jsonl")
    assert [record["status"] for record in records()] == ["fail"] * 4
