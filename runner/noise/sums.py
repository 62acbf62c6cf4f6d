"""Holds the rules for calls that add many terms: sums, products of matrices and convolutions.

The variance of a sum has two parts. One is carried in by the terms' own errors. The other is the sum's own, from
rounding each partial sum. That part is stated as `Weights`: multiples of `squares`, which is the sum of the terms'
squares, and of `result`, which is the square of the sum. It grows with `count`, the number of terms. Equal terms round
the same way, so their error drifts in proportion to the count and not to its root.

A unit is the largest relative error of one rounding in the format in which the kernel adds.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from runner.noise.arithmetic import (
    Arithmetic,
    Tensor,
    Variance,
    Weights,
    at_least,
    finite,
    is_whole,
    sample_of,
    square,
    total,
)
from runner.noise.call import AtenCall, is_inexact
from runner.noise.hardware import of_aligned_terms, of_matrix_unit
from runner.noise.moves import on_data, with_doubtful_indices
from runner.tensors.torch_bridge import torch

_LONGEST_RUN = 1 << 14  # A sound kernel adds at most this many equal terms in a run, and makes a longer sum in blocks.
_DRIFT = 0.2  # Each term of such a run moves the result by this many units.
_COHERENT = 1 / 4  # This is the share of the terms' relative variance that they are taken to have in common.

_SQUARED = 9  # This is the variance that covers the square of an error, in fourth powers of that error's deviation.
_TRANSFORMS = 8  # A convolution by an FFT or by small tiles is off by this many units of its terms.
# Winograd's method on tiles of 6 x 6, as cuDNN uses, magnifies rounding by this factor at a tile's last corner. It is
# the sum over the six points of the three transforms' squared norms, divided by the filter's 3 taps.
_WINOGRAD = 31.4
_STRETCHES = 16  # A sum is cut into this many stretches, to measure its partial sums.
_SWAMPED = 4  # A term below this many units of the running sum may be lost.
_WORTH_SPARING = 1 << 15  # A product with this many elements is worth a shortcut.


def of_additions(arithmetic: Arithmetic, count: Any, groups: float) -> Weights:
    """Returns the variance of adding `count` terms in any order, which rounds each partial sum.

    There are `groups` such sums that share no addition.
    """
    each = count + 8.0
    each *= count > 1
    each *= arithmetic.random(arithmetic.unit**2 / 4, groups) / 2
    return Weights(each, each * (2 / 3))


def of_drift(arithmetic: Arithmetic, count: Any, alike: float) -> Any:
    """Returns the relative variance from equal terms, which round the same way.

    `alike` is the share of the pairs of terms that are equal.
    """
    each = alike * (_DRIFT * arithmetic.unit) ** 2
    if each and isinstance(count, Tensor):
        return count.clamp_max(_LONGEST_RUN).square_().mul_(each)
    return each and each * min(count, _LONGEST_RUN) ** 2


def of_sum(
    arithmetic: Arithmetic, count: Any, squares: Tensor, result: Tensor, alike: float | None, weights: Weights
) -> Tensor:
    """Returns a sum's own variance. `squares` is the sum of its terms' squares, and `result` its own square."""
    of_result = weights.of_result + of_drift(arithmetic, count, alike or 0.0)
    if alike is None:
        variance = torch.empty_like(squares)
    else:  # Terms that differ by less than the rounding of their sum are as good as equal.
        most = count / (1 + 1e-6 + of_drift(arithmetic, count, 400))
        variance = spread = squares - result / most if isinstance(most, Tensor) else squares.sub(result, alpha=1 / most)
        if not spread.amin() >= 0:
            of_result = of_result + (spread < 0) * of_drift(arithmetic, count, 1.0)
    least = 2 * arithmetic.working.tiny**2
    torch.mul(squares if squares.amin() >= least else at_least(squares.clone(), least), weights.of_terms, out=variance)
    if isinstance(of_result, Tensor):
        return variance.addcmul_(result, of_result)
    return variance.add_(result, alpha=of_result)


def of_order(
    call: AtenCall,
    add: Callable[[Tensor], Tensor],
    terms: Tensor,
    axes: Sequence[int],
    squares: Tensor,
    weights: Weights,
) -> Tensor:
    """Gives the variance that comes from adding the terms in their real order. `add` sums `terms` over `axes`.

    A model's terms often come sorted, as when sound is followed by silence. The partial sums may then be far larger
    than the total. And a stretch of terms that are below an ulp of the running sum may be lost whole.
    """
    shape = [size if axis in axes else 1 for axis, size in enumerate(terms.shape)]
    count = math.prod(shape)
    stretches = torch.arange(count, device=terms.device).reshape(shape) * _STRETCHES // max(count, 1)
    swamped = _SWAMPED * call.arithmetic.unit * min(count, _LONGEST_RUN) / _STRETCHES
    running, partial, lost = torch.zeros_like(squares), torch.zeros_like(squares), torch.zeros_like(squares)
    for stretch in range(_STRETCHES):
        part = add(terms * (stretches == stretch))
        lost += part.abs() * (part.abs() < swamped * running.abs())
        running = running + part
        partial += square(running) / _STRETCHES
    # In a random order, three times the partial sums' mean square is the total's square and half of `squares`.
    beyond_chance = (3 * partial - square(running) - 2 * squares).clamp_min_(0)
    return finite(weights.of_result * beyond_chance + square(lost / 3))


def share_alike(arithmetic: Arithmetic, count: float, *factors: Tensor) -> float | None:
    """Returns the chance that two terms are equal, from a sample of each factor, or None if they add up exactly."""
    if count < 4:
        return None
    chance, bits = 1.0, math.log2(count)
    for factor in factors:
        if not factor.numel():
            return None
        sample = sample_of(factor).abs().double().numpy(force=True)
        sample = sample[(sample > 0) & np.isfinite(sample)]
        counts = np.unique(sample, return_counts=True)[1]
        chance *= float((counts * (counts - 1)).sum()) / max(len(sample) * (len(sample) - 1), 1)
        fractions = sample.view(np.int64) | 1 << 52
        bits += 53 - math.log2(int((fractions & -fractions).min())) if len(sample) else 0
    return None if bits <= arithmetic.working.mantissa + 1 else chance


def _of_terms(carried: Variance, squares: Tensor, result: Tensor) -> Variance:
    """Returns the variance from the terms' own errors.

    Terms that share a factor, such as a normaliser, err together.
    """
    if carried is None:
        return None
    together = finite(result / squares).clamp_min_(1)
    return together.mul_(_COHERENT).add_(1 - _COHERENT).mul_(carried)


def summed(call: AtenCall) -> Variance:
    """Covers sum, cumsum, index_add and any other call whose results are plain sums of its operands' elements."""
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
        count = on_data(call, lambda t: torch.ones_like(t, dtype=torch.get_default_dtype()), power=0)
        if call.name == "cumsum":
            groups /= float(count.max())
    else:
        call.shadow.facts(out).additions = count
    alike = share_alike(arithmetic, float(torch.as_tensor(count).max()), data)
    origin, factors = call.origin(data)
    is_product = (
        call.name == "sum" and origin == "mul" and all(map(is_inexact, factors)) and factors[0] is not factors[1]
    )
    weights, cuts = of_additions(arithmetic, count, groups), None
    if is_product:
        weights += of_matrix_unit(arithmetic, count, groups)
        cuts = of_aligned_terms(arithmetic, count, squares, result)
    carried, of_centre = _of_squared_distances(call, data, count) or (carried, None)
    own = of_sum(arithmetic, count, squares, result, alike, weights)
    if arithmetic.in_order and call.name == "sum":
        own += of_order(call, functools.partial(call.replacing, data), data, _summed_axes(call, data), squares, weights)
    return total(_of_terms(carried, squares, result), of_centre, own, cuts)


def _summed_axes(call: AtenCall, data: Tensor) -> list[int]:
    return [axis % max(data.dim(), 1) for axis in call.named.get("dim") or range(data.dim())]


def _of_squared_distances(call: AtenCall, data: Tensor, count: float) -> tuple[Variance, Tensor] | None:
    """Covers a sum of (x - m)**2, whose terms all share the error of m, which cancels if m is their mean.

    Gives the terms' other errors added up, and what is left of that of m, or of a running mean's wander.
    """
    (name, factors), (earlier, ends) = call.origin(data), call.shadow.facts(data).earlier or ("", ())
    is_square = (name == "mul" and factors[0] is factors[1]) or (
        name == "pow" and isinstance(factors[1], int | float) and factors[1] == 2
    )
    if call.name != "sum" or not is_square or earlier != "sub" or not all(map(is_inexact, ends)) or data.is_complex():
        return None
    (x, centre), distances, arithmetic = ends, factors[0], call.arithmetic
    axes = _summed_axes(call, data)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(data.shape))
    if not (x.shape == distances.shape == data.shape and centre.numel() == call.out.numel() and data.is_contiguous()):
        return None
    if np.broadcast_shapes(centre.shape, kept) != kept:
        return None

    def added(terms: Tensor) -> Tensor:
        return terms.sum(axes).reshape(call.out.shape)

    of_centre = total(call.read(centre), torch.zeros_like(square(centre)))
    of_distances = total(
        call.read(x), arithmetic.rounding(distances, arithmetic.stored) * (count if arithmetic.shared else 1)
    )
    assert of_centre is not None and of_distances is not None
    of_centre, wander = (
        variance.reshape(call.out.shape) for variance in (of_centre, arithmetic.rounding(centre) * count / 3)
    )
    of_squares = arithmetic.rounding(data, arithmetic.stored) * (count if arithmetic.shared else 1)
    left = 4 * square(added(distances)) * of_centre + _SQUARED * square(count * of_centre)
    return added(4 * square(distances) * of_distances + of_squares), left + 4 * added(square(distances)) * wander


def bags(call: AtenCall) -> Variance:
    """Covers the sums or means of embedding_bag."""
    named, arithmetic = call.named, call.arithmetic
    table, is_mean = named["weight"], named["mode"] == 1
    if named["mode"] > 1 or named["per_sample_weights"] is not None or not call.out.numel():
        raise NotImplementedError

    def of(values: Tensor) -> Tensor:
        sums: Tensor = call.function(**named | {"weight": values.contiguous(), "mode": 0})[0]
        return sums

    squares, count = of(square(table)), of(torch.ones_like(square(table)))
    result, carried = square(call.out) * (count.square() if is_mean else 1), call.read(table)
    alike = share_alike(arithmetic, float(count.max()), table[sample_of(named["indices"]), 0])
    own = of_sum(arithmetic, count, squares, result, alike, of_additions(arithmetic, count, call.out.numel()))
    variance = total(own, None if carried is None else _of_terms(of(carried), squares, result))
    return (
        total(variance / count.square(), arithmetic.inner_step(call.out))
        if is_mean and variance is not None
        else variance
    )


def window_of(name: str, named: Mapping[str, Any], data: Tensor, out: Tensor) -> float:
    """Returns how many elements of `data` go into each average in `out`."""
    count, window = max(data.numel() / out.numel(), 1), named.get("kernel_size")
    if window and not name.endswith("_backward"):
        count = max(count, math.prod(window) if len(window) > 1 else window[0] ** int(name[-2]))
    return count


def weighted(call: AtenCall) -> Variance:
    """Covers a call whose results are averages of its operands' elements, such as pooling, or the gradient of that."""
    arithmetic, out, data = call.arithmetic, call.out, call.args[0]
    if not is_inexact(out) or not out.numel():
        return None

    def of(values: Tensor) -> Tensor:
        averaged: Tensor = call.replacing(data, values)
        return averaged

    count = window_of(call.name, call.named, data, out)
    weights = of(torch.ones_like(data, dtype=torch.get_default_dtype()))
    squares, result = of(square(data)) * weights / count, square(out)
    carried = call.read(data)
    carried = None if carried is None else of(carried.expand(data.shape)) * weights / count
    stored = arithmetic.inner_step(squares.sqrt() if call.name.endswith("_backward") else out)
    own = of_sum(
        arithmetic,
        count + 1,
        squares,
        result,
        share_alike(arithmetic, count, data),
        of_additions(arithmetic, count + 1, out.numel()),
    )
    return total(_of_terms(carried, squares, result), own, stored)


def _bilinear(
    call: AtenCall,
    product: Callable[[Tensor, Tensor], Tensor],
    a: Tensor,
    b: Tensor,
    out: Tensor,
    count: float,
    axes: Sequence[int] = (1,),
) -> Variance:
    """Gives the variance of `out = product(a, b)`, whose elements add up to `count` products along `axes` of `a`."""
    arithmetic = call.arithmetic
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
    for term in (_of_terms(carried, squares, result), of_aligned_terms(arithmetic, count, squares, result)):
        own = own if term is None else own.add_(term)
    if share:  # This does as `_of_terms` does, with no new tensor.
        own.add_(torch.maximum(result, squares, out=result).lerp_(squares, 1 - _COHERENT), alpha=share)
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
    return _bilinear(call, torch.matmul, a, b, call.out, a.shape[-1], [a.dim() - 1])


def _terms_of(weight: Tensor, groups: int, transposed: bool) -> float:
    """Returns how many products make one element of a convolution."""
    return (weight.shape[0] / groups if transposed else weight.shape[1]) * math.prod(weight.shape[2:])


def convolution(call: AtenCall) -> Variance:
    """Covers a convolution, whose bias has already been split off."""
    x, weight, _, *rest = call.args
    count = _terms_of(weight, call.named["groups"], call.named["transposed"])
    return _bilinear(call, lambda a, b: call.function(a, b, None, *rest), x, weight, call.out, count)


def convolution_backward(call: AtenCall) -> Variance:
    """Covers the gradient of the input or of the weight. A call for several gradients has already been split."""
    upstream, x, weight, *rest, wanted = call.args
    if wanted[0]:
        count, real_x = _terms_of(weight, call.named["groups"], not call.named["transposed"]), square(x)

        def of_x(a: Tensor, b: Tensor) -> Any:
            return call.function(a, real_x.to(a.dtype), b, *rest, wanted)[0]

        return _bilinear(call, of_x, upstream, weight, call.out, count)
    places, real_weight = x if call.named["transposed"] else upstream, square(weight)

    def of_weight(a: Tensor, b: Tensor) -> Any:
        return call.function(a, b, real_weight.to(a.dtype), *rest, wanted)[1]

    count = places.numel() / max(places.shape[1], 1)
    return _bilinear(call, of_weight, upstream, x, call.out, count, [0, *range(2, upstream.dim())])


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
