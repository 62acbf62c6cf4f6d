"""This module reads a run of elements in float64, and settles masks, NaN and Inf before any formula sees them."""

from typing import Any

import numpy as np

from runner.dtypes import E8M0, FP64, DType
from runner.expr.formula import NOISES, Node
from runner.measure.comparison import Comparison
from runner.measure.evidence import UnusableBaseline
from runner.spec.standard import Standard
from runner.tensors.array import Array
from runner.tensors.formats import Numbers, round_precision

_NOWHERE = np.zeros(0, np.intp)


def parts_of(comparison: Comparison, standard: Standard) -> int:
    """Returns how many elements the formulas see for each element of the tensor."""
    return 2 if comparison.dtype.is_complex and standard.complex == "parts" else 1


class Chunk:
    """A chunk is a run of a comparison's elements.

    Places are counted from its start, in the elements that the formulas see.
    """

    def __init__(self, comparison: Comparison, standard: Standard, start: int, stop: int) -> None:
        self.comparison, self.policy, self.start, self.stop = comparison, standard.nonfinite, start, stop
        self.parts = parts_of(comparison, standard)
        self.all_actual, self.all_golden = actual, golden = self.read(comparison.actual), self.read(comparison.golden)
        self.kept: Numbers | None = None  # None means that all the elements are kept.
        self.matched: Numbers = _NOWHERE  # At these places NaN and Inf are rightly paired.
        self.unmatched: Numbers = _NOWHERE
        self.replaced: Numbers | None = None  # This masks where the policy put finite values in place of NaN and Inf.
        self.computed: dict[Node, Any] = {}
        valid = None if comparison.valid is None else comparison.valid.read_codes(start, stop).repeat(self.parts)
        if not _ordinary(actual, golden, comparison.dtype):
            actual, golden = self._settle(np.ones(len(actual), bool) if valid is None else valid)
        elif valid is not None and not valid.all():
            self.kept = np.flatnonzero(valid)
            actual, golden = actual[self.kept], golden[self.kept]
        self.arrays = {"actual": actual, "golden": golden}
        self.n = len(actual)

    def read(self, array: Array) -> Numbers:
        values = array.read(self.start, self.stop)
        if self.comparison.dtype.is_complex:
            values = np.ascontiguousarray(values, np.complex128)
        return values.view(np.float64) if self.parts == 2 else values

    def source(self, name: str) -> Numbers:
        if name not in self.arrays:
            if name in NOISES:
                self.arrays[name] = self._per_element(self.comparison.deviations(name))
            else:
                self.arrays[name] = self._baseline() if name == "baseline" else self._sensitivity()
        return self.arrays[name]

    def _keep(self, values: Numbers) -> Numbers:
        return values if self.kept is None else values[self.kept]

    def _baseline(self) -> Any:
        """Reads the baseline in the judged precision, so it is never closer to the golden than a correct rounding."""
        baseline, judge_as = self.comparison.baseline(), self.comparison.judge_as
        if baseline is None:
            return round_precision(self.arrays["golden"], judge_as)
        values = self.read(baseline.values)
        if self.replaced is not None:  # The baseline must not seem wrong for differing from a stand-in.
            largest = self.comparison.dtype.largest
            values = np.where(self.replaced, values.clip(-largest, largest) if self.policy == "clamp" else 0, values)
        values = self._keep(values)
        if not np.isfinite(values).all():
            wrong = ~np.isfinite(values) & self._keep(np.abs(self.all_golden) <= self.comparison.dtype.largest)
            if wrong.any():
                raise UnusableBaseline("the baseline is NaN or Inf where the golden is finite")
            values = np.where(np.isfinite(values), values, self.arrays["golden"])
        return values if baseline.values.dtype is judge_as else round_precision(values, judge_as)

    def _sensitivity(self) -> Numbers:
        sensitivity = self.comparison.evidence.sensitivity()
        if sensitivity is None:
            return np.abs(self.arrays["golden"])
        return self._per_element(sensitivity)

    def _per_element(self, array: Array) -> Numbers:
        """Reads an array with one real value for each element, which both parts of a complex element share."""
        return self._keep(array.read(self.start, self.stop).repeat(self.parts))

    def _settle(self, valid: Numbers) -> tuple[Numbers, Numbers]:
        actual, golden, dtype = self.all_actual, self.all_golden, self.comparison.dtype.real
        if np.iscomplexobj(actual):
            special, matched = _pair_complex(actual, golden, dtype, self.policy)
        else:
            special, matched = _pair(actual, golden, dtype, self.policy)
        if (
            self.policy == "baseline"
            and (special & valid & ~matched).any()
            and (baseline := self.comparison.baseline())
        ):
            other = self.read(baseline.values)
            agrees = special & valid & ~matched & ((actual == other) | (np.isnan(actual) & np.isnan(other)))
            if (agrees & ~_pair(np.zeros(len(golden)), np.abs(golden), dtype, "match")[0]).any():
                raise UnusableBaseline("the baseline is NaN or Inf where the golden is finite")
            matched |= agrees
        if self.policy == "clamp" and not np.iscomplexobj(actual):
            opposite = np.isinf(actual) & (np.abs(round_precision(golden, dtype)) > dtype.largest)
            clamped = special & ~matched & ~np.isnan(actual) & ~np.isnan(golden) & ~opposite
            actual, golden = (
                np.where(clamped, side.clip(dtype.lowest, dtype.largest), side) for side in (actual, golden)
            )
            special &= ~clamped
            self.replaced = clamped & (np.abs(self.all_golden) > dtype.largest)
        unmatched = special & ~matched
        if self.policy == "count":  # The formulas see each as an element with the largest possible error.
            actual, golden = np.where(unmatched, FP64.largest, actual), np.where(unmatched, 0, golden)
            special &= matched
            self.replaced = unmatched
        self.matched, self.unmatched = np.flatnonzero(matched & valid), np.flatnonzero(unmatched & valid)
        self.kept = np.flatnonzero(valid & ~special)
        return actual[self.kept], golden[self.kept]


def _ordinary(actual: Numbers, golden: Numbers, dtype: DType) -> bool:
    largest = dtype.largest if dtype.inexact else FP64.largest
    in_range = dtype is not E8M0 and np.maximum.reduce(np.abs(golden)) <= largest
    return bool(in_range and np.count_nonzero(np.isfinite(actual)) == len(actual))


def _pair(actual: Numbers, golden: Numbers, dtype: DType, policy: str) -> tuple[Numbers, Numbers]:
    """Returns masks of where either side is NaN or Inf, and of where that pairing is right.

    A golden that rounds to Inf counts as Inf.
    """
    rounded = round_precision(golden, dtype)
    overflow = np.abs(rounded) > (dtype.largest if dtype.inexact else FP64.largest)
    undefined = np.isnan(rounded)
    special = ~np.isfinite(actual) | overflow | undefined
    if policy == "forbid":
        return special, np.zeros_like(special)
    at_the_end = overflow & (actual == np.where(golden > 0, dtype.largest, dtype.lowest))
    matched = (undefined & np.isnan(actual)) | (overflow & (actual == np.copysign(np.inf, golden)))
    if dtype.inexact and not dtype.has_inf:
        matched |= at_the_end | (overflow & np.isnan(actual))
    if policy == "saturate":
        matched |= at_the_end | (undefined & (actual == 0))
    if policy == "any":
        matched |= (overflow | undefined) & ~np.isfinite(actual)
    return special, matched


def _pair_complex(actual: Numbers, golden: Numbers, dtype: DType, policy: str) -> tuple[Numbers, Numbers]:
    """Pairs as torch does: a NaN in either part makes a NaN, and beside an Inf the other part must be equal."""
    parts, golden_parts = actual.view(np.float64), golden.view(np.float64)
    special, matched = _pair(parts, golden_parts, dtype, policy)
    matched |= ~special & (parts == round_precision(golden_parts, dtype))
    special = np.asarray(special.reshape(-1, 2).any(1))
    both_nan = np.isnan(actual) & np.isnan(golden) & (policy != "forbid")
    return special, special & (matched.reshape(-1, 2).all(1) | both_nan)
