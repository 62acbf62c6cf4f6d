"""Gives each output its noise, by running the case's golden under the tracer when a formula first asks."""

import functools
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

    def __init__(self, expectations: ExpectedOutputs, lazy: Callable[[Callable[[], Any]], Lazy[Any]] = Lazy) -> None:
        self.expectations, self.inputs, self.lazy = expectations, expectations.inputs, lazy
        self.template = self.inputs.case.template
        self._traces: dict[Trace, dict[OutputRef, Traced]] = {}
        self._slices: dict[Trace, Slices | None] = {}  # None once slicing has failed
        self._floats = [host.dtype.real for host in self.inputs.tensors.values() if host.dtype.inexact]

    def of(self, expected: Expected) -> Noise:
        wide, named = self._wide(expected), bool(self.template.baseline.rounded_steps)
        under = {"wide": self._deviations(expected, Trace(wide))}
        if named:
            under["steps"] = self._deviations(expected, Trace(wide, named=True))
        elif stored := self._stored_in(wide):
            under["steps"] = self._deviations(expected, Trace(replace(wide, stored=stored)))
        no_rule = self.lazy(lambda: sorted(self._trace(Trace(wide), whole=False)[expected.ref].no_rule))
        return Noise(under, named, self._doubtful, no_rule)

    def _wide(self, expected: Expected) -> Arithmetic:
        dtype = (expected.judge_as or expected.dtype).real
        in_fp64 = dtype is FP64 or (not dtype.inexact and FP64 in self._floats)
        switches = self.inputs.switches
        asks_tf32 = switches.get("hf32", False) and FP32 in self._floats
        halves = [one for one in self._floats if one in (FP16, BF16)]
        return Arithmetic(
            FP64 if in_fp64 else FP32,
            operand_bits=min((one.bits for one in self._floats), default=32),
            tf32=asks_tf32 or any(one.name == "hifloat32" for one in (dtype, *self._floats)),
            split_in=halves[0] if halves and switches.get("reduced_accumulation") else None,
            golden_rounds=in_fp64 or self.expectations.working is FP32,
        )

    def _stored_in(self, wide: Arithmetic) -> DType | None:
        """The case's dtype if it states one, else the 16-bit float among its inputs and outputs. Never fp8."""
        stated: DType = self.inputs.case.values["dtype"].real
        if self.inputs.states_dtype and stated.inexact and stated.bits >= 16:
            return stated if stated.torch and stated.bits < wide.working.bits else None
        present = {*self._floats, *((one.judge_as or one.dtype).real for one in self.expectations.outputs)}
        return next((dtype for dtype in (BF16, FP16) if dtype in present), None)

    @functools.cached_property
    def _doubtful(self) -> bool:
        steps = [
            *(step for _, step in self.template.golden),
            *(one.expect for one in self.template.outputs if one.expect),
        ]
        foreign = any(
            step.calls_user_code
            or any(callable(self.inputs.constants.get(name)) for name in step.variables)
            or any(name.startswith("numpy.") for name in step.symbols)
            for step in steps
        )
        return (
            foreign
            or bool(unread_files(self.template))
            or any(host.form == "numpy" for host in self.inputs.tensors.values())
        )

    def _deviations(self, expected: Expected, how: Trace) -> Deviations:
        def deviations(how: Trace, whole: bool = True) -> Array | None:
            traced, shape = self._trace(how, whole)[expected.ref], expected.golden.shape
            if traced.deviations is None:
                raise NoNoise(traced.untraced)
            if whole and traced.deviations.numel() != math.prod(shape):
                raise NoNoise("the golden gives another shape each time")
            return self.expectations.site.array(traced.deviations.reshape(shape if whole else -1))

        return Deviations(
            self.lazy(functools.partial(deviations, how)),
            self.lazy(lambda: deviations(replace(how, arithmetic=replace(how.arithmetic, shared=True)))),
            self.lazy(lambda: self._trace(replace(how, explains=True), whole=False)[expected.ref].cause),
            self.lazy(functools.partial(deviations, how, False)) if self._is_large else Lazy(),
        )

    @property
    def _is_large(self) -> bool:
        return self.inputs.elements >= slicing.LARGE

    def _trace(self, how: Trace, whole: bool = True) -> dict[OutputRef, Traced]:
        """Unless `whole`, that of the first slice will do. What cannot be traced on a device is traced on the host."""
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
