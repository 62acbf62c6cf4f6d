"""Cheap warnings that a pass says little."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from runner.dtypes import FP64
from runner.judge.allowance import wide_allowance
from runner.judge.judge import judge
from runner.judge.outcome import MissingBaseline
from runner.measure.comparison import Comparison
from runner.measure.lazy import Lazy
from runner.measure.noise import Noise
from runner.results.verdict import Verdict
from runner.spec.standard import Standard
from runner.tensors.array import Array
from runner.tensors.formats import Numbers

CODES = frozenset(
    {
        "little-valid",
        "golden-nan",
        "golden-constant",
        "vacuous",
        "baseline-poor",
        "baseline-unusable",
        "wide-allowance",
        "no-noise",
        "all-overflow",
    }
)

_SAMPLE = 509
_SMALL = 1 << 12  # elements, which take less time to read than to sample
_ZEROS_FAIL: dict[tuple[object, ...], bool] = {}


def weak_pass_warnings(
    comparison: Comparison, standards: Sequence[Standard], verdict: Verdict
) -> Iterator[tuple[str, str]]:
    """Reasons to doubt a pass, each a code and a sentence.

    A small sample clears most outputs; only a suspect is read whole."""
    size = comparison.actual.size
    if size == 0:
        return
    if verdict.no_noise:
        yield "no-noise", f"judged under {verdict.standard}, as its noise cannot be followed: {verdict.no_noise}"
    if text := wide_allowance(comparison, verdict.arithmetic):
        yield "wide-allowance", text
    if verdict.n == 0 and not np.isnan(comparison.golden.every(size // _SAMPLE | 1).values()).all():
        yield (
            "all-overflow",
            f"every element of the golden is NaN, Inf or beyond {comparison.dtype}, so no digit was checked",
        )
    valid = comparison.valid if isinstance(comparison.valid, Array) else None
    if valid is not None and np.count_nonzero(valid.codes) < 0.01 * size:
        yield "little-valid", f"only {np.count_nonzero(valid.codes)} of {size} elements are valid"
    sample = _sample(comparison, size // _SAMPLE | 1, valid) if size > _SMALL else comparison
    if _constant(sample) and _constant(comparison):
        first = _judged_codes(comparison)[:1]
        if np.isnan(Array(first, comparison.golden.dtype).values()).all():
            yield "golden-nan", "the golden is all NaN"
        elif verdict.n != 1 and size > 1:
            yield "golden-constant", "the golden is constant"
    if verdict.no_noise:
        standards = [one.fallback or one for one in standards]
    suspect = not _too_large_for_zeros(sample, size, standards) and _zeros_pass(sample, standards)
    if suspect and (sample is comparison or _zeros_pass(comparison, standards)):
        yield "vacuous", "all zeros would have passed"
    if any(one.baseline != "advisory" and not one.arithmetic for one in standards) and (
        share := _baseline_error(comparison)
    ):
        yield "baseline-poor", f"the baseline is off by {share:.2%} of the golden, so matching it says little"


def _sample(comparison: Comparison, step: int, valid: Array | None) -> Comparison:
    baseline, sensitivity = comparison.baseline.known, comparison.sensitivity.known
    return replace(
        comparison,
        golden=comparison.golden.every(step),
        valid=valid.every(step) if valid else None,
        baseline=Lazy(known=replace(baseline, values=baseline.values.every(step)) if baseline else None),
        sensitivity=Lazy(known=sensitivity.every(step) if sensitivity else None),
        noise=comparison.noise and comparison.noise.known(lambda array: array.every(step)),
    )


def _judged_codes(comparison: Comparison) -> Numbers:
    codes = comparison.golden.read_codes(0, comparison.golden.size)
    return codes if comparison.valid is None else codes[comparison.valid.read_codes(0, len(codes))]


def _constant(comparison: Comparison) -> bool:
    codes = _judged_codes(comparison)
    return bool((codes == codes[:1]).all() or (codes != codes).all())


def _too_large_for_zeros(sample: Comparison, size: int, standards: Sequence[Standard]) -> bool:
    """Whether zeros fail against a smaller golden that stands for many, so that the answer can be kept.

    A quarter of the stand-in is a power of two that a quarter of this golden reaches, and the rest is zero.
    """
    if sample.baseline.known or sample.sensitivity.known or sample.valid is not None or sample.dtype.is_complex:
        return False
    if sample.noise and any(one.whole.known for one in sample.noise.under.values()):
        return False
    sizes = np.abs(sample.golden.read(0, sample.golden.size))
    quartile = float(np.partition(sizes, len(sizes) * 3 // 4)[len(sizes) * 3 // 4])
    if not 0 < quartile <= sample.dtype.largest:
        return False
    exponent, count = math.frexp(quartile)[1] - 1, min(1 << size.bit_length() - 1, 64)
    key = (*(one.digest for one in standards), sample.dtype, sample.judge_as, sample.k, exponent, count)
    if key not in _ZEROS_FAIL:
        golden = Array(np.where(np.arange(count) % 4, 0, 2.0**exponent), FP64)
        _ZEROS_FAIL[key] = not _zeros_pass(
            Comparison(golden, golden, sample.dtype, sample.judge_as, sample.k), standards
        )
    return _ZEROS_FAIL[key]


def _zeros_pass(comparison: Comparison, standards: Sequence[Standard]) -> bool:
    """With only the baseline, sensitivity and noise that the verdict itself needed."""
    zeros = Array(np.broadcast_to(np.zeros((), comparison.dtype.carrier), comparison.golden.shape), comparison.dtype)
    of_zeros = replace(
        comparison,
        actual=zeros,
        baseline=Lazy(known=comparison.baseline.known and replace(comparison.baseline.known, same_kernel=False)),
        sensitivity=Lazy(known=comparison.sensitivity.known),
        fan_in=Lazy(known=comparison.fan_in.known),
        drift=Lazy(known=comparison.drift.known),
        noise=comparison.noise.known() if comparison.noise else Noise({}),
    )
    try:
        return judge(of_zeros, standards, None).passed
    except MissingBaseline:  # zeros failed the part of the standard that needs none
        return False


def _baseline_error(comparison: Comparison) -> float:
    """Its RMS over the golden's in a sample, if that is far beyond rounding; else 0."""
    baseline, step = comparison.baseline.known, comparison.golden.size // 4093 | 1
    if baseline is None or not comparison.judge_as.inexact:
        return 0
    golden, other = (array.every(step).values() for array in (comparison.golden, baseline.values))
    finite = np.isfinite(golden) & np.isfinite(other)
    if comparison.valid is not None:
        finite &= comparison.valid.read_codes(0, comparison.golden.size)[::step]
    share = float(np.linalg.norm((other - golden)[finite]) / np.linalg.norm(golden[finite]))
    return share if max(8 * comparison.judge_as.eps, 1e-3) < share < np.inf else 0
