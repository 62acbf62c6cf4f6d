"""Holds the rules for adding, multiplying and dividing, in each way that a sound kernel may arrange them.

A rule gives the variance of the result's error. The variances of a sum's operands add, and in a product each is scaled
by the square of the other factor. The result's own rounding is left out, since it counts when a later call reads the
value. A kernel need not keep to the golden's order, so the helpers here add the variances of the other arrangements. A
stored value is one that the kernel keeps in a narrow format between two steps.
"""

import math
from typing import Any

from runner.noise.arithmetic import ROUNDING, Tensor, Variance, sample_of, square, times, total, widest
from runner.noise.call import AtenCall, is_inexact
from runner.noise.pointwise import library
from runner.tensors.torch_bridge import torch

_FEW = 8  # A kernel may add this many terms, such as a token's experts, onto a stored result one at a time.


def add(call: AtenCall) -> Variance:
    """Returns the sum of the operands' variances, and of those that other arrangements of the addition bring."""
    first, second = call.args[:2]
    alpha = call.named.get("alpha", 1)
    if call.name == "rsub":
        first, second = second, first
    if not is_inexact(call.out):
        return total(*(call.carried(t) for t in call.operands))
    if alpha != 1 or first is second:
        return library(call) if alpha != 1 else times(call.read(first), 0 if "sub" in call.name else 4)
    if call.out.is_floating_point() and call.out.numel() and not any(map(_is_a_mask, (first, second))):
        call.shadow.set_terms(call.out, _squared(first) + _squared(second))
        earlier = (call.shadow.facts(term).additions for term in (first, second) if is_inexact(term))
        call.shadow.facts(call.out).additions = 1 + max(earlier, default=0)
    pairs = (first, second), (second, first)
    return total(
        _as_a_term(call, first),
        _as_a_term(call, second),
        *(other_way(call, *pair) for other_way in (_started_from, _folded, _beside_one) for pair in pairs),
    )


def _is_a_mask(term: Any) -> bool:
    """Returns whether a term holds only 0 and -inf, and so leaves nothing to take apart."""
    return isinstance(term, Tensor) and not any(part.nan_to_num(0, 0, 0).any() for part in (sample_of(term, 8), term))


def _as_a_term(call: AtenCall, operand: Any) -> Variance:
    """Returns the variance of an operand of + or *. If it is itself a sum, a kernel may take that apart.

    It may add in another order, or multiply each term by itself, and then it rounds values as large as the terms.
    """
    terms = call.shadow.terms(operand)
    if terms is None:
        return call.read(operand)
    held_in = call.held_in if call.shadow.facts(operand).from_data else call.arithmetic.working
    # Elements that share a term share its rounding, so none of this is taken to average out.
    return total(call.read(operand), terms * (ROUNDING * call.arithmetic.eps_of(held_in) ** 2))


def _beside_one(call: AtenCall, operand: Any, other: Any) -> Variance:
    """Returns the absolute variance of erf or tanh where a number is added to it.

    In 1 + erf(x), as in GELU, the function need only be exact beside the 1, however small its own values are.
    """
    if call.origin(operand)[0] not in ("erf", "tanh") or isinstance(other, Tensor):
        return None
    return call.arithmetic.library(torch.full((), min(abs(other), 1.0), device=operand.device))


def _started_from(call: AtenCall, operand: Any, other: Any) -> Variance:
    """Returns the variance of starting a sum's accumulator at the other term.

    In sum + b a kernel may start its accumulator at b, and then each addition rounds a value that large.
    """
    if not (is_inexact(operand) and is_inexact(other)) or operand.numel() < call.out.numel():
        return None
    additions = call.shadow.facts(operand).additions
    held_in = call.held_in if additions <= _FEW else None
    return call.arithmetic.rounding(other, held_in).mul_(additions) if additions else None


def _folded(call: AtenCall, operand: Any, other: Any) -> Variance:
    """Returns the variance of rounding a shared term once more.

    A term b that many elements share may first be added to another such, as in x * s + (b - m * s).
    """
    is_shared = is_inexact(other) and is_inexact(operand) and other.numel() < call.out.numel()
    return call.arithmetic.rounding(other) if is_shared and call.shadow.facts(operand).steps else None


def _squared(value: Any) -> Any:
    return square(value) if isinstance(value, Tensor) else abs(value) ** 2


def multiply(call: AtenCall) -> Variance:
    """Returns the sum of each factor's variance times the square of the other factor."""
    first, second = call.args[:2]
    if first is second:
        return _square_of(first, call.read(first))
    of_first, of_second = (total(_as_a_term(call, factor), _as_gate(call, factor)) for factor in (first, second))
    if not is_inexact(call.out):
        of_first, of_second = (call.carried(t) if isinstance(t, Tensor) else None for t in (first, second))
    variance = total(
        None if of_first is None else of_first * _squared(second),
        None if of_second is None else of_second * _squared(first),
    )
    if call.out.is_complex():  # Each part is a sum of two products.
        return total(variance, 2 * call.arithmetic.rounding(call.out), call.arithmetic.inner_step(call.out))
    return variance


def _square_of(t: Tensor, variance: Variance) -> Variance:
    return None if variance is None else variance * (4 * square(t) + 3 * variance)


def _as_gate(call: AtenCall, operand: Any) -> Variance:
    """As a factor, erfc(-x) is commonly made as 1 + erf(x), which has an absolute error. GELU is the usual case."""
    if call.origin(operand)[0] != "erfc":
        return None
    return call.arithmetic.library(torch.ones((), device=operand.device))


def divide(call: AtenCall) -> Variance:
    """Returns the variance of a quotient, which a kernel may make by multiplying by the rounded reciprocal."""
    top, bottom = call.args[:2]
    arithmetic, squares = call.arithmetic, square(call.out)
    if isinstance(bottom, Tensor):
        inverse = 1 / (bottom if is_inexact(bottom) else widest(bottom))
        relative = total(
            arithmetic.rounding_of(inverse, arithmetic.working) * 4,
            arithmetic.rounding_of(inverse, arithmetic.stored) if arithmetic.stored else None,
        )
        relative = times(relative, square(bottom))
    else:
        relative = times(call.read(1 / bottom), abs(bottom) ** 2) if bottom and not call.inside else None
        if call.inside and math.frexp(abs(bottom))[0] != 0.5:
            relative = arithmetic.rounding(squares.new_ones(()))
    of_bottom, of_top = call.read(bottom), _as_a_term(call, top)
    inverse_square = 1 / torch.as_tensor(_squared(bottom), dtype=torch.get_default_dtype(), device=squares.device)
    relative = total(relative, times(of_bottom, inverse_square))
    own = arithmetic.library(call.out) if call.out.is_complex() else None
    return total(times(relative, squares), times(of_top, inverse_square), own)


def power(call: AtenCall) -> Variance:
    """Treats a square as a product, a first power as a copy, and any other power as a library function."""
    base, exponent = call.args[:2]
    if isinstance(base, Tensor) and not isinstance(exponent, Tensor) and not base.is_complex():
        if exponent == 2:
            return _square_of(base, call.read(base))
        if exponent == 1:
            return call.carried(base)
    return library(call)
