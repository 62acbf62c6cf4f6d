"""This module makes mutants of a golden: mistakes inside a formula, which only some data brings out.

A mutant changes every call of one torch function in one way.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from runner.dtypes import FP16, DType
from runner.tensors.torch_bridge import torch

Tensor = torch.Tensor
Call = Callable[..., Any]
Mutation = Callable[[Call, tuple[Any, ...], dict[str, Any]], Any]  # A mutation makes the call, but wrongly.

_EPSILON = 1e-3  # A constant below this is taken to be an epsilon.
_SUMS = "sum|mean|var|std|norm|vector_norm|cumsum|logsumexp|matmul|mm|bmm|addmm|linear|einsum|conv[123]d"
_ROWS = "softmax|log_softmax|cross_entropy|amax|argmax|topk|\\w+_norm|normalize|scaled_dot_product_attention"
_EXPONENTIALS = "exp|tanh|sigmoid|silu|gelu|softplus|logsigmoid|softmax|log_softmax|logsumexp|cross_entropy"
_OTHER_COMPARISON = {"ge": torch.gt, "gt": torch.ge, "le": torch.lt, "lt": torch.le}


class Mutating(torch.overrides.TorchFunctionMode):
    """This mode makes the mutant of the given name. With no name, it changes nothing and lists the mutants."""

    def __init__(self, dtype: DType, name: str = "") -> None:
        super().__init__()
        self.dtype, self.name = dtype, name
        self.names: dict[str, None] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        function = getattr(func, "__name__", "").strip("_").removeprefix("linalg_")
        mutations = dict(_mutations(function, args, kwargs or {}, self.dtype))
        self.names |= dict.fromkeys(mutations)
        if self.name in mutations:
            return mutations[self.name](func, args, kwargs or {})
        return func(*args, **(kwargs or {}))


def _with(place: int | str, change: Callable[[Any], Any]) -> Mutation:
    def mutation(func: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if isinstance(place, str):
            return func(*args, **kwargs | {place: change(kwargs[place])})
        return func(*args[:place], change(args[place]), *args[place + 1 :], **kwargs)

    return mutation


def _where(wrong: Callable[[Tensor], Tensor], value: float) -> Mutation:
    """Sets the result to `value` wherever a test of the first argument holds.

    If their shapes differ, one element for which it holds sets the whole result.
    """

    def mutation(func: Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result, mask = func(*args, **kwargs), wrong(args[0])
        return result.masked_fill(mask if mask.shape == result.shape else mask.any(), value)

    return mutation


def _mutations(
    name: str, args: tuple[Any, ...], kwargs: dict[str, Any], dtype: DType
) -> Iterator[tuple[str, Mutation]]:
    """Yields each mutation that applies to one call, after its description."""
    arguments: dict[Any, Any] = dict(enumerate(args)) | kwargs
    for place, value in arguments.items():
        if type(value) is float and 0 < abs(value) < _EPSILON:
            yield f"an epsilon: {value:g} in `{name}` is left out", _with(place, lambda _: 0.0)
            yield f"an epsilon: {value:g} in `{name}` is ten times as large", _with(place, lambda number: 10 * number)
        elif type(value) is float and abs(value) < torch.inf and value:
            yield f"a constant: each in `{name}` is 1 % off", _with(place, lambda number: 1.01 * number)
    if name in _OTHER_COMPARISON:
        yield f"a mask: `{name}` errs where its sides are equal", lambda _, args, __: _OTHER_COMPARISON[name](*args)
    if name in ("where", "masked_fill") and len(args) == 3:
        place = 0 if getattr(args[0], "dtype", None) is torch.bool else 1
        if args[place].ndim:
            yield f"a mask: that of `{name}` is one place late", _with(place, _late)
            yield f"a mask: `{name}` multiplies by it", lambda func, args, _: func(*args) + 0 * _finite_sum(args)
    if name == "masked_fill" and args[2:] == (-torch.inf,):
        yield "a mask: -10000 stands for -inf", _with(2, lambda _: -1e4)
    first = next((place for place, argument in enumerate(args) if torch.is_tensor(argument)), None)
    if first is None or not args[first].is_floating_point() or not args[first].ndim:
        return
    if re.fullmatch(f"{_SUMS}|{_ROWS}", name):
        yield f"a tail: `{name}` reads the last element of each row as 0", _with(first, _without_last)
        if dtype is FP16:
            yield f"a function: `{name}` flushes subnormals", _with(first, lambda x: x * (x.abs() >= dtype.tiny))
    if re.fullmatch(_EXPONENTIALS, name):
        yield f"a function: `{name}` overflows above 88", _where(lambda x: x > 88, torch.nan)
        yield f"a function: `{name}` stops at -20", _with(first, lambda x: x.clamp(min=-20))
    if re.fullmatch("amax|amin|relu|clamp|maximum|minimum|softmax|tanh", name):
        yield f"a function: `{name}` loses a NaN", _with(first, lambda x: x.masked_fill(x.isnan(), 0))
    if re.fullmatch("amax|softmax|log_softmax|logsumexp", name):
        yield f"a tail: a padding of 0 outweighs the rows of `{name}`", _where(lambda x: _all_below(x, -90), 0)
    if dtype is FP16 and re.fullmatch("square|pow|var|std|norm|vector_norm|\\w+_norm|normalize", name):
        yield f"a function: `{name}` squares in {dtype}", _where(lambda x: x * x > dtype.largest, torch.inf)
    if re.fullmatch("var|std|(layer|group|batch|instance)_norm", name):
        yield f"a function: `{name}` cancels at a large mean", _where(lambda x: x.mean().abs() > 30 * x.std(), 0)
    if name == "round":
        yield "a function: `round` takes halves away from 0", _with(first, lambda x: x * (1 + 2**-40))
    if name == "gelu":
        other = {"approximate": "none" if kwargs.get("approximate") == "tanh" else "tanh"}
        yield "a function: `gelu` has its other form", lambda func, args, _: func(*args, **other)
    if name in ("div", "truediv") and torch.is_tensor(args[-1]) and first == 0:
        yield "a function: a divisor has 1e-12 added", _with(len(args) - 1, lambda x: x + 1e-12)


def _late(mask: Tensor) -> Tensor:
    return torch.cat([mask[..., :1], mask[..., :-1]], -1)


def _without_last(x: Tensor) -> Tensor:
    return torch.cat([x[..., :-1], torch.zeros_like(x[..., -1:])], -1)


def _all_below(x: Tensor, bound: float) -> Tensor:
    return (x < bound).all(-1, keepdim=True).expand_as(x)


def _finite_sum(args: tuple[Any, ...]) -> Any:
    """Sums the float tensors without their Infs, so only a NaN that the mask should have hidden comes through."""
    floats = [argument for argument in args if torch.is_tensor(argument) and argument.is_floating_point()]
    return sum(tensor.nan_to_num(torch.nan, 0, 0) for tensor in floats)
