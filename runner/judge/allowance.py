"""This module asks whether the noise that let a result pass is so large that the pass says little."""

import numpy as np

from runner.measure.comparison import Comparison
from runner.tensors.formats import ulp

_SAMPLE = 2039
_DEVIATIONS = 3  # An error of this many deviations passes in any element.
_MOST_ELEMENTS = 0.1  # This share of the elements may have a wide allowance, as those near zero do.


def wide_allowance(comparison: Comparison, arithmetic: str) -> str | None:
    """If this arithmetic's noise is a large share of the result, says so in words and names the step that causes it."""
    deviations = comparison.evidence.known.get(f"noise {arithmetic}")
    if deviations is None:
        return None
    step, dtype = comparison.golden.size // _SAMPLE | 1, comparison.judge_as
    golden, noise = np.abs(comparison.golden.every(step).values()), deviations.every(step).values()
    judged = np.isfinite(golden) & (noise > 0)
    if comparison.valid is not None:
        judged &= comparison.valid.read_codes(0, comparison.golden.size)[::step]
    if not judged.any():
        return None
    filled = golden[judged & (golden > 0)]  # A sparse result is as large as its other values.
    sizes = np.maximum(golden[judged], np.median(filled) if filled.size else 0)
    allowed = _DEVIATIONS * noise[judged]
    large = float(np.clip(32 * dtype.eps, 0.005, 0.125))
    wide = (allowed > large * sizes) & (allowed > 3 * ulp(sizes.astype(np.float64), dtype))
    if np.count_nonzero(wide) <= _MOST_ELEMENTS * np.count_nonzero(golden == golden):
        return None
    share = float(np.median(allowed[wide] / sizes[wide]))
    amount = f"{share:.1%} of the result" if share < 1 else "more than the result itself"
    step_at_fault = comparison.evidence.noisiest_step(arithmetic) or "the result"
    return f"rounding could explain an error of {amount}, and rounding errors grow most at {step_at_fault}"
