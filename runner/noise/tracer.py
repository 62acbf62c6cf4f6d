"""Watches a golden's aten calls, and gives each result its variance. Autograd runs above it, so gradients do too."""

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from torch.nn.attention import SDPBackend, sdpa_kernel

from runner.dtypes import DType
from runner.noise import pointwise
from runner.noise.arithmetic import Arithmetic, Tensor, Variance, is_whole, square, total
from runner.noise.call import Call, Rule, is_inexact, tensors_in
from runner.noise.decompositions import DECOMPOSITIONS, JUMPING, aten
from runner.noise.rules import BESIDE_STEPS, MOVING, RULES
from runner.noise.sampling import sampled
from runner.noise.shadow import Facts, Shadow
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import (
    DispatchMode,
    decomposition_of,
    operator_name,
    running_autograd_node,
    schema_of,
    unwatched,
)

_LOOKED_BACK_AT = frozenset({"add", "sub", "mul", "pow", "erf", "erfc", "tanh", "mm", "bmm"})
_WHOLE_TENSORS = frozenset({"numpy", "__array__", "tolist", "data_ptr", "__dlpack__"})
_NUMBERS = frozenset({"item", "__float__", "__complex__"})
_MOST_NUMBERS = 8  # exact ones that may be taken out of tensors, as settings; more are the terms of a loop in Python


@functools.cache
def _about(function: Any) -> tuple[str, bool, bool]:
    """An operator's name, whether it gives a view of its operand, and whether it overwrites that."""
    name = operator_name(function).removeprefix("aten::")
    is_view = function.is_view or torch.Tag.inplace_view in function.tags or name in ("_unsafe_view", "unsafe_split")
    in_place = name.endswith("_") and not name.endswith("__") and schema_of(function).is_mutable
    return name, is_view or name in ("_local_scalar_dense", "resize_", "set_"), in_place


@functools.cache
def _decompositions(function: Any, has_rule: bool) -> list[Callable[..., Any]]:
    """In the order to try them. A composite call is seen whole only inside another's decomposition."""
    ours = DECOMPOSITIONS.get(_about(function)[0])
    return [
        steps for steps in (ours, None if has_rule else decomposition_of(function, only_composite=bool(ours))) if steps
    ]


def _for_each(function: Any, *args: Any, **kwargs: Any) -> list[Tensor]:
    columns = [arg if isinstance(arg, list | tuple) else [arg] * len(args[0]) for arg in args]
    if function in (aten.addcmul, aten.addcdiv) and len(columns) == 4:
        return [function(*row, value=value) for *row, value in zip(*columns, strict=True)]
    return [function(*row, **kwargs) for row in zip(*columns, strict=True)]


def _is_same(a: Tensor, b: Tensor) -> bool:
    return a.dtype == b.dtype and a.device == b.device and torch.equal(a, b)


def _is_extreme(t: Tensor) -> bool:
    """Whether float32 may not hold the variances of these values. A mask's large negative ones need none."""
    if not t.is_floating_point() or not t.numel():
        return t.is_complex()
    high = float(t.amax())
    return not high < 1e15 or (high < 1e-9 and 0 < max(high, -float(t.amin())) < 1e-9)


class Tracer(DispatchMode):
    """One run of a golden under one arithmetic. With `explains`, it also finds the call at which noise grew most."""

    def __init__(self, arithmetic: Arithmetic, explains: bool = False) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.arithmetic, self.explains = arithmetic, explains
        self.shadow = Shadow()
        self.place = ""  # the golden's step that is running, in words
        self.calls = self.products = 0
        self.in_doubt = False  # rounding could change an index, a mask or another whole number
        self.left_float32 = False  # the trace runs in float32, and has met something that needs float64
        self._only_integers = True  # so far, even if the golden holds them in floats
        self._inside = ""  # the call that is being decomposed
        self._left_torch = ""  # how values have left torch, once they have
        self._numbers_left = 0
        self._exact_ones_left: deque[Tensor] = deque(maxlen=_MOST_NUMBERS)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with sdpa_kernel(SDPBackend.MATH), _Exits(self), self:
            yield

    def add_input(self, t: Tensor, dtype: DType, untraced: str = "") -> None:
        """`dtype` is the format in which the kernel gets it."""
        facts, held_in = self.shadow.facts(t), self.arithmetic.stored or self.arithmetic.working
        facts.exact = not dtype.inexact or (dtype.real.mantissa <= held_in.mantissa)
        facts.from_data = dtype.inexact or dtype.bits < 32
        facts.untraced = untraced
        self._only_integers &= not dtype.inexact

    def store(self, t: Tensor, dtype: DType) -> None:
        """Notes that the kernel keeps these values in a narrower format."""
        with unwatched():
            if is_inexact(t):
                rounding = self.arithmetic.rounding_of(t.detach(), dtype)
                self.shadow.set_variance(t, total(self.shadow.variance(t), rounding))

    def facts(self, t: Tensor) -> Facts:
        """A tensor that turns up from nowhere after values have left torch may have been made from them.

        One with the very values of an input that left, as an input `as: numpy` does, is that input.
        """
        is_new = not self.shadow.knows(t)
        facts = self.shadow.facts(t)
        if is_new and is_inexact(t) and self._left_torch:
            with unwatched():
                facts.exact = any(_is_same(t, left) for left in self._exact_ones_left)
            facts.untraced = "" if facts.exact else self._left_torch
        return facts

    def note_exit(self, t: Tensor, how: str) -> None:
        """Values leave torch by the method `how`."""
        facts = self.facts(t)
        if not is_inexact(t) and facts.variance is None:
            return
        if how in _NUMBERS:
            self._numbers_left += 1 if facts.exact or not facts.from_data else _MOST_NUMBERS + 1
            if self._numbers_left <= _MOST_NUMBERS:
                return
        self._left_torch = self._left_torch or f"values leave torch by {how.strip('_')}() in {self.place}"
        if how in _NUMBERS:
            return
        if facts.exact:
            with unwatched():
                self._exact_ones_left.append(t.detach().clone())
        else:  # it may be written from outside too
            facts.untraced = self._left_torch

    def outside(self, name: str, function: Callable[..., Any], rule: Rule, *args: Any, **kwargs: Any) -> Any:
        """Calls one of our own functions that work in NumPy, and gives its result a variance by `rule`."""
        with unwatched():
            result = function(*args, **kwargs)
            if isinstance(result, Tensor) and isinstance(args[0], Tensor):
                with torch.no_grad():
                    self._apply(rule, Call(name, function, args, kwargs, result, self.arithmetic, self.shadow))
        return result

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, is_view, in_place = _about(func)
        if is_view:
            return self._view(name, func, args, kwargs)
        if name == "copy_":
            return self._overwrite(args[0], args[1])
        if func.namespace == "prims":
            with self:
                return func.impl_aten(*args, **kwargs)
        if in_place and name.startswith("_foreach_") and hasattr(aten, name[:-1]):
            with self:
                results = getattr(aten, name[:-1])(*args, **kwargs)
            for target, result in zip(args[0], results, strict=True):
                self._overwrite(target, result)
            return None
        if name.startswith("_foreach_") and hasattr(aten, one := name.removeprefix("_foreach_")):
            by_item = functools.partial(_for_each, getattr(aten, one))
            if (result := self._decomposed(one, by_item, args, kwargs)) is not NotImplemented:
                return result
        if "out" in kwargs or (in_place and hasattr(aten, name[:-1])):
            target = kwargs.get("out", args[0] if args else None)
            with self:
                pure = getattr(aten, name.removesuffix("_"))
                result = pure(*args, **{key: value for key, value in kwargs.items() if key != "out"})
            return self._overwrite(target.resize_(result.shape) if target.shape != result.shape else target, result)

        if not self._inside and running_autograd_node() and args and is_inexact(args[0]):
            self.facts(args[0]).from_data = True  # as a gradient is, even one that starts from constants
        rule = RULES.get(name) or (pointwise.library if torch.Tag.pointwise in func.tags else None)
        beside = BESIDE_STEPS.get(name)
        more = beside and beside(Call(name, func, args, kwargs, None, self.arithmetic, self.shadow))
        for steps in _decompositions(func, has_rule=rule is not None):
            if (result := self._decomposed(name, steps, args, kwargs)) is not NotImplemented:
                break
        else:
            result = func(*args, **kwargs)
            if next(tensors_in(result), None) is not None:
                self._apply(rule, Call(name, func, args, kwargs, result, self.arithmetic, self.shadow, self._is_inside))
        if isinstance(more, Tensor):
            self.shadow.set_variance(result, total(self.shadow.variance(result), more))
        return result

    @property
    def _is_inside(self) -> bool:
        return bool(self._inside) and self._inside not in JUMPING

    def _view(self, name: str, func: Any, args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        facts = self.facts(args[0])
        if name == "lift_fresh":  # a constant
            facts.from_data = False
        elif name == "view" and result.dtype != args[0].dtype and facts.variance is not None:
            facts.variance, facts.untraced = None, f"the bits of rounded values are read in {self.place}"
        return result

    def _decomposed(self, name: str, steps: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        outer, self._inside = self._inside, self._inside or name
        try:
            with self:
                return steps(*args, **kwargs)
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, TypeError, ValueError, AssertionError, IndexError):  # torch's do not cover every call
            return NotImplemented
        finally:
            self._inside = outer

    def _overwrite(self, target: Tensor, source: Any) -> Tensor:
        if not isinstance(source, Tensor):
            source = torch.as_tensor(source, device=target.device)
        if source.dtype != target.dtype:
            with self:
                source = aten._to_copy(source, dtype=target.dtype)
        facts, other = self.facts(target), self.facts(source)
        variance = self.shadow.variance(source)
        self.shadow.set_variance(target, None if variance is None else variance.expand(target.shape))
        facts.exact &= other.exact
        facts.from_data |= other.from_data
        facts.untraced = facts.untraced or other.untraced
        facts.no_rule |= other.no_rule
        facts.cause, facts.origin, facts.additions = max(facts.cause, other.cause), None, 0
        return target.copy_(source)

    def _apply(self, rule: Rule | None, call: Call) -> None:
        self.calls += 1
        self.products += call.name in ("mm", "bmm", "convolution")
        before = [self.facts(t) for t in call.operands]
        results = list(tensors_in(call.result))
        no_rule = frozenset[str]().union(*(facts.no_rule for facts in before))
        variances: Any = None
        if any(map(is_inexact, (*call.operands, *results))) or any(facts.variance is not None for facts in before):
            if torch.get_default_dtype() is torch.float32:
                self.left_float32 |= any(map(_is_extreme, results))
            elif any(t.dtype in (torch.float32, torch.complex64) for t in results):
                call.arithmetic = replace(call.arithmetic, golden_rounds=True)
            try:
                variances = (rule or sampled)(call)
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, TypeError, IndexError):  # a form of the call that its rule does not know
                rule, variances = None, sampled(call)
            if rule is None:
                self.left_float32 |= torch.get_default_dtype() is torch.float32
                no_rule |= {call.name if "::" in call.name else f"aten::{call.name}"}
        self._only_integers = self._only_integers and all(map(is_whole, filter(is_inexact, results)))
        if self._only_integers and not any(map(is_inexact, results)):  # integer arithmetic is exact
            variances = None
        variances = variances if isinstance(variances, tuple) else (variances,)
        untraced = next((facts.untraced for facts in before if facts.untraced), "")
        if self._numbers_left > _MOST_NUMBERS and any(isinstance(value, float | complex) for value in call.args):
            untraced = untraced or self._left_torch
        is_like = call.name.endswith("_like") or call.name.startswith("new_")
        for position, t in enumerate(results):
            facts = self.shadow.facts(t)
            self.shadow.set_variance(t, variances[position] if position < len(variances) else None)
            if not is_inexact(t) and facts.variance is not None:
                self.in_doubt |= bool(facts.variance.any())
            facts.exact = call.name in MOVING and all(one.exact for one in before) and "value" not in call.named
            facts.from_data = not (is_like or call.name == "isnan") and any(one.from_data for one in before)
            facts.untraced, facts.no_rule = ("", frozenset()) if is_like else (untraced, no_rule)
            if self.explains:
                facts.cause = max(self._growth(call, t), *(one.cause for one in before), (0.0, ""))
        if call.name in _LOOKED_BACK_AT:
            made = self.shadow.facts(call.out)
            made.origin, made.earlier = (call.name, call.args), next((one.origin for one in before if one.origin), None)
            for facts in before:  # or else each value of a loop would keep all the earlier ones alive
                facts.origin = facts.earlier = None

    def _growth(self, call: Call, t: Tensor) -> tuple[float, str]:
        """How many times larger the relative noise is after the call than before it."""
        least = (self.arithmetic.stored or self.arithmetic.working).eps
        before = max((self._relative_noise(operand) for operand in call.operands), default=0)
        return self._relative_noise(t) / max(before, least), f"{self._inside or call.name} in {self.place}"

    def _relative_noise(self, t: Tensor) -> float:
        variance: Variance = self.shadow.variance(t)
        if variance is None or not t.numel():
            return 0.0
        return float((variance / square(t)).nan_to_num(0, 1e30).sqrt().clamp_max(1e3).median())


class _Exits(torch.overrides.TorchFunctionMode):
    """Tells the tracer when values leave torch, which the dispatcher never sees."""

    def __init__(self, tracer: Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if (name in _WHOLE_TENSORS or name in _NUMBERS) and isinstance(args[0], Tensor):
            self.tracer.note_exit(args[0], name)
            with unwatched():
                return func(*args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))
