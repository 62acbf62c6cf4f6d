"""The course of one case: call the op, run the golden, and set the two side by side."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from runner.devices.base import Device
from runner.dtypes import dtype_named
from runner.engine.baseline import Stored
from runner.engine.comparisons import Comparisons
from runner.engine.execute import Call, OpRaised, Wrap
from runner.engine.expected import Expected, ExpectedOutputs
from runner.engine.inputs import Inputs
from runner.engine.outputs import OutputRef, extra_refs, is_ignored, result_refs
from runner.errors import CaseStopped, describe
from runner.measure.comparison import OutputComparison
from runner.spec.dataflow import reads_results
from runner.tensors.array import Array, as_array, of_values
from runner.tensors.host_tensor import same_bytes
from runner.tensors.torch_bridge import torch


class CaseRun:
    """What it has found so far stays readable when `run` is ended by a CaseStopped."""

    def __init__(
        self,
        inputs: Inputs,
        device: Device,
        guarded: bool = True,
        wrap: Wrap | None = None,
        set_phase: Callable[[str], None] = lambda phase: None,
    ) -> None:
        self.inputs, self.device, self.wrap, self.set_phase = inputs, device, wrap, set_phase
        self.template = inputs.case.template
        self.guarded = guarded and self.template.guards
        self.got: dict[str, Array | None] = {}
        self.comparisons: list[OutputComparison] = []
        self.findings: list[tuple[str, str]] = []  # each a status and a message
        self.warnings: list[tuple[str, str]] = []  # each a code and a message
        self.guards: dict[str, str] = {}

    def run(self, stored: Stored | None = None) -> None:
        if self.template.raises is not None:
            for _ in range(self.template.repeat):
                self._expect_error(self.template.raises)
            return
        with self._calling() as call:
            self.got |= self._results(call)
            self._compare(call, stored)

    @contextlib.contextmanager
    def _calling(self) -> Iterator[Call]:
        """The guards are read at the end, however that comes."""
        self.set_phase("op")
        call = Call(self.inputs, self.template.op, self.device, self.guarded, self.wrap)
        try:
            call.forward()
            yield call
        finally:
            states, evidence = call.guards()
            self.guards = states | {guard: state for guard, state in self.guards.items() if state == "broken"}
            self.findings += [("fail", text) for text in evidence]

    def _results(self, call: Call) -> dict[str, Array | None]:
        refs = result_refs(self.inputs, len(call.results))
        if len(refs) != len(call.results):
            names = ", ".join(ref.name for ref in refs)
            raise CaseStopped(
                f"the op gave {len(call.results)} result(s), but the case names {len(refs)}: {names}", "fail"
            )
        results: dict[str, Array | None] = {}
        for ref, value in zip(refs, call.results, strict=True):
            try:
                results[ref.name] = call.to_host(value)
                if type(value) is float:  # a Python number has no dtype of its own to check
                    dtype = self.inputs.setting(ref.output.dtype, dtype_named, self.inputs.float_dtype.real)
                    results[ref.name] = of_values(np.array(value), dtype)
            except CaseStopped:
                if not is_ignored(ref, self.inputs):
                    raise
        return results | call.mutated()

    def _compare(self, call: Call, stored: Stored | None) -> None:
        self.set_phase("golden")
        expectations = ExpectedOutputs(self.inputs, self.got)
        results = result_refs(self.inputs, len(call.results))
        extras = extra_refs(self.inputs)
        mutated = expectations.placed_after([ref for ref in extras if not ref.is_gradient], len(results))
        count = expectations.golden.count - sum(
            ref.position is not None and ref.position >= len(results) for ref in mutated
        )
        if not self.template.results and count != len(results):
            raise CaseStopped(f"the op gave {len(results)} result(s), but the golden gives {count}", "fail")
        expected = self._expect(expectations, [*results, *mutated])

        if self.template.grad and self._can_differentiate(expected):
            expectations.differentiate(one for one in expected if not one.ref.source)
            self.set_phase("op")
            self.got |= self._backward(call, expectations)
            self.set_phase("golden")
            expected += self._expect(expectations, [ref for ref in extras if ref.is_gradient])
        for condition in self.template.asserts:
            try:
                holds = expectations.holds(condition)
                said = f"the assertion `{condition.text}` ({self.template.file}:{condition.line}) is false"
                if holds is False:
                    self.findings.append(("fail", said))
                elif holds and reads_results(condition, self.template.golden):  # else it says nothing of the op
                    self.findings.append(("pass", ""))
            except CaseStopped as stop:
                self.findings.append((stop.status, str(stop)))
        comparisons = Comparisons(expectations, expected, self.device, stored, self.set_phase)
        self.comparisons = [comparisons.of_result(one, self.got) for one in expected]
        self.warnings += expectations.warnings
        self._doubt(call, expectations, expected)
        for number in range(2, self.template.repeat + 1):
            self._repeat(number, expectations, expected)

    def _expect(self, expectations: ExpectedOutputs, refs: list[OutputRef]) -> list[Expected]:
        expected = []
        for ref in refs:
            try:
                expected += [] if is_ignored(ref, self.inputs) else [expectations.of(ref)]
            except CaseStopped as stop:  # the other outputs can still be judged
                self.findings.append((stop.status, str(stop)))
        return expected

    def _can_differentiate(self, expected: list[Expected]) -> bool:
        """Not if a result is already of the wrong kind, which the judge will report."""
        pairs = [(self.got[one.ref.name], one) for one in expected if not (one.ref.source or one.ref.output.actual)]
        fits = all(got and (got.shape == one.golden.shape or one.dtype.bits == 4) for got, one in pairs)
        return fits and not self.findings

    def _backward(self, call: Call, expectations: ExpectedOutputs) -> dict[str, Array | None]:
        for ref in expectations.upstreams:
            smooth = getattr(expectations.golden.expected(ref), "requires_grad", False)
            if smooth and not getattr(call.results[ref.position or 0], "requires_grad", False):
                advice = "name the results that have one under grad.of"
                self.warnings.append(
                    ("no-autograd", f"{ref.name} has no gradient on the device; if that is meant, {advice}")
                )
        return call.backward(expectations.upstreams_by_position)

    def _repeat(self, number: int, expectations: ExpectedOutputs, expected: list[Expected]) -> None:
        with self._calling() as call:
            again = self._results(call) | (self._backward(call, expectations) if expectations.upstreams else {})
        masks = dict.fromkeys(sorted(name for condition in self.template.asserts for name in condition.got))
        for name, valid in (masks | {one.ref.name: one.valid for one in expected}).items():
            if not _identical(self.got.get(name), again.get(name), valid):
                said = f"{name} is not repeatable: call {number} of {self.template.repeat} differs from the first"
                self.findings.append(("fail", said))

    def _doubt(self, call: Call, expectations: ExpectedOutputs, expected: list[Expected]) -> None:
        eager = self.inputs.case.mode == "eager"
        if self.device.kind == "cpu":
            for one in expected:
                if eager and expectations.is_the_op_itself(one):
                    said = f"{one.ref.name}: the golden is this very op in the same precision; write a `golden`"
                    self.warnings.append(("golden-is-op", said))
            return
        values = [*call.results, *(placed.value for placed in call.placed.values())]
        if eager and not any(isinstance(value, torch.Tensor) and value.device.type != "cpu" for value in values):
            self.warnings.append(("not-on-device", f"no input and no result of the op is on {self.device.name}"))

    def _expect_error(self, pattern: str) -> None:
        try:
            with self._calling() as call:
                if self.template.grad:
                    floats = {
                        i: as_array(one) for i, one in enumerate(call.results) if getattr(one, "requires_grad", 0)
                    }
                    call.backward(
                        {i: self.inputs.upstream(f"out{i}", one.shape, one.dtype) for i, one in floats.items()}
                    )
        except OpRaised as raised:
            error: Any = raised.__cause__
            matches = re.search(pattern, str(error)) or re.search(pattern, f"{type(error).__name__}: {error}")
            said = f"the op raised {describe(error)}, which does not match `{pattern}`"
            self.findings.append(("pass", "") if matches else ("fail", said))
        else:
            self.findings.append(("fail", f"the op did not raise an error that matches `{pattern}`"))


def _identical(first: Array | None, second: Array | None, valid: Array | None) -> bool:
    if first is None or second is None or (first.shape, first.dtype) != (second.shape, second.dtype):
        return first is second
    where = valid.codes if valid and valid.shape == first.shape else ...
    return same_bytes(np.asarray(first.codes[where]), np.asarray(second.codes[where]))
