"""Sets each output of a running case beside its golden, with evidence that is worked out when the judge asks for it."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from runner.devices.base import Device
from runner.dtypes import DType
from runner.engine.baseline import Baselines, Stored
from runner.engine.calls import Calls
from runner.errors import CaseStopped
from runner.measure.comparison import Comparison, OutputComparison
from runner.measure.evidence import Evidence
from runner.reference.actual import compared
from runner.reference.conditioning import Conditioning
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.noise import Noises
from runner.reference.plainness import is_meant
from runner.tensors.array import Array


class Inquiry:
    """The sources of evidence that a case's outputs share. With no `calls`, as in an audit, the op is never called."""

    def __init__(
        self, expectations: ExpectedOutputs, device: Device, stored: Stored | None = None, calls: Calls | None = None
    ) -> None:
        self.expectations, self.calls = expectations, calls
        self.set_phase: Callable[[str], None] = calls.set_phase if calls else lambda phase: None
        self.baselines = Baselines(expectations, device, stored)
        self.noises = Noises(expectations)

    @functools.cached_property
    def conditioning(self) -> Conditioning:
        return Conditioning(self.expectations)

    def of_result(self, expected: Expected, got: Mapping[str, Array | None]) -> OutputComparison:
        try:
            comparison: Comparison | CaseStopped = self.comparison(
                expected, *compared(self.expectations, expected, got)
            )
        except CaseStopped as stop:
            comparison = stop
        return OutputComparison(expected.ref.name, expected.standards, comparison)

    def comparison(self, expected: Expected, actual: Array, dtype: DType) -> Comparison:
        evidence = _OfOutput(self, expected, actual, dtype)
        return Comparison(
            actual, expected.golden, dtype, expected.judge_as or dtype, expected.k, expected.valid, evidence
        )


class _OfOutput(Evidence):
    def __init__(self, inquiry: Inquiry, expected: Expected, actual: Array, dtype: DType) -> None:
        super().__init__()
        self._inquiry, self._expected, self._actual, self._dtype = inquiry, expected, actual, dtype
        self.arithmetics = inquiry.noises.arithmetics(expected)
        self.names_steps = bool(inquiry.expectations.template.baseline.rounded_steps)

    def find(self, question: str, *arithmetic: str) -> Any:
        inquiry, expected = self._inquiry, self._expected
        inquiry.set_phase("baseline" if question == "baseline" else "golden")
        try:
            match question:
                case "baseline":
                    return inquiry.baselines.of(expected, self._actual, self._dtype)
                case "sensitivity" | "fan_in" | "drift":
                    return getattr(inquiry.conditioning, question)(expected)
                case "shared_noise":
                    return inquiry.noises.noise(expected, arithmetic[0], shared=True)
                case "unwritten":
                    return inquiry.calls and inquiry.calls.count_unwritten(inquiry.expectations, expected)
                case "is_meant":
                    return is_meant(inquiry.expectations, expected)
                case _:
                    return getattr(inquiry.noises, question)(expected, *arithmetic)
        finally:
            inquiry.set_phase("judge")
