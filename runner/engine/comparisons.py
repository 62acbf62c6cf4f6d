"""Brings together all that the judge needs for each tensor of a case."""

import functools
from collections.abc import Callable, Mapping
from typing import TypeVar

from runner.devices.base import Device
from runner.dtypes import DType
from runner.engine.actual import compared
from runner.engine.baseline import Baselines, Stored
from runner.engine.conditioning import Probes
from runner.engine.expected import Expectation, Expectations
from runner.judge.case import Stop
from runner.judge.outputs import Exhibit
from runner.measure.comparison import Lazy, Subject
from runner.tensors.array import Array

T = TypeVar("T")


class Exhibits:
    """`announce` is told when work starts on a baseline or on the golden again."""

    def __init__(
        self,
        expectations: Expectations,
        expected: list[Expectation],
        device: Device,
        stored: Stored | None = None,
        announce: Callable[[str], None] = lambda phase: None,
    ) -> None:
        self.expectations, self.announce = expectations, announce
        self.baselines = Baselines(expectations, device, stored)
        self.probes = Probes(expectations, [one.slot for one in expected])

    def of_result(self, expectation: Expectation, got: Mapping[str, Array | None]) -> Exhibit:
        try:
            subject: Subject | Stop = self.subject(expectation, *compared(self.expectations, expectation, got))
        except Stop as stop:
            subject = stop
        return Exhibit(expectation.slot.name, expectation.standards, subject)

    def subject(self, expectation: Expectation, actual: Array, dtype: DType) -> Subject:
        return Subject(
            actual,
            expectation.golden,
            dtype,
            expectation.judge_as or dtype,
            expectation.k,
            expectation.valid,
            self._lazy("baseline", functools.partial(self.baselines.of, expectation, actual, dtype)),
            self._lazy("golden", functools.partial(self.probes.sensitivity, expectation)),
            self._lazy("golden", functools.partial(self.probes.fan_in, expectation)),
            self._lazy("golden", functools.partial(self.probes.drift, expectation)),
        )

    def _lazy(self, phase: str, compute: Callable[[], T | None]) -> Lazy[T]:
        def announced() -> T | None:
            self.announce(phase)
            try:
                return compute()
            finally:
                self.announce("judge")

        return Lazy(announced)
