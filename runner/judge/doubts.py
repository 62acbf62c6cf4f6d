"""This module asks of a pass whether a plainly wrong result would have passed too.

A small sample clears most outputs, and only a suspect is read whole. The wrong results are judged on the evidence
that the pass itself needed, so a correctly rounded result is never doubted for an allowance that it did not use.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from runner.dtypes import BOOL
from runner.judge.allowance import wide_allowance
from runner.measure.comparison import Comparison
from runner.results.types import ArithmeticKind, CaseWarning
from runner.results.verdict import Verdict
from runner.results.warning_codes import WarningCode, case_warning
from runner.spec.standard import Standard
from runner.tensors.array import Array, of_values
from runner.tensors.formats import Numbers, ulp

# The values alone decide these warnings, so `runner judge` works them out again.
OF_WEAK_DATA = frozenset(
    {
        WarningCode.GOLDEN_CONSTANT,
        WarningCode.GOLDEN_NAN,
        WarningCode.ALL_OVERFLOW,
        WarningCode.VACUOUS,
        WarningCode.WIDE_ALLOWANCE,
    }
)
CODES = OF_WEAK_DATA | {
    WarningCode.LITTLE_VALID,
    WarningCode.BASELINE_POOR,
    WarningCode.BASELINE_UNUSABLE,
    WarningCode.NO_NOISE,
}

_SAMPLE = 509
_SMALL = 1 << 12  # This many elements take less time to read than to sample.
_NEARLY_ALL = 0.95
PLAIN_ERROR = 0.1
_FAR_OFF = 0.01  # A baseline is far off at this share, which is ten times what TF32 costs.
_ACCURATE = 0.005  # A result within this, or within four times the dtype's epsilon, is not plainly wrong.

Passes = Callable[[Comparison], bool]


def doubts_about(
    comparison: Comparison, standards: Sequence[Standard], verdict: Verdict, passes: Passes
) -> Iterator[CaseWarning]:
    """Yields the reasons to doubt a pass. `passes` judges another result by the same standards."""
    size = comparison.actual.size
    if not size:
        return
    if verdict.no_noise:
        said = f"judged under {verdict.standard}, as the golden's rounding errors cannot be traced: {verdict.no_noise}"
        yield case_warning(WarningCode.NO_NOISE, said)
    if isinstance(comparison.valid, Array) and (kept := np.count_nonzero(comparison.valid.codes)) < 0.01 * size:
        yield case_warning(WarningCode.LITTLE_VALID, f"only {kept} of {size} elements are valid, and so compared")
    sample = _Probe(comparison, size // _SAMPLE | 1 if size > _SMALL else 1, verdict.arithmetic, passes)
    whole = _Probe(comparison, 1, verdict.arithmetic, passes) if size > _SMALL else sample
    wide = wide_allowance(comparison, verdict.arithmetic)
    because = f": {wide}" if wide else ""

    if sample.plainness and whole.plainness:
        if not comparison.evidence.is_meant():
            yield case_warning(whole.plainness[0], whole.plainness[1] + because)
    elif sample.hides_a_plain_error and whole.hides_a_plain_error:
        yield case_warning(WarningCode.WIDE_ALLOWANCE, "an error of 10 % would have passed" + because)
    elif verdict.resolution > PLAIN_ERROR and whole.hides_a_factor:
        yield case_warning(WarningCode.WIDE_ALLOWANCE, "a result that is 10 % too small would have passed" + because)
    elif wide:
        yield case_warning(WarningCode.WIDE_ALLOWANCE, wide, advisory=True)
    if any(standard.baseline != "advisory" and not standard.arithmetic for standard in standards) and (
        share := sample.baseline_error
    ):
        said = f"the baseline is off by {share:.2%} of the golden, so matching it says little"
        yield case_warning(WarningCode.BASELINE_POOR, said, advisory=share < _FAR_OFF)


class _Probe:
    """A probe takes every `step`th element of a comparison, and plants wrong results in them."""

    def __init__(self, comparison: Comparison, step: int, arithmetic: str, passes: Passes) -> None:
        self._whole, self._step, self._arithmetic, self._passes = comparison, step, arithmetic, passes
        self._dtype = comparison.judge_as

    @functools.cached_property
    def _valid(self) -> Numbers | None:
        valid = self._whole.valid
        return None if valid is None else valid.read_codes(0, self._whole.golden.size)[:: self._step]

    @functools.cached_property
    def _golden(self) -> Numbers:
        return self._whole.golden.every(self._step).values()

    @functools.cached_property
    def _actual(self) -> Numbers:
        return self._whole.actual.every(self._step).values()

    @functools.cached_property
    def _judged(self) -> Numbers:
        """This masks the elements whose digits are checked."""
        finite = np.abs(self._golden) <= (self._whole.dtype.largest if self._dtype.inexact else np.finfo(float).max)
        return np.asarray(finite if self._valid is None else finite & self._valid)

    @functools.cached_property
    def plainness(self) -> tuple[WarningCode, str] | None:
        """This says, as a code and a sentence, how the golden is too plain to tell a wrong result from a right one."""
        golden = self._golden if self._valid is None else self._golden[self._valid]
        judged, dtype = self._golden[self._judged], self._whole.dtype
        lost = len(golden) - len(judged)
        if lost and len(judged):  # An exact -inf beside other values is a mask's, and is meant.
            lost -= int(np.count_nonzero(golden == -np.inf))
        if lost >= _NEARLY_ALL * len(golden):
            share = f"in {lost / max(len(golden), 1):.0%} of its elements"
            if 2 * np.count_nonzero(golden != golden) > lost:
                return WarningCode.GOLDEN_NAN, f"the golden is NaN {share}"
            return WarningCode.ALL_OVERFLOW, f"the golden is Inf or beyond {dtype} {share}"
        sizes = np.abs(judged)
        is_subnormal = self._dtype.inexact and 0 < sizes.max() < self._dtype.tiny
        if is_subnormal and np.mean(sizes <= ulp(np.zeros(1), self._dtype.real) / 2) >= _NEARLY_ALL:
            return WarningCode.VACUOUS, f"nearly all of the golden underflows to zero in {self._dtype}"
        if self._lets_zeros_pass(sizes):
            return WarningCode.VACUOUS, "a result of all zeros would have passed"
        if len(golden) > 1 and (golden == golden[0]).all():
            return (
                WarningCode.GOLDEN_CONSTANT,
                "every element of the golden has the same value, so a misplaced one would pass",
            )
        return None

    def _lets_zeros_pass(self, sizes: Numbers) -> bool:
        least = self._dtype.tiny if self._dtype.inexact else 1
        if self._arithmetic == ArithmeticKind.ROUNDED and sizes.max() > least:
            return False
        if self._shows_a_tenth and (not self._lets_a_tenth_pass or (self._arithmetic and self._is_accurate)):
            return False
        return self._would_pass(0, self._judged)

    @property
    def _shows_a_tenth(self) -> bool:
        """This is true if the format can show an error of a tenth.

        In a narrower one, that may be less than one step.
        """
        return self._dtype.inexact and self._dtype.bits >= 16

    @functools.cached_property
    def _sizes(self) -> Numbers:
        """These are the golden's sizes. An element that is small beside the rest is measured by their RMS."""
        sizes = np.where(self._judged, np.abs(self._golden), 0)
        largest = sizes.max()
        return np.asarray(
            np.maximum(sizes, largest * np.sqrt(np.mean(np.square(sizes / largest)))) if largest else sizes
        )

    @functools.cached_property
    def _least_checked(self) -> Numbers:
        """This masks the quarter of the elements with the most noise for their size, or all if there is no noise."""
        noise = self._whole.evidence.known.get(f"noise {self._arithmetic}")
        places = self._judged & (self._golden != 0)
        if noise is None or not places.any():
            return np.asarray(places)
        shares = noise.every(self._step).values() / self._sizes
        return np.asarray(places & (shares >= np.sort(shares[places])[np.count_nonzero(places) * 3 // 4]))

    @functools.cached_property
    def _lets_a_tenth_pass(self) -> bool:
        sizes = self._sizes if self._arithmetic else np.abs(self._golden)
        toward_zero = self._golden * (1 - PLAIN_ERROR * sizes / np.abs(self._golden))
        return self._would_pass(toward_zero, self._least_checked)

    @property
    def hides_a_plain_error(self) -> bool:
        """This is true if an error of a tenth would pass, and the result is not measured to be far closer than that."""
        has_allowance = self._arithmetic != ArithmeticKind.ROUNDED and self._shows_a_tenth
        return has_allowance and self._lets_a_tenth_pass and not self._is_accurate

    @property
    def hides_a_factor(self) -> bool:
        """This asks as `hides_a_plain_error` does, but of a tenth of each element's own size, in all of them."""
        is_checked = self._arithmetic == ArithmeticKind.ROUNDED or self._is_accurate
        return not is_checked and self._would_pass(self._golden * (1 - PLAIN_ERROR), self._judged)

    @functools.cached_property
    def _is_accurate(self) -> bool:
        where = self._least_checked
        error = np.linalg.norm((self._actual - self._golden)[where]) / np.linalg.norm(self._sizes[where])
        # A fixed tolerance is the user's own choice, and noise is only our estimate.
        return bool(error <= (max(_ACCURATE, 4 * self._dtype.eps) if self._arithmetic else PLAIN_ERROR / 2))

    def _would_pass(self, wrong: Numbers | float, where: Numbers) -> bool:
        whole, step = self._whole, self._step
        planted = replace(
            whole,
            actual=of_values(np.where(where, wrong, self._actual), whole.actual.dtype),
            golden=whole.golden.every(step),
            valid=None if self._valid is None else Array(self._valid, BOOL),
            evidence=whole.evidence.so_far(lambda array: array.every(step)),
            in_brief=True,
        )
        return not where.any() or self._passes(planted)

    @property
    def baseline_error(self) -> float:
        """This is the baseline's RMS error over the golden's RMS if that is far beyond rounding, and otherwise 0."""
        baseline = self._whole.known_baseline
        if baseline is None or not self._dtype.inexact:
            return 0
        other = baseline.values.every(self._step).values()
        where = self._judged & np.isfinite(other)
        share = float(np.linalg.norm((other - self._golden)[where]) / np.linalg.norm(self._golden[where]))
        return share if max(8 * self._dtype.eps, 1e-3) < share < np.inf else 0
