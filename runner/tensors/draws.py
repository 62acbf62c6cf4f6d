"""Draws seeded random data that is the same on every machine, so that two machines' results can be compared."""

import copy
import functools
import math
import statistics
from collections.abc import Iterator
from typing import Any

import numpy as np

from runner.dtypes import FP32, FP64, DType
from runner.errors import BadInput
from runner.shapes import Shape
from runner.spec.validators import as_draw, whole
from runner.tensors.formats import Numbers

BLOCK = 1 << 15
CELLS = 1 << 16  # The normal distribution is cut into this many cells of equal probability.
_TAIL = 8  # This many cells at each end are too wide for a table.
# This divides the narrowest cell's width into as many steps again.
FINE = np.float32(math.sqrt(2 * math.pi) / CELLS**2)
_QUANTILE = statistics.NormalDist().inv_cdf


@functools.cache
def cell_starts() -> Numbers:
    """Returns the normal quantile at which each cell begins, or NaN in the tails.

    The middle is interpolated, for speed.
    """
    coarse = np.array([_QUANTILE(i / CELLS) for i in range(2048, CELLS // 2 + 1, 32)])
    middle = coarse[:-1, None] + np.diff(coarse)[:, None] * (np.arange(32) / 32)
    lower = np.concatenate([[_QUANTILE(i / CELLS) for i in range(_TAIL, 2048)], middle.reshape(-1)])
    tail = np.full(_TAIL, np.nan)
    return np.concatenate([tail, lower, [0], -lower[:0:-1], tail]).astype(np.float32)


class Draws:
    """Makes the draws of one input. Floats are drawn in float32, unless the input is wider or is an integer."""

    def __init__(self, seed: int, shape: Shape, dtype: DType) -> None:
        self.random = np.random.Generator(np.random.SFC64(seed))
        self.shape, self.dtype = shape, dtype
        self.size = math.prod(shape)
        self.limits: tuple[float, float] | None = None  # These bound the normal draw that is being made.

    def blocks(self, draw: str, first: Any, second: Any) -> Iterator[Numbers]:
        """Yields a `normal` or `uniform` draw, flat and in pieces that stay in the cache."""
        first, second = as_draw(draw, (first, second))
        wide = self.dtype.real is FP64 or not self.dtype.inexact
        if not wide and max(abs(first), abs(second)) > FP32.largest:
            raise BadInput(f"{draw}({first}, {second}) is beyond the range of {self.dtype}")
        parts = 2 if self.dtype.kind == "complex" else 1
        for start in range(0, self.size, BLOCK):
            count = parts * min(BLOCK, self.size - start)
            if draw == "normal":
                block = self.random.standard_normal(count) if wide else self._normal(count)
                block = block if (first, second) == (0, 1) else block * second + first
                block = block.clip(*self.limits) if self.limits else block
            else:
                # The value is a weighted mean of the bounds, whose difference could overflow.
                share = self.random.random(count) if wide else self._bits(count).astype(np.float32) * 2.0**-32
                block = np.clip(first * (1 - share) + second * share, first, second)
            yield block if parts == 1 else block.view(np.result_type(block, np.complex64))

    def _bits(self, count: int) -> Numbers:
        return self.random.bit_generator.random_raw((count + 1) // 2).view(np.uint32)[:count]

    def _normal(self, count: int) -> Numbers:
        # This is several times as fast as NumPy's own, and torch's is not the same on every processor.
        # A cell is drawn, and then a small step into it that fills the low bits.
        cells, steps = self._bits(count).view(np.uint16).reshape(2, count)
        values: Numbers = steps.astype(np.float32)
        values *= FINE
        values += cell_starts().take(cells.astype(np.intp), mode="wrap")
        tails = np.isnan(values).nonzero()[0]
        if len(tails):
            values[tails] = list(map(_QUANTILE, ((cells[tails] + (steps[tails] + 0.5) / CELLS) / CELLS).tolist()))
        return values

    def _whole(self, draw: str, first: Any, second: Any) -> Numbers:
        blocks = list(self.blocks(draw, first, second))
        return (np.concatenate(blocks) if blocks else np.zeros(0)).reshape(self.shape)

    def normal(self, mean: float = 0, std: float = 1, lo: float = -math.inf, hi: float = math.inf) -> Numbers:
        """Draws normal values. The limits are part of the draw, so a plan that scales it scales them too."""
        if not lo <= hi:
            raise BadInput(f"the limits of normal must be in rising order, not {lo} and {hi}")
        source = copy.copy(self)  # The copy shares the generator.
        source.limits = (lo, hi) if math.isfinite(lo) or math.isfinite(hi) else None
        return source._whole("normal", mean, std)

    def uniform(self, lo: float = 0, hi: float = 1) -> Numbers:
        return self._whole("uniform", lo, hi)

    def integers(self, lo: int, hi: int) -> Numbers:
        lo, hi = map(int, as_draw("integers", (lo, hi)))
        return np.asarray(
            self.random.integers(lo, hi, self.shape, np.uint64 if hi >= 2**63 else np.int64, endpoint=True)
        )

    def bernoulli(self, p: float = 0.5) -> Numbers:
        if not 0 <= p <= 1:
            raise BadInput(f"bernoulli takes a probability from 0 to 1, not {p}")
        return np.asarray(self.random.random(self.shape) < p)

    def distinct(self, lo: int, hi: int, along: int | None = None) -> Numbers:
        """Draws whole numbers with no repeat, either in all of the input or in each line along one axis."""
        if along is not None and not -len(self.shape) <= along < len(self.shape):
            raise BadInput(f"along={along} is not an axis of the shape {list(self.shape)}")
        count = self.size if along is None else self.shape[along]
        if self.size == 0:
            return np.zeros(self.shape, np.int64)
        lo, hi = map(int, as_draw("integers", (lo, hi)))
        if count > hi - lo + 1:
            raise BadInput(f"distinct({lo}, {hi}) has only {hi - lo + 1} values for {count} places")
        lines = (
            np.array([self.random.choice(hi - lo + 1, count, replace=False) for _ in range(self.size // count)]) + lo
        )
        if along is None:
            return lines.reshape(self.shape)
        others = np.delete(self.shape, along)
        return np.moveaxis(lines.reshape(*others, count), -1, along)

    def partition(self, total: int) -> Numbers:
        """Draws counts that add up to the total along the last axis. Some may be 0."""
        if not self.shape or not self.shape[-1]:
            raise BadInput("partition needs a shape with at least one part")
        cuts = self.random.integers(0, whole(total, "the total"), (*self.shape[:-1], self.shape[-1] - 1), endpoint=True)
        return np.diff(np.sort(cuts), prepend=0, append=int(total))

    def outliers(self, t: Any, share: float = 0.001, factor: float = 1000) -> Numbers:
        """Returns `t` with a share of its elements, one at least, multiplied by the factor."""
        if not 0 <= share <= 1:
            raise BadInput(f"outliers takes a share from 0 to 1, not {share}")
        values = np.asarray(t).copy() * np.ones(self.shape if np.ndim(t) == 0 else ())
        count = min(values.size, max(1, int(round(share * values.size, 6)))) if share else 0
        values.reshape(-1)[self.random.choice(values.size, count, replace=False)] *= factor
        return np.asarray(values)

    def places_for(self, count: int, size: int) -> Numbers:
        """Returns rows of `count` distinct places: the start, the end and a random set, as far as there is room."""
        if 0 < size < count:
            raise BadInput(f"{count} special values do not fit in {size} element(s)")
        rows = [np.arange(count), size - 1 - np.arange(count)][: size // count]
        if size >= 3 * count:
            rows.append(count + self.random.choice(size - 2 * count, count, replace=False))
        return np.array(rows, np.intp).reshape(-1, count)
