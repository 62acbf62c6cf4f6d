"""Rules for calls that add many terms: sums, products of matrices and convolutions."""

import math
from collections.abc import Callable
from typing import Any

from runner.noise.arithmetic import ROUNDING, Arithmetic, Tensor, Variance, square, total
from runner.noise.call import Call, is_inexact
from runner.noise.moves import on_data, with_doubtful_indices
from runner.tensors.torch_bridge import torch

_LONGEST_RUN = 1 << 14  # of equal terms that a sound kernel adds one after another; it makes a longer sum in blocks
_DRIFT = 0.2  # units of the result, for each term of such a run
_COHERENT = 1 / 4  # the share of the terms' relative variance that they are taken to have in common
_SAMPLE = 512

# A matrix unit cuts its running sum toward zero. These are twice an H100's, in units for each term, to cover an A100.
_CUT_OF_RESULT, _CUT_OF_TERMS = 0.2, 0.04
_FP8_UNIT = 2.0**-13  # an H100 keeps this much of a sum of 8-bit floats
_TF32_UNIT = 2.0**-10
_TRANSFORMS = 8  # units of the terms, for a convolution that is made by Winograd's method or by an FFT
_SPLITS = 8  # partial sums, where a case lets them be stored


def of_sum(arithmetic: Arithmetic, count: Any, squares: Tensor, result: Tensor, alike: Any, groups: float) -> Tensor:
    """The variance of adding `count` terms in any order. `squares` is the sum of theirs, and `result` is squared.

    Each addition rounds a partial sum. Those errors are independent, but for the share `alike` of pairs of terms that
    are equal, and so round the same way. `groups` is how many such sums there are that share no addition.
    """
    count = torch.as_tensor(count, dtype=torch.float64, device=result.device)
    additions = torch.where(count > 1, count + 8, 0)
    partial_sums = squares / 2 + result / 3
    partial_sums = torch.where(squares > 0, partial_sums.clamp_min(arithmetic.working.tiny**2), 0)
    variance = arithmetic.random(partial_sums * (additions * arithmetic.unit**2 / 4), groups)
    if alike is None:
        return variance
    run = count.clamp_max(_LONGEST_RUN)
    # Terms that differ by less than the rounding of their sum are as good as equal.
    spread = count * squares / result - 1
    alike = torch.where(spread < (4 * arithmetic.unit * run) ** 2 + 1e-6, 1.0, alike)
    drift: Tensor = result * alike * (_DRIFT * arithmetic.unit * run) ** 2
    return variance + drift


def share_alike(arithmetic: Arithmetic, count: float, *factors: Tensor) -> float | None:
    """The chance that two terms are equal, from a sample of each factor. None if such terms add up exactly."""
    if count < 32:
        return None
    chance, bits = 1.0, math.log2(count)
    for factor in factors:
        if not factor.numel():
            return None
        places = torch.arange(min(factor.numel(), _SAMPLE), device=factor.device) * 2654435761 % factor.numel()
        sample = factor.take(places).abs().double().cpu()
        sample = sample[(sample > 0) & sample.isfinite()]
        counts = sample.unique(return_counts=True)[1]
        chance *= float((counts * (counts - 1)).sum()) / max(len(sample) * (len(sample) - 1), 1)
        fractions = sample.view(torch.int64) | 1 << 52
        bits += 53 - math.log2(int((fractions & -fractions).min())) if len(sample) else 0
    return None if bits <= arithmetic.working.mantissa + 1 else chance


def _of_terms(arithmetic: Arithmetic, carried: Variance, squares: Tensor, result: Tensor) -> Variance:
    """The terms' own errors, added up. Terms that share a factor, such as a normaliser, err together."""
    if carried is None:
        return None
    together = (result / squares).nan_to_num_(0, 0, 0).sub_(1).clamp_min_(0)
    return carried * together.mul_(_COHERENT).add_(1)


def _of_matrix_unit(arithmetic: Arithmetic, count: Any, squares: Tensor, result: Tensor) -> Variance:
    """What hardware may add to a sum of products, beyond the rounding of its additions."""
    terms: list[Variance] = []
    if arithmetic.working.bits == 32 and (arithmetic.operand_bits <= 16 or arithmetic.tf32):
        cut = (result.sqrt() * _CUT_OF_RESULT).add_(squares.sqrt(), alpha=_CUT_OF_TERMS)
        terms.append(cut.mul_(count * 2.0**-24).square_())
    if arithmetic.operand_bits <= 8:  # each term is cut too, and those cuts add up as far as the terms have one sign
        one_sign = (result / (count * squares)).nan_to_num(0, 0, 0)
        terms.append(_FP8_UNIT**2 * ((1 + count / 32) * (squares + result) + (count / 4) ** 2 * one_sign * result))
    if arithmetic.tf32:  # cut, not rounded, so both operands shrink
        terms.append(_TF32_UNIT**2 * (squares / 4 + result / 2))
    if arithmetic.split_in:
        stored = ROUNDING * arithmetic.split_in.eps**2 * (squares + _SPLITS * (squares / 2 + result / 3))
        terms.append(arithmetic.random(stored, result.numel()))
    return total(*terms)


def summed(call: Call) -> Variance:
    """sum, cumsum, index_add and any other call whose results are plain sums of its operands' elements."""
    arithmetic, out = call.arithmetic, call.out
    carried = with_doubtful_indices(call, on_data(call, call.read))
    if not is_inexact(out) or not out.numel():
        return carried
    data = max((t for t in call.operands if is_inexact(t)), key=Tensor.numel, default=None)
    if data is None:
        return carried
    squares, result = on_data(call, square), square(out)
    assert squares is not None
    count: Any = data.numel() / out.numel()
    groups: float = out.numel()
    if call.name != "sum":
        count = on_data(call, lambda t: torch.ones_like(t, dtype=torch.float64))
        if call.name == "cumsum":
            groups /= float(count.max())
    alike = share_alike(arithmetic, float(torch.as_tensor(count).max()), data)
    origin, factors = call.origin(data)
    is_product = (
        call.name == "sum" and origin == "mul" and all(map(is_inexact, factors)) and factors[0] is not factors[1]
    )
    return total(
        _of_terms(arithmetic, carried, squares, result),
        of_sum(arithmetic, count, squares, result, alike, groups),
        _of_matrix_unit(arithmetic, count, squares, result) if is_product else None,
    )


def weighted(call: Call) -> Variance:
    """A call whose results are averages of its operands' elements, such as pooling, or the gradient of that."""
    arithmetic, out, data = call.arithmetic, call.out, call.args[0]
    if not is_inexact(out) or not out.numel():
        return None

    def of(values: Tensor) -> Tensor:
        averaged: Tensor = call.replacing(data, values)
        return averaged

    count = max(data.numel() / out.numel(), 1)
    window = call.named.get("kernel_size")
    if window and not call.name.endswith("_backward"):
        count = max(count, math.prod(window) if len(window) > 1 else window[0] ** int(call.name[-2]))
    weights = of(torch.ones_like(data, dtype=torch.float64))
    squares, result = of(square(data)) * weights / count, square(out)
    carried = call.read(data)
    carried = None if carried is None else of(carried.expand(data.shape)) * weights / count
    stored = arithmetic.inner_step(squares.sqrt() if call.name.endswith("_backward") else out)
    own = of_sum(arithmetic, count + 1, squares, result, share_alike(arithmetic, count, data), out.numel())
    return total(_of_terms(arithmetic, carried, squares, result), own, stored)


def _bilinear(
    call: Call, product: Callable[[Tensor, Tensor], Tensor], a: Tensor, b: Tensor, out: Tensor, count: float
) -> Variance:
    """Of `out = product(a, b)`, each element of which adds up to `count` products."""
    arithmetic = call.arithmetic
    if not out.numel() or not a.numel() or not b.numel():
        return None
    a_squares, b_squares = square(a).nan_to_num_(0, 0, 0), square(b).nan_to_num_(0, 0, 0)
    of_a, of_b = call.read(a), call.read(b)
    carried = total(
        None if of_a is None else product(of_a.nan_to_num(0, 0, 0), b_squares),
        None if of_b is None else product(a_squares, of_b.nan_to_num(0, 0, 0)),
    )
    if not is_inexact(out):
        return carried
    squares, result = product(a_squares, b_squares), square(out)
    if out.is_complex():
        count *= 2
    own = of_sum(arithmetic, count, squares, result, share_alike(arithmetic, count, a, b), out.numel())
    if call.name.startswith("convolution") and count > 1:
        own += arithmetic.random(squares * (_TRANSFORMS * arithmetic.unit) ** 2, out.numel())
    return total(
        _of_terms(arithmetic, carried, squares, result), own, _of_matrix_unit(arithmetic, count, squares, result)
    )


def matrix_product(call: Call) -> Variance:
    a, b = call.args[:2]
    return _bilinear(call, torch.matmul, a, b, call.out, a.shape[-1])


def _terms_of(weight: Tensor, groups: int, transposed: bool) -> float:
    """How many products make one element of a convolution."""
    return (weight.shape[0] / groups if transposed else weight.shape[1]) * math.prod(weight.shape[2:])


def convolution(call: Call) -> Variance:
    """Its bias has been split off."""
    x, weight, _, *rest = call.args
    count = _terms_of(weight, call.named["groups"], call.named["transposed"])
    return _bilinear(call, lambda a, b: call.function(a, b, None, *rest), x, weight, call.out, count)


def convolution_backward(call: Call) -> tuple[Variance, ...]:
    """The gradients of the input and of the weight. That of the bias has been split off."""
    upstream, x, weight, *rest, _ = call.args
    of_x, of_weight = call.result[:2]
    real_x, real_weight = square(x), square(weight)
    variances: list[Variance] = []
    if of_x is not None:
        count = _terms_of(weight, call.named["groups"], not call.named["transposed"])
        variances.append(
            _bilinear(
                call,
                lambda a, b: call.function(a, real_x, b, *rest, [True, False, False])[0],
                upstream,
                weight,
                of_x,
                count,
            )
        )
    if of_weight is not None:
        places = x if call.named["transposed"] else upstream
        count = places.numel() / max(places.shape[1], 1)
        variances.append(
            _bilinear(
                call,
                lambda a, b: call.function(a, b, real_weight, *rest, [False, True, False])[1],
                upstream,
                x,
                of_weight,
                count,
            )
        )
    return tuple(variances)


def running_product(call: Call) -> Variance:
    """prod and cumprod: relative variances add, and each multiplication rounds."""
    x, out, arithmetic = call.args[0], call.out, call.arithmetic
    if not is_inexact(out) or not x.numel():
        return None
    ones = torch.ones_like(x, dtype=torch.float64)
    variance = call.read(x)
    relative = (
        arithmetic.rounding(ones, arithmetic.stored)
        * (x.numel() if arithmetic.shared else 1)
        * (4 if x.is_complex() else 1)
    )
    if variance is not None:
        relative = relative + (variance / square(x)).nan_to_num(0, 0, 0)
    dim = call.named.get("dim")
    if call.name == "cumprod":
        return square(out) * relative.cumsum(call.named["dim"])
    return square(out) * (relative.sum() if dim is None else relative.sum(dim, call.named["keepdim"]))


def softmax(call: Call) -> Variance:
    """softmax and log_softmax. An error in the largest score cancels, which steps taken one by one would not see."""
    x, dim = call.args[:2]
    arithmetic, out = call.arithmetic, call.out
    if not out.numel():
        return None
    is_log = call.name == "_log_softmax"
    weights = out.exp() if is_log else out
    top = x.amax(dim, True)
    largest = weights.amax(dim, True)
    shifted = (x - top).nan_to_num_(0, 0, 0)
    one = torch.ones_like(top, dtype=torch.float64)
    # The relative variance of each exponential: from its score, from the subtraction and the scaling, and its own.
    relative = arithmetic.rounding(shifted).mul_(5)
    of_scores = call.read(x)
    if of_scores is not None:
        relative += of_scores.nan_to_num(0, 0, 0)
    per_element = x.numel() / top.numel() if arithmetic.shared else 1
    if arithmetic.stored:
        relative += arithmetic.rounding_of(shifted, arithmetic.stored)
        exponentials = weights / largest
        relative += (arithmetic.rounding(exponentials, arithmetic.stored) / square(exponentials)).nan_to_num_(0, 0, 0)
    relative += arithmetic.library(one)
    squares = square(weights)
    count = x.numel() / top.numel()
    of_total = of_sum(
        arithmetic, count, squares.sum(dim, True), one, share_alike(arithmetic, count, weights), top.numel()
    )
    of_total = of_total + (squares * relative).sum(dim, True) * per_element
    # The total is rounded, and then its reciprocal or its logarithm.
    of_total += 2 * arithmetic.rounding(one, arithmetic.stored) + arithmetic.library(largest.log())
    relative = relative.mul_(1 - 2 * weights).add_(of_total).clamp_min_(0)
    if is_log:  # it may be made as x - logsumexp(x)
        sums = (top - largest.log(), largest.log(), shifted)
        return total(relative, *(arithmetic.rounding(value, arithmetic.stored) for value in sums))
    underflow = (weights > 0).double() * (arithmetic.working.tiny * arithmetic.unit) ** 2
    return relative.mul_(squares).add_(underflow)
