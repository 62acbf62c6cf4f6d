"""Models the noise that resizing an image gains from rounded coordinates, where no decomposition spells them out.

A kernel works out in floats where each result lies in the source. An error in that coordinate shifts the weights of the
pixels, or picks another pixel. The variances here are added to those of the call's own rule or steps.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from runner.noise.arithmetic import Tensor, Variance, finite, square, total
from runner.noise.call import AtenCall
from runner.tensors.torch_bridge import torch

NEAREST = frozenset(
    f"{name}{axes}d{direction}"
    for name in ("upsample_nearest", "_upsample_nearest_exact")
    for axes in (1, 2, 3)
    for direction in ("", "_backward")
)
_ROUNDINGS = 3  # A coordinate is rounded in its scale, in the product, and in the shift by half a pixel.


def of_coordinates(call: AtenCall) -> Variance:
    """Returns the variance that rounded coordinates give an interpolation.

    An error in a coordinate changes each weight by as much, however small the weight is.
    """
    data = call.args[0]
    if not data.is_floating_point() or not data.numel():
        return None
    squares = finite(square(data))
    nearby = call.replacing(data, squares).abs()
    source = nearby if call.name.endswith("_backward") else data
    each = _ROUNDINGS * call.arithmetic.rounding(squares.new_tensor(source.shape[2:])).sum()
    variance: Variance = (nearby + squares.mean(list(range(2, data.dim())), True)) * each
    return variance


def of_corners(call: AtenCall) -> Variance:
    """Returns the variance that linear interpolation gains where a coordinate lies close to a pixel.

    A line through the pixels has a corner at each. A coordinate that is rounded past one meets the other slope.
    """
    data = call.args[0]
    if not data.is_floating_point() or not data.numel():
        return None
    terms = []
    for axis in range(2, data.dim()):
        line = data.movedim(axis, -1)
        slopes = finite(square(line.diff(prepend=line[..., :1])))
        places = torch.arange(line.shape[-1], dtype=slopes.dtype, device=line.device)
        terms.append((slopes * (_ROUNDINGS * call.arithmetic.rounding(places))).movedim(-1, axis))
    variance: Variance = call.replacing(data, total(*terms))
    return variance


def sources_in_doubt(name: str, args: Sequence[Any]) -> list[list[Tensor]]:
    """Returns the pixel that each result of a nearest resizing takes, for each axis and each way to work that out.

    The ways differ where a coordinate is a whole number, which float32 may just miss. The list is empty if they agree.
    """
    data, results = args[:2]
    sizes, given = (args[2][2:], args[3:]) if name.endswith("_backward") else (data.shape[2:], args[2:])
    found = []
    for size, count, factor in itertools.zip_longest(sizes, results, given):
        above, below = (1, factor) if factor and factor > 0 else (size, count)
        places = torch.arange(count, dtype=torch.float64, device=data.device) + (0.5 if "exact" in name else 0)
        ways = places * above / below, places.float() * (above / below), places.float() / (below / above)
        found.append(list(torch.stack([way.float() for way in ways]).long().clamp_max(size - 1).unique(dim=0)))
    return found if any(len(ways) > 1 for ways in found) else []


def of_nearest(call: AtenCall) -> Variance:
    """Returns the variance of a nearest resizing, whose result or gradient may belong to either of two pixels."""
    data = call.args[0]
    if not data.numel() or not (sources := sources_in_doubt(call.name, call.args)):
        return None
    if call.name.endswith("_backward"):
        return functools.reduce(torch.maximum, _misplaced(data, call.args[2], sources)) / 4
    taken = [data[(..., *torch.meshgrid(*choice, indexing="ij"))] for choice in itertools.product(*sources)]
    spread = functools.reduce(torch.maximum, taken).double() - functools.reduce(torch.minimum, taken)
    return finite(square(spread)) / 4


def _misplaced(gradient: Tensor, shape: Sequence[int], sources: list[list[Tensor]]) -> Iterator[Tensor]:
    """Yields, for each choice of sources, the squares that each pixel gets from results whose source is in doubt."""
    doubts = torch.meshgrid(*((torch.stack(ways) != ways[0]).any(0) for ways in sources), indexing="ij")
    doubtful = finite(square(gradient)) * torch.stack(doubts).any(0)
    for choice in itertools.product(*sources):
        sums = doubtful
        for axis, index in enumerate(choice, 2):
            sums = sums.new_zeros(*shape[: axis + 1], *sums.shape[axis + 1 :]).index_add_(axis, index, sums)
        yield sums
