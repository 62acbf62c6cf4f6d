"""Judging plain numbers as a tensor of any format."""

import numpy as np

import runner
from runner.bundled import bundled
from runner.dtypes import dtype_named
from runner.results.warning_codes import UNCHECKED
from runner.tensors.array import of_values

_OWN = ("calibrated", "derived", "derived-strict")
PUBLISHED = sorted(path.stem for path in bundled("standards").glob("*.yaml") if path.stem not in _OWN)


def held(values, dtype):
    return of_values(np.asarray(values), dtype_named(dtype))


def judged(standard, dtype, actual, golden, baseline=None, **options):
    """What the standard's own formulas say, however little that shows.

    The result and the baseline are rounded to the dtype. The baseline defaults to the correctly rounded golden.
    """
    golden = np.asarray(golden)
    golden = golden.astype(float) if dtype_named(dtype).inexact and golden.dtype.kind == "i" else golden
    if baseline is None and dtype_named(dtype).inexact:
        baseline = golden
    baseline = None if baseline is None else held(baseline, dtype)
    return runner.compare(held(actual, dtype), golden, standard, baseline, allow=UNCHECKED, **options)


def failed(verdict):
    return [check.name for check in verdict.checks if not check.passed]


def ones_but(size, count, value):
    values = np.ones(size)
    values[:count] = value
    return values
