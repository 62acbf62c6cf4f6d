"""Gives each output its noise, by running the case's golden under the tracer when a formula first asks."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from runner.dtypes import BF16, FP16, FP32, FP64, DType
from runner.errors import CaseStopped
from runner.expr.evaluate import free_variables
from runner.measure.lazy import Lazy
from runner.measure.noise import Deviations, Noise, NoNoise
from runner.noise.arithmetic import Arithmetic, total
from runner.noise.helpers import TracedLibrary
from runner.noise.tracer import Tracer
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.golden import Golden
from runner.reference.outputs import OutputRef
from runner.spec.case import RESULT
from runner.spec.validators import as_flag
from runner.tensors.array import Array
from runner.tensors.host_tensor import HostTensor
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import widened

_LARGEST, _SMALLEST = 1e140, 1e-120  # of the float64 values whose variances float64 can hold


@dataclass(frozen=True)
class _Traced:
    """What one run of the tracer found about one output."""

    deviations: Array | None = None
    untraced: str = ""
    no_rule: frozenset[str] = frozenset()
    cause: str = ""


class Noises:
    """The noise of each output of a case. One run of the tracer serves all the outputs that share its arithmetic."""

    def __init__(self, expectations: ExpectedOutputs, lazy: Callable[[Callable[[], Any]], Lazy[Any]] = Lazy) -> None:
        self.expectations, self.inputs, self.lazy = expectations, expectations.inputs, lazy
        self.template = self.inputs.case.template
        self._traces: dict[tuple[Arithmetic, bool, bool], dict[OutputRef, _Traced]] = {}
        self._floats = [host.dtype.real for host in self.inputs.tensors.values() if host.dtype.inexact]

    def of(self, expected: Expected) -> Noise:
        wide, named = self._wide(expected), bool(self.template.baseline.rounded_steps)
        under = {"wide": self._deviations(expected.ref, wide, False)}
        if named:
            under["steps"] = self._deviations(expected.ref, wide, True)
        elif stored := self._stored_in(wide):
            under["steps"] = self._deviations(expected.ref, replace(wide, stored=stored), False)
        no_rule = self.lazy(lambda: sorted(self._trace(wide, False)[expected.ref].no_rule))
        return Noise(under, named, self._doubtful, no_rule)

    def _wide(self, expected: Expected) -> Arithmetic:
        dtype = (expected.judge_as or expected.dtype).real
        in_fp64 = dtype is FP64 or (not dtype.inexact and FP64 in self._floats)
        asks_tf32 = self._switches.get("hf32", False) and FP32 in self._floats
        halves = [one for one in self._floats if one in (FP16, BF16)]
        return Arithmetic(
            FP64 if in_fp64 else FP32,
            operand_bits=min((one.bits for one in self._floats), default=32),
            tf32=asks_tf32 or any(one.name == "hifloat32" for one in (dtype, *self._floats)),
            split_in=halves[0] if halves and self._switches.get("reduced_accumulation") else None,
            golden_rounds=in_fp64 or self.expectations.working is FP32,
        )

    @functools.cached_property
    def _switches(self) -> dict[str, bool]:
        return {name: self.inputs.setting(value, as_flag) for name, value in self.template.switches}

    def _stored_in(self, wide: Arithmetic) -> DType | None:
        """The case's dtype if it states one, else the 16-bit float among its inputs and outputs. Never fp8."""
        stated: DType = self.inputs.case.values["dtype"].real
        if self.inputs.states_dtype and stated.inexact and stated.bits >= 16:
            return stated if stated.torch and stated.bits < wide.working.bits else None
        present = {*self._floats, *((one.judge_as or one.dtype).real for one in self.expectations.outputs)}
        return next((dtype for dtype in (BF16, FP16) if dtype in present), None)

    @functools.cached_property
    def _unread_files(self) -> set[str]:
        """The inputs that only bring the golden its values."""
        read = {*free_variables(self.template.op), *self.template.mutates}
        files = {spec.name for spec in self.template.inputs if "file" in _written(self.template.data, spec.name)}
        return files - read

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
        return foreign or bool(self._unread_files) or any(host.form == "numpy" for host in self.inputs.tensors.values())

    def _deviations(self, ref: OutputRef, arithmetic: Arithmetic, named: bool) -> Deviations:
        def deviations(under: Arithmetic) -> Array | None:
            traced = self._trace(under, named)[ref]
            if traced.untraced:
                raise NoNoise(traced.untraced)
            return traced.deviations

        return Deviations(
            self.lazy(functools.partial(deviations, arithmetic)),
            self.lazy(lambda: deviations(replace(arithmetic, shared=True))),
            self.lazy(lambda: self._trace(arithmetic, named, explains=True)[ref].cause),
        )

    def _trace(self, arithmetic: Arithmetic, named: bool, explains: bool = False) -> dict[OutputRef, _Traced]:
        key = arithmetic, named, explains
        if key not in self._traces:
            try:
                self._traces[key] = self._run(Tracer(arithmetic, explains), named)
            except CaseStopped as stop:
                failed = _Traced(untraced=f"while its noise was traced, {stop}")
                self._traces[key] = {one.ref: failed for one in self.expectations.outputs}
        return self._traces[key]

    def _run(self, tracer: Tracer, named: bool) -> dict[OutputRef, _Traced]:
        expectations, steps = self.expectations, iter(self.template.golden)
        held_in = self.inputs.float_dtype.real
        running: str | None = None

        def convert(label: str, host: HostTensor) -> torch.Tensor:
            with tracer.paused():
                tensor = widened(host.values, torch.float64)
                untraced = _out_of_range(tensor) if host.dtype.real is FP64 else ""
                if host.dtype.inexact and label.partition("[")[0] in self._unread_files:
                    untraced = f"its values are read from the file of '{label}'"
                tracer.add_input(tensor, host.dtype, untraced)
            return tensor

        def next_step() -> None:
            nonlocal running
            name, step = next(steps, (None, None))
            running = name
            what = "the golden" if name in (RESULT, None) else f"the golden's step '{name}'"
            tracer.place = f"{what} ({self.template.file}:{step.line if step else self.template.line})"

        def after(name: str, value: Any) -> Any:
            if name == running:  # not a step inside a loop or a definition
                next_step()
            return _stored(tracer, value, held_in) if named and name in self.template.baseline.rounded_steps else value

        next_step()
        with tracer.running():
            golden = Golden(self.inputs, expectations.golden.got, torch.float64, convert, after, TracedLibrary(tracer))
            found = {
                one.ref: self._read(tracer, golden, one, named)
                for one in expectations.outputs
                if not one.ref.is_gradient
            }
            if expectations.upstreams:
                tracer.place = "the golden's backward pass"
                for ref, host in expectations.upstreams.items():  # which starts from the results as they were returned
                    if host.dtype.real is not tracer.arithmetic.stored and isinstance(
                        golden.expected(ref), torch.Tensor
                    ):
                        tracer.store(golden.expected(ref), host.dtype.real)
                golden.backward(expectations.upstreams)
            return found | {
                one.ref: self._read(tracer, golden, one, named) for one in expectations.outputs if one.ref.is_gradient
            }

    def _read(self, tracer: Tracer, golden: Golden, expected: Expected, named: bool) -> _Traced:
        value = golden.expected(expected.ref)
        if not isinstance(value, torch.Tensor) or value.shape != expected.golden.shape:
            return _Traced(untraced=f"the golden gives a {type(value).__name__}, not a tensor")
        with tracer.paused():
            value, arithmetic, facts = value.detach(), tracer.arithmetic, tracer.facts(value)
            untraced = facts.untraced or (_out_of_range(value) if arithmetic.working is FP64 else "")
            if untraced:
                return _Traced(untraced=untraced)
            terms = [tracer.shadow.variance(value)]
            if expected.golden.dtype.inexact and not facts.exact:
                terms.append(arithmetic.rounding_of(value, arithmetic.working))
                if named:  # the result may be rounded twice
                    terms.append(arithmetic.rounding(value, self.inputs.float_dtype.real))
                elif arithmetic.stored and (
                    not expected.dtype.inexact or expected.dtype.bits < 16
                ):  # and then narrowed
                    terms.append(arithmetic.rounding_of(value, arithmetic.stored))
            variance = total(*terms)
            deviations = (
                torch.zeros(value.shape, dtype=torch.float64)
                if variance is None
                else variance.nan_to_num(0, 0, 0).sqrt_()
            )
            return _Traced(Array(deviations.contiguous().numpy(), FP64), "", facts.no_rule, facts.cause[1])


def _written(data: dict[str, Any], name: str) -> Any:
    entry = data.get("inputs", {}).get(name)
    return entry if isinstance(entry, dict) else {}


def _out_of_range(values: torch.Tensor) -> str:
    sizes = values.abs()
    beyond = (
        (sizes > _LARGEST) & sizes.isfinite() | (sizes > 0) & (sizes < _SMALLEST) if sizes.is_floating_point() else None
    )
    return "it has values whose squares float64 cannot hold" if beyond is not None and beyond.any() else ""


def _stored(tracer: Tracer, value: Any, dtype: DType) -> Any:
    """A step that the case says is stored in its dtype, as that step's gradient is."""
    if isinstance(value, list | tuple):
        return [_stored(tracer, item, dtype) for item in value]
    if not isinstance(value, torch.Tensor):
        return value
    copy = value.clone()
    tracer.store(copy, dtype)
    if copy.requires_grad:
        copy.register_hook(lambda gradient: _stored(tracer, gradient, dtype))
    return copy
