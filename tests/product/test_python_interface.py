"""`check_op` and `assert_op` take real references as they are, and check all that a case checks."""

import copy
import ctypes
import functools
import random
import unittest
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import runner
from runner.errors import BadInput


@pytest.fixture
def x():
    return torch.randn(33, 64).half()


@pytest.fixture
def w():
    return (torch.randn(17, 64) / 8).half()


def linear(x, w, factor=1):
    return (x.float() @ w.float().T * factor).to(x.dtype)


def assert_tells(make_kernel, reference, *args, **options):
    """The kernel for a factor of 1 passes with no warning, and that for 1.02 fails."""
    verdict = runner.check_op(make_kernel(1), reference, *args, **options)
    assert (verdict.status, verdict.warnings) == ("pass", ()), str(verdict)
    assert runner.check_op(make_kernel(1.02), reference, *args, **options).status == "fail"


class Norm(nn.Module):
    """As model libraries write it."""

    def __init__(self, factor=1):
        super().__init__()
        self.weight = nn.Parameter(torch.linspace(0.5, 2, 64).half())

    def forward(self, hidden):
        dtype = hidden.dtype
        assert dtype is torch.float16
        hidden = hidden.to(torch.float32)
        self.last = hidden * torch.rsqrt(hidden.pow(2).mean(-1, keepdim=True) + 1e-6)
        return self.weight * self.last.to(dtype)


class FusedNorm(Norm):
    def __init__(self, factor=1):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        weight = self.weight.float() * self.factor + self.weight.detach().float() * (1 - self.factor)
        return functional.rms_norm(x.float(), [64], weight, 1e-6).half()


class TestReferences:
    def test_a_module_is_not_changed(self, x):
        norm = Norm()
        assert_tells(lambda factor: lambda x: FusedNorm()(x) * factor, norm, x)
        assert (norm.weight.dtype, norm.weight.grad, hasattr(norm, "last")) == (torch.float16, None, False)

    def test_a_module_s_running_statistics_are_not_changed(self, x):
        norm = nn.BatchNorm1d(64)
        assert_tells(lambda f: lambda x: functional.batch_norm(x, None, None, training=True) * f, norm, x.float())
        assert (norm.running_mean.any(), norm.num_batches_tracked) == (False, 0)

    def test_two_modules_have_their_weights_gradients_judged(self, x):
        assert_tells(FusedNorm, Norm(), x.requires_grad_())
        assert runner.check_op(FusedNorm(1.02), Norm(), x).message.startswith("grad.weight: ")

    @pytest.mark.parametrize("make", [lambda: nn.LSTM(64, 8), lambda: nn.TransformerEncoderLayer(64, 4, 32).eval()])
    def test_a_stock_module_against_itself(self, x, make):
        module = make()
        runner.assert_op(module, module, x.float())

    def test_a_closure_s_tensors_are_widened(self, x, w):
        assert_tells(lambda factor: lambda x: linear(x, w, factor), lambda x: x @ w.T, x)

    @pytest.mark.parametrize("kind", ["dataclass", "named tuple", "object", "containers", "module"])
    def test_tensors_inside_an_argument(self, x, w, kind):
        @dataclass(frozen=True, slots=True)
        class Record:
            weight: torch.Tensor

        class Plain:
            def __init__(self):
                self.weight, self.itself = w, self

        layer = nn.Linear(64, 17).half()
        given, get = {
            "dataclass": (Record(w), lambda p: p.weight),
            "named tuple": (namedtuple("Pair", "weight bias")(w, None), lambda p: p.weight),
            "object": (Plain(), lambda p: p.weight),
            "containers": ({"a": [1, (w,)]}, lambda p: p["a"][1][0]),
            "module": (layer, lambda p: p.weight),
        }[kind]
        assert_tells(lambda factor: lambda x, p: linear(x, get(p), factor), lambda x, p: x @ get(p).T, x, given)

        def scribbles(x, p):
            result = linear(x, get(p))
            get(p).data[0] = 0
            return result

        assert "changed 64 element(s)" in runner.check_op(scribbles, lambda x, p: x @ get(p).T, x, given).message

    def test_a_quantised_argument_and_result(self, x, w):
        packed = torch.quantize_per_tensor(w.float(), 0.01, 0, torch.qint8)

        def kernel(factor):
            return lambda x, q: x @ q.int_repr().float().T * (q.q_scale() * factor)

        assert_tells(kernel, lambda x, q: x @ q.dequantize().T, x.float(), packed)

        def quantiser(factor):
            return lambda x: torch.quantize_per_tensor(x * factor, 0.05 * factor, 0, torch.qint8)

        assert_tells(quantiser, lambda x: torch.quantize_per_tensor(x, 0.05, 0, torch.qint8), x.float())

    def test_a_cast_marks_a_step_that_even_the_strict_standard_allows(self, x, w):
        def stores(x, w):
            return (linear(x, w).float() * 3).exp().half()

        def does_not(x, w):
            return (x.float() @ w.float().T * 3).exp().half()

        def casts(x, w):
            return ((x.float() @ w.float().T).to(x.dtype).float() * 3).exp().half()

        x = x / 2
        for kernel in (stores, does_not):
            runner.assert_op(kernel, casts, x, w, standard="derived-strict")
        assert not runner.check_op(stores, lambda x, w: (x @ w.T * 3).exp(), x, w, standard="derived-strict")

    def test_a_last_cast_allows_no_second_rounding(self, x):
        def truncates(x):
            return (x.float().exp().view(torch.int32) & ~0x1FFF).view(torch.float32).half()

        assert not runner.check_op(truncates, lambda x: x.float().exp().half(), x, standard="derived-strict")

    def test_a_cast_to_8_bits_quantises(self, x):
        def reference(x):
            return (x * 3).to(torch.float8_e4m3fn).to(x.dtype)

        runner.assert_op(lambda x: (x.float() * 3).to(torch.float8_e4m3fn).half(), reference, x)
        assert runner.check_op(lambda x: x * 3, reference, x).status == "fail"

    def test_numpy_arguments_and_a_reference_that_takes_addresses(self, x):
        for factor, status in ((1, "pass"), (1.02, "fail")):
            kernel = functools.partial(lambda factor, a: np.exp(a) * np.float32(factor), factor)
            assert runner.check_op(kernel, lambda a: np.e**a, x.float().numpy()).status == status

        def by_address(x):
            narrow = x.float().contiguous()
            cells = (ctypes.c_float * narrow.numel()).from_address(narrow.data_ptr())
            return torch.tensor(list(cells), dtype=torch.float64).reshape(x.shape) * 3

        assert_tells(lambda factor: lambda x: x * 3 * factor, by_address, x)

    def test_its_error_is_the_verdict_s_cause(self, x):
        with pytest.raises(AssertionError, match="the golden") as raised:
            runner.assert_op(torch.exp, lambda x: x.no_such_method(), x)
        assert isinstance(raised.value.__cause__, AttributeError)


class TestResults:
    @pytest.mark.parametrize(
        ("reference", "dtype", "passes"),
        [
            (lambda x: x.sum(-1), torch.float16, True),
            (lambda x: x.sum(-1), torch.float32, True),
            (lambda x: x.sum(-1), torch.bfloat16, False),
            (lambda x: x.float().sum(-1), torch.float16, False),
            (lambda x: x.sum(-1, dtype=torch.float32), torch.float16, False),
            (lambda x: (x * torch.ones(64)).sum(-1), torch.float16, False),
            (lambda x: (x * torch.tensor(1.0)).sum(-1), torch.float16, True),
            (lambda x: x.float().sum(-1).type_as(x), torch.float16, True),
            (lambda x: x.double().sum(-1), torch.float16, True),
        ],
    )
    def test_the_dtype_is_the_reference_s_or_wider(self, x, reference, dtype, passes):
        assert runner.check_op(lambda x: x.float().sum(-1).to(dtype), reference, x).passed == passes

    def test_a_case_may_state_the_dtype_of_one_key(self, x):
        def kernel(x):
            return {"loss": x.float().square().mean().half(), "rows": x.float().amax(-1)}

        def reference(x):
            return {"rows": x.float().amax(-1), "loss": x.float().square().mean()}

        assert runner.check_op(kernel, reference, x).message.startswith("loss: the dtype is fp16")
        runner.assert_op(kernel, reference, x, case={"outputs": {"loss": {"dtype": "fp16"}}})

    @pytest.mark.parametrize(
        "kernel", [lambda x: (None, x * 2), lambda x: x * 2, lambda x: (x * 2, None, x), lambda x: None]
    )
    def test_results_match_by_position(self, x, kernel):
        runner.assert_op(lambda x: [x * 2, None], lambda x: (x + x, None), x)
        assert runner.check_op(kernel, lambda x: (x + x, None), x).status == "fail"

    def test_no_result_is_no_pass(self, x):
        assert "nothing was judged" in runner.check_op(lambda x: None, lambda x: None, x).message

    def test_a_stock_operator_needs_a_wider_form(self, x):
        runner.assert_op(torch.exp, torch.exp, x)
        assert "[golden-is-op]" in runner.check_op(torch.exp, torch.exp, x.double()).message


class TestMutation:
    @pytest.mark.parametrize("kernel_returns", [False, True])
    @pytest.mark.parametrize("reference_returns", [False, True])
    def test_the_caller_s_tensor_ends_as_the_kernel_left_it(self, x, kernel_returns, reference_returns):
        def kernel(p, g):
            p.sub_(g, alpha=0.25)
            return p if kernel_returns else None

        def reference(p, g):
            p -= g / 4
            return p if reference_returns else None

        buffer = x.float()
        wanted, g = buffer.clone(), torch.randn(33, 32)
        wanted[:, 1::2] -= g / 4
        runner.assert_op(kernel, reference, buffer[:, 1::2], g, case={"repeat": 2})
        assert torch.equal(buffer, wanted)

    def test_an_optimiser_step_on_a_parameter(self, x):
        def step(factor):
            return torch.no_grad()(lambda p: p.add_(p.grad, alpha=-0.5 * factor))

        @torch.no_grad()
        def reference(p):
            p -= p.grad / 2

        p = nn.Parameter(x.float())
        p.grad = torch.randn(p.shape)
        assert_tells(step, reference, p)

    def test_a_tensor_that_the_reference_puts_into_a_container(self, x):
        def reference(state, g):
            state["m"] = state["m"] * 0.9 + g

        def in_place(factor):
            def kernel(state, g):
                state["m"].mul_(0.9 * factor).add_(g)

            return kernel

        assert_tells(in_place, reference, {"m": x.float()}, x.float().flip(0))
        assert not runner.check_op(lambda state, g: None, reference, {"m": x.float()}, x.float().flip(0))

    def test_one_tensor_given_twice_stays_one(self, x):
        def kernel(out, x):
            out.zero_().add_(x * 2)

        def reference(out, x):
            out.copy_(x * 2)

        runner.assert_op(kernel, reference, torch.ones_like(x), x)
        assert runner.check_op(kernel, reference, x, x).status == "fail"

    def test_the_kernel_sees_the_caller_s_strides(self, x):
        def ignores_strides(x):
            return x.as_strided(x.shape, (x.shape[1], 1)) * 2

        runner.assert_op(ignores_strides, lambda x: x + x, x)
        assert runner.check_op(ignores_strides, lambda x: x + x, x.T).status == "fail"


class Doubles(torch.autograd.Function):
    """Its backward pass works in the upstream gradient's memory."""

    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, upstream: upstream.mul_(2))


class TestGradients:
    def test_a_kernel_may_be_said_to_overwrite_its_upstream_gradient(self, x):
        call = Doubles.apply, lambda x: x + x, x.requires_grad_()
        assert "list `upstream` under `mutates`" in runner.check_op(*call).message
        runner.assert_op(*call, case={"mutates": ["upstream"]})
        assert x.grad is None

    def test_none_is_judged_under_no_grad(self, x):
        call = lambda x: x.detach() * 2, lambda x: x + x, x.requires_grad_()
        assert runner.check_op(*call).status == "fail"
        for mode in (torch.no_grad, torch.inference_mode):
            with mode():
                runner.assert_op(*call)

    def test_an_unused_input_s_zero_gradient_is_no_error(self, x, w):
        runner.assert_op(lambda x, w: x * 2, lambda x, w: x + x, x.requires_grad_(), w.requires_grad_())


class TestCase:
    def test_a_plan_finds_what_the_given_data_hides(self, x):
        def naive(x):
            return (x.float().exp() / x.float().exp().sum(-1, keepdim=True)).half()

        before = x.clone()
        runner.assert_op(naive, lambda x: x.softmax(-1), x)
        runner.assert_op(lambda x: x.float().softmax(-1).half(), lambda x: x.softmax(-1), x, case={"plan": "stress"})
        verdict = runner.check_op(naive, lambda x: x.softmax(-1), x, case={"plan": "stress"})
        assert (verdict.status, verdict.message.startswith("x with its draws scaled by 8192")) == ("fail", True)
        assert torch.equal(x, before)

    def test_a_plan_keeps_indices_and_positive_values_valid(self, x):
        index, scale = torch.randint(33, (20,)), torch.rand(64) + 0.5
        kernel, reference = lambda x, i, s: x.index_select(0, i) * s.log(), lambda x, i, s: x[i] * torch.log(s)
        runner.assert_op(kernel, reference, x.float(), index, scale, case={"plan": "stress"})

    def test_tf32_is_named_and_can_be_allowed(self, x, w):
        def in_tf32(x, w):
            x, w = ((t.view(torch.int32) & ~0x1FFF).view(torch.float32) for t in (x, w))
            return x @ w.T

        call = in_tf32, functional.linear, torch.randn(33, 64), torch.randn(17, 64)
        assert "TF32 explains this" in str(runner.check_op(*call))
        assert "TF32" not in str(runner.check_op(lambda x, w: in_tf32(x, w) * 1.02, *call[1:]))
        runner.assert_op(*call, case={"switches": {"tf32": True}})

    def test_other_keys(self, x):
        call = lambda x: x * 2, lambda x: x + x, x
        assert runner.check_op(*call, case={"assert": "(got.out >= 0).all()"}).status == "fail"
        assert runner.check_op(*call, case={"xfail": "It is broken"}).status == "xpass"
        runner.assert_op(*call, case={"mode": "compile", "compile": {"backend": "aot_eager"}})
        runner.assert_op(*call, case={"batch": {"x": 0, "out": 0}, "invariant": True})
        runner.assert_op(lambda x: x.sum(5), lambda x: x.sum(5), x, case={"raises": "Dimension"})
        with pytest.raises(unittest.SkipTest):
            runner.assert_op(*call, case={"requires": {"device": "npu"}})

    @pytest.mark.parametrize(
        ("case", "said"),
        [
            ({"swiches": {}}, "did you mean 'switches'"),
            ({"golden": "x"}, "the call itself says that"),
            ({"mutates": ["y"]}, "'y' is not an input"),
            ({"outputs": {"a": None, "b": None}}, "the reference gives out"),
            ({"dtype": ["fp16", "bf16"]}, "one call"),
            ({"plan": "cann-l0"}, "needs a case's file"),
            ({"allow": {"vacous": "why"}}, "did you mean 'vacuous'"),
        ],
    )
    def test_a_mistake_is_named(self, x, case, said):
        with pytest.raises(BadInput, match=said):
            runner.check_op(lambda x: x * 2, lambda x: x + x, x, case=case)

    def test_the_caller_s_state_is_kept(self, x):
        def state():
            generators = torch.get_rng_state().tolist(), random.getstate(), np.random.get_state()[1].tolist()
            return *generators, torch.is_grad_enabled(), torch.are_deterministic_algorithms_enabled()

        case = {"switches": {"deterministic": True}}
        before, written = state(), copy.deepcopy(case)
        runner.assert_op(lambda x: x * 2, lambda x: x + x, x, case=case)
        assert (state(), case) == (before, written)


class TestOwnReference:
    def test_one_function_with_two_paths_is_no_own_reference(self, x):
        def gelu(x, fused):
            if fused:
                return functional.gelu(x)
            return x / 2 * (1 + torch.erf(x / 2**0.5))

        runner.assert_op(lambda x: gelu(x, True), lambda x: gelu(x, False), x)

    def test_a_kernel_that_falls_back_to_the_reference(self, x):
        def reference(x):
            return x * 0.5 + 7

        def kernel(x):
            assert x.isfinite().all()
            return reference(x.float()).half()

        for tested in (kernel, torch.compile(reference, backend="eager")):
            assert "[golden-is-op]" in runner.check_op(tested, reference, x).message

    def test_a_custom_operator_behind_two_wrappers(self, x):
        @torch.library.custom_op("interface_test::shifted", mutates_args=())
        def shifted(x: torch.Tensor) -> torch.Tensor:
            return x + 7

        verdict = runner.check_op(lambda x: shifted(x), lambda x: torch.ops.interface_test.shifted(x.double()), x)
        assert "[golden-is-op]" in verdict.message
