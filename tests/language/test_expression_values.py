import math

import numpy as np
import pytest
import torch

from runner.errors import BadInput
from runner.expr.allowlist import GENERIC, PLAIN_HELPERS, TENSOR_HELPERS, Place
from runner.expr.evaluate import evaluate_plain, is_plain
from runner.expr.parse import Scope, parse
from runner.tensors.torch_functions import HOST, Library, working_in

X = torch.tensor([[1.0, -2.5, 3.0], [0.5, 4.0, -6.0]], dtype=torch.float64)


def value(text, library=HOST, **names):
    names = {"x": X.clone(), **names}
    with working_in(torch.float64):
        return library.evaluate(parse(text, Scope(Place.OP, frozenset(names))), names)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7 // 2 + 7 % 4 - 2 ** -1 + (6 & 3 | 8) + (1 << 2)", 19.5),
        ("1 < 2 <= 2 and not false and null is None", True),
        ("[a * b for a, b in zip(range(1, 4), [4, 5, 6]) if a != 2]", [4, 18]),
        ("[i for i, n in enumerate([5, 0, 7]) if n][::-1]", [2, 0]),
        ("sum(n for n in [1, 2]) + prod([2, 3]) + len([0])", 10),
        ("sum([[1], [2, 3]], [0])", [0, 1, 2, 3]),
        ("[*[1, 2], min(3, 4), max([5, 6]), abs(-7)]", [1, 2, 3, 6, 7]),
        ("[round(2.5), round(1.26, 1), int(2.9), floor(-0.5), ceil(0.5)]", [2, 1.3, 2, -1, 1]),
        ("[sqrt(9), rsqrt(4), log2(8), math.sqrt(16), math.pi, -inf]", [3.0, 0.5, 3.0, 4.0, math.pi, -math.inf]),
        ("[ceil_div(9, 4), ceil_div(8, 4), ceil_div(0, 4), ceil_div(2 ** 60 + 1, 2)]", [3, 2, 0, 2**59 + 1]),
        ("running_sum([3, 0, 2])", [3, 3, 5]),
        ("[fp16 == half, torch.float16 == 'float16', fp16 != bf16, bf16 in (fp16, 'bfloat16')]", [True] * 4),
        ("[fp16.itemsize, int8.is_floating_point]", [2, False]),
        ("'(' if true else ')'", "("),
    ],
)
def test_plain_values_are_the_same_when_loaded_and_when_run(text, expected):
    expression = parse(text, Scope(Place.DATA, frozenset()))
    assert is_plain(expression, {})
    assert repr(evaluate_plain(expression, {})) == repr(value(text)) == repr(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x @ x.mT", X @ X.T),
        ("x[..., None, ::2][1]", X[1:, ::2]),
        ("softmax(x, dim=-1)", X.softmax(-1)),
        ("F.softmax(x, 0) - torch.nn.functional.softmax(x, 0) + torch.special.expit(x)", X.sigmoid()),
        ("max(x)", X.max()),
        ("max(x, 1).values", X.amax(1)),
        ("max(x, 0.0)", X.relu()),
        ("min(0, x)", X.clamp(max=0)),
        ("max([x, -x])", X.abs()),
        ("sum(x, 1)", X.sum(1)),
        ("sum([x, x])", 2 * X),
        ("round(x)", X.round()),
        ("round(x / 7, 1)", (X / 7).round(decimals=1)),
        ("abs(x)", X.abs()),
        ("(sin if len(x) > 2 else cos)(x) * max([1, -2], key=abs)", -2 * X.cos()),
        ("x.to(half)", X.half()),
        ("x if x.dtype == fp64 else -x", X),
        ("arange(2) / 3", torch.tensor([0, 1 / 3], dtype=torch.float64)),
        ("ceil_div(tensor([9, 8]), 4)", torch.tensor([3, 2])),
        ("running_sum(tensor([3, 0, 2]))", torch.tensor([3, 3, 5])),
        ("from_numpy(abs(np.negative(x.numpy())))", X.abs()),
        ("wide(full([64], 100, dtype=int8)) @ wide(full([64], 100, dtype=int8))", torch.tensor(640000.0).double()),
    ],
)
def test_tensor_values(text, expected):
    torch.testing.assert_close(value(text), expected, rtol=1e-15, atol=0)


def test_a_name_of_the_case_hides_a_function():
    assert value("mean + sum + torch.sum(x)", mean=1, sum=2) == 3


def test_every_helper_that_the_loader_accepts_exists():
    for name in GENERIC | PLAIN_HELPERS | TENSOR_HELPERS:
        assert callable(HOST.resolve(parse(f"{name}()", Scope(Place.OP, frozenset())).symbols[0]))


def test_a_listed_name_that_this_torch_lacks_is_reported():
    with pytest.raises(BadInput, match=r"does not exist in the installed torch.*'softmax'"):
        HOST.resolve("torch.softmaxx")


def test_tensors_are_created_on_the_device_of_the_library():
    made = value("[ones(2), arange(3), tensor([1]), from_numpy(np.ones(2)), ones(2, device='cpu')]", Library("meta"))
    assert [tensor.device.type for tensor in made] == ["meta"] * 4 + ["cpu"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("round_to(tensor([1 + 2 ** -11, 1 + 3 * 2 ** -11]), fp16)", [1, 1 + 2**-9]),
        ("round_to(tensor([1 + 2 ** -8 + 2 ** -40]), bf16)", [1 + 2**-7]),  # through float32 it would be 1
        ("round_to(tensor([1 + 2 ** -11]), fp16, 'away')", [1 + 2**-10]),
        ("round_to(tensor([65520.0, -1e9]), fp16)", [math.inf, -math.inf]),
        ("round_to(tensor([65520.0, -1e9]), fp16, saturate=True)", [65504, -65504]),
        ("round_to(tensor([0.5, 1.5, 300]), int8, saturate=True)", [0, 2, 127]),
        ("round_to(tensor([2.4, 5.1]), fp4_e2m1)", [2, 6]),
    ],
)
def test_round_to_rounds_once_and_stays_wide(text, expected):
    result = value(text)
    assert (result.tolist(), result.dtype) == (expected, torch.float64)


def test_round_to_takes_numbers_and_passes_gradients_through():
    assert value("round_to(0.1, fp16)") == float(np.float16(0.1))
    leaf = (X / 7).requires_grad_()
    assert torch.autograd.grad(value("round_to(x, bf16).sum()", x=leaf), leaf)[0].eq(1).all()


@pytest.mark.parametrize(
    ("dtype", "numbers", "codes"),
    [
        ("int4", [1, -1, -8, 7], [0xF1, 0x78]),
        ("fp4_e2m1", [0.5, 6, -1, 0], [0x71, 0x0A]),
        ("fp4_e1m2", [0.25, 1.75, -1, 0], [0x71, 0x0C]),
        ("e8m0", [1, 2, 2.0**-127], [127, 128, 0]),
        ("hifloat8", [0, 1, -1], [0x00, 0x08, 0x88]),
    ],
)
def test_encode_and_decode_use_the_bytes_of_the_format(dtype, numbers, codes):
    encoded = value(f"encode(tensor({numbers}), {dtype})")
    assert (encoded.tolist(), encoded.dtype) == (codes, torch.uint8)
    assert value(f"decode(x, {dtype})", x=encoded).tolist() == numbers
    assert value(f"decode(x, {dtype})", x=encoded.view(torch.int8)).tolist() == numbers


def test_int4_is_packed_eight_to_a_word_with_the_first_lowest():
    assert value("pack_int4(tensor([1, 2, 3, 4, 5, 6, 7, -8]))").tolist() == [0x87654321 - 2**32]
    numbers = torch.arange(-8, 8, dtype=torch.int8).repeat(3, 2)
    assert torch.equal(value("unpack_int4(pack_int4(x))", x=numbers), numbers)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("pack_int4(zeros(7))", "multiple of 8"),
        ("pack_int4(full([8], 9))", "int4"),
        ("unpack_int4(zeros(8))", "int32"),
        ("round_to(x, 'fp61')", "fp16"),
        ("round_to(x, fp16, 'evn')", "even"),
    ],
)
def test_a_helper_says_what_is_wrong_with_its_argument(text, word):
    with pytest.raises(BadInput, match=word):
        value(text)


def test_setitem_writes_into_its_argument():
    target = torch.zeros(2, 3)
    assert value("setitem(x, (0, slice(1, None)), 5)", x=target) is target
    assert target.tolist() == [[0, 5, 5], [0, 0, 0]]


def test_the_functions_of_the_language_compile_without_a_graph_break(run_cases):
    (record,) = run_cases("""
        op:
          a: rsqrt(abs(x) + 1) * sqrt(4) + max(x, -x) + sum(x, 0) + round(x) + min(x, 0.5)
          b: sum([row * i for i, row in zip(range(ceil_div(5, 2)), a)]) + prod([2, 3]) + running_sum(x)
          c: setitem(b, 0, 1) if dtype == fp32 and x.dtype != half else b
          out: c + wide(arange(len(x[0])))
        dtype: fp32
        mode: compile
        compile: {backend: eager, graphs: 1}
        inputs: {x: [3, 5]}
        standard: torch
        """)
    assert record["status"] == "pass", record["message"]


@pytest.mark.parametrize("condition", ["got.out.sum() * nan", "got.out.max", "torch.all", "'true'"])
def test_an_assertion_does_not_hold_by_accident(run_cases, condition):
    (record,) = run_cases(f'op: -x\ninputs: {{x: [4]}}\nassert: ["{condition}"]\nstandard: exact')
    assert (record["status"], record["message"][:13]) == ("fail", "the assertion")
