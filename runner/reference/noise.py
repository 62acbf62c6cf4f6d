"""Gives each output its noise, by running the case's golden under the tracer."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from runner.dtypes import BF16, BOOL, FP16, FP32, FP64, DType
from runner.errors import CaseStopped
from runner.measure.evidence import SUPPOSING, NoNoise
from runner.noise.arithmetic import Arithmetic
from runner.noise.budget import Budget
from runner.reference import large_noise
from runner.reference.examining import Examiner
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.outputs import OutputRef
from runner.reference.site import ON_HOST
from runner.reference.suppositions import Change, suppositions
from runner.reference.tracing import Trace, Traced, trace
from runner.results.types import ArithmeticKind
from runner.spec.chip import Chip
from runner.tensors.array import Array


class Noises:
    """Holds the noise of each output of a case.

    One run of the tracer serves all the outputs that share its arithmetic.
    """

    def __init__(self, expectations: ExpectedOutputs, chip: Chip) -> None:
        self.chip = chip
        self._supposed: dict[str, Change] = {}
        self._hows: dict[tuple[OutputRef, str], Trace] = {}
        self._changed: dict[tuple[Trace, str], Trace] = {}
        self.expectations, self.inputs, self.template = expectations, expectations.inputs, expectations.template
        self._traces: dict[Trace, dict[OutputRef, Traced]] = {}
        self._heads: dict[Trace, dict[OutputRef, Traced] | None] = {}
        self._examiner = Examiner(expectations)
        self._floats = [host.dtype.real for host in self.inputs.tensors.values() if host.dtype.inexact]
        self._is_large = self.inputs.elements >= large_noise.LARGE

    def serves(self, other: ExpectedOutputs) -> bool:
        """Says whether these noises are those of another run too, as when a plan changes only an input's layout."""
        return _identity_of(self.expectations) == _identity_of(other)

    def arithmetics(self, expected: Expected) -> tuple[ArithmeticKind, ...]:
        has_steps = self.template.baseline.rounded_steps or self._stored_in(self._working(expected))
        return (ArithmeticKind.WIDE, ArithmeticKind.STEPS) if has_steps else (ArithmeticKind.WIDE,)

    def noise(self, expected: Expected, kind: str, shared: bool = False, in_order: bool = False) -> Array:
        """Returns each element's deviation, or raises NoNoise. `shared` and `in_order` are as in `Arithmetic`."""
        how = self._how(expected, kind)
        if shared or in_order:
            how = replace(how, arithmetic=replace(how.arithmetic, shared=shared, in_order=in_order))
        traced, shape = self._traced(expected, how), expected.golden.shape
        if traced.deviations is None:
            raise NoNoise(traced.untraced)
        if traced.deviations.numel() != math.prod(shape):
            raise NoNoise("the golden gives another shape each time")
        return self.expectations.site.array(traced.deviations.reshape(shape))

    def first_noise(self, expected: Expected, kind: str) -> Array | None:
        how = self._how(expected, kind)
        if how not in self._heads and how not in self._traces and self._is_large:
            self._heads[how] = self._quick(how, only_head=True)
        head = self._heads.get(how)
        deviations = head[expected.ref].deviations if head else None
        return None if deviations is None else self.expectations.site.array(deviations.reshape(-1))

    def least_noise(self, expected: Expected, kind: str) -> Array | None:
        """Returns the noise that any long scan has, or None. Any other golden is traced in full on the way.

        A case that has needed one full trace will need the others too, so it gets None at once.
        """
        how = self._how(expected, kind)
        if not all(made.hasty for made in self._traces):
            return None
        traced = self._traced(expected, hasty := replace(how, hasty=True))
        if not traced.is_least:
            self._traces[how] = self._traces.pop(hasty)
        elif traced.deviations is not None and traced.deviations.numel() == expected.golden.size:
            return self.expectations.site.array(traced.deviations.reshape(expected.golden.shape))
        return None

    def budget(self, results: Sequence[tuple[Expected, Array]], kind: str) -> Budget | None:
        """Returns the budget of the first result, with those others that share its arithmetic.

        Each must be a float of 16 bits or more.
        """
        how = self._how(results[0][0], kind)

        def fits(expected: Expected, actual: Array) -> bool:
            dtype = expected.judge_as or expected.dtype
            is_float = dtype.inexact and not dtype.is_complex and dtype.bits >= 16
            if not (is_float and actual.shape == expected.golden.shape and self._how(expected, kind) == how):
                return False
            return self._traced(expected, how).deviations is not None

        if how.arithmetic.golden_rounds or not fits(*results[0]):
            return None
        with_noise = [(*result, self.noise(result[0], kind)) for result in results if fits(*result)]
        return self._examiner.budget(with_noise, how, self._traced(results[0][0], how).elements)

    def noisiest_step(self, expected: Expected, kind: str) -> str:
        return self._traced(expected, replace(self._how(expected, kind), explains=True)).cause[1]

    def no_rule(self, expected: Expected) -> list[str]:
        """Returns the calls whose noise had to be sampled, in the traces that have been made."""
        return sorted({name for found in self._traces.values() for name in found[expected.ref].no_rule})

    def suppositions(self, expected: Expected) -> list[str]:
        found = suppositions(self._how(expected, ArithmeticKind.WIDE).arithmetic, self._calls(expected))
        self._supposed |= found
        return list(found)

    def known_limits(self, expected: Expected) -> list[tuple[str, float, float]]:
        called = {
            *self._calls(expected),
            *(word for _, step in self.template.op for word in re.findall(r"\w+", step.text)),
        }
        return [
            (
                f"a known limit of the library of {self.chip.name} would explain this: {limit.text}",
                limit.relative,
                limit.absolute,
            )
            for limit in self.chip.known_limits
            if limit.calls & called and (expected.judge_as or expected.dtype) in limit.dtypes
        ]

    def undefined(self, expected: Expected, kind: str) -> Array | None:
        if not self._how(expected, kind).arithmetic.chip.flushes:
            return None
        found = self.noise(expected, kind).values() > FP32.largest
        return Array(found, BOOL) if found.any() else None

    def _calls(self, expected: Expected) -> frozenset[str]:
        """Returns the names of the golden's calls, from a trace that has been made or else from a new one."""
        made = [found[expected.ref] for found in self._traces.values()] or [
            self._traced(expected, self._how(expected, ArithmeticKind.WIDE))
        ]
        return made[0].calls

    def _working(self, expected: Expected) -> DType:
        dtype = (expected.judge_as or expected.dtype).real
        return FP64 if dtype is FP64 or (not dtype.inexact and FP64 in self._floats) else FP32

    def _stored_in(self, working: DType) -> DType | None:
        """Returns the format in which steps may be stored, which is never fp8.

        It is the case's dtype if the case states one, and otherwise the 16-bit float among its inputs and outputs.
        """
        stated: DType = self.inputs.case.values["dtype"].real
        if self.inputs.states_dtype and stated.inexact and stated.bits >= 16:
            return stated if stated.torch and stated.bits < working.bits else None
        present = {*self._floats, *((output.judge_as or output.dtype).real for output in self.expectations.outputs)}
        return next((dtype for dtype in (BF16, FP16) if dtype in present), None)

    def _how(self, expected: Expected, kind: str) -> Trace:
        kind, _, supposition = kind.partition(SUPPOSING)
        if (expected.ref, kind) not in self._hows:
            self._hows[expected.ref, kind] = self._allowed(expected, kind)
        how = self._hows[expected.ref, kind]
        if supposition and (how, supposition) not in self._changed:
            self._changed[how, supposition] = replace(how, arithmetic=self._supposed[supposition](how.arithmetic))
        return self._changed[how, supposition] if supposition else how

    def _allowed(self, expected: Expected, kind: str) -> Trace:
        dtype = (expected.judge_as or expected.dtype).real
        working, switches = self._working(expected), self.inputs.switches
        named = kind == ArithmeticKind.STEPS and bool(self.template.baseline.rounded_steps)
        asks_tf32 = switches.get("hf32", False) and FP32 in self._floats
        given = {host.dtype.real for host in self.inputs.tensors.values()}
        arithmetic = Arithmetic(
            working,
            stored=self._stored_in(working) if kind == ArithmeticKind.STEPS and not named else None,
            formats=frozenset(
                given | {output.dtype for output in self.expectations.outputs if not output.dtype.inexact}
            ),
            chip=self.chip,
            tf32=asks_tf32 or any(given_dtype.name == "hifloat32" for given_dtype in (dtype, *self._floats)),
            reduced=switches.get("reduced_accumulation", False),
            travels=self._stored_in(working) if self.inputs.case.ranks else None,
            golden_rounds=working is FP64 or self.expectations.working is FP32,
        )
        return Trace(arithmetic, named)

    def _quick(self, how: Trace, only_head: bool) -> dict[OutputRef, Traced] | None:
        return large_noise.quick_trace(self.expectations, replace(how, device=self.expectations.site.name), only_head)

    def _traced(self, expected: Expected, how: Trace) -> Traced:
        """Returns an output's trace.

        What cannot be traced quickly, or on a device, is traced in float64 on the host.
        """
        expectations = self.expectations
        if how not in self._traces:
            quick = self._quick(how, only_head=False) if self._is_large or expectations.site is not ON_HOST else None
            try:
                self._traces[how] = quick or trace(expectations, self.inputs, how)
            except CaseStopped as stop:
                failed = Traced(untraced=f"while its noise was traced, {stop}")
                self._traces[how] = {output.ref: failed for output in expectations.outputs}
        return self._traces[how][expected.ref]


def _identity_of(expectations: ExpectedOutputs) -> list[tuple[object, ...]]:
    """Returns a run's case and all the values that its golden took and gave, in a form that can be compared."""
    inputs, template = expectations.inputs, expectations.template
    arrays = [(label, host.values) for label, host in inputs.tensors.items()]
    arrays += [(ref.name, host.values) for ref, host in expectations.upstreams.items()]
    arrays += [(output.ref.name, output.golden) for output in expectations.outputs]
    values = [(name, array.dtype, array.shape, array.codes.tobytes()) for name, array in arrays]
    return [(template.file, template.line, inputs.case.data_id), *values]
