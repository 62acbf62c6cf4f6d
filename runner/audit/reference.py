"""A case's golden, baseline and sensitivity, made once by the engine, against which many results are judged."""

from dataclasses import replace
from typing import Any

import numpy as np

from runner.devices.base import CPU
from runner.dtypes import DType
from runner.engine.comparisons import Comparisons
from runner.errors import CaseStopped
from runner.measure.comparison import Baseline, Comparison
from runner.measure.lazy import Lazy
from runner.reference.expected import Expected, expected_without_op
from runner.reference.inputs import Inputs, LazyDict
from runner.spec.case import Case
from runner.tensors.array import Array
from runner.tensors.formats import Numbers


class Reference:
    """A case's golden and baseline, computed once to judge many results. Raises CaseStopped if they need the op."""

    def __init__(self, case: Case, seed: int) -> None:
        self.inputs = Inputs(case, seed)
        self.expected = expected_without_op(self.inputs, LazyDict({}, _no_result))
        self._comparisons = Comparisons(self.expected, CPU)

    def comparison(self, expectation: Expected, actual: Array) -> Comparison:
        """As a run on the CPU has it. A result that equals the float32 baseline is taken for the baseline's kernel."""
        return self._comparisons.comparison(expectation, actual, actual.dtype)

    def comparison_on_a_device(self, expectation: Expected, actual: Array) -> Comparison:
        """The result stands for that of a kernel other than the baseline's."""
        comparison = self.comparison(expectation, actual)

        def independent() -> Baseline | None:
            baseline = comparison.baseline.get()
            return baseline and replace(baseline, same_kernel=False)

        return replace(comparison, baseline=Lazy(independent))


def judged_mask(expectation: Expected, dtype: DType) -> Numbers:
    """The elements that are valid, and finite in the output's dtype."""
    values = expectation.golden.values()
    finite = np.abs(values) <= dtype.largest if dtype.inexact else np.isfinite(values)
    return np.asarray(finite & expectation.valid.codes if expectation.valid else finite)


def _no_result(name: str) -> Any:
    raise CaseStopped(f"the golden reads got.{name}, which takes the op")
