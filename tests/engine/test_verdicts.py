"""One small case for each rule of the engine: its text, its status, and words that its message must hold."""

from pathlib import Path

import numpy as np
import pytest

KERNELS = Path(__file__).with_name("faulty_kernels.py")
X = "inputs: {x: [8]}"
COMPILED = f"{X} | mode: compile | compile: {{backend: "

GUARDS = [
    (f"op: K.writes_before | {X} | golden: x", "fail", "before the start of 'x'"),
    ("op: K.writes_between | inputs: {x: {shape: [8], layout: strided}} | golden: x", "fail", "between the strides"),
    ("op: K.writes_between | inputs: {x: {shape: [8], layout: strided}} | golden: x | mutates: [x]", "fail", "strides"),
    (f"op: K.overruns_its_result | {X} | golden: x", "fail", "past the end of a tensor"),
    (f"op: K.reads_past_the_end | {X} | golden: x", "fail", "NaN"),
    ("op: K.flips_a_zero | inputs: {x: {values: [0, 1]}} | golden: x", "fail", "changed 1 element"),
    ("op: K.transposes_its_input | inputs: {x: [3, 3]} | golden: x", "fail", "shape, strides or storage"),
    (f"op: K.leaves_integers_unwritten | {X} | golden: zeros(8, dtype=int32)", "fail", "must equal the golden"),
    (f"op: torch.ops.faulty.forgets | {X} | golden: x * 0", "fail", "NaN"),
    ("op: K.is_ordinary | inputs: {x: [7, 3]} | golden: tensor([True, True])", "pass", ""),
    ("op: K.sorts_a_list | inputs: {n: {values: [2, 1], as: list}} | golden: tensor(2)", "fail", "changed the list"),
    ("op: setitem(x, 0, 1) | inputs: {x: {shape: [4], as: numpy}}", "fail", "changed 1 element"),
    (f"op: K.scribbles_on_upstream | {X} | golden: x * 2 | grad: [x]", "fail", "upstream"),
    (f"op: K.reuses_its_result | {X} | golden: x | repeat: 2 | standard: torch", "fail", "not repeatable"),
    (
        "op: K.flushes | inputs: {x: {shape: [8], values: 1e-40}} | golden: x | standard: exact",
        "fail",
        "all 8 elements are wrong",
    ),
    (f"op: torch.ops.faulty.overruns | {X} | golden: x", "fail", "past the end of a tensor"),
    (
        f"op: K.sorts_a_list(n) * 0 + n[0] | {X} | let: {{n: [2, 1]}} | golden: tensor(n[0])",
        "fail",
        "must equal the golden",
    ),
    (f"op: x.neg_().view(3) | {X} | raises: invalid", "fail", "changed"),
    (f"op: K.raises_by_turns | {X} | raises: turn | repeat: 2", "fail", "did not raise"),
    (f"op: K.reuses_its_result | {X} | repeat: 2 | outputs: {{y: ignore}} | assert: [got.y < 9]", "fail", "repeatable"),
    (f"op: K.compiles_itself | {X} | golden: x", "pass", ""),
    (f"op: x.neg_() | {X} | guards: false", "pass", ""),
]
OUTPUTS = [
    (f"op: (x, x) | {X} | golden: x", "fail", "gave 2 result"),
    (f"op: x | {X} | golden: (x, x) | outputs: [a, b]", "fail", "names 2"),
    (f"op: (x, None) | {X} | golden: (x, x)", "fail", "gave None"),
    (f"op: (None, -x) | {X} | outputs: {{a: ignore, b: }}", "pass", ""),
    (f"op: (x, -x) | {X} | golden: {{b: -x, a: x}} | outputs: [a, b]", "pass", ""),
    (f"op: (x, -x) | {X} | golden: x | outputs: [a, b]", "error", "no value for 'b'"),
    (f"op: {{a: x * 2, both: (a + 1), last: '(both, a)'}} | {X} | outputs: [a, b]", "pass", ""),
    (f"op: x.sum().item() | {X} | golden: x.sum() | dtype: bf16", "pass", ""),
    (f"op: torch.fft.fft | {X}", "pass", ""),
    ("op: torch.abs | dtype: complex64 | inputs: {x: [64]}", "pass", ""),
    (f"op: x.argmax().int() | {X} | golden: x.argmax()", "fail", "should be int64"),
    (f"op: x.bfloat16() | {X} | outputs: {{out: {{dtype: bf16}}}} | standard: bitwise", "pass", ""),
    (f"op: x.half().exp() | {X} | dtype: fp16", "error", "comes out as fp16"),
    (
        f"op: encode(x, hifloat8) | {X} | golden: x | outputs: {{out: {{dtype: hifloat8}}}} | standard: exact",
        "pass",
        "",
    ),
    ("op: x.clone() | dtype: int4 | inputs: {x: [3, 5]} | golden: x | outputs: {out: {dtype: int4}}", "pass", ""),
    (
        "op: x ^ 16 | dtype: int4 | inputs: {x: [3, 5]} | golden: x | outputs: {out: {dtype: int4}}",
        "fail",
        "6 of 15 elements are wrong",
    ),
    (
        f"op: x.argsort() + 8 | {X} | outputs: {{i: {{dtype: int64, actual: 'x[got.i]', expect: x}}}}",
        "fail",
        "out of range",
    ),
    (f"op: x.argsort() | {X} | outputs: {{i: {{dtype: int64, actual: 'x[got.i]', expect: x.msort()}}}}", "pass", ""),
    (
        f"op: (-x).argsort() | {X} | outputs: {{i: {{dtype: int64, actual: 'x[got.i]', expect: x.msort()}}}}",
        "fail",
        "i:",
    ),
    (f"op: x.clone() | {X} | outputs: {{out: {{valid: 'ones(3) > 0'}}}}", "error", "does not fit"),
    (f"op: x.clone() | {X} | golden: {{good: x, bad: x.view(3)}}", "error", "step 'bad' (cases.yaml:3)"),
    (f"op: {{good: x, bad: x.view(3), last: x}} | {X}", "error", "step 'bad' (cases.yaml:1)"),
    (f"op: K.absent | {X} | raises: exist", "error", "does not exist"),
    (f"op: x.view(3) | {X} | raises: something else", "fail", "does not match"),
    (f"op: -x | {X} | outputs: {{y: ignore}} | assert: ['got.y[x > 9] > 0']", "error", "nothing was judged"),
    (f"op: (-x, x) | {X} | golden: (x, x) | outputs: {{a: , b: {{expect: x.view(3)}}}} | xfail: known", "error", "'b'"),
    (f"op: x * 1 | {X} | golden: x.put(arange(8), x) | switches: {{deterministic: true}}", "pass", ""),
    (f"op: x.view(3) | {X} | xfail: known", "error", "raised"),
    (f"op: x.view(3) | {X} | xfail: {{reason: known, status: error}}", "xfail", "known"),
    (f"op: -x | {X} | golden: x | xfail: {{reason: known, when: device == 'npu'}}", "fail", ""),
    ("op: x[:, None] * x | inputs: {x: [1000000]}", "error", "memory"),
]
MUTATION = [
    (f"op: x.add_(1) | {X} | mutates: [x]", "pass", ""),
    (f"op: x.add_(1) | {X} | mutates: {{x: x + 1}}", "pass", ""),
    (f"op: x.add_(1) | {X} | golden: x + 1 | mutates: [x]", "pass", ""),
    (f"op: x + 1 | {X} | mutates: {{x: x + 1}}", "fail", "x:"),
    (f"op: x + 1 | {X} | golden: x + 1 | mutates: [x]", "fail", "x:"),
    (f"op: x.add_(1).view(8) | {X} | golden: x + 1 | mutates: [x]", "pass", ""),
    (f"op: x | {X} | golden: x * 2 | mutates: [x] | outputs: {{y: ignore}}", "fail", "x:"),
    (
        f"op: '(x.mul_(2.2), None)[1]' | {X} | golden: x * 2 | mutates: [x] | standard: benchmark"
        " | baseline: {op: x + x}",
        "fail",
        "x:",
    ),
    (f"op: x.add_(1) * 2 | {X} | golden: ((x + 1) * 2, x + 1) | mutates: [x]", "pass", ""),
    (f"op: '(x.add_(1), None)[1]' | {X} | golden: x + 2 | mutates: [x]", "fail", "x:"),
    ("op: '[t.neg_() for t in xs][0] * 1' | inputs: {xs: {for: {n: [2, 3]}, shape: [n]}} | mutates: [xs]", "pass", ""),
    ("op: torch.add(x, 1, out=y) | inputs: {x: [8], y: [0]} | golden: x + 1 | mutates: [y]", "pass", ""),
]
GRADIENTS = [
    (f"op: x.detach() | {X} | golden: x | grad: [x]", "fail", "no autograd"),
    (f"op: (x * 2, x.detach()) | {X} | golden: (x * 2, x) | grad: [x]", "fail", "grad.x"),
    (f"op: (x * 2, x.detach()) | {X} | golden: (x * 2, x) | grad: {{wrt: [x], of: [out0]}}", "pass", ""),
    (f"op: x.sigmoid_() | {X} | grad: [x] | mutates: [x] | standard: torch", "pass", ""),
    ("op: x * 2 | inputs: {x: [8], y: [8]} | grad: [x, y]", "pass", ""),
    ("op: torch.cat | inputs: {xs: {for: {n: [2, 3]}, shape: [n]}} | grad: [xs]", "pass", ""),
    (f"op: x * (arange(8) < 5) | {X} | golden: x | grad: [x] | outputs: {{out: {{valid: arange(8) < 5}}}}", "pass", ""),
    ("op: x * x | inputs: {x: [4, 6]} | grad: {wrt: [x], upstream: {layout: transposed}}", "pass", ""),
]
MATMUL = "op: a @ b | inputs: {a: [32, 300], b: [300, 32]} | standard: benchmark"
BASELINES = [
    (MATMUL, "skip", "very kernel"),
    (f"{MATMUL} | golden: einsum('ik,kj->ij', a, b)", "skip", "very kernel"),
    (f"{MATMUL} | dtype: bf16", "pass", ""),
    (f"{MATMUL} | baseline: native", "skip", "very kernel"),
    (f"{MATMUL} | baseline: device", "skip", "very kernel"),
    (f"{MATMUL} | baseline: {{op: torch.matmul}}", "skip", "very kernel"),
    (f"{MATMUL} | baseline: eager", "skip", "very kernel"),
    (f"{MATMUL} | baseline: {{op: '(a[..., None] * b).half().float().sum(1)'}}", "pass", ""),
    (f"{MATMUL} | baseline: {{op: a}}", "error", "baseline has the shape"),
    (f"{MATMUL} | baseline: {{op: a @ a}}", "error", "baseline could not be computed"),
    ("op: -a | inputs: {a: [3]} | baseline: {op: a.view(2)} | standard: torch", "pass", ""),
    *(
        (
            f"op: x.exp() - 1 | dtype: bf16 | inputs: {{x: [999]}} | golden: {{e: x.exp(), y: e - 1}} | {more}",
            *due,
        )
        for more, due in (
            ("standard: calibrated", ("fail", "largest")),
            ("standard: calibrated | baseline: {round: [e]}", ("pass", "")),
        )
    ),
]
COMPILATION = [
    (f"op: x * 2 | {COMPILED}K.runs_as_traced}}", "error", "ran it eagerly"),
    (f"op: x * 2 | {COMPILED}K.wraps_the_graph}}", "error", "ran it eagerly"),
    (f"op: x * 2 | {COMPILED}K.adds_one}}", "fail", "out:"),
    (f"op: x * 2 | {COMPILED}aot_eagre}}", "error", "did you mean 'aot_eager'"),
    (f"op: x * 2 | {COMPILED}aot_eager, graphs: 2}}", "fail", "1 graph(s)"),
    (f"op: x | {COMPILED}aot_eager, fullgraph: false}}", "error", "no compiled graph"),
    (f"op: x.view(3) | {COMPILED}aot_eager}}", "error", "raised"),
    (f"op: x.view(3) | raises: invalid | {COMPILED}aot_eager}}", "pass", ""),
    (f"op: K.refuses | golden: x | raises: ^ValueError | {COMPILED}aot_eager}}", "pass", ""),
    (f"op: x * 2 if x.sum() > 0 else x * 3 | {COMPILED}aot_eager, fullgraph: false, graphs: 2}}", "pass", ""),
    (f"op: x.exp() | baseline: eager | standard: benchmark | {COMPILED}aot_eager}}", "pass", ""),
]
INPUTS = [
    ("op: x.sum(0) | inputs: {x: {shape: [5, 3], layout: {strides: [0, 1], offset: 2}}}", "pass", ""),
    ("op: x + 0 | inputs: {x: {shape: [2], values: [1, 2, 3]}}", "error", "do not broadcast"),
    ("op: x + 0 | inputs: {x: {dtype: int8, values: [300]}}", "error", "does not fit int8"),
    ("op: x + 0 | dtype: hifloat8 | inputs: {x: {shape: [2], as: numpy}}", "error", "NumPy does not have"),
    ("op: x + 0 | inputs: {x: {shape: [16, 16], format: FRACTAL_NZ}}", "skip", "needs an NPU"),
    ("op: x + 0 | inputs: {x: {values: [1.00048828125091], dtype: fp16}} | assert: [x > 1]", "pass", ""),
]


@pytest.mark.parametrize(
    ("text", "status", "words"), GUARDS + OUTPUTS + MUTATION + GRADIENTS + BASELINES + COMPILATION + INPUTS
)
def test_verdict(run_cases, text, status, words):
    (record,) = run_cases(text.replace(" | ", "\n").replace("K.", "faulty_kernels."), "--import", KERNELS)
    assert (record["status"], words in record["message"]) == (status, True), record["message"]


def test_guards_are_recorded(run_cases):
    text = "op: empty_like(x)\ninputs: {x: [8]}\ngolden: x"
    (record,) = run_cases(text)
    assert record["guards"] == {"inputs": "ok", "bounds": "ok", "unwritten": "broken"}
    assert "unwritten" in [finding["kind"] for finding in record["outputs"][0]["diagnosis"]]
    assert set(run_cases("op: -x\ninputs: {x: [8]}")[0]["guards"].values()) == {"ok"}
    assert all(state.startswith("skipped") for state in run_cases(text, "--no-guards")[0]["guards"].values())


def test_inputs_come_from_files(run_cases, folder):
    np.save(folder / "x.npy", np.array([2**60 + 1, 5]))
    np.arange(6, dtype=np.float16).tofile(folder / "y.bin")
    found = run_cases("""
        op: (x + 0, y + 0)
        inputs:
          x: {file: x.npy}
          y: {file: y.bin, shape: [2], dtype: fp16, layout: {strides: [3], offset: 1}}
        golden: (tensor([2**60 + 1, 5]), tensor([1.0, 4.0]))
    """)
    assert found[0]["status"] == "pass", found[0]["message"]


def test_a_required_standard_binds_an_output_with_its_own(run_cases):
    text = "op: x * 1.0000005\ninputs: {x: [64]}\ngolden: x\noutputs: {out: {standard: torch}}"
    assert run_cases(text, "--standard", "exact")[0]["status"] == "pass"
    assert run_cases(text, "--require-standard", "exact")[0]["status"] == "fail"
    text = "op: x.half().float()\ninputs: {x: [64]}\ngolden: x\noutputs: {out: {judge_as: fp16}}"
    assert run_cases(text)[0]["status"] == "pass"
    assert run_cases(text, "--require-standard", "torch")[0]["status"] == "fail"


def test_a_baseline_that_is_far_off_is_warned_of(run_cases):
    (record,) = run_cases("op: x * 1.4\ninputs: {x: [64]}\ngolden: x\nstandard: benchmark\nbaseline: {op: x + x / 2}")
    assert "baseline-poor" in [warning["code"] for warning in record["warnings"]]


def test_a_golden_that_is_the_op_is_warned_of(run_cases):
    (record,) = run_cases("op: torch.exp\ndtype: fp64\ninputs: {x: [8]}")
    assert [warning["code"] for warning in record["warnings"]] == ["golden-is-op"]


def test_data_depends_on_the_seed_and_the_id_less_its_mode(run_cases):
    text = "op: x * 2\nmode: [eager, compile]\ncompile: {backend: eager}\nseeds: 2\ninputs: {x: [8]}\ngolden: x"

    def worst(*flags):
        return [record["outputs"][0]["worst"][0]["golden"] for record in run_cases(text, *flags)]

    first = worst()
    assert first[0] == first[1] != first[2] == first[3]
    assert worst("-k", "seed=1") == first[2:]
    assert worst("--seed", "1")[0] != first[0]
