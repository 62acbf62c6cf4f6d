"""Holds the rules for calls that add many terms: sums, averages and bags of embeddings.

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
COHERENT = 1 / 4  # This is the share of the terms' relative variance that they are taken to have in common.

_SQUARED = 9  # This is the variance that covers the square of an error, in fourth powers of that error's deviation.
_STRETCHES = 16  # A sum is cut into this many stretches, to measure its partial sums.
_SWAMPED = 4  # A term below this many units of the running sum may be lost.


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


def of_terms(carried: Variance, squares: Tensor, result: Tensor) -> Variance:
    """Returns the variance from the terms' own errors.

    Terms that share a factor, such as a normaliser, err together.
    """
    if carried is None:
        return None
    together = finite(result / squares).clamp_min_(1)
    return together.mul_(COHERENT).add_(1 - COHERENT).mul_(carried)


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
    return total(of_terms(carried, squares, result), of_centre, own, cuts)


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
    variance = total(own, None if carried is None else of_terms(of(carried), squares, result))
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
    return total(of_terms(carried, squares, result), own, stored)
