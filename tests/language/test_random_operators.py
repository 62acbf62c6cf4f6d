"""A seeded generator for the op, and `follows`."""

import pytest

X = "inputs: {x: {shape: [64, 256], uniform: [1, 2]}}\n"
KEPT = "golden: where(got.out != 0, x / 0.75, 0)\nfollows: {got.out != 0: bernoulli(0.75)}"
WEIGHTS = "inputs: {p: {shape: [4, 8], values: 'softmax(normal(), -1)'}}\nfollows: {got.out: categorical(p)}\n"


def dropout(keep):
    return f"{X}op: x * ({keep}) / 0.75\n{KEPT}"


def drawn(op, distribution, dtype="fp32"):
    return f"{X}dtype: {dtype}\nop: {op}\nfollows:\n  got.out: {distribution}"


@pytest.mark.parametrize(
    "text",
    [
        f"{X}op: dropout(x, 0.25)\n{KEPT}\nrepeat: 2\ngrad: [x]",
        drawn("torch.randn_like(x)", "normal(0, 1)", "[bf16, fp16, fp32]"),
        drawn("torch.rand_like(x) + 100", "uniform(100, 101)", "[bf16, fp32]"),
        drawn("x.clone().exponential_(2)", "exponential(rate=2)", "bf16"),
        drawn("normal(x, x)", "normal(x, x)"),
        drawn("bernoulli(x - 1)", "bernoulli(x - 1)"),
        f"{X}op: x.normal_()\nmutates: [x]\nfollows: {{got.x: normal}}",
        WEIGHTS + "op: torch.multinomial(p, 2000, True)",
        f"{X}op: torch.randn_like(x)\n---\n"
        f"define: torch.randn_like(x)\ngolden: x\noutputs: {{y: ignore}}\nfollows: {{got.y: normal}}",
    ],
)
def test_a_sound_generator_passes(run_cases, text):
    assert {(record["status"], record["message"]) for record in run_cases(text)} == {("pass", "")}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (dropout("rand(64, 256) >= 0.225"), "75.00% should be"),
        (dropout("x >= 1.25"), "second call"),
        (dropout("rand(63, 256)[[*range(63), 5]] >= 0.25"), "come again"),
        (dropout("rand(64, 256).index_fill(0, tensor(9), 1) >= 0.25"), "[9, "),
        (drawn("torch.randn_like(x) * 1.1", "normal(0, 1)"), "quantile"),
        (drawn("torch.randn_like(x).index_fill(1, tensor(0), nan)", "normal(0, 1)"), "cannot come"),
        (drawn("randn(64, 255)[:, [*range(255), 7]]", "normal(0, 1)"), "along axis 0"),
        (drawn("x + randn(1, 256)", "normal(x, 1)"), "does not follow"),
        (drawn("(randn(64, 256) + (x - 1.5) * 12**0.5) / 2**0.5", "normal(0, 1)"), "the two calls"),
        (drawn("bernoulli(2 - x)", "bernoulli(x - 1)"), "quantile"),
        (WEIGHTS + "op: torch.multinomial(p.flip(0), 2000, True)", "does not follow"),
        (drawn("torch.randn_like(x)", "normal") + "\noutputs: {out: {dtype: fp16}}", "dtype"),
    ],
)
def test_a_faulty_generator_fails(run_cases, text, words):
    (record,) = run_cases(text)
    assert (record["status"], words in record["message"]) == ("fail", True), record["message"]


def test_the_values_depend_on_the_case_and_the_seed(run_cases):
    def value(*flags):
        return run_cases("op: rand(4)\ngolden: zeros(4)", *flags)[0]["outputs"][0]["worst"]

    assert value() == value() != value("--seed", "1")


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("", "cannot be its own golden"),
        ("follows: {got.out: gauss}", "unknown distribution"),
        ("follows: {got.out: 'bernoulli(1, 2)'}", "bernoulli takes (p)"),
        ("follows: {x: normal}", "must read one"),
        ("golden: dropout(x, 0.25)", "random"),
    ],
)
def test_mistakes_are_refused(write, cli, lines, words):
    done = cli("check", write("c.yaml", f"{X}op: dropout(x, 0.25)\n{lines}"))
    assert (done.code, words in done.err) == (2, True), done.said
