"""Rules for calls that work element by element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from runner.noise.arithmetic import ROUNDING, Tensor, Variance, is_whole, square, total, widest
from runner.noise.call import Call, is_inexact
from runner.tensors.torch_bridge import torch

# An operand is moved by these many deviations. The near step finds a jump that is likely to be crossed, and the far one
# a jump that can be, with a variance that the largest allowed error just covers. A slope is the same at both.
_REACHES = (1.5, 6.0)
_LARGEST_SHARE = 1 / 16  # of a value, that a function's absolute error may add to its deviation


def moved(call: Call, operand: Tensor, variance: Variance, reaches: tuple[float, ...] = _REACHES) -> Variance:
    """The variance that an operand's own gives the result, found by moving the operand each way."""
    if variance is None or not variance.any():
        return None
    if not is_inexact(operand):  # a whole number that is in doubt may be the next one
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


def _change(call: Call, operand: Any, value: Any) -> Tensor:
    """The squared change of the result. One to NaN or Inf does not count."""
    other, out = call.replacing(operand, value), call.out
    other = other if isinstance(other, Tensor) else other[0]
    difference = other - out if is_inexact(out) and out.element_size() > 1 else other.double() - out.double()
    return square(difference).nan_to_num_(0, 0, 0)


def _of_numbers(call: Call) -> Variance:
    """What rounding the call's Python numbers does."""
    if not any(map(is_inexact, (*call.operands, call.out))):
        return None
    numbers = [value for value in (*call.args, *call.kwargs.values()) if type(value) in (int, float, complex)]
    rounded = [(number, call.rounded_number(number)) for number in numbers]
    return total(*(_change(call, number, near) for number, near in rounded if near != number))


def piecewise(call: Call) -> Variance:
    """A function that rounds nothing itself, and may jump: clamp, sign, a comparison."""
    return total(_of_numbers(call), *(moved(call, t, call.read(t)) for t in call.operands))


def selecting(call: Call) -> Variance:
    """The same for one that only picks among its operands, so that it does not matter when they are rounded."""
    return total(_of_numbers(call), *(moved(call, t, call.carried(t), (3.0,)) for t in call.operands))


def comparison(call: Call) -> Variance:
    """Two tensors that are equal in float64 hold the same value, as x and its maximum do, so they stay equal."""
    variance = piecewise(call)
    if variance is not None and len(call.operands) == 2:
        return variance.masked_fill(call.operands[0] == call.operands[1], 0)
    return variance


def to_whole(call: Call) -> Variance:
    """floor, round and the like. Inside a decomposition they split a coordinate, and the parts' jumps cancel."""
    (operand,) = call.operands
    if call.inside:
        return None
    if not is_inexact(operand) or (call.out.shape == operand.shape and bool((call.out == operand).all())):
        if call.name != "_to_copy" or call.out.dtype == torch.bool:
            return piecewise(call)
        return call.carried(operand)  # whole already
    return piecewise(call)


def cast(call: Call) -> Variance:
    operand, out = call.args[0], call.out
    if is_inexact(operand) and not is_inexact(out):
        return to_whole(call)
    if is_inexact(operand) and torch.finfo(out.dtype).bits < 32:
        return piecewise(call)
    return call.carried(operand)


def unchanged(call: Call) -> Variance:
    """neg, abs and the like."""
    return total(
        call.carried(call.args[0]),
        call.arithmetic.library(call.out) if call.args[0].is_complex() and not call.out.is_complex() else None,
    )


def add(call: Call) -> Variance:
    first, second = call.args[:2]
    alpha = call.named.get("alpha", 1)
    if call.name == "rsub":
        first, second = second, first
    if not is_inexact(call.out):
        return total(*(call.carried(t) for t in call.operands))
    if alpha != 1 or first is second:
        return library(call) if alpha != 1 else _times(call.read(first), 0 if "sub" in call.name else 4)
    return total(
        call.read(first),
        call.read(second),
        *(
            other_way(call, *pair)
            for other_way in (_reordered, _started_from, _folded, _as_weights, _beside_one)
            for pair in ((first, second), (second, first))
        ),
    )


def _beside_one(call: Call, operand: Any, other: Any) -> Variance:
    """In 1 + erf(x), as in GELU, the function need only be exact beside the 1, however small its own values are."""
    if call.origin(operand)[0] not in ("erf", "tanh") or isinstance(other, Tensor):
        return None
    return call.arithmetic.library(torch.full((), min(abs(other), 1.0), device=operand.device))


def _reordered(call: Call, operand: Any, other: Any) -> Variance:
    """In (a + b) + c a kernel may add b and c first, and so round a value as large as b even where a + b is small."""
    name, terms = call.origin(operand)
    if name not in ("add", "sub") or not all(isinstance(t, Tensor) and is_inexact(t) for t in terms[:2]):
        return None
    smaller = torch.minimum(terms[0].abs(), terms[1].abs())
    return call.arithmetic.rounding(smaller, call.arithmetic.stored) if smaller.shape == operand.shape else None


def _started_from(call: Call, operand: Any, other: Any) -> Variance:
    """In sum + b a kernel may start its accumulator at b, and then each addition rounds a value that large."""
    if not (is_inexact(operand) and is_inexact(other)) or operand.numel() < call.out.numel():
        return None
    additions = call.shadow.facts(operand).additions
    return call.arithmetic.rounding(other).mul_(additions) if additions else None


def _folded(call: Call, operand: Any, other: Any) -> Variance:
    """(x - m) * s + b may be made as x * s + (b - m * s). All the elements that share b share that rounding."""
    is_shared = is_inexact(other) and other.numel() < call.out.numel()
    return call.arithmetic.rounding(other) if is_shared and call.origin(operand)[0] == "mul" else None


def _as_weights(call: Call, operand: Any, other: Any) -> Variance:
    """a + (b - a) * w may be made as (1 - w) * a + w * b, which rounds even where b equals a."""
    if call.origin(operand)[0] != "mul" or not is_inexact(other):
        return None
    name, ends = call.shadow.facts(operand).earlier or ("", ())
    return 2 * call.arithmetic.rounding(other, call.arithmetic.stored) if name == "sub" and ends[1] is other else None


def _times(variance: Variance, factor: Any) -> Variance:
    return None if variance is None else variance * factor


def _squared(value: Any) -> Any:
    return square(value) if isinstance(value, Tensor) else abs(value) ** 2


def multiply(call: Call) -> Variance:
    first, second = call.args[:2]
    of_first = total(call.read(first), _as_gate(call, first), _distributed(call, first))
    if first is second:
        return _square_of(first, of_first)
    of_second = total(call.read(second), _as_gate(call, second), _distributed(call, second))
    if not is_inexact(call.out):
        of_first, of_second = (call.carried(t) if isinstance(t, Tensor) else None for t in (first, second))
    variance = total(
        None if of_first is None else of_first * _squared(second),
        None if of_second is None else of_second * _squared(first),
    )
    if call.out.is_complex():  # each part is a sum of two products
        return total(variance, 2 * call.arithmetic.rounding(call.out), call.arithmetic.inner_step(call.out))
    return variance


def _square_of(t: Tensor, variance: Variance) -> Variance:
    return None if variance is None else variance * (4 * square(t) + 3 * variance)


def _distributed(call: Call, operand: Any) -> Variance:
    """Where m is shared, (x - m) * s may be made as x * s - m * s, which rounds two values as large as m * s."""
    name, terms = call.origin(operand)
    if name not in ("add", "sub") or len(call.operands) < 2 or not is_inexact(terms[0]):
        return None
    if not isinstance(terms[1], Tensor):
        return 2 * call.arithmetic.rounding(torch.full((), abs(terms[1]) + 0.0, device=operand.device))
    if not is_inexact(terms[1]):
        return None
    shared = min(terms[:2], key=Tensor.numel)
    fits = shared.numel() < operand.numel() and np.broadcast_shapes(terms[0].shape, terms[1].shape) == operand.shape
    return 2 * call.arithmetic.rounding(shared) if fits else None


def _as_gate(call: Call, operand: Any) -> Variance:
    """As a factor, erfc(-x) is commonly made as 1 + erf(x), which has an absolute error. GELU is the usual case."""
    if call.origin(operand)[0] != "erfc":
        return None
    return call.arithmetic.library(torch.ones((), device=operand.device))


def divide(call: Call) -> Variance:
    """A kernel may multiply by the rounded reciprocal."""
    top, bottom = call.args[:2]
    arithmetic, squares = call.arithmetic, square(call.out)
    if isinstance(bottom, Tensor):
        inverse = 1 / (bottom if is_inexact(bottom) else widest(bottom))
        relative = total(
            arithmetic.rounding_of(inverse, arithmetic.working) * 4,
            arithmetic.rounding_of(inverse, arithmetic.stored) if arithmetic.stored else None,
        )
        relative = _times(relative, square(bottom))
    else:
        relative = _times(call.read(1 / bottom), abs(bottom) ** 2) if bottom and not call.inside else None
        if call.inside and math.frexp(abs(bottom))[0] != 0.5:
            relative = arithmetic.rounding(squares.new_ones(()))
    of_bottom, of_top = call.read(bottom), total(call.read(top), _distributed(call, top))
    inverse_square = 1 / torch.as_tensor(_squared(bottom), dtype=torch.get_default_dtype(), device=squares.device)
    relative = total(relative, _times(of_bottom, inverse_square))
    own = arithmetic.library(call.out) if call.out.is_complex() else None
    return total(_times(relative, squares), _times(of_top, inverse_square), own)


def power(call: Call) -> Variance:
    base, exponent = call.args[:2]
    if isinstance(base, Tensor) and not isinstance(exponent, Tensor) and not base.is_complex():
        if exponent == 2:
            return _square_of(base, call.read(base))
        if exponent == 1:
            return call.carried(base)
    return library(call)


def _argument(call: Call, t: Tensor) -> Variance:
    """A function first scales or combines its arguments, which rounds them however exact they were."""
    if not is_inexact(t):
        return call.carried(t)
    arithmetic = call.arithmetic
    combines = sum(map(is_inexact, call.operands)) > 1
    return total(call.read(t), 4 * arithmetic.rounding(t), arithmetic.inner_step(t) if combines else None)


def library(call: Call) -> Variance:
    """Any other function: what its arguments' errors do to it, and an error of its own."""
    if not is_inexact(call.out):
        return piecewise(call)
    arithmetic, out = call.arithmetic, call.out
    terms = [arithmetic.library(out), arithmetic.inner_step(out), _of_numbers(call)]
    for t in call.operands:
        smooth = moved(call, t, _argument(call, t), (3.0,))
        if t.is_complex():  # a branch cut is not crossed by scaling, and moving along the real axis finds the slope
            smooth = None if smooth is None else torch.minimum(smooth, square(out) / 36)
        terms.append(smooth)
    return total(*terms)


def with_slope(slope: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Call], Variance]:
    """The rule of `library` for a common function, whose slope at an argument and its result need not be sought."""

    def rule(call: Call) -> Variance:
        (t,), out, arithmetic = call.operands, call.out, call.arithmetic
        if not t.is_floating_point():
            return library(call)
        return total(
            _times(_argument(call, t), square(slope(t, out))), arithmetic.library(out), arithmetic.inner_step(out)
        )

    return rule


def near_one(call: Call) -> Variance:
    """A function that kernels make as a difference from 1, such as tanh or expm1, with a small absolute error.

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


def _lost_gate(call: Call, out: Tensor, x: Tensor) -> Variance:
    """Far down a sigmoid's tail exp(-x) overflows, and the gate becomes 0."""
    return None if x.is_complex() else square(out) * (x < -math.log(call.arithmetic.working.largest) + 1)


def gated(call: Call) -> Variance:
    """x times a gate between 0 and 1, such as GELU, or the gradient of one. The gate has an absolute error."""
    arithmetic, factor = call.arithmetic, call.args[0]
    floor = arithmetic.library(factor)
    underflow = None
    if call.name.endswith("_backward"):
        growth = 1 + square(call.args[1])
        floor = floor * growth
        underflow = growth * (arithmetic.working.tiny * arithmetic.unit) ** 2  # of the gated gradient, before it grows
    if not call.name.startswith("gelu"):  # these gates are sigmoids, which need not cancel
        return total(
            library(call),
            torch.minimum(floor, square(call.out) * _LARGEST_SHARE**2),
            _lost_gate(call, call.out, call.operands[-1]),
            underflow,
        )
    if arithmetic.stored and call.named.get("approximate") == "tanh":  # models spell this form out, step by step
        stored = arithmetic.rounding(factor, arithmetic.stored)
        floor = floor + (stored * (1 + square(call.args[1])) if call.name.endswith("_backward") else stored / 2)
    return total(library(call), floor)


def evenly_spaced(call: Call) -> Variance:
    """arange and linspace. In start + i * step both terms round, however small their sum is."""
    out, arithmetic = call.out, call.arithmetic
    if not out.is_floating_point() or is_whole(out):
        return None
    return 2 * arithmetic.rounding(out - out[0]) + arithmetic.rounding(out[0])


def remainder(call: Call) -> Variance:
    """It may be made as a - b * floor(a / b), which rounds a value as large as a."""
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


def jumping(call: Call) -> Variance:
    """A function with a jump or a corner, which also multiplies: leaky_relu, or the gradient of hardswish."""
    if not is_inexact(call.out):
        return piecewise(call)
    floor = (
        call.arithmetic.rounding(call.args[0], call.arithmetic.stored)
        if call.name.startswith(("hard", "elu"))
        else None
    )
    return total(piecewise(call), call.arithmetic.library(call.out), call.arithmetic.inner_step(call.out), floor)
