"""Gives each value of a golden its variance, by the rule for each call. Errors are taken to be independent.

A variance is the expected square of an element's rounding error in a sound kernel. The tracer keeps it in the `Shadow`,
with the other facts that rules read. A value is untraced if its variance cannot be known, as when it has been through
NumPy.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from runner.dtypes import DType
from runner.errors import describe
from runner.noise import algebra, products, sums
from runner.noise.arithmetic import Arithmetic, Tensor, Variance, is_whole, square, total
from runner.noise.call import AtenCall, Rule, is_inexact
from runner.noise.decomposing import NUMBERS, Decomposing
from runner.noise.decompositions import JUMPING
from runner.noise.hardware import UNDEFINED, of_flushing
from runner.noise.rules import BESIDE_STEPS, MOVING, ROUNDING_NOTHING, exact
from runner.noise.sampling import sampled
from runner.noise.shadow import Facts, Shadow
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import Overload, running_autograd_node, unwatched

_LOOKED_BACK_AT = frozenset({"add", "sub", "mul", "pow", "erf", "erfc", "tanh", "mm", "bmm"})
SCAN = 16  # This many additions, each of which takes the last one's result, count as a scan.
_LONG_SCAN = 64  # A hasty tracer gives up on a scan after this many calls.
_MOST_NUMBERS = 8  # This many exact numbers may leave tensors as settings. More are the terms of a loop in Python.


def _is_same(a: Tensor, b: Tensor) -> bool:
    return a.dtype == b.dtype and a.device == b.device and torch.equal(a, b)


def _is_extreme(t: Tensor) -> bool:
    """Returns whether float32 may not hold the variances of these values. A mask's large negative ones need none."""
    if not t.is_floating_point() or not t.numel():
        return t.is_complex()
    high = float(t.amax())
    return not high < 1e15 or (high < 1e-9 and 0 < max(high, -float(t.amin())) < 1e-9)


def _may_be_off(call: AtenCall, before: list[Facts]) -> bool:
    """Returns False for a call that has only whole numbers, none of which is in doubt."""
    return any(map(is_inexact, call.results + call.operands)) or any(facts.variance is not None for facts in before)


def _chain_of(call: AtenCall, rule: Rule | None, longest: float) -> float:
    """Counts the additions in a row behind a result, from the longest such chain behind an operand.

    A function of a sum, such as exp, ends the chain, since its small values are not small by cancelling.
    """
    if rule is algebra.add or call.name == "cumsum":
        return longest + (call.out.shape[call.args[1]] if call.name == "cumsum" and call.out.dim() else 1)
    return longest if call.name in MOVING or rule in (algebra.multiply, sums.summed, products.matrix_product) else 0


class Tracer(Decomposing):
    """Traces one run of a golden under one arithmetic. With `explains`, it also finds where noise grew most.

    A `hasty` tracer gives up the variances once it is well into a scan, and from then on keeps only the other facts.
    """

    def __init__(self, arithmetic: Arithmetic, explains: bool = False, hasty: bool = False) -> None:
        super().__init__(arithmetic)
        self.explains, self._hasty, self.gave_up = explains, hasty, False
        self.shadow = Shadow()
        self.calls = self.products = self.elements = 0
        self.names: set[str] = set()  # These are the names of the golden's calls.
        self.in_doubt = False  # Rounding could change an index, a mask or another whole number.
        self.left_float32 = False  # The trace runs in float32, and has met something that needs float64.
        self.broken = ""  # This says how a rule has raised, which is a bug that a golden's own handlers could hide.
        self._only_integers = True  # All values so far are integers, even if the golden holds them in floats.
        self._left_torch = ""  # This says how values have left torch, once they have.
        self._numbers_left = 0
        self._exact_ones_left: deque[Tensor] = deque(maxlen=_MOST_NUMBERS)

    def add_input(self, t: Tensor, dtype: DType, untraced: str = "") -> None:
        facts, held_in = self.shadow.facts(t), self.arithmetic.stored or self.arithmetic.working
        facts.exact = not dtype.inexact or (dtype.real.mantissa <= held_in.mantissa)
        facts.from_data = dtype.inexact or dtype.bits < 32
        facts.untraced = untraced
        self._only_integers &= not dtype.inexact

    def store(self, t: Tensor, dtype: DType) -> None:
        with unwatched():
            if is_inexact(t):
                rounding = self.arithmetic.rounding_of(t.detach(), dtype)
                self.shadow.set_variance(t, total(self.shadow.variance(t), rounding))

    def facts(self, t: Tensor) -> Facts:
        """Returns a tensor's facts. One that turns up after values have left torch may have been made from them.

        One with the very values of an input that left, as an input `as: numpy` does, is that input.
        """
        is_new = self._left_torch and not self.shadow.knows(t)
        facts = self.shadow.facts(t)
        if is_new and is_inexact(t):
            with unwatched():
                facts.exact = any(_is_same(t, left) for left in self._exact_ones_left)
            facts.untraced = "" if facts.exact else self._left_torch
        return facts

    def note_exit(self, t: Tensor, how: str) -> None:
        facts = self.facts(t)
        if not is_inexact(t) and facts.variance is None and not self.gave_up:
            return
        if how in NUMBERS:
            self._numbers_left += 1 if facts.exact or not facts.from_data else _MOST_NUMBERS + 1
            if self._numbers_left <= _MOST_NUMBERS:
                return
        self._left_torch = self._left_torch or f"values leave torch by {how.strip('_')}() in {self.place}"
        if how in NUMBERS:
            return
        if facts.exact:
            with unwatched():
                self._exact_ones_left.append(t.detach().clone())
        else:  # It may be written from outside too.
            facts.untraced = self._left_torch

    def outside(self, name: str, function: Callable[..., Any], rule: Rule, *args: Any, **kwargs: Any) -> Any:
        """Calls one of our own functions that work in NumPy, and gives its result a variance by `rule`."""
        with unwatched():
            result = function(*args, **kwargs)
            if isinstance(result, Tensor) and isinstance(args[0], Tensor):
                with torch.no_grad():
                    self._apply(rule, AtenCall(name, function, args, kwargs, result, self.arithmetic, self.shadow))
        return result

    def call(self, name: str, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self.inside and running_autograd_node() and args and is_inexact(args[0]):
            self.facts(args[0]).from_data = True  # A gradient is data, even if it starts from constants.
        self.names.add(name)
        beside = None if self.gave_up else BESIDE_STEPS.get(name)
        more = beside and beside(AtenCall(name, func, args, kwargs, None, self.arithmetic, self.shadow))
        result = super().call(name, func, args, kwargs)
        if isinstance(more, Tensor):
            self.shadow.set_variance(result, total(self.shadow.variance(result), more))
        return result

    def computed(
        self, name: str, rule: Rule | None, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
    ) -> None:
        inside = bool(self.inside) and self.inside not in JUMPING
        self._apply(rule, AtenCall(name, func, args, kwargs, result, self.arithmetic, self.shadow, inside))

    def added_across_ranks(self, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Tensor) -> None:
        """Traces an addition that may run in the dtype that travels between ranks.

        Three terms or more may be added in any order, so each may be part of a running sum that is rounded.
        """
        assert self.owners and self.arithmetic.travels
        narrow = replace(self.arithmetic, stored=self.arithmetic.travels)
        self._apply(algebra.add, AtenCall("add", func, args, kwargs, result, narrow, self.shadow))
        if any(map(self.owners.has_several, args[:2])):
            largest = torch.maximum(torch.hypot(*map(torch.abs, args[:2])), result.abs()).detach()
            rounding = narrow.rounding(largest, narrow.stored)
            self.shadow.set_variance(result, total(self.shadow.variance(result), rounding))
        elif not self.arithmetic.stored:
            self.store(result, self.arithmetic.travels)

    def view(self, name: str, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        facts = self.facts(args[0])
        if name == "lift_fresh":  # This call makes a constant.
            facts.from_data = False
        elif name == "view" and result.dtype != args[0].dtype and (facts.variance is not None or self.gave_up):
            facts.variance, facts.untraced = None, f"the bits of rounded values are read in {self.place}"
        return result

    def copy(self, target: Tensor, source: Tensor) -> Tensor:
        facts, other = self.facts(target), self.facts(source)
        variance = self.shadow.variance(source)
        self.shadow.set_variance(target, None if variance is None else variance.expand(target.shape))
        facts.exact &= other.exact
        facts.from_data |= other.from_data
        facts.untraced = facts.untraced or other.untraced
        facts.no_rule |= other.no_rule
        facts.cause, facts.origin, facts.additions = max(facts.cause, other.cause), None, 0
        facts.steps, facts.chain = max(facts.steps, other.steps), max(facts.chain, other.chain)
        self.shadow.set_terms(target, self.shadow.terms(source))
        return target.copy_(source)

    def _apply(self, rule: Rule | None, call: AtenCall) -> None:
        self.calls += 1
        self.elements += call.out.numel()
        self.products += call.name in ("mm", "bmm", "convolution")
        before = [self.facts(t) for t in call.operands]
        rule = rule or (None if _may_be_off(call, before) else exact)
        variances: tuple[Variance, ...] = ()
        if not self.gave_up:
            rule, variances = self._variances(rule, call, before)
        behind = self._behind(rule, call, before)
        for position, t in enumerate(call.results):
            facts = self.shadow.facts(t)
            if variances:
                self.shadow.set_variance(t, variances[position] if position < len(variances) else None)
            if facts.variance is not None and not is_inexact(t):
                self.in_doubt |= bool(facts.variance.any())
            facts.exact, facts.from_data, facts.chain = behind.exact, behind.from_data, behind.chain
            facts.untraced, facts.no_rule = behind.untraced, behind.no_rule
            facts.steps = behind.steps if facts.from_data and is_inexact(t) else 0
            if self.explains:
                facts.cause = max(self._growth(call, t), *(source.cause for source in before), (0.0, ""))
        self.gave_up |= self._hasty and behind.chain >= SCAN and self.calls > _LONG_SCAN
        if self.gave_up:
            return
        if call.name in ("clone", "neg", "_to_copy"):
            self.shadow.set_terms(call.out, self.shadow.terms(call.args[0]))
        if call.name in _LOOKED_BACK_AT:
            made = self.shadow.facts(call.out)
            made.origin, made.earlier = (
                (call.name, call.args),
                next((source.origin for source in before if source.origin), None),
            )
            for facts in before:  # Otherwise each value of a loop would keep all the earlier ones alive.
                facts.origin = facts.earlier = None

    def _variances(
        self, rule: Rule | None, call: AtenCall, before: list[Facts]
    ) -> tuple[Rule | None, tuple[Variance, ...]]:
        """Returns the rule, or None if the call had to be sampled, and the variances of the call's results."""
        results, in_float32 = call.results, torch.get_default_dtype() is torch.float32
        variances: Any = None
        if _may_be_off(call, before):
            if in_float32:
                self.left_float32 |= any(map(_is_extreme, results))
            elif any(t.dtype in (torch.float32, torch.complex64) for t in results):
                call.arithmetic = replace(call.arithmetic, golden_rounds=True)
            try:
                variances = (rule or sampled)(call)
            except NotImplementedError:  # The rule does not cover this form of the call.
                rule, variances = None, sampled(call)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:
                self.broken = self.broken or f"the rule for {call.name} raised {describe(error)}"
                raise
            self.left_float32 |= in_float32 and rule is None
        self._only_integers = self._only_integers and all(map(is_whole, filter(is_inexact, results)))
        if self._only_integers and not any(map(is_inexact, results)):  # Integer arithmetic is exact.
            variances = None
        variances = variances if isinstance(variances, tuple) else (variances,)
        if self.arithmetic.chip.flushes and call.name not in ROUNDING_NOTHING and isinstance(call.result, Tensor):
            if (lost := of_flushing(call)) is not None and bool((lost >= UNDEFINED).any()):
                self.left_float32 |= in_float32
            variances = (total(variances[0], lost),)
        return rule, variances

    def _behind(self, rule: Rule | None, call: AtenCall, before: list[Facts]) -> Facts:
        """Returns the facts that a call's results take from its operands."""
        name = call.name
        behind = Facts(exact=name in MOVING and "value" not in call.named, from_data=False)
        for source in before:
            behind.exact &= source.exact
            behind.untraced = behind.untraced or source.untraced
            behind.no_rule |= source.no_rule
            behind.chain = max(behind.chain, source.chain)
            if source.from_data:
                behind.from_data, behind.steps = True, max(behind.steps, source.steps)
        behind.steps += name not in ROUNDING_NOTHING
        behind.chain = before[0].chain if rule is algebra.divide else _chain_of(call, rule, behind.chain)
        if rule is None:
            behind.no_rule |= {name if "::" in name else f"aten::{name}"}
        if self._numbers_left > _MOST_NUMBERS and any(isinstance(value, float | complex) for value in call.args):
            behind.untraced = behind.untraced or self._left_torch
        if name.endswith("_like") or name.startswith("new_"):
            behind.from_data, behind.untraced, behind.no_rule = False, "", frozenset()
        behind.from_data &= name != "isnan"
        return behind

    def _growth(self, call: AtenCall, t: Tensor) -> tuple[float, str]:
        """Returns how many times larger the relative noise is after the call than before it."""
        least = (self.arithmetic.stored or self.arithmetic.working).eps
        before = max((self._relative_noise(operand) for operand in call.operands), default=0)
        return self._relative_noise(t) / max(before, least), f"{self.inside or call.name} in {self.place}"

    def _relative_noise(self, t: Tensor) -> float:
        variance: Variance = self.shadow.variance(t)
        if variance is None or not t.numel():
            return 0.0
        return float((variance / square(t)).nan_to_num(0, 1e30).sqrt().clamp_max(1e3).median())
