"""Makes the draws as a plan changes them. Each stays within what the case's own draw could have given."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from runner.dtypes import FP64, DType
from runner.shapes import Shape
from runner.spec.validators import as_draw
from runner.spec.variant import NONFINITE_FILLS, Change
from runner.tensors.draws import BLOCK, Draws
from runner.tensors.formats import Numbers, round_precision


class VariedDraws(Draws):
    """Makes the draws of one input, with a variant's change applied."""

    def __init__(self, seed: int, shape: Shape, dtype: DType, change: Change) -> None:
        super().__init__(seed, shape, dtype)
        self.change = change
        self.given: Numbers | None = None  # A caller's own values stand for the draws, if there are any.
        # This generator is apart, so that the draws stay the same.
        self.choices = np.random.Generator(np.random.SFC64(seed + 1))

    def blocks(self, draw: str, first: Any, second: Any) -> Iterator[Numbers]:
        first, second = as_draw(draw, (first, second))
        if self.size:
            with np.errstate(all="ignore"):
                values = self._normal_like(first, second) if draw == "normal" else self._within(first, second)
            yield values

    def _drawn(self, draw: str, first: float, second: float) -> Numbers:
        if self.given is not None and not (self.change.same or self.change.normal or self.change.uniform):
            return np.array(self.given)
        source = copy.copy(self)  # The copy shares the generator.
        if self.change.same:  # A block's values depend on its length.
            source.size = math.ceil(self.size / BLOCK) * BLOCK
        return np.concatenate(list(Draws.blocks(source, draw, first, second)))[: self.size]

    def _coarse(self, values: Numbers) -> Numbers:
        bits = self.change.bits
        return round_precision(values, replace(FP64, mantissa=bits - 1)).astype(values.dtype) if bits else values

    def _normal_like(self, mean: float, std: float) -> Numbers:
        change = self.change
        if change.uniform:
            values = self._drawn("uniform", *change.uniform)
        else:
            values = self._drawn("normal", *(change.normal or (mean, std)))
        if change.outliers:
            share, factor = change.outliers
            values[self.choices.choice(self.size, max(1, int(share * self.size)), replace=False)] *= factor
        if change.edges:
            values = np.where(self._edges(), values * change.edges, values)
        values = (values + change.shift * std) * change.scale
        return self._filled(self._coarse(values), None)

    def _within(self, lo: float, hi: float) -> Numbers:
        """Draws between two bounds.

        A smaller scale pulls the values toward the point nearest to 0, as `edges` does those inside. A shift pulls them
        toward one end.
        """
        change, values = self.change, self._drawn("uniform", lo, hi)
        if change.shift:
            end = hi if change.shift > 0 else lo
            values = end + (values - end) / max(abs(change.shift), 1)
        nearest = min(max(0, lo), hi)
        if change.edges:
            values = np.where(self._edges(), values, nearest + (values - nearest) / change.edges)
        if change.scale < 1:
            values = nearest + (values - nearest) * change.scale
        return self._filled(self._coarse(values).clip(lo, hi) if change.bits else values, (lo, hi))

    def _filled(self, values: Numbers, bounds: tuple[Any, Any] | None) -> Numbers:
        fill, value = self.change.fill, None
        if fill == "constant":
            value = values.reshape(-1)[:1]
        elif fill == "zero" and (bounds is None or bounds[0] <= 0 <= bounds[1]):
            value = np.zeros(1)
        elif fill in ("low", "high", "ends") and bounds:
            value = np.array({"low": bounds[:1], "high": bounds[1:], "ends": bounds}[fill], values.dtype)
        elif fill in NONFINITE_FILLS and values.dtype.kind in "fc" and self.dtype.inexact:
            value = np.array([math.inf, -math.inf] if fill == "both-infs" else [float(fill)])
        if value is None or not values.size:
            return values
        filling = self.choices.choice(value, values.shape).astype(values.dtype)
        return np.where(self._places().reshape(values.shape), filling, values)

    def _edges(self) -> Numbers:
        """Returns a flat mask of the first and the last elements along each axis that has others between them."""
        inside = np.zeros(self.shape, bool)
        inside[tuple(slice(1, -1) if length > 2 else slice(None) for length in self.shape)] = True
        return ~inside.reshape(-1)

    def _places(self) -> Numbers:
        """Returns a flat mask of the elements that are filled."""
        at, share, width = self.change.at, self.change.share, (self.shape or (1,))[-1]
        rows = self.size // width
        if at == "one":  # It lies early in a middle row, where a read past the end of the row before would meet it.
            return np.asarray(np.arange(self.size) == rows // 2 * width + min(1, width - 1))
        if at == "rows":
            return np.repeat(self.choices.permutation(rows) < share * rows, width)
        if at:
            return np.tile((np.arange(width) < share * width)[:: 1 if at == "start" else -1], rows)
        return self.choices.random(self.size) < share

    def integers(self, lo: int, hi: int) -> Numbers:
        values = super().integers(lo, hi)
        if self.change.bits:  # This gives round numbers, such as the edges of tiles.
            spare = np.maximum(np.frexp(values)[1] - self.change.bits, 0).astype(values.dtype)
            values = np.asarray(np.maximum(values >> spare << spare, values.dtype.type(lo)))
        return self._filled(values, (int(lo), int(hi)))

    def bernoulli(self, p: float = 0.5) -> Numbers:
        values = super().bernoulli(p)
        return self._filled(values, (False, True)) if 0 < p < 1 and self.change.fill in ("low", "high") else values

    def partition(self, total: int) -> Numbers:
        """Draws counts that add up to the total. At an end of the range, the first part or the last takes all."""
        counts = super().partition(total)
        if self.change.fill in ("low", "high") and not self.change.at:
            counts[...] = 0
            counts[..., 0 if self.change.fill == "low" else -1] = int(total)
        return counts
