"""Measures how far a call's values reach, to tell calls on new or extreme values from those on the usual ones."""

import math
import weakref
from collections.abc import Iterable, Sequence

import torch

from runner.recorder.inputs import format_of
from runner.tensors.torch_private import base_of

# A reach is the size of the largest positive value and of the largest negative one. NaN counts as Inf.
Reach = tuple[float, float]

_SMALLER = 8  # Values are new for their smallness if they are this many times smaller.


class Extremes:
    """Finds each tensor's reach. A model's weights are read only once, as they are large and change slowly."""

    def __init__(self) -> None:
        self._weights: dict[int, Reach] = {}

    def of(self, tensors: Iterable[torch.Tensor]) -> list[Reach]:
        return [self._reach(tensor) for tensor in tensors]

    def _reach(self, tensor: torch.Tensor) -> Reach:
        weight = tensor if (base := base_of(tensor)) is None else base
        if type(weight) is not torch.nn.Parameter:
            return _reach(tensor)
        if id(weight) not in self._weights:
            self._weights[id(weight)] = _reach(weight)
            weakref.finalize(weight.untyped_storage(), self._weights.pop, id(weight), None)
        return self._weights[id(weight)]


def _reach(tensor: torch.Tensor) -> Reach:
    if tensor.layout != torch.strided or tensor.is_nested or not tensor.numel() or tensor.dtype is torch.bool:
        return 0, 0
    if tensor.requires_grad:
        tensor = tensor.detach()
    if not tensor.is_contiguous():  # Reading in the order of its memory, with no repeats, spares a copy.
        axes = sorted(((step, size) for step, size in zip(tensor.stride(), tensor.shape, strict=True) if step))[::-1]
        tensor = tensor.as_strided([size for _, size in axes], [step for step, _ in axes])
    try:
        low, high = (tensor.cpu() if format_of(tensor) else tensor).aminmax()
    except RuntimeError:  # The dtype has no such kernel.
        return 0, 0
    positive, negative = high.item(), -low.item()
    return (max(positive, 0), max(negative, 0)) if positive == positive else (math.inf, math.inf)


class Covered:
    """Keeps the least and the most reach of each tensor on which one distinct call has been looked at."""

    def __init__(self, factor: float) -> None:
        self.factor = factor  # A value is new if it passes the largest so far by this factor.
        self._bounds: list[tuple[float, float, float]] = []

    def passed_by(self, reaches: Sequence[Reach], small_too: bool = True) -> list[int]:
        """Returns the positions of the tensors whose values are new."""
        factor, pairs = self.factor, zip(reaches, self._bounds, strict=False)
        return [
            at
            for at, ((positive, negative), (most_positive, most_negative, least)) in enumerate(pairs)
            if positive > factor * most_positive
            or negative > factor * most_negative
            or (small_too and 0 < max(positive, negative) * _SMALLER < least)
        ]

    def add(self, reaches: Sequence[Reach]) -> None:
        self._bounds += [(0, 0, math.inf)] * (len(reaches) - len(self._bounds))
        for at, (positive, negative) in enumerate(reaches):
            most_positive, most_negative, least = self._bounds[at]
            size = max(positive, negative) or math.inf  # Zeros say nothing of small values.
            self._bounds[at] = max(positive, most_positive), max(negative, most_negative), min(size, least)
