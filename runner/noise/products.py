"""Holds the rules for products of matrices, convolutions and running products.

Each element of a matrix product or a convolution is a sum of products, so these rules build on those of `sums`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from runner.noise.arithmetic import Tensor, Variance, Weights, finite, is_whole, square, total
from runner.noise.call import AtenCall, is_inexact
from runner.noise.hardware import of_aligned_terms, of_matrix_unit
from runner.noise.sums import COHERENT, of_additions, of_order, of_sum, of_terms, share_alike
from runner.tensors.torch_bridge import torch

_TRANSFORMS = 8  # A convolution by an FFT or by small tiles is off by this many units of its terms.
# Winograd's method on tiles of 6 x 6, as cuDNN uses, magnifies rounding by this factor at a tile's last corner. It is
# the sum over the six points of the three transforms' squared norms, divided by the filter's 3 taps.
_WINOGRAD = 31.4
_WORTH_SPARING = 1 << 15  # A product with this many elements is worth a shortcut.


def _bilinear(
    call: AtenCall,
    product: Callable[[Tensor, Tensor], Tensor],
    a: Tensor,
    b: Tensor,
    count: float,
    axes: Sequence[int] = (1,),
) -> Variance:
    """Gives the variance of `product(a, b)`, whose elements add up to `count` products along `axes` of `a`."""
    arithmetic, out = call.arithmetic, call.out
    if not out.numel() or not a.numel() or not b.numel():
        return None
    a_squares, b_squares = finite(square(a)), finite(square(b))
    of_a, of_b = call.read(a), call.read(b)
    share_a, share_b = _common_share(of_a, a_squares, out), _common_share(of_b, b_squares, out)
    carried = total(
        None if of_a is None or share_a else product(finite(of_a), b_squares),
        None if of_b is None or share_b else product(a_squares, finite(of_b)),
    )
    if not is_inexact(out):
        return carried
    del of_a, of_b
    call.shadow.facts(out).additions = count
    squares, result = product(a_squares, b_squares), square(out)
    share = share_a + share_b
    if share and carried is not None:
        carried, share = carried.add_(squares, alpha=share), 0.0
    if out.is_complex():
        count *= 2
    weights = of_additions(arithmetic, count, out.numel()) + of_matrix_unit(arithmetic, count, out.numel())
    if call.name.startswith("convolution") and count > 1:
        weights += _of_transforms(call, count, out.numel())
    own = of_sum(arithmetic, count, squares, result, share_alike(arithmetic, count, a, b), weights)
    if arithmetic.in_order:
        own += of_order(call, lambda terms: product(terms, b), a, axes, squares, weights)
    plain = not ({"fp8", "tf32"} & {*arithmetic.operands} or arithmetic.split_in or "conv" in call.name)
    if plain and is_whole(a) and is_whole(b):  # No partial sum of whole numbers rounds, as long as the format holds it.
        own *= squares * count > 4.0 ** (arithmetic.working.mantissa + 1)
    for term in (of_terms(carried, squares, result), of_aligned_terms(arithmetic, count, squares, result)):
        own = own if term is None else own.add_(term)
    if share:  # This does as `of_terms` does, with no new tensor.
        own.add_(torch.maximum(result, squares, out=result).lerp_(squares, 1 - COHERENT), alpha=share)
    return own


def _of_transforms(call: AtenCall, count: float, groups: float) -> Weights:
    """Returns the variance that a convolution gains if it multiplies transforms of its operands.

    Winograd's method serves a 3 x 3 filter that skips no pixel. It adds a ninth as many products, but far larger ones,
    which cancel only when their sums are transformed back. A pixel in the image's corner has 4 terms of the 9, and
    still the error of a whole tile.
    """
    arithmetic, named = call.arithmetic, call.named
    variance = arithmetic.random((_TRANSFORMS * arithmetic.unit) ** 2, groups)
    if named["weight"].shape[2:] == (3, 3) and {*named["stride"], *named["dilation"]} == {1}:
        variance += 9 / 4 * _WINOGRAD**2 * of_additions(arithmetic, count / 9, groups).of_terms
    return Weights(variance)


def _common_share(variance: Variance, squares: Tensor, out: Tensor) -> float:
    """Returns the variance as a share of the square, if that is the same for each element of a factor, or else 0.

    So it is where a factor has only been scaled and rounded. It then needs no product of its own.
    """
    if variance is None or not is_inexact(out) or not _WORTH_SPARING <= out.numel() >= squares.numel():
        return 0.0
    shares = variance / squares  # A share is NaN where both are 0, which any share fits.
    low, high = float(shares.nan_to_num(math.inf).amin()), float(shares.nan_to_num_(0).amax())
    return high if high <= 1.01 * low < 1 else 0.0


def matrix_product(call: AtenCall) -> Variance:
    a, b = call.args[:2]
    return _bilinear(call, torch.matmul, a, b, a.shape[-1], [a.dim() - 1])


def _terms_of(weight: Tensor, groups: int, transposed: bool) -> float:
    """Returns how many products make one element of a convolution."""
    return (weight.shape[0] / groups if transposed else weight.shape[1]) * math.prod(weight.shape[2:])


def convolution(call: AtenCall) -> Variance:
    """Covers a convolution, whose bias has already been split off."""
    x, weight, _, *rest = call.args
    count = _terms_of(weight, call.named["groups"], call.named["transposed"])
    return _bilinear(call, lambda a, b: call.function(a, b, None, *rest), x, weight, count)


def convolution_backward(call: AtenCall) -> Variance:
    """Covers the gradient of the input or of the weight. A call for several gradients has already been split."""
    upstream, x, weight, *rest, wanted = call.args
    if wanted[0]:
        count, real_x = _terms_of(weight, call.named["groups"], not call.named["transposed"]), square(x)

        def of_x(a: Tensor, b: Tensor) -> Any:
            return call.function(a, real_x.to(a.dtype), b, *rest, wanted)[0]

        return _bilinear(call, of_x, upstream, weight, count)
    places, real_weight = x if call.named["transposed"] else upstream, square(weight)

    def of_weight(a: Tensor, b: Tensor) -> Any:
        return call.function(a, b, real_weight.to(a.dtype), *rest, wanted)[1]

    count = places.numel() / max(places.shape[1], 1)
    return _bilinear(call, of_weight, upstream, x, count, [0, *range(2, upstream.dim())])


def running_product(call: AtenCall) -> Variance:
    """Covers prod and cumprod, in which relative variances add and each multiplication rounds."""
    x, out, arithmetic = call.args[0], call.out, call.arithmetic
    if not is_inexact(out) or not x.numel():
        return None
    ones = torch.ones_like(x, dtype=torch.get_default_dtype())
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
