"""Holds the rules for functions that work element by element.

A rule gives the variance of each element's error, which has up to three parts. The first is what the operands' errors
do to the result. `moved` finds it by calling the function again a few deviations away, so it needs no derivative and
sees jumps. The second is the library function's own error of a few ulps. The third is an inner step: a value inside the
function that the kernel may store in a narrow format.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from runner.noise.arithmetic import ROUNDING, Tensor, Variance, is_whole, square, times, total
from runner.noise.call import AtenCall, is_inexact
from runner.tensors.torch_bridge import torch

# An operand is moved by these many deviations. The near step finds a jump that is likely to be crossed, and the far one
# a jump that can be, with a variance that the largest allowed error just covers. A slope is the same at both.
_REACHES = (1.5, 6.0)
_LARGEST_SHARE = 1 / 16  # A function's absolute error may add at most this share of a value to its deviation.


def moved(call: AtenCall, operand: Tensor, variance: Variance, reaches: tuple[float, ...] = _REACHES) -> Variance:
    """Returns the variance that an operand's own variance gives the result, found by moving the operand each way."""
    if variance is None or not variance.any():
        return None
    if not is_inexact(operand):  # A whole number that is in doubt may be the next one.
        doubtful = variance > 0
        if operand.dtype == torch.bool:
            return _change(call, operand, operand ^ doubtful) * variance
        step = doubtful.to(operand.dtype)
        return torch.maximum(_change(call, operand, operand + step), _change(call, operand, operand - step)) * variance
    deviation = variance.sqrt()
    # A step that is too short to take is made longer, and its effect is scaled back.
    least = operand.abs() * (torch.finfo(operand.dtype).eps * 64)
    step = torch.where(deviation > 0, torch.maximum(deviation, least), 0)
    largest = torch.zeros((), dtype=torch.get_default_dtype(), device=operand.device)
    for reach in reaches:
        for sign in (reach, -reach):
            largest = torch.maximum(
                largest, _change(call, operand, (operand + sign * step).to(operand.dtype)) / reach**2
            )
    if largest.shape != np.broadcast_shapes(largest.shape, step.shape if call.out.dim() >= step.dim() else ()):
        return largest
    return largest * (deviation / step).nan_to_num(0).square()


def _change(call: AtenCall, operand: Any, value: Any) -> Tensor:
    """Returns the squared change of the result if `value` replaces `operand`. A change to NaN or Inf does not count."""
    other, out = call.replacing(operand, value), call.out
    other = other if isinstance(other, Tensor) else other[0]
    difference = other - out if is_inexact(out) and out.element_size() > 1 else other.double() - out.double()
    return square(difference).nan_to_num_(0, 0, 0)


def _of_numbers(call: AtenCall) -> Variance:
    """Returns the variance that comes from rounding the call's Python numbers."""
    if not any(map(is_inexact, (*call.operands, call.out))):
        return None
    numbers = [value for value in (*call.args, *call.kwargs.values()) if type(value) in (int, float, complex)]
    rounded = [(number, call.rounded_number(number)) for number in numbers]
    return total(*(_change(call, number, near) for number, near in rounded if near != number))


def piecewise(call: AtenCall) -> Variance:
    """Covers a function that rounds nothing itself but may jump, such as sign or a comparison."""
    return total(_of_numbers(call), *(moved(call, t, call.read(t)) for t in call.operands))


def selecting(call: AtenCall) -> Variance:
    """Covers a function that only picks among its operands, so that it does not matter when they are rounded."""
    return total(_of_numbers(call), *(moved(call, t, call.carried(t), (3.0,)) for t in call.operands))


def comparison(call: AtenCall) -> Variance:
    """Covers a comparison, whose result is in doubt where rounding could tip it.

    Two tensors that are equal in float64 hold the same value, as x and its maximum do, so they stay equal.
    """
    variance = piecewise(call)
    if variance is not None and len(call.operands) == 2:
        return variance.masked_fill(call.operands[0] == call.operands[1], 0)
    return variance


def to_whole(call: AtenCall) -> Variance:
    """Covers floor, round and the like. Inside a decomposition they split a coordinate, and the parts' jumps cancel."""
    (operand,) = call.operands
    if call.inside:
        return None
    if not is_inexact(operand) or (call.out.shape == operand.shape and bool((call.out == operand).all())):
        if call.name != "_to_copy" or call.out.dtype == torch.bool:
            return piecewise(call)
        return call.carried(operand)  # The operand is whole already.
    return moved(call, operand, call.read_for_cast(operand))


def cast(call: AtenCall) -> Variance:
    operand, out = call.args[0], call.out
    if is_inexact(operand) and not is_inexact(out):
        return to_whole(call)
    if is_inexact(operand) and torch.finfo(out.dtype).bits < 32:
        return piecewise(call)
    return call.carried(operand)


def unchanged(call: AtenCall) -> Variance:
    """Covers neg, abs and the like, which keep the size of an error."""
    return total(
        call.carried(call.args[0]),
        call.arithmetic.library(call.out) if call.args[0].is_complex() and not call.out.is_complex() else None,
    )


def _argument(call: AtenCall, t: Tensor) -> Variance:
    """Returns the variance of an argument as a library function sees it.

    A function first scales or combines its arguments, which rounds them however exact they were.
    """
    if not is_inexact(t):
        return call.carried(t)
    arithmetic = call.arithmetic
    combines = sum(map(is_inexact, call.operands)) > 1
    return total(call.read(t), 4 * arithmetic.rounding(t), arithmetic.inner_step(t) if combines else None)


def library(call: AtenCall) -> Variance:
    """Covers any other function, with what its arguments' errors do to it and with an error of its own."""
    if not is_inexact(call.out):
        return piecewise(call)
    arithmetic, out = call.arithmetic, call.out
    terms = [arithmetic.library(out), arithmetic.inner_step(out), _of_numbers(call)]
    for t in call.operands:
        smooth = moved(call, t, _argument(call, t), (3.0,))
        if t.is_complex():  # A branch cut is not crossed by scaling, and moving along the real axis finds the slope.
            smooth = None if smooth is None else torch.minimum(smooth, square(out) / 36)
        terms.append(smooth)
    return total(*terms, *_of_whole_arguments(call))


def _of_whole_arguments(call: AtenCall) -> Iterator[Variance]:
    """Yields the variance that each integer argument gives the result.

    A function that is given only integers works on them as floats, and so rounds them as it scales them.
    """
    for t in () if any(map(is_inexact, call.operands)) else call.operands:
        as_float = t.to(call.out.dtype)
        on_floats = replace(call, args=tuple(as_float if value is t else value for value in call.args))
        yield moved(on_floats, as_float, 4 * call.arithmetic.rounding(as_float), (3.0,))


def series(call: AtenCall) -> Variance:
    """Covers a Bessel function, which is the sum of a series whose terms cancel. That doubles its own error."""
    return total(library(call), 3 * call.arithmetic.library(call.out))


def with_slope(slope: Callable[[Tensor, Tensor], Tensor]) -> Callable[[AtenCall], Variance]:
    """Returns a quicker form of the rule `library`, for a function whose slope follows from its argument and result."""

    def rule(call: AtenCall) -> Variance:
        (t,), out, arithmetic = call.operands, call.out, call.arithmetic
        if not t.is_floating_point():
            return library(call)
        return total(
            times(_argument(call, t), square(slope(t, out))), arithmetic.library(out), arithmetic.inner_step(out)
        )

    return rule


def near_one(call: AtenCall) -> Variance:
    """Covers a function that kernels make as a difference from 1, such as tanh or expm1, with a small absolute error.

    That error excuses nothing in a tensor of small values, and never most of a value, but for tanh.
    """
    out = call.out
    if not out.numel() or not is_inexact(out):
        return library(call)
    squares = square(out).nan_to_num(0, 0, 0)
    floor = call.arithmetic.library(torch.ones((), device=out.device)) * (16 * squares.max()).clamp_max(1)
    if call.name != "tanh":
        floor = torch.minimum(floor, squares * _LARGEST_SHARE**2)
    return total(library(call), floor, _lost_gate(call, out, call.args[0]) if call.name == "sigmoid" else None)


def _lost_gate(call: AtenCall, out: Tensor, x: Tensor) -> Variance:
    """Returns the variance of a gate that becomes 0, since exp(-x) overflows far down a sigmoid's tail."""
    return None if x.is_complex() else square(out) * (x < 1 / 16 - math.log(call.held_in.largest))


def gated(call: AtenCall) -> Variance:
    """Covers x times a gate between 0 and 1, such as GELU, and its gradient. The gate has an absolute error."""
    arithmetic, factor = call.arithmetic, call.args[0]
    floor = arithmetic.library(factor)
    underflow = None
    if call.name.endswith("_backward"):
        growth = 1 + square(call.args[1])
        floor = floor * growth
        # The gated gradient may underflow before it grows.
        underflow = growth * (arithmetic.working.tiny * arithmetic.unit) ** 2
    if not call.name.startswith("gelu"):  # These gates are sigmoids, which need not cancel.
        return total(
            library(call),
            torch.minimum(floor, square(call.out) * _LARGEST_SHARE**2),
            _lost_gate(call, call.out, call.operands[-1]),
            underflow,
        )
    if arithmetic.stored and call.named.get("approximate") == "tanh":  # Models spell this form out, step by step.
        stored = arithmetic.rounding(factor, arithmetic.stored)
        floor = floor + (stored * (1 + square(call.args[1])) if call.name.endswith("_backward") else stored / 2)
    return total(library(call), floor)


def evenly_spaced(call: AtenCall) -> Variance:
    """Covers arange and linspace. In start + i * step both terms round, however small their sum is."""
    out, arithmetic = call.out, call.arithmetic
    if not out.is_floating_point() or is_whole(out):
        return None
    return 2 * arithmetic.rounding(out - out[0]) + arithmetic.rounding(out[0])


def remainder(call: AtenCall) -> Variance:
    """Covers a remainder, which may be made as a - b * floor(a / b) and then rounds a value as large as a."""
    if not is_inexact(call.out) or not is_inexact(call.args[0]):
        return piecewise(call)
    own = ROUNDING * (2 * call.arithmetic.unit) ** 2 * square(call.args[0]) * (call.out != call.args[0])
    return total(piecewise(call), own, call.arithmetic.inner_step(call.out))


SLOPES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "exp": lambda x, y: y,
    "exp2": lambda x, y: y * math.log(2),
    "log": lambda x, y: 1 / x,
    "rsqrt": lambda x, y: y / (2 * x),
    "reciprocal": lambda x, y: y * y,
}


def jumping(call: AtenCall) -> Variance:
    """Covers a function with a jump or a corner that also multiplies, such as leaky_relu or hardswish's gradient."""
    if not is_inexact(call.out):
        return piecewise(call)
    floor = (
        call.arithmetic.rounding(call.args[0], call.arithmetic.stored)
        if call.name.startswith(("hard", "elu"))
        else None
    )
    return total(piecewise(call), call.arithmetic.library(call.out), call.arithmetic.inner_step(call.out), floor)
