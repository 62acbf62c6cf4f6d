"""The course of one case: call the op, run the golden, and set the two side by side."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from runner.devices.base import Device
from runner.dtypes import dtype_named
from runner.engine.baseline import Stored
from runner.engine.comparisons import Exhibits
from runner.engine.execute import Call, OpRaised, Wrap
from runner.engine.expected import Expectation, Expectations
from runner.engine.inputs import Inputs
from runner.engine.outputs import Slot, extra_slots, is_ignored, result_slots
from runner.errors import describe
from runner.judge.case import Stop
from runner.judge.outputs import Exhibit
from runner.load.outputs import reads_results
from runner.tensors.array import Array, as_array, of_values
from runner.tensors.host_tensor import same_bytes
from runner.tensors.torch_bridge import torch


class Trial:
    """What it has found so far stays readable when `run` is ended by a Stop."""

    def __init__(
        self,
        inputs: Inputs,
        device: Device,
        guarded: bool = True,
        wrap: Wrap | None = None,
        announce: Callable[[str], None] = lambda phase: None,
    ) -> None:
        self.inputs, self.device, self.wrap, self.announce = inputs, device, wrap, announce
        self.template = inputs.case.template
        self.guarded = guarded and self.template.guards
        self.got: dict[str, Array | None] = {}
        self.exhibits: list[Exhibit] = []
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
        self.announce("op")
        call = Call(self.inputs, self.template.op, self.device, self.guarded, self.wrap)
        try:
            call.forward()
            yield call
        finally:
            states, evidence = call.guards()
            self.guards = states | {guard: state for guard, state in self.guards.items() if state == "broken"}
            self.findings += [("fail", text) for text in evidence]

    def _results(self, call: Call) -> dict[str, Array | None]:
        slots = result_slots(self.inputs, len(call.results))
        if len(slots) != len(call.results):
            names = ", ".join(slot.name for slot in slots)
            raise Stop(f"the op gave {len(call.results)} result(s), but the case names {len(slots)}: {names}", "fail")
        results: dict[str, Array | None] = {}
        for slot, value in zip(slots, call.results, strict=True):
            try:
                results[slot.name] = call.to_host(value)
                if type(value) is float:  # a Python number has no dtype of its own to check
                    dtype = self.inputs.setting(slot.output.dtype, dtype_named, self.inputs.float_dtype.real)
                    results[slot.name] = of_values(np.array(value), dtype)
            except Stop:
                if not is_ignored(slot, self.inputs):
                    raise
        return results | call.mutated()

    def _compare(self, call: Call, stored: Stored | None) -> None:
        self.announce("golden")
        expectations = Expectations(self.inputs, self.got)
        results = result_slots(self.inputs, len(call.results))
        extras = extra_slots(self.inputs)
        mutated = expectations.placed_after([slot for slot in extras if not slot.is_gradient], len(results))
        count = expectations.golden.count - sum(
            slot.position is not None and slot.position >= len(results) for slot in mutated
        )
        if not self.template.results and count != len(results):
            raise Stop(f"the op gave {len(results)} result(s), but the golden gives {count}", "fail")
        expected = self._expect(expectations, [*results, *mutated])

        if self.template.grad and self._can_differentiate(expected):
            expectations.differentiate(one for one in expected if not one.slot.source)
            self.announce("op")
            self.got |= self._backward(call, expectations)
            self.announce("golden")
            expected += self._expect(expectations, [slot for slot in extras if slot.is_gradient])
        for condition in self.template.asserts:
            try:
                holds = expectations.holds(condition)
                said = f"the assertion `{condition.text}` ({self.template.file}:{condition.line}) is false"
                if holds is False:
                    self.findings.append(("fail", said))
                elif holds and reads_results(condition, self.template.golden):  # else it says nothing of the op
                    self.findings.append(("pass", ""))
            except Stop as stop:
                self.findings.append((stop.status, str(stop)))
        exhibits = Exhibits(expectations, expected, self.device, stored, self.announce)
        self.exhibits = [exhibits.of_result(one, self.got) for one in expected]
        self.warnings += expectations.warnings
        self._doubt(call, expectations, expected)
        for number in range(2, self.template.repeat + 1):
            self._repeat(number, expectations, expected)

    def _expect(self, expectations: Expectations, slots: list[Slot]) -> list[Expectation]:
        expected = []
        for slot in slots:
            try:
                expected += [] if is_ignored(slot, self.inputs) else [expectations.of(slot)]
            except Stop as stop:  # the other outputs can still be judged
                self.findings.append((stop.status, str(stop)))
        return expected

    def _can_differentiate(self, expected: list[Expectation]) -> bool:
        """Not if a result is already of the wrong kind, which the judge will report."""
        pairs = [(self.got[one.slot.name], one) for one in expected if not (one.slot.source or one.slot.output.actual)]
        fits = all(got and (got.shape == one.golden.shape or one.dtype.bits == 4) for got, one in pairs)
        return fits and not self.findings

    def _backward(self, call: Call, expectations: Expectations) -> dict[str, Array | None]:
        for slot in expectations.upstreams:
            smooth = getattr(expectations.golden.expected(slot), "requires_grad", False)
            if smooth and not getattr(call.results[slot.position or 0], "requires_grad", False):
                advice = "name the results that have one under grad.of"
                self.warnings.append(
                    ("no-autograd", f"{slot.name} has no gradient on the device; if that is meant, {advice}")
                )
        return call.backward(expectations.upstreams_by_position)

    def _repeat(self, number: int, expectations: Expectations, expected: list[Expectation]) -> None:
        with self._calling() as call:
            again = self._results(call) | (self._backward(call, expectations) if expectations.upstreams else {})
        masks = dict.fromkeys(sorted(name for condition in self.template.asserts for name in condition.got))
        for name, valid in (masks | {one.slot.name: one.valid for one in expected}).items():
            if not _identical(self.got.get(name), again.get(name), valid):
                said = f"{name} is not repeatable: call {number} of {self.template.repeat} differs from the first"
                self.findings.append(("fail", said))

    def _doubt(self, call: Call, expectations: Expectations, expected: list[Expectation]) -> None:
        eager = self.inputs.case.mode == "eager"
        if self.device.kind == "cpu":
            for one in expected:
                if eager and expectations.is_the_op_itself(one):
                    said = f"{one.slot.name}: the golden is this very op in the same precision; write a `golden`"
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
