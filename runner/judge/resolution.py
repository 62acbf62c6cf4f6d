"""A pass's resolution is the smallest relative error of the whole result that would have failed."""

import math
from collections.abc import Sequence

import numpy as np

from runner.measure.comparison import Comparison
from runner.results.types import ArithmeticKind
from runner.spec.standard import Standard
from runner.tensors.formats import Numbers, ulp

_SAMPLE = 509
_UNKNOWN_STEPS = 4  # A result whose noise has not been worked out is taken to carry this many roundings.


def resolution(comparison: Comparison, standards: Sequence[Standard], arithmetic: str) -> float:
    """Returns the resolution, or 0 if no standard tests the error's shape or the result is not of ordinary floats.

    A pass that needed no such test gets a bound, so that it stays quick.
    """
    dtype, evidence = comparison.judge_as, comparison.evidence
    standard = next((standard for standard in standards if "directed" in standard.reads), None)
    numbers = standard and standard.parameters(dtype)
    if not (standard and numbers and "max_directed" in numbers and dtype.inexact and dtype.bits >= 16):
        return 0
    most, least = numbers["max_directed"], numbers.get("least_error", 0)
    if evidence.known.get(f"directions {arithmetic}"):
        found = evidence.directions(arithmetic)[0].resolution(most, numbers.get("common_error", 0))
        return _rounded(max(found, (least**2 * dtype.eps * 2) ** (1 / 3), least))
    step = comparison.golden.size // _SAMPLE | 1
    sizes = np.abs(comparison.golden.every(step).values())
    judged = (sizes > 0) & (sizes <= dtype.largest)
    if comparison.valid is not None:
        judged &= comparison.valid.read_codes(0, comparison.golden.size)[::step]
    if not judged.any() or dtype.is_complex:
        return 0
    sizes, known = sizes[judged], evidence.known
    noise = known.get(f"noise {arithmetic}") or known.get(f"least_noise {arithmetic}")
    own = _UNKNOWN_STEPS * _middle(ulp(sizes, dtype) / sizes) / math.sqrt(12)
    traced = _middle(noise.every(step).values()[judged] / sizes) if noise else 0
    may_store = ArithmeticKind.STEPS in standard.arithmetic and ArithmeticKind.STEPS in evidence.arithmetics
    of_constants = max(dtype.eps, 2**-10 if dtype.bits == 16 else 2**-7) / 2 if may_store else 0
    return _rounded(most * (own + traced) / math.sqrt(len(sizes) * step) + traced + of_constants + 2 * least)


def _middle(values: Numbers) -> float:
    """Gives the upper median, which takes a tenth of the time of `np.median` for a few hundred values."""
    return float(np.sort(values)[len(values) // 2])


def _rounded(share: float) -> float:
    return float(f"{share:.2g}") if math.isfinite(share) else 0
