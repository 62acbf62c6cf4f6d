"""Gives each output its noise, by running the case's golden under the tracer when a formula first asks."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from runner.dtypes import BF16, FP16, FP32, FP64, DType
from runner.errors import CaseStopped
from runner.measure.lazy import Lazy
from runner.measure.noise import Deviations, Noise, NoNoise
from runner.noise.arithmetic import Arithmetic
from runner.reference import slicing
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.outputs import OutputRef
from runner.reference.site import ON_HOST
from runner.reference.slicing import Slices, Unsliceable
from runner.reference.tracing import Trace, Traced, trace, unread_files
from runner.tensors.array import Array
from runner.tensors.torch_bridge import torch


class Noises:
    """The noise of each output of a case. One run of the tracer serves all the outputs that share its arithmetic."""

    def __init__(self, expectations: ExpectedOutputs, announced: Callable[[Callable[[], Any]], Any]) -> None:
        """Each trace is made inside a call of `announced`."""
        self.expectations, self.inputs, self.announced = expectations, expectations.inputs, announced
        self.template = self.inputs.case.template
        self._traces: dict[Trace, dict[OutputRef, Traced]] = {}
        self._slices: dict[Trace, Slices | None] = {}  # None once slicing has failed
        self._floats = [host.dtype.real for host in self.inputs.tensors.values() if host.dtype.inexact]
        self._is_large = self.inputs.elements >= slicing.LARGE

    def of(self, expected: Expected) -> Noise:
        """Most results never need their noise, so this works out as little as it can."""
        named = bool(self.template.baseline.rounded_steps)
        kinds = ("wide", "steps") if named or self._stored_in(self._working(expected)) else ("wide",)
        under = {kind: self._deviations(expected, kind) for kind in kinds}
        return Noise(under, named, self._doubtful(), Lazy(lambda: sorted(self._traced(expected, "wide").no_rule)))

    def _working(self, expected: Expected) -> DType:
        dtype = (expected.judge_as or expected.dtype).real
        return FP64 if dtype is FP64 or (not dtype.inexact and FP64 in self._floats) else FP32

    def _wide(self, expected: Expected) -> Arithmetic:
        dtype = (expected.judge_as or expected.dtype).real
        working, switches = self._working(expected), self.inputs.switches
        asks_tf32 = switches.get("hf32", False) and FP32 in self._floats
        halves = [one for one in self._floats if one in (FP16, BF16)]
        return Arithmetic(
            working,
            operand_bits=min((one.bits for one in self._floats), default=32),
            tf32=asks_tf32 or any(one.name == "hifloat32" for one in (dtype, *self._floats)),
            split_in=halves[0] if halves and switches.get("reduced_accumulation") else None,
            golden_rounds=working is FP64 or self.expectations.working is FP32,
        )

    def _stored_in(self, working: DType) -> DType | None:
        """The case's dtype if it states one, else the 16-bit float among its inputs and outputs. Never fp8."""
        stated: DType = self.inputs.case.values["dtype"].real
        if self.inputs.states_dtype and stated.inexact and stated.bits >= 16:
            return stated if stated.torch and stated.bits < working.bits else None
        present = {*self._floats, *((one.judge_as or one.dtype).real for one in self.expectations.outputs)}
        return next((dtype for dtype in (BF16, FP16) if dtype in present), None)

    def _doubtful(self) -> bool:
        steps = [
            *(step for _, step in self.template.golden),
            *(one.expect for one in self.template.outputs if one.expect),
        ]
        foreign = any(
            step.may_leave_torch or any(callable(self.inputs.constants.get(name)) for name in step.variables)
            for step in steps
        )
        return (
            foreign
            or bool(unread_files(self.template))
            or any(host.form == "numpy" for host in self.inputs.tensors.values())
        )

    def _deviations(self, expected: Expected, kind: str) -> Deviations:
        return Deviations(
            Lazy(lambda: self._array(expected, kind, whole=True)),
            Lazy(lambda: self._array(expected, kind, whole=True, shared=True)),
            Lazy(lambda: self._traced(expected, kind, explains=True).cause),
            Lazy((lambda: self._array(expected, kind, whole=False)) if self._is_large else None),
        )

    def _array(self, expected: Expected, kind: str, whole: bool, shared: bool = False) -> Array:
        traced, shape = self._traced(expected, kind, whole, shared), expected.golden.shape
        if traced.deviations is None:
            raise NoNoise(traced.untraced)
        if whole and traced.deviations.numel() != math.prod(shape):
            raise NoNoise("the golden gives another shape each time")
        return self.expectations.site.array(traced.deviations.reshape(shape if whole else -1))

    def _traced(
        self, expected: Expected, kind: str, whole: bool = False, shared: bool = False, explains: bool = False
    ) -> Traced:
        wide, named = self._wide(expected), kind == "steps" and bool(self.template.baseline.rounded_steps)
        stored = self._stored_in(wide.working) if kind == "steps" and not named else None
        how = Trace(replace(wide, stored=stored, shared=shared), named, explains)
        found: Traced = self.announced(lambda: self._trace(how, whole))[expected.ref]
        return found

    def _trace(self, how: Trace, whole: bool) -> dict[OutputRef, Traced]:
        """Unless `whole`, the first elements will do. What cannot be traced on a device is traced on the host."""
        expectations = self.expectations
        if how not in self._slices and (self._is_large or expectations.site is not ON_HOST):
            self._slices[how] = Slices(expectations, replace(how, device=expectations.site.name), self._is_large)
        if slices := self._slices.get(how):
            try:
                return slices.whole() if whole else slices.head()
            except (Unsliceable, torch.OutOfMemoryError):
                self._slices[how] = None
        if how not in self._traces:
            try:
                self._traces[how] = trace(expectations, self.inputs, how)
            except CaseStopped as stop:
                failed = Traced(untraced=f"while its noise was traced, {stop}")
                self._traces[how] = {one.ref: failed for one in expectations.outputs}
        return self._traces[how]
