"""References as people write them: with state, caches, closures and autocast."""

import ctypes
import functools
import math

import pytest
import torch
from torch import nn

import runner


@pytest.fixture
def x():
    return torch.randn(33, 64)


def status(*args, **options):
    return runner.check_op(*args, **options).status


def codes(*args, **options):
    verdict = runner.check_op(*args, **options)
    return verdict.status, [warning["code"] for warning in verdict.warnings]


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x, slope):
        context.save_for_backward(x)
        context.slope = slope
        return x * x

    @staticmethod
    def backward(context, upstream):
        return context.slope * context.saved_tensors[0] * upstream, None


class State:
    keys, step = None, 0


class Subclass(torch.Tensor):
    pass


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.linspace(-1, 2, 64))

    def forward(self, x):
        return x * self.weight**2


class Renamed(nn.Module):
    def __init__(self, slope):
        super().__init__()
        self.gain, self.slope = nn.Parameter(torch.linspace(-1, 2, 64)), slope

    def forward(self, x):
        return x * Square.apply(self.gain, self.slope)


def line(x):
    return 0.5 * x + 7


@pytest.mark.parametrize("write", [lambda c, new: c.data.copy_(new), lambda c, new: setattr(c, "data", new)])
@pytest.mark.parametrize(("factor", "ending"), [(3, "pass"), (2, "fail")])
def test_a_write_that_autograd_does_not_see(x, write, factor, ending):
    def reference(x, cache):
        write(cache, x * 3)
        return x + x

    assert status(lambda x, cache: (cache.copy_(factor * x), x * 2)[1], reference, x, torch.zeros_like(x)) == ending


def test_an_object_that_starts_with_no_tensor(x):
    def reference(x, state):
        state.keys, state.step = x * 3, state.step + 1
        return x / (1 + state.step)

    def kernel(x, state):
        state.keys, state.step = x + x + x, state.step + 1
        return x * (1 / (1 + state.step))

    state = State()
    assert status(kernel, reference, x, state) == "pass"
    assert status(lambda x, state: x / 2, reference, x, state) == "fail"
    assert vars(state) == {}


def test_a_write_into_a_subclass(x):
    def ending(factor):
        cache = torch.zeros_like(x).as_subclass(Subclass)
        return status(lambda x, c: (c.copy_(factor * x), x * 2)[1], lambda x, c: (c.copy_(x), x + x)[1], x, cache)

    assert (ending(1), ending(0)) == ("pass", "fail")


def test_a_kernel_that_destroys_a_tensor_of_a_closure(x):
    w = torch.randn(64)
    assert status(lambda x: (x * w, w.zero_())[0], lambda x: w * x, x) == "fail"


def test_a_reference_with_no_gradient_cannot_judge_one(x):
    reference = torch.no_grad()(lambda x: x**2)
    verdict = runner.check_op(lambda x: Square.apply(x, 0), reference, x.requires_grad_())
    assert verdict.status == "error"
    assert "the reference has none" in verdict.message
    assert status(torch.no_grad()(lambda x: x * x), reference, x) == "pass"


@pytest.mark.parametrize(("slope", "ending"), [(2, "pass"), (0, "fail")])
def test_gradients_that_are_not_of_plain_results_and_arguments(x, slope, ending):
    module, x = Scale(), x.requires_grad_()
    weight = module.weight
    assert status(lambda x: x * Square.apply(module.weight, slope), module, x) == ending
    assert status(lambda x: x * Square.apply(weight, slope), lambda x: weight**2 * x, x) == ending
    assert status(Renamed(slope), module, x) == ending
    assert status(Renamed(slope).forward, module.forward, x) == ending

    def in_place(x, total):
        total += Square.apply(x, slope)

    assert status(in_place, lambda x, total: (total.add_(x**2), None)[1], x, torch.randn(33, 64)) == ending
    assert weight.grad is None


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_the_golden_is_the_op_behind_a_wrapper(x):
    @torch.library.custom_op("real_references::line", mutates_args=())
    def operator(x: torch.Tensor) -> torch.Tensor:
        return line(x)

    refused = "error", ["golden-is-op"]
    assert codes(operator, line, x) == refused
    assert codes(operator, lambda x: x / 2 + 7, x) == ("pass", [])
    assert codes(torch.jit.script(line), line, x) == refused
    assert codes(torch.jit.trace(line, x), line, x) == refused
    assert codes(lambda x: torch.from_numpy(line(x.numpy())), lambda x: torch.tensor(line(x.numpy())), x) == refused


def test_the_golden_is_the_op_in_a_c_library(x):
    library = ctypes.CDLL(None)

    def kernel(x):
        out = torch.empty_like(x)
        library.memcpy(ctypes.c_void_p(out.data_ptr()), ctypes.c_void_p(x.data_ptr()), x.nbytes)
        return out

    def reference(x):
        out = torch.zeros_like(x)
        library.memcpy(ctypes.c_void_p(out.data_ptr()), ctypes.c_void_p(x.data_ptr()), x.nbytes)
        return out

    assert codes(kernel, reference, x) == ("error", ["golden-is-op"])


def test_a_kernel_that_does_nothing(x):
    def step(gradient, weight):
        weight.add_(gradient, alpha=-1e-4)

    refused = "error", ["no-change"]
    assert codes(lambda gradient, weight: None, step, x.bfloat16(), (x.abs() + 1).bfloat16()) == refused
    assert codes(lambda x, out: None, lambda x, out: (out.copy_(x + x), None)[1], x, x * 2) == refused


def test_a_plan_varies_a_weight_of_ones(x):
    assert status(lambda x, w: x + 0, lambda x, w: x * w, x, torch.ones(64), case={"plan": "stress"}) == "fail"


def test_autocast_decides_the_dtype(x):
    def reference(x, w):
        with torch.autocast("cpu", torch.bfloat16):
            return x @ w

    w = torch.randn(64, 16)
    assert status(lambda x, w: x.bfloat16() @ w.bfloat16(), reference, x, w) == "pass"
    assert status(lambda x, w: x.bfloat16() @ w.bfloat16() * 1.03, reference, x, w) == "fail"
    with torch.autocast("cpu", torch.bfloat16):
        assert status(torch.mm, lambda x, w: x @ w, x, w) == "pass"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_a_backward_pass_that_casts(x, dtype):
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(context, x, w):
            context.save_for_backward(x, w)
            return (x.float() @ w.float()).to(x.dtype)

        @staticmethod
        def backward(context, upstream):
            x, w = context.saved_tensors
            return upstream.float() @ w.float().T, x.float().T @ upstream.float()

    x, w = x.to(dtype).requires_grad_(), torch.randn(64, 8, dtype=dtype, requires_grad=True)
    assert status(torch.mm, Product.apply, x, w) == "pass"
    assert status(lambda x, w: x @ w.detach(), Product.apply, x, w) == "fail"


def test_a_reference_under_vmap(x):
    assert status(lambda x: x.square().sum(-1), torch.vmap(lambda row: row @ row), x) == "pass"


TABLES = {}


@functools.lru_cache
def memoised(size):
    return torch.arange(size).float().cos()


def in_a_global(size):
    if size not in TABLES:
        table = torch.zeros(size)
        table[::2] = torch.arange(size // 2).cos()
        TABLES[size] = table
    return TABLES[size]


@pytest.mark.parametrize("table", [memoised, in_a_global])
def test_a_cache_is_filled_as_it_is_written(x, table):
    assert status(lambda x: x @ table(64), lambda x: (x * table(64)).sum(-1), x) == "pass"
    assert table(64).dtype == torch.float32


def test_a_parametrised_module(x):
    module = nn.utils.parametrizations.weight_norm(nn.Linear(64, 8))
    assert status(lambda x: x @ module.weight.T + module.bias, module, x) == "pass"


def seeded():
    return torch.Generator().manual_seed(3)


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        (lambda x: x.clamp(-65504, 65504), lambda x: x.nan_to_num()),
        (lambda x: x.abs() > 655, lambda x: (x * 100).isinf()),
        (lambda x: x.tanh(), lambda x: x.float().tanh().type(x.type())),
        (lambda x: x.tanh() * 2, lambda x: x.tanh() * x.element_size()),
        (lambda x: torch.rand(6, generator=seeded()) * x, lambda x: x * torch.rand(6, generator=seeded())),
    ],
)
def test_calls_that_depend_on_the_dtype(kernel, reference):
    assert status(kernel, reference, torch.tensor([1, math.inf, 2, -0.3, 1000, 0.1]).half()) == "pass"


def test_a_gradient_of_zeros_with_no_memory(x):
    assert status(lambda x: x.sign(), lambda x: x.sgn(), x.requires_grad_()) == "pass"


@pytest.mark.parametrize(("layout", "ending"), [("ND", "pass"), ("NZ", "fail")])
def test_a_result_that_is_text(x, layout, ending):
    assert status(lambda x: {"y": x * 2, "layout": layout}, lambda x: {"y": x + x, "layout": "ND"}, x) == ending


def test_a_write_past_a_tensor_that_was_resized(x):
    def kernel(x):
        out = torch.empty(0).resize_(x.shape).copy_(x)
        ctypes.memset(out.data_ptr() + out.nbytes, 1, 4)
        return out

    assert "past the end" in runner.check_op(kernel, lambda x: x * 1, x).message
