"""Names the kind of a failure where the evidence supports it, and says nothing where it does not."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from runner.dtypes import DType
from runner.judge.subject import Subject
from runner.judge.survey import Survey
from runner.tensors.formats import Numbers, round_precision, ulp

Finding = tuple[str, str]  # the kind, and a sentence

_PERIODS = (2, 3, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024, 2048, 4096)
_CHANCE = 1e-5  # a pattern counts only if scattered errors would show it less often than this


def diagnose(subject: Subject, survey: Survey) -> tuple[dict[str, str], ...]:
    if not len(survey.wrong):
        return ()
    findings = list(_by_value(subject, survey)) if subject.judge_as.kind == "float" else []
    findings = findings or list(_by_place(subject.actual.shape, survey))
    findings += _baseline(subject, survey.wrong)
    return tuple({"kind": kind, "text": text} for kind, text in findings)


def _rms(values: Numbers) -> float:
    return float(np.sqrt(np.mean(np.square(values.astype(np.longdouble)))))


def _by_place(shape: tuple[int, ...], survey: Survey) -> Iterator[Finding]:
    places, size = survey.wrong["place"], math.prod(shape)
    if not shape:
        return
    share = survey.mismatches / size
    nouns = [f"indices of dimension {axis}" for axis in range(len(shape) - 2)] + ["rows", "columns"][-len(shape) :]
    lines = [*zip(np.unravel_index(places, shape), shape, nouns, strict=True)] if len(shape) > 1 else []
    lines.append((places, size, "elements"))

    tails = []
    for indices, length, noun in lines:
        count = length - int(indices.min())
        region = count / length
        sharp = np.mean(indices == indices.min()) * count >= 0.4 and indices.max() >= length - 1 - count // 8
        if region <= 0.5 and share >= 0.4 * region and sharp and region ** len(places) < _CHANCE * 100:
            what = f"{count} {noun}" if count > 1 else noun.replace("indices", "index").removesuffix("s")
            tails.append((region, f"the errors are confined to the last {what} (of {length}): look at the tail block"))
    if tails and len(places) > 1:
        yield "tail", min(tails, key=lambda tail: tail[0])[1]
        return

    patterns = []
    for indices, length, noun in lines:
        distinct = np.unique(indices)
        for period in _PERIODS:
            if length < 3 * period or (noun == "elements" and len(shape) > 1 and period % shape[-1] == 0):
                continue
            residues = np.unique(distinct % period)
            region = len(residues) / period
            tiles = len(np.unique(distinct // period))
            common = tiles >= 3 and tiles * max(survey.mismatches / len(places), 1) >= 0.6 * (length // period)
            if region <= 0.5 and share >= 0.4 * region and common and region ** (len(places) - len(residues)) < _CHANCE:
                at = ", ".join(map(str, residues[:4].tolist())) + (", ..." if len(residues) > 4 else "")
                text = f"the errors are periodic, every {period} {noun} (at {at} of each): look at the edge of a tile"
                patterns.append((region, period, text))
    if patterns:
        tightest = min(region for region, _, _ in patterns)
        yield "periodic", min((pattern for pattern in patterns if pattern[0] <= 1.5 * tightest), key=lambda p: p[1])[2]


def _by_value(subject: Subject, survey: Survey) -> Iterator[Finding]:
    dtype = subject.judge_as
    actual, golden = (survey.finite[name].real.astype(np.float64) for name in ("actual", "golden"))
    wrong_actual, wrong_golden = (survey.wrong[name].real.astype(np.float64) for name in ("actual", "golden"))
    if len(actual) < 4 or not np.isfinite(wrong_actual - wrong_golden).all():
        return
    if not wrong_actual.any():
        bound = float(np.abs(wrong_golden).max())
        below = (np.abs(golden) <= bound) & (golden != 0)
        small = bound <= dtype.tiny or (actual.any() and bound < 0.1 * np.abs(golden).max() and len(wrong_actual) >= 8)
        if small and below.any() and not actual[below].any():
            yield "flushed", f"small values are flushed to zero: everything up to {bound:.3g}"
        elif not actual.any():
            yield "zeros", "the result is all zeros"
        return

    error, rounded = actual - golden, round_precision(golden, dtype)
    off = actual != rounded
    bits = _bits_kept(actual, rounded, error, dtype)
    gap = ulp(golden, replace(dtype, mantissa=bits) if bits else dtype)
    if bits:
        yield "bits", f"the result is as precise as {bits} mantissa bits, where {dtype} has {dtype.mantissa}"
    inward = np.abs(actual[off]) < np.abs(golden[off])
    if off.sum() >= 12 and inward.mean() >= 0.95 and np.mean(np.abs(error[off]) <= 1.05 * gap[off]) >= 0.95:
        yield "truncated", "the errors are biased toward zero, by up to one step: truncation in place of rounding"
    elif not bits and off.sum() >= 0.5 * np.count_nonzero(golden) > 0:
        yield from _whole_tensor(actual, golden, error, dtype)


def _bits_kept(actual: Numbers, rounded: Numbers, error: Numbers, dtype: DType) -> int | None:
    """The mantissa width, if the result was stored in a narrower format."""
    fractions = np.bitwise_or.reduce(actual.view(np.int64) & (2**52 - 1)) | 2**52
    bits = 53 - int(fractions & -fractions).bit_length()
    if not 1 <= bits < dtype.mantissa or len(np.unique(actual)) < 8:
        return None
    narrow = replace(dtype, mantissa=bits)
    lost = np.count_nonzero(round_precision(rounded, narrow) != rounded)
    return bits if lost >= 12 and np.mean(np.abs(error) <= 2 * ulp(rounded, narrow)) >= 0.9 else None


def _whole_tensor(actual: Numbers, golden: Numbers, error: Numbers, dtype: DType) -> Iterator[Finding]:
    """Nearly every element is off: by a common factor, or by noise of some precision."""
    scale = np.abs(golden).max()
    factor = float(np.dot(actual / scale, golden / scale) / np.dot(golden / scale, golden / scale))
    rest = _rms(actual - factor * golden)
    rounding = 0.6 * _rms(ulp(actual, dtype)) + 2.0**-21 * _rms(actual) * (dtype.mantissa <= 23)
    varies = np.std(golden) > 0.1 * _rms(golden)
    if varies and rest <= rounding and _rms(error) > 2.5 * rest:
        yield "factor", f"the result is the golden times a constant factor, {factor:.7g}"
        return
    bits = round(-math.log2(_rms(error) / _rms(golden)) - 1.75)
    if len(actual) >= 24 and 7 <= bits <= min(11, dtype.mantissa - 3) and abs(factor - 1) * _rms(golden) < 0.5 * rest:
        # Noise is unrelated to the golden; a wrong formula is a smooth function of it. Equal inputs err alike in both.
        _, first = np.unique(golden, return_index=True)
        noise = error[first] / (np.abs(golden[first]) + _rms(golden))
        if len(first) >= 24 and abs(np.corrcoef(noise[1:], noise[:-1])[0, 1]) < 0.15 + 2 / math.sqrt(len(first)):
            yield "bits", f"the result is about as precise as {bits} mantissa bits, where {dtype} has {dtype.mantissa}"


def _baseline(subject: Subject, wrong: Numbers) -> Iterator[Finding]:
    baseline = subject.baseline.known
    if baseline is None:
        return
    error, other = np.abs(wrong["actual"] - wrong["golden"]), np.abs(wrong["baseline"] - wrong["golden"])
    beyond_rounding = other > 2 * ulp(np.abs(wrong["golden"]).astype(np.float64), subject.judge_as)
    if np.mean(beyond_rounding & (other >= 0.5 * error)) >= 0.6:
        reason = "it is this very kernel" if baseline.same_kernel else "the formula may be too hard for this precision"
        yield "baseline", f"the baseline is just as wrong: {reason}"
