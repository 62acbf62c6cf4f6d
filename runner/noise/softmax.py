"""Rules for softmax and attention. An error in the largest score cancels, which steps taken one by one do not show."""

from runner.noise.arithmetic import Variance, at_least, finite, square, total
from runner.noise.call import Call
from runner.noise.sums import of_additions, of_sum, share_alike
from runner.tensors.torch_bridge import torch

_SCALINGS = 5  # roundings of a score between the subtraction of the largest and its exponential


def softmax(call: Call) -> Variance:
    """softmax and log_softmax."""
    x, dim = call.args[:2]
    arithmetic, out = call.arithmetic, call.out
    if not out.numel():
        return None
    is_log = call.name == "_log_softmax"
    weights = out.exp() if is_log else out
    top, largest = x.amax(dim, True), weights.amax(dim, True)
    shifted = finite(x - top)
    one, count = torch.ones_like(top, dtype=torch.get_default_dtype()), x.numel() / top.numel()

    # The relative variance of each exponential.
    each = _SCALINGS * arithmetic.rounding(one.new_ones(()))
    of_stored = arithmetic.rounding(one.new_ones(()), arithmetic.stored) if arithmetic.stored else 0.0
    averaged = arithmetic.random(1.0, x.numel())
    relative = square(shifted).mul_((each + of_stored) * averaged).add_(arithmetic.library(one) + of_stored * averaged)
    if (of_scores := call.read(x)) is not None:
        relative += finite(of_scores)
    if arithmetic.stored and not weights.amin() >= arithmetic.stored.tiny:  # a subnormal one keeps fewer bits
        subnormal = finite(largest * arithmetic.stored.tiny / weights).clamp_min_(1)
        relative += (square(subnormal) - 1) * (of_stored * averaged)

    # That of their total, which is rounded, and then its reciprocal or its logarithm.
    squares = square(weights)
    additions = of_additions(arithmetic, count, top.numel())
    of_total = of_sum(
        arithmetic, count, squares.sum(dim, True), one, share_alike(arithmetic, count, weights), additions
    )
    of_total += (squares * relative).sum(dim, True) * (count if arithmetic.shared else 1)
    of_total += 2 * arithmetic.rounding(one, arithmetic.stored) + arithmetic.library(largest.log())

    relative.addcmul_(relative, weights, value=-2).add_(of_total).clamp_min_(0)
    if is_log:  # it may be made as x - logsumexp(x)
        sums = (top - largest.log(), largest.log(), shifted)
        return total(relative, *(arithmetic.rounding(value, arithmetic.stored) for value in sums))
    return at_least(relative.mul_(squares), (arithmetic.working.tiny * arithmetic.unit) ** 2)
