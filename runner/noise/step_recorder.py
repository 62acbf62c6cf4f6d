"""Watches a golden as it runs, and writes each of its aten calls into a `Record` as one or more plain steps."""

import contextlib
import functools
import math
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from types import FrameType
from typing import Any, ClassVar

from runner.dtypes import BF16, DType, dtype_named
from runner.expr.evaluate import STEP_FILE
from runner.noise import algebra, pointwise, products, resizing, sums
from runner.noise.arithmetic import Arithmetic, Tensor
from runner.noise.call import Rule, as_held, by_name, is_inexact
from runner.noise.decomposing import Decomposing
from runner.noise.decompositions import DECOMPOSITIONS, SPELT_OUT, aten
from runner.noise.record import Label, Record, Slot, Step, Unrecordable
from runner.noise.rules import ROUNDING_NOTHING, exact
from runner.tensors.torch_bridge import tensors_in, torch
from runner.tensors.torch_private import (
    Overload,
    decomposition_of,
    next_autograd_number,
    running_autograd_node,
    sequence_number_of,
    unwatched,
)
from runner.tensors.trail import is_users

_SOFTMAXES = ("_softmax", "_safe_softmax")
_JUMPING = (pointwise.to_whole, pointwise.piecewise, pointwise.jumping, pointwise.remainder)
# Torch has no derivative of these, so the record takes that of its decompositions of them.
_WITHOUT_A_SLOPE = frozenset({"silu_backward", "mish_backward", "hardsigmoid_backward", "log_sigmoid_backward"})
_MULTIPLYING = (products.matrix_product, products.convolution, products.convolution_backward)
_ADDING = (sums.summed, sums.weighted, sums.bags, *_MULTIPLYING)


class StepRecorder(Decomposing):
    """Makes the record of one run. It raises Unrecordable once the steps hold more than `most` elements."""

    decompositions: ClassVar[Mapping[str, Callable[..., Any]]] = DECOMPOSITIONS | SPELT_OUT

    def __init__(self, arithmetic: Arithmetic, most: int) -> None:
        super().__init__(arithmetic)
        # This says why the record is of no use, since the golden's own handlers would swallow an error.
        self.refusal = ""
        self._room = most
        self._steps: list[Step] = []
        self._given: dict[int, Tensor] = {}
        self._slots: dict[int, int] = {}  # The key is a tensor's identity.
        self._alive: list[Tensor] = []  # The tensors are kept, so that no identity is used twice.
        self._from_data: set[int] = set()
        self._inputs: dict[int, DType] = {}
        self._products: set[int] = set()
        self._rounded: set[int] = set()  # These are the slots of values that are computed from data.
        self._has_jumps = False
        self._named = 0  # This many steps have their labels so far.
        self._call_site: Any = None
        self._ordinal = 0
        self._by_autograd_number: dict[int, int] = {}

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        try:
            with super().running():
                yield
        finally:  # A frame of the golden leads back here, and that cycle would keep every tensor of the record.
            self._call_site = None

    def record(self) -> Record:
        if self.refusal:
            raise Unrecordable(self.refusal)
        return Record(tuple(self._steps), self._given, self._inputs, self._has_jumps)

    def slot_of(self, t: Tensor, is_exact: bool = False) -> int:
        """Returns a tensor's slot.

        A kernel may round a tensor that no step makes, unless it gets it in a format that it works in.
        """
        if id(t) not in self._slots:
            self._given[self._new_slot(t)] = t.detach().clone()
            if t.dtype is torch.float64 and not is_exact:
                self._add("input", "rounds", aten.clone.default, (t,), {}, t)
        return self._slots[id(t)]

    def name_steps(self, name: str, value: Any = None) -> None:
        """Labels the latest steps with this name, or only those behind `value`.

        A step that has a line in a user's file keeps that as its label.
        """
        if not name:
            return
        is_inner, behind = False, {self._slots.get(id(value))}
        for index in reversed(range(self._named, len(self._steps))):
            step = self._steps[index]
            if value is not None and behind.isdisjoint(step.results) and step.kind != "write":
                continue
            behind.update(step.operands)
            if not step.label:
                self._steps[index] = replace(step, label=Label(name, True, is_inner=is_inner and step.kind != "terms"))
            is_inner |= step.kind in ("rounds", "adds")
        self._named = len(self._steps) if value is None else self._named

    def add_input(self, t: Tensor, dtype: DType, untraced: str = "") -> None:
        self.refusal = self.refusal or untraced
        self.slot_of(t, is_exact=True)
        if dtype.inexact or dtype.bits < 32:
            self._from_data.add(self.slot_of(t))
        if dtype.inexact and t.dtype is torch.float64:
            self._inputs[self.slot_of(t)] = dtype
        if dtype.inexact and dtype.real.mantissa > (self.arithmetic.stored or self.arithmetic.working).mantissa:
            self._add("input", "rounds", aten.clone.default, (t,), {}, t)

    def store(self, t: Tensor, dtype: DType) -> None:
        if is_inexact(t):
            self._add("store", "rounds", aten.clone.default, (t,), {}, t, held_in=dtype)

    def note_exit(self, t: Tensor, how: str) -> None:
        if is_inexact(t) and self._slots.get(id(t)) in self._from_data:
            self.refusal = self.refusal or f"values leave torch by {how.strip('_')}()"

    def outside(self, name: str, function: Callable[..., Any], rule: Rule, *args: Any, **kwargs: Any) -> Any:
        """Calls one of our own functions that work in NumPy, and records what it does to errors.

        A rounding to 16 bits or more passes errors on. Codes are constants, unless they are made from data.
        """
        with unwatched():
            result = function(*args, **kwargs)
            if not (isinstance(result, Tensor) and is_inexact(source := args[0])):
                return result
            dtype = dtype_named(args[1] if len(args) > 1 else kwargs.get("dtype", "int4"))
            if name == "round_to" and dtype.inexact and dtype.bits >= 16:
                shift = (result - source).detach().nan_to_num(0, 0, 0)
                self._add(name, "rounds", aten.add.Tensor, (source, shift), {}, result, held_in=dtype)
            elif self.slot_of(source) in self._from_data:
                self.refusal = self.refusal or f"{name} makes codes of computed values"
        return result

    def call(self, name: str, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes a call, and gives a softmax that will be differentiated one more step that rounds.

        A backward pass makes a softmax again from its logsumexp, whose rounding a whole row then shares.
        """
        result = super().call(name, func, args, kwargs)
        if name not in _SOFTMAXES or self.arithmetic.stored or not (args[0].requires_grad and result.numel()):
            return result
        with self:
            top = args[0].amax(args[1], True).nan_to_num(0, 0, 0)
            return result * (top * 1 - top).exp()

    def view(self, name: str, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = func(*args, **kwargs)
        if isinstance(result, Tensor) and result is args[0] and name != "lift_fresh":
            self._add(name, "write", func, args, kwargs, result)
        elif tensors_in(result):
            self._add(name, "view", aten.alias.default if name == "detach" else func, args, kwargs, result)
        return result

    def copy(self, target: Tensor, source: Tensor) -> Tensor:
        if self.slot_of(source) in self._from_data:  # Other views of the target must learn of this too.
            self._from_data.update(
                self._slots[id(t)] for t in self._alive if t.untyped_storage() is target.untyped_storage()
            )
        self._add("copy_", "write", aten.copy_.default, (target, source), {}, target)
        return target.copy_(source)

    def computed(
        self, name: str, rule: Rule | None, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
    ) -> None:
        out = tensors_in(result)[0]
        self._room -= out.numel()
        if not any(map(is_inexact, tensors_in((args, result)))):  # Whole numbers, such as positions, have no rounding.
            rule = exact
        if rule is None or out.is_complex() or self._room < 0:
            self.refusal = self.refusal or ("it is too large" if self._room < 0 else f"{name} has no plain steps")
            raise Unrecordable(self.refusal)
        if rule in _JUMPING or not (out.is_floating_point() or rule is exact or name in ("eq", "ne")):
            self._has_jumps |= any(self._slots.get(id(t)) in self._rounded for t in tensors_in(args))
        if name in resizing.NEAREST and resizing.sources_in_doubt(name, args):
            self.refusal = self.refusal or f"{name} may take either of two pixels for a whole row"
        numbers = [
            argument for argument in (*args, *kwargs.values()) if type(argument) is float and abs(argument) < 6e4
        ]
        holds_a_number = any(as_held(number, BF16) != number for number in numbers)
        if (name in ROUNDING_NOTHING and not holds_a_number) or not out.is_floating_point():
            self._add(name, "move", func, args, kwargs, result)
        elif rule not in _ADDING:
            function: Any = functools.partial(_with_a_slope, func) if name in _WITHOUT_A_SLOPE else func
            self._add(name, "rounds", function, args, kwargs, result)
        elif (terms := _terms_of(name, func, args, kwargs)) is None:
            count, of_products = _most_terms(name, rule, func, args, kwargs), rule in _MULTIPLYING
            self._add(name, "adds", func, args, kwargs, result, count=count, of_products=of_products)
        else:
            position, axes = terms
            marked = aten.alias.default(args[position])
            self._add(name, "terms", aten.alias.default, (args[position],), {}, marked, axes=axes)
            count = torch.Size(marked.shape[axis] for axis in axes).numel()
            of_products = name != "sum" or self._slots[id(args[0])] in self._products
            args = (*args[:position], marked, *args[position + 1 :])
            self._add(name, "adds", func, args, kwargs, result, count=count, of_products=of_products)

    def added_across_ranks(self, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Tensor) -> None:
        """Records an addition that may run in the dtype that travels.

        If any step may be stored, it needs nothing more.
        """
        assert self.owners
        travels = None if self.arithmetic.stored else self.arithmetic.travels
        for term in args[:2]:
            if travels and not self.owners.has_several(term):
                self.store(term, travels)
        self.computed("add", algebra.add, func, args, kwargs, result)
        if travels:
            self.store(result, travels)

    def _new_slot(self, t: Tensor) -> int:
        self._slots[id(t)] = len(self._alive)
        self._alive.append(t)
        return len(self._alive) - 1

    def _referring(self, value: Any) -> Any:
        """Returns an argument with a slot in place of each tensor."""
        if isinstance(value, Tensor):
            return Slot(self.slot_of(value))
        return [self._referring(item) for item in value] if isinstance(value, list | tuple) else value

    def _add(
        self,
        name: str,
        kind: str,
        func: Overload,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        result: Any,
        **more: Any,
    ) -> None:
        referring = self._referring
        with unwatched():
            step = Step(
                name, kind, func, tuple(map(referring, args)), {k: referring(v) for k, v in kwargs.items()}, (), **more
            )
        results = tuple(self._new_slot(t) for t in tensors_in(result))
        site, label = self._whereabouts()
        is_like = name.endswith("_like") or name.startswith("new_")
        from_data = bool(label and label.is_gradient) or not (is_like or self._from_data.isdisjoint(step.operands))
        self._from_data.update(results if from_data else ())
        is_moved = kind in ("view", "move") and not self._products.isdisjoint(step.operands)
        is_rounded = kind in ("rounds", "adds") or not self._rounded.isdisjoint(step.operands)
        self._rounded.update(results if from_data and is_rounded else ())
        self._products.update(results if is_moved or name in ("mul", "pow") else ())
        step = replace(step, results=results, site=site, label=label, from_data=from_data)
        self._steps.append(step)

    def _whereabouts(self) -> tuple[Hashable, Label | None]:
        """Returns the running step's site and label.

        A backward step is known by the step whose gradient it computes.
        """
        label: Label | None = None
        if node := running_autograd_node():
            index = self._by_autograd_number.get(sequence_number_of(node))
            forward = None if index is None else self._steps[index]
            call: Any = node, forward and forward.site
            label = replace(forward.label, is_gradient=True) if forward and forward.label else None
        else:
            self._by_autograd_number.setdefault(next_autograd_number() - 1, len(self._steps))
            frame = _nearest_caller(sys._getframe(2))
            call = frame, frame and (id(frame.f_code), frame.f_lasti)
            if frame and frame.f_code.co_filename != STEP_FILE:
                label = Label(f"{frame.f_code.co_filename}:{frame.f_lineno}")
        self._ordinal = self._ordinal + 1 if call == self._call_site else 0
        self._call_site = call
        return (call[1], self._ordinal), label


def _with_a_slope(func: Overload, *args: Any) -> Any:
    with torch.no_grad():
        result = func(*args)
    if not (torch.is_grad_enabled() and (steps := decomposition_of(func, False))):
        return result
    similar = steps(*args)
    return similar + (result - similar.detach())


def _nearest_caller(frame: FrameType | None) -> FrameType | None:
    """Returns the frame of the case's expression, or the innermost frame of a user's function that it calls."""
    while frame and frame.f_code.co_filename != STEP_FILE and not is_users(frame.f_code.co_filename):
        frame = frame.f_back
    outer = frame
    while outer and outer.f_code.co_filename != STEP_FILE:
        outer = outer.f_back
    return frame if outer else None


def _most_terms(name: str, rule: Rule, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    """Returns the most terms that any element of a call's result adds up, which is what it makes of ones."""
    named = by_name(func, args, kwargs)
    named |= {"mode": 0} if rule is sums.bags else {}  # A bag's mean has the terms of its sum.
    named |= {"alpha": 1} if "alpha" in named else {}
    with unwatched():
        ones = {key: torch.ones_like(value) if is_inexact(value) else value for key, value in named.items()}
        counts = tensors_in(func(**ones))[0]
        if not counts.numel():
            return 0
        window = sums.window_of(name, named, args[0], counts) if rule is sums.weighted else 0
        return math.ceil(max(float(counts.max()), window))


def _terms_of(
    name: str, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[int, tuple[int, ...]] | None:
    """Returns the position of the operand that holds a sum's terms, or a factor of each, and the axes of the sum."""
    if name == "sum" and args[0].dim():
        dims = by_name(func, args, kwargs).get("dim")
        return 0, tuple(sorted(axis % args[0].dim() for axis in dims or range(args[0].dim())))
    if name in ("mm", "bmm", "mv", "dot"):
        return (0, (args[0].dim() - 1,)) if args[0].numel() <= args[1].numel() else (1, (max(args[1].dim() - 2, 0),))
    return None
