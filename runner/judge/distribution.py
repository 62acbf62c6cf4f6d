"""This module tests whether values can be independent draws from a distribution.

Each test rests on a Chernoff, Hoeffding or likelihood bound rather than on an approximation, so that a sound
generator fails no more often than `risk`, whatever the count of values.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runner.tensors.formats import Numbers

FALSE_ALARMS = 1e-6  # This is the chance of a false alarm in one case.

_TESTS = 8  # This many tests share the risk.
_TAILS = 2.0 ** -np.arange(7, 24)
_LEVELS = np.array(sorted({*_TAILS, *np.arange(1, 64) / 64, *(1 - _TAILS)}))
# One value counts for at most this many nats, since a generator may have fewer bits than its format.
_MOST_SURPRISE = 4.0
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class DistributionSample:
    """A sample holds values, each with the stretch of cumulative probability that it stands for.

    The first axis counts the calls.
    """

    values: Numbers
    low: Numbers
    high: Numbers
    impossible: Numbers
    chances: Numbers | None = None  # This is each category's mean chance, or None if the distribution is continuous.
    slack: float = 0.0  # The generator's own format may move a probability by this much.


def departure(sample: DistributionSample, risk: float = FALSE_ALARMS) -> str | None:
    """Describes the first way in which the values are not such draws, if there is one."""
    evidence = math.log(_TESTS / risk)
    tests = (_impossible, _frozen, _categories, _levels, _repeats, _correlations, _uneven_parts)
    with np.errstate(all="ignore"):
        return next((said for test in tests for said in test(sample, evidence)), None)


def _place(flat: int, shape: tuple[int, ...]) -> str:
    call, *index = map(int, np.unravel_index(flat, shape))
    return f"{index}{' of the second call' if call else ''}"


def _impossible(sample: DistributionSample, evidence: float) -> Iterator[str]:
    if count := np.count_nonzero(sample.impossible):
        first = int(sample.impossible.argmax())
        place = _place(first, sample.values.shape)
        yield f"{count} value(s) cannot come from it, such as {sample.values.reshape(-1)[first]:g} at {place}"


def _surprise(sample: DistributionSample) -> Numbers:
    return np.asarray(-np.log(np.minimum(sample.high - sample.low + sample.slack, 1)))


def _frozen(sample: DistributionSample, evidence: float) -> Iterator[str]:
    if len(sample.values) > 1 and np.array_equal(*sample.values) and _surprise(sample)[1].sum() > evidence:
        yield "a second call, not reseeded, gave the same values"


def _divergence(share: Numbers, chance: Numbers) -> Numbers:
    """Returns the divergence of the share of trials that succeeded from their chance.

    Multiplied by the count of trials, it bounds the log of the odds against that share.
    """
    sides = ((share, chance), (1 - share, 1 - chance))
    return np.asarray(sum(np.where(seen > 0, seen * np.log(seen / np.maximum(due, 0)), 0) for seen, due in sides))


def _categories(sample: DistributionSample, evidence: float) -> Iterator[str]:
    if sample.chances is not None:
        count = sample.values.size
        shares = np.bincount(sample.values.astype(np.intp).reshape(-1), minlength=len(sample.chances)) / count
        scores = count * _divergence(shares, sample.chances)
        worst = 1 if len(scores) == 2 else int(scores.argmax())
        if scores[worst] > evidence + math.log(2 * len(scores)):
            yield f"{shares[worst]:.2%} of the values are {worst}, where {sample.chances[worst]:.2%} should be"


def _levels(sample: DistributionSample, evidence: float) -> Iterator[str]:
    """Tests the share of the values that lie below each of some quantiles."""
    low, high, count = sample.low, sample.high, sample.values.size
    if sample.chances is not None:  # A random point of each stretch is exactly uniform.
        low = high = low + np.random.default_rng(0).random(low.shape) * (high - low)
    surely, perhaps = (np.searchsorted(np.sort(side, axis=None), _LEVELS) / count for side in (high, low))
    most, least = np.minimum(_LEVELS + sample.slack, 1), np.maximum(_LEVELS - sample.slack, 0)
    excess = np.where(surely > most, _divergence(surely, most), 0)
    lack = np.where(perhaps < least, _divergence(perhaps, least), 0)
    worst = int(np.maximum(excess, lack).argmax())
    if count * max(excess[worst], lack[worst]) > evidence + math.log(2 * len(_LEVELS)):
        share = surely[worst] if excess[worst] > lack[worst] else perhaps[worst]
        yield f"{100 * share:.4g}% of the values lie below its {100 * _LEVELS[worst]:.4g}% quantile"


def _repeats(sample: DistributionSample, evidence: float) -> Iterator[str]:
    """Looks along each axis for a run of values that comes twice, though it is too unlikely to."""
    shape, count = sample.values.shape, sample.values.size
    axes = [axis for axis in range(1, len(shape)) if shape[axis] > 1] or [0]
    needed = evidence + math.log(len(axes) * count**2 * count.bit_length())
    everything = (sample.values, np.minimum(_surprise(sample), _MOST_SURPRISE), np.arange(count).reshape(shape))
    for axis in reversed(axes):
        values, surprise, places = (np.moveaxis(array, axis, -1).reshape(-1) for array in everything)
        hashes, length = _mixed((values.astype(np.float64) + 0.0).view(np.uint64)), 1
        while length < len(hashes):
            if surprise.max() > needed and (pair := _first_repeat(hashes, surprise > needed)):
                first, second = (values[start : start + length] for start in pair)
                if np.array_equal(first, second):
                    here, again = (_place(places[start], shape) for start in pair)
                    along = f" along axis {axis - 1}" if len(axes) > 1 else ""
                    yield f"a pattern repeats: the {length} values{along} from {here} come again from {again}"
            if np.count_nonzero(surprise > needed) > 0.99 * len(surprise):
                break
            hashes = _mixed(hashes[:-length] * _MIXER + hashes[length:])
            surprise, length = surprise[:-length] + surprise[length:], 2 * length


def _mixed(bits: Numbers) -> Numbers:
    bits = (bits ^ (bits >> np.uint64(31))) * _MIXER + np.uint64(1)
    return np.asarray(bits ^ (bits >> np.uint64(29)))


def _first_repeat(hashes: Numbers, unlikely: Numbers) -> tuple[int, int] | None:
    if np.diff(np.sort(hashes)).all():
        return None
    order = np.argsort(hashes, kind="stable")
    again = np.flatnonzero((np.diff(hashes[order]) == 0) & unlikely[order[1:]])
    if not len(again):
        return None
    first = again[order[again + 1].argmin()]
    return int(order[first]), int(order[first + 1])


def _scores(sample: DistributionSample) -> tuple[Numbers, float, float]:
    """Returns independent numbers about 0, the width of each one's range, and how far from 0 their mean may be."""
    scores = sample.low + sample.high - 1
    if sample.chances is None:
        return scores, 2, 4 * sample.slack + 2 * float((sample.high - sample.low).mean())
    return scores, 1 if len(sample.chances) == 2 else 2, 0


def _correlations(sample: DistributionSample, evidence: float) -> Iterator[str]:
    """Tests the correlation of values at each distance in memory, and so between rows and between the calls."""
    scores, width, bias = _scores(sample)
    flat, count = scores.reshape(-1), scores.size
    size = 1 << (2 * count - 1).bit_length()
    sums = np.fft.irfft(np.abs(np.fft.rfft(flat, size)) ** 2, size)[:count]
    # The bound holds for a fixed sum of squares, so it is taken at each of some 256 of them, a tenth apart.
    squares = 1.1 * max(sums[0], 1)
    limit = width * math.sqrt(squares * (evidence + math.log(512 * count)) / 2) + bias * np.abs(flat).sum()
    if count > 1 and abs(sums[distance := 1 + int(np.abs(sums[1:]).argmax())]) > limit:
        pairs = "the two calls' values" if distance == scores[0].size else f"values {distance} places apart"
        strength = sums[distance] / sums[0] * count / (count - distance)
        yield f"a pattern repeats: {pairs} have the correlation {strength:.2f}"


def _uneven_parts(sample: DistributionSample, evidence: float) -> Iterator[str]:
    """Looks for a line along an axis, or a slice across one, whose values are too high or too low."""
    scores, width, bias = _scores(sample)
    axes = range(scores.ndim)
    for summed in [*((axis,) for axis in axes), *(tuple(set(axes) - {axis}) for axis in axes)]:
        sums = scores.sum(summed, keepdims=True)
        terms, worst = scores.size // sums.size, int(np.abs(sums).argmax())
        limit = width * math.sqrt(terms * (evidence + math.log(4 * scores.ndim * sums.size)) / 2)
        if bias:
            limit = limit + 4 * sample.slack * terms + 2 * (sample.high - sample.low).sum(summed).reshape(-1)[worst]
        if abs(total := sums.reshape(-1)[worst]) > limit:
            index = [":" if axis in summed else str(i) for axis, i in enumerate(np.unravel_index(worst, sums.shape))]
            yield f"the values at [{', '.join(index[1:])}] are too {'high' if total > 0 else 'low'}"
