"""The engine makes a case's golden, baseline and sensitivity once here, and many results are judged against them."""

from typing import NoReturn

import numpy as np

from runner.devices.base import CPU
from runner.dtypes import DType
from runner.engine.checks.variants import drawn
from runner.engine.evidence import Inquiry
from runner.errors import CaseStopped
from runner.judge.judge import verdict_on
from runner.measure.comparison import Comparison, OutputComparison
from runner.reference.expected import Expected, expected_without_op
from runner.reference.inputs import LazyDict
from runner.results.verdict import Verdict
from runner.spec.case import Case
from runner.tensors.array import Array
from runner.tensors.formats import Numbers


class AuditReference:
    """This holds a case's golden and baseline. Making one raises CaseStopped if they need the op's results."""

    def __init__(self, case: Case, seed: int) -> None:
        self.inputs = drawn(case, seed)
        self.expected = expected_without_op(self.inputs, LazyDict({}, _no_result))
        self._inquiry, self._on_a_device = Inquiry(self.expected, CPU), Inquiry(self.expected, CPU)
        self._on_a_device.baselines.may_be_the_op = False

    def comparison(self, expectation: Expected, actual: Array) -> Comparison:
        """Compares as a run on the CPU does: a result equal to the float32 baseline is taken for that kernel's."""
        return self._inquiry.comparison(expectation, actual, actual.dtype)

    def on_a_device(self, expectation: Expected, actual: Array) -> Comparison:
        """Compares as if a kernel other than the baseline's had given this result."""
        return self._on_a_device.comparison(expectation, actual, actual.dtype)

    def verdict_on_a_device(self, expectation: Expected, actual: Array) -> Verdict:
        """Judges the result as `on_a_device` compares it. Raises MissingBaseline if a standard lacks its baseline."""
        comparison = self.on_a_device(expectation, actual)
        return verdict_on(OutputComparison(expectation.ref.name, expectation.standards, comparison), None)


def judged_mask(expectation: Expected, dtype: DType) -> Numbers:
    """Returns a mask of the elements that are valid, and finite in the output's dtype."""
    values = expectation.golden.values()
    finite = np.abs(values) <= dtype.largest if dtype.inexact else np.isfinite(values)
    return np.asarray(finite & expectation.valid.codes if expectation.valid else finite)


def _no_result(name: str) -> NoReturn:
    raise CaseStopped(f"the golden reads got.{name}, which takes the op")
