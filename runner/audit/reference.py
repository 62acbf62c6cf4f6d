"""A case's golden, baseline and sensitivity, made once by the engine, against which many results are judged."""

from dataclasses import replace
from typing import Any

import numpy as np

from runner.devices.base import CPU
from runner.dtypes import DType
from runner.engine.comparisons import Exhibits
from runner.engine.expected import Expectation
from runner.engine.inputs import Inputs, Scope
from runner.engine.rehearsal import rehearse
from runner.judge.case import Stop
from runner.measure.comparison import Baseline, Lazy, Subject
from runner.spec.case import Case
from runner.tensors.array import Array
from runner.tensors.formats import Numbers


class Bench:
    """Raises Stop if the golden cannot be run without the op."""

    def __init__(self, case: Case, seed: int) -> None:
        self.inputs = Inputs(case, seed)
        self.rehearsal = rehearse(self.inputs, Scope({}, _no_result))
        self._exhibits = Exhibits(self.rehearsal.expectations, self.rehearsal.expected, CPU)

    def subject(self, expectation: Expectation, actual: Array) -> Subject:
        """As a run on the CPU has it. A result that equals the float32 baseline is taken for the baseline's kernel."""
        return self._exhibits.subject(expectation, actual, actual.dtype)

    def subject_on_a_device(self, expectation: Expectation, actual: Array) -> Subject:
        """The result stands for that of a kernel other than the baseline's."""
        subject = self.subject(expectation, actual)

        def independent() -> Baseline | None:
            baseline = subject.baseline.get()
            return baseline and replace(baseline, same_kernel=False)

        return replace(subject, baseline=Lazy(independent))


def judged_mask(expectation: Expectation, dtype: DType) -> Numbers:
    """The elements that are valid, and finite in the output's dtype."""
    values = expectation.golden.values()
    finite = np.abs(values) <= dtype.largest if dtype.inexact else np.isfinite(values)
    return np.asarray(finite & expectation.valid.codes if expectation.valid else finite)


def _no_result(name: str) -> Any:
    raise Stop(f"the golden reads got.{name}, which takes the op")
