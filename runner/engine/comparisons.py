"""Brings together all that the judge needs for each tensor of a case."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from runner.devices.base import Device
from runner.dtypes import DType
from runner.engine.baseline import Baselines, Stored
from runner.errors import CaseStopped
from runner.measure.comparison import Comparison, OutputComparison
from runner.measure.lazy import Lazy
from runner.reference.actual import compared
from runner.reference.conditioning import Conditioning
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.noise import Noises
from runner.tensors.array import Array

T = TypeVar("T")


class Comparisons:
    """Makes a case's comparisons. `set_phase` is told when work starts on a baseline, or on the golden again."""

    def __init__(
        self,
        expectations: ExpectedOutputs,
        device: Device,
        stored: Stored | None = None,
        set_phase: Callable[[str], None] = lambda phase: None,
    ) -> None:
        self.expectations, self.set_phase = expectations, set_phase
        self.baselines = Baselines(expectations, device, stored)
        self.conditioning = Conditioning(expectations)
        self.noises = Noises(expectations, functools.partial(_announced, set_phase, "golden"))

    def of_result(
        self, expectation: Expected, got: Mapping[str, Array | None], unwritten: Lazy[int] | None = None
    ) -> OutputComparison:
        try:
            comparison: Comparison | CaseStopped = self.comparison(
                expectation, *compared(self.expectations, expectation, got)
            )
        except CaseStopped as stop:
            comparison = stop
        if unwritten and isinstance(comparison, Comparison):
            comparison = replace(comparison, unwritten=unwritten)
        return OutputComparison(expectation.ref.name, expectation.standards, comparison)

    def comparison(self, expectation: Expected, actual: Array, dtype: DType) -> Comparison:
        return Comparison(
            actual,
            expectation.golden,
            dtype,
            expectation.judge_as or dtype,
            expectation.k,
            expectation.valid,
            self._lazy("baseline", self.baselines.of, expectation, actual, dtype),
            self._lazy("golden", self.conditioning.sensitivity, expectation),
            self._lazy("golden", self.conditioning.fan_in, expectation),
            self._lazy("golden", self.conditioning.drift, expectation),
            self.noises.of(expectation),
        )

    def _lazy(self, phase: str, compute: Callable[..., T | None], *args: Any) -> Lazy[T]:
        return Lazy(functools.partial(_announced, self.set_phase, phase, compute, *args))


def _announced(set_phase: Callable[[str], None], phase: str, compute: Callable[..., T], *args: Any) -> T:
    set_phase(phase)
    try:
        return compute(*args)
    finally:
        set_phase("judge")
