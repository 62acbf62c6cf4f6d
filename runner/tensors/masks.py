"""Describes the parts of an output that a grouped or padded kernel defines, as masks that take no memory."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runner.errors import BadInput
from runner.shapes import Shape
from runner.tensors.formats import Numbers


@dataclass(frozen=True)
class Spans:
    """Stands for a mask that is true in some ranges of the flat index."""

    ends: tuple[int, ...]  # Starts and stops alternate, in rising order.

    def read_codes(self, start: int, stop: int) -> Numbers:
        lengths = np.diff(np.clip([start, *self.ends, stop], start, stop))
        return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths)


def prefix(count: int, shape: Shape) -> Spans:
    """Returns a mask of the first `count` elements, in row-major order."""
    if count > math.prod(shape):
        raise BadInput(f"{count} elements cannot be valid in a tensor of {math.prod(shape)}")
    return Spans((0, count))


def groups(cumulative: Sequence[int], shape: Shape, split: str | None = None) -> Spans:
    """Returns a mask of what the groups define.

    Split on "m", the groups are runs of rows. Split on "k", each has an equal share, which is undefined if the group is
    empty.
    """
    sizes = [stop - start for start, stop in itertools.pairwise([0, *cumulative])]
    if not sizes or min(sizes) < 0:
        raise BadInput(f"a group list is cumulative, so it starts at 0 or more and never falls: {list(cumulative)}")
    if (split or _evident_split(len(sizes), shape)) == "m":
        if len(shape) < 2:
            raise BadInput("groups of rows need a shape of two dimensions or more")
        if cumulative[-1] > shape[0]:
            raise BadInput(f"the groups end at row {cumulative[-1]}, but the shape is {list(shape)}")
        return prefix(cumulative[-1] * math.prod(shape[1:]), shape)
    if not shape or shape[0] % len(sizes) or (len(shape) > 2 and shape[0] != len(sizes)):
        raise BadInput(f"the first dimension of {list(shape)} does not divide into {len(sizes)} groups")
    share = math.prod(shape) // len(sizes)
    return Spans(tuple(end * share for index, size in enumerate(sizes) if size for end in (index, index + 1)))


def _evident_split(count: int, shape: Shape) -> str:
    if len(shape) > 2 and shape[0] == count:
        return "k"
    if len(shape) == 2 and shape[0] != count:
        return "m"
    raise BadInput(f"the shape {list(shape)} does not show how {count} groups split it; give --split m or --split k")
