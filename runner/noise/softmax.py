"""Holds the rules for softmax and attention.

An error in the largest score cancels, which steps taken one by one would not show. So the rule works in relative
variances, which are variances over the squared value. Each exponential has one, from its score's error, from its own
roundings and from being stored in a narrow format. Their total has another. A weight is the quotient of the two, so the
error that they share is taken out. If `r` is an exponential's relative variance and `t` is the total's, then a weight
`p` has the variance `p**2 * (r * (1 - 2 * p) + t)`.

`Arithmetic` says what a rounding costs. Its `random` gives the part of that which is left after averaging over many
values, and its `shared` asks for the worst case, in which the errors of a row do not average out.
"""

from runner.noise.arithmetic import Variance, at_least, finite, square, total, widest
from runner.noise.call import AtenCall
from runner.noise.sums import of_additions, of_order, of_sum, share_alike
from runner.tensors.torch_bridge import torch

_SCALINGS = 5  # A score is rounded this many times between the subtraction of the largest and its exponential.


def softmax(call: AtenCall) -> Variance:
    """Returns the variance of softmax or log_softmax."""
    x, dim = call.args[:2]
    arithmetic, out = call.arithmetic, call.out
    if not out.numel():
        return None
    is_log = call.name == "_log_softmax"
    weights = out.exp() if is_log else out
    top, largest = x.amax(dim, True), weights.amax(dim, True)
    shifted = widest(finite(x - top))
    ones, count = torch.ones_like(top, dtype=torch.get_default_dtype()), x.numel() / top.numel()

    # First comes the relative variance of each exponential.
    each = _SCALINGS * arithmetic.rounding(ones.new_ones(()))
    of_stored = arithmetic.rounding(ones.new_ones(()), arithmetic.stored) if arithmetic.stored else 0.0
    averaged = arithmetic.random(1.0, x.numel())
    of_shifting = arithmetic.rounding(shifted, arithmetic.stored) if is_log else None
    least, slope = arithmetic.library(ones) + of_stored * averaged, float((each + of_stored) * averaged)
    relative = torch.addcmul(least, shifted, shifted, value=slope, out=shifted)
    if (of_scores := call.read(x)) is not None:
        relative += finite(of_scores)
        del of_scores  # The next large tensor then takes memory that is still in the cache.
    if arithmetic.stored and not weights.amin() >= arithmetic.stored.tiny:  # A subnormal weight keeps fewer bits.
        subnormal = finite(largest * arithmetic.stored.tiny / weights).clamp_min_(1)
        relative += finite(square(subnormal) - 1) * (of_stored * averaged)

    # Next comes that of their total, which is rounded, as its reciprocal or its logarithm then is.
    squares = square(weights)
    additions = of_additions(arithmetic, count, top.numel())
    of_terms = squares.sum(dim, True)
    of_total = of_sum(arithmetic, count, of_terms, ones, share_alike(arithmetic, count, weights), additions)
    if arithmetic.in_order and x.dim():  # A leading exponential swamps the small ones that are added after it.
        of_total += of_order(call, lambda terms: terms.sum(dim, True), weights, [dim % x.dim()], of_terms, additions)
    variance = relative * squares if is_log else relative.mul_(squares)
    of_total += variance.sum(dim, True)
    if arithmetic.shared:  # A row shares the errors of its other exponentials; each one's own is in its numerator too.
        of_total = of_total + (variance.sum(dim, True) - variance).clamp_min_(0) * (count - 1)
    of_total += 2 * arithmetic.rounding(ones, arithmetic.stored) + arithmetic.library(largest.log())
    if x.requires_grad:  # A backward pass makes them again as exp(x - logsumexp(x)), from those two as they are held.
        of_total += (1 + _SCALINGS) * arithmetic.rounding(finite(top))

    if is_log:  # It may be made as x - logsumexp(x).
        relative.addcmul_(relative, weights, value=-2).add_(of_total).clamp_min_(0)
        sums, held_in = (top - largest.log(), largest.log()), arithmetic.stored or arithmetic.working
        return total(relative, of_shifting, *(arithmetic.rounding_of(value, held_in) for value in sums))
    variance.addcmul_(variance, weights, value=-2).addcmul_(squares, of_total).clamp_min_(0)
    return at_least(variance, (arithmetic.working.tiny * arithmetic.unit) ** 2)


def from_stored_result(call: AtenCall) -> Variance:
    """Returns the variance that the gradient of attention's softmax gains, beside that of its own steps.

    Its sum of `y * (g @ v.mT)` along a row is commonly made from `g * (y @ v)`, with the stored result of attention.
    """
    upstream, y, dim = call.args[:3]
    name, factors = call.origin(upstream)
    if name not in ("mm", "bmm") or dim % y.dim() != y.dim() - 1 or not upstream.is_contiguous():
        return None
    g, v = factors[0], factors[1].mT
    if y.shape[-1] != v.shape[-2] or y.numel() != g.shape[:-1].numel() * y.shape[-1] or not y.numel():
        return None
    result = y.reshape(*g.shape[:-1], -1) @ v
    of_sums = (square(g) * call.arithmetic.rounding(result, call.arithmetic.stored)).sum(-1)
    return square(y) * of_sums.reshape(*y.shape[:-1], 1)
