"""This module names the kind of a failure where the evidence supports it, and says nothing where it does not."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from runner.dtypes import DType
from runner.judge.mismatches import Mismatches
from runner.measure.comparison import Comparison
from runner.results.types import Diagnosis
from runner.tensors.formats import Numbers, round_precision, ulp

Pattern = tuple[str, str]  # A pattern is a kind and a sentence.

_PERIODS = (2, 3, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024, 2048, 4096)
_CHANCE = 1e-5  # A pattern counts only if scattered errors would show it less often than this.


def diagnose(comparison: Comparison, found: Mismatches) -> tuple[Diagnosis, ...]:
    if not len(found.wrong):
        return ()
    floats, shape = comparison.judge_as.inexact, comparison.actual.shape
    findings = list(_zeroed(comparison.judge_as.real, found))
    findings = findings or (list(_by_value(comparison.judge_as.real, found)) if floats else [])
    findings = findings or _tail(shape, found) or _periodic(shape, found)
    findings += _baseline(comparison, found.wrong) if floats else ()
    return tuple(Diagnosis(kind=kind, text=text) for kind, text in findings)


def _rms(values: Numbers) -> float:
    return float(np.sqrt(np.mean(np.square(values.astype(np.longdouble)))))


def _sides(rows: Numbers) -> tuple[Numbers, Numbers]:
    return rows["actual"].real.astype(np.float64), rows["golden"].real.astype(np.float64)


def _lines(shape: tuple[int, ...], places: Numbers) -> list[tuple[Numbers, int, str]]:
    """Returns the errors' indices along each dimension and along the flat tensor, each with a length and a noun."""
    nouns = [f"indices of dimension {axis}" for axis in range(len(shape) - 2)] + ["rows", "columns"][-len(shape) :]
    lines = [*zip(np.unravel_index(places, shape), shape, nouns, strict=True)] if len(shape) > 1 else []
    return [*lines, (places, math.prod(shape), "elements")]


def _tail(shape: tuple[int, ...], found: Mismatches) -> list[Pattern]:
    """Finds errors that keep to a tail.

    They must start abruptly, because errors that grow along a dimension also end up at its far end.
    """
    places, share = found.wrong["place"], found.mismatches / math.prod(shape)
    tails = []
    for indices, length, noun in _lines(shape, places):
        first = int(indices.min())
        count = length - first
        region = count / length
        lead = max(1, count // 4)
        sharp = np.mean(indices < first + lead) * count >= 0.4 * lead and indices.max() >= length - lead
        dense = share >= 0.4 * region and region <= 0.5 and region ** len(places) < _CHANCE * 100
        sparse = region <= 0.125 and count <= 64 and region ** len(places) < _CHANCE
        left_over = count == 1 and length > 64 and length % 16 == 1  # The tail block holds just this one.
        if sharp and (dense or sparse if len(places) > 1 else left_over and noun == "elements"):
            what = f"{count} {noun}" if count > 1 else noun.replace("indices", "index").removesuffix("s")
            advice = "" if noun.startswith("indices") else ": look at the tail block"  # A batch is not cut into blocks.
            tails.append((region, f"the errors are confined to the last {what} (of {length}){advice}"))
    return [("tail", min(tails, key=lambda tail: tail[0])[1])] if tails else []


def _periodic(shape: tuple[int, ...], found: Mismatches) -> list[Pattern]:
    places, share = found.wrong["place"], found.mismatches / math.prod(shape)
    patterns = []
    for indices, length, noun in _lines(shape, places):
        distinct, is_flattened = np.unique(indices), noun == "elements" and len(shape) > 1
        for period in {*_PERIODS, max(2, int(np.gcd.reduce(distinct - distinct[0])))}:
            if length < 3 * period or (is_flattened and period % shape[-1] == 0):
                continue
            residues = np.unique(distinct % period)
            if is_flattened and _keeps_to_columns(places, residues, period, shape[-1]):
                continue
            region = len(residues) / period
            tiles = len(np.unique(distinct // period))
            common = tiles >= 3 and tiles * max(found.mismatches / len(places), 1) >= 0.6 * (length // period)
            dense = common and share >= 0.4 * region and _unlikely(len(places), len(residues), period, _CHANCE)
            sparse = region <= 0.25 and _unlikely(len(distinct), len(residues), period, _CHANCE / 100)
            if region <= 0.5 and (dense or (sparse and tiles >= 5 and tiles >= 0.1 * (length // period))):
                at = ", ".join(map(str, residues[:4].tolist())) + (", ..." if len(residues) > 4 else "")
                text = f"the errors are periodic, every {period} {noun} (at offset {at}): look at the edge of a tile"
                patterns.append((region, period, text))
    if not patterns:
        return []
    tightest = min(region for region, _, _ in patterns)
    return [
        (
            "periodic",
            min((pattern for pattern in patterns if pattern[0] <= 1.5 * tightest), key=lambda pattern: pattern[1])[2],
        )
    ]


def _keeps_to_columns(places: Numbers, residues: Numbers, period: int, width: int) -> bool:
    """Says whether a period along the flat tensor is only a bad column. A real one would reach more of the columns."""
    step = math.gcd(period, width)
    reached = len(np.unique(residues % step)) * width // step
    return 4 * len(np.unique(places % width)) < min(reached, len(places))


def _unlikely(count: int, residues: int, period: int, chance: float) -> bool:
    """Says whether this many scattered errors would keep to any set of that many residues less often than `chance`."""
    sets = math.lgamma(period + 1) - math.lgamma(residues + 1) - math.lgamma(period - residues + 1)
    return sets + count * math.log(residues / period) < math.log(chance)


def _zeroed(dtype: DType, found: Mismatches) -> Iterator[Pattern]:
    (actual, golden), (wrong_actual, wrong_golden) = _sides(found.finite), _sides(found.wrong)
    if len(actual) < 2 or wrong_actual.any() or not np.isfinite(wrong_golden).all():
        return
    bound = float(np.abs(wrong_golden).max())
    below = (np.abs(golden) <= bound) & (golden != 0)
    small = bound <= dtype.tiny or (actual.any() and bound < 0.1 * np.abs(golden).max() and len(wrong_actual) >= 8)
    if dtype.inexact and small and below.any() and not actual[below].any():
        yield "flushed", f"small values are flushed to zero: everything up to {bound:.3g}"
    elif not actual.any():
        yield "zeros", "the result is all zeros"


def _by_value(dtype: DType, found: Mismatches) -> Iterator[Pattern]:
    """Yields the kinds that show throughout the tensor.

    Tiny elements are left out, as they may hold their own noise.
    """
    actual, golden = _sides(found.finite)
    if len(actual) < 3 or not np.isfinite(np.subtract(*_sides(found.wrong))).all() or not golden.any():
        return
    clear = np.abs(golden) >= _rms(golden) / 1024
    golden, first = np.unique(golden[clear], return_index=True)  # Equal inputs err alike, so they count once.
    actual, places = actual[clear][first], found.finite["place"][clear][first]
    error, rounded = actual - golden, round_precision(golden, dtype)
    bits = _bits_kept(actual, rounded, error, dtype)
    if bits:
        yield "bits", f"the result keeps only {bits} mantissa bits, where {dtype} has {dtype.mantissa}"
    gap = ulp(golden, replace(dtype, mantissa=bits) if bits else dtype)
    inexact, off = np.abs(error) > gap / 16, actual != rounded
    inward = (np.abs(actual) < np.abs(golden)) & (np.abs(error) <= 1.05 * gap)
    if off.sum() >= 8 and inexact.sum() >= 16 and inward[inexact].mean() >= 0.97:
        yield "truncated", "the errors all go toward zero, by up to one ulp: truncation in place of rounding"
    elif not bits and off.mean() >= 0.5:
        yield from _factor(actual, golden, dtype) or _noise(error, golden, places, dtype)


def _bits_kept(actual: Numbers, rounded: Numbers, error: Numbers, dtype: DType) -> int | None:
    """Returns the mantissa's width, if the result was stored in a narrower format."""
    fractions = np.bitwise_or.reduce(actual.view(np.int64) & (2**52 - 1)) | 2**52
    bits = 53 - int(fractions & -fractions).bit_length()
    if not 1 <= bits < dtype.mantissa or len(np.unique(actual)) < 8:
        return None
    narrow = replace(dtype, mantissa=bits)
    too_long = (rounded.view(np.int64) & (2 ** (52 - bits) - 1)) != 0
    close = np.abs(error) <= 2 * ulp(rounded, narrow)
    return bits if too_long.sum() >= 12 and close.mean() >= 0.9 else None


def _factor(actual: Numbers, golden: Numbers, dtype: DType) -> list[Pattern]:
    """Finds a constant factor. It must leave little but rounding, and explain the errors better than an offset."""
    scale, error = np.abs(golden).max(), actual - golden
    factor = float(np.dot(actual / scale, golden / scale) / np.dot(golden / scale, golden / scale))
    rest = actual - factor * golden
    rounding = 0.6 * _rms(ulp(actual, dtype)) + 4 * min(dtype.eps, 2.0**-23) * _rms(actual)
    tolerated = rounding + min(_rms(error) / 16, 2.0**-15 * _rms(actual))
    varied = len(np.unique(actual)) >= 8 or (len(golden) >= 3 and np.std(golden / scale) > 0.1)
    stands_out = varied and _rms(error) > (2.5 if len(golden) >= 16 else 10) * _rms(rest)
    everywhere = np.mean(np.abs(rest) <= ulp(actual, dtype) + np.abs(error) / 2) >= 0.9
    if stands_out and everywhere and _rms(rest) <= min(tolerated, 1.02 * _rms(error - error.mean())):
        return [("factor", f"the result is the golden times a constant factor, {factor:.7g}")]
    return []


def _noise(error: Numbers, golden: Numbers, places: Numbers, dtype: DType) -> list[Pattern]:
    """Finds errors that look like the rounding of a narrower format.

    Rounding noise is unrelated between neighbours, in value or in place, and the error of a wrong formula is not.
    """
    if len(golden) < 24 or dtype.mantissa < 23:
        return []
    bits = round(-math.log2(_rms(error) / _rms(golden)) - 1.75)
    noise = error / (np.abs(golden) + _rms(golden))
    chance = 0.15 + 2 / math.sqrt(len(golden))
    orders = noise, noise[np.argsort(places)], (noise * np.sign(golden))[np.argsort(places)]
    unrelated = all(abs(np.dot(ordered[1:], ordered[:-1])) < chance * np.dot(ordered, ordered) for ordered in orders)
    spread_out = np.median(np.abs(noise)) > 0.2 * _rms(noise)
    if unrelated and spread_out and (6 <= bits <= 12 or (dtype.mantissa > 23 and 19 <= bits <= 24)):
        return [("bits", f"the result is good to only about {bits} mantissa bits, where {dtype} has {dtype.mantissa}")]
    return []


def _baseline(comparison: Comparison, wrong: Numbers) -> Iterator[Pattern]:
    """Says if the baseline is just as wrong.

    Its errors must be as large as the result's in most of the wrong elements, on the whole, and at the worst.
    """
    baseline = comparison.known_baseline
    if baseline is None:
        return
    error, other = np.abs(wrong["actual"] - wrong["golden"]), np.abs(wrong["baseline"] - wrong["golden"])
    if not np.isfinite(error).all():
        return
    beyond_rounding = other > 2 * ulp(np.abs(wrong["golden"]).astype(np.float64), comparison.judge_as)
    mostly = np.mean(beyond_rounding & (other >= 0.5 * error)) >= 0.6
    if not (mostly and _rms(other) >= 0.7 * _rms(error) and other.max() >= 0.5 * error.max()):
        return
    if baseline.same_kernel:
        yield "baseline", "the baseline is just as wrong, because it is the very kernel under test"
    elif _rms(other) <= 4 * _rms(error):  # A baseline that is far worse says nothing about the formula.
        yield "baseline", "the baseline is just as wrong: the formula may be too hard for this precision"
