"""The course of one case: call the op, run the golden, set the two side by side, and judge."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from runner.devices.base import Device
from runner.engine.baseline import Stored
from runner.engine.checks.doubts import doubts
from runner.engine.checks.invariance import first_variance, identical
from runner.engine.checks.randomness import judge_follows
from runner.engine.checks.variants import is_screened, screen, screen_without_op, unfair_if_it_stops
from runner.engine.comparisons import Comparisons
from runner.engine.execute import Call, OpRaised
from runner.engine.native import NativeCalls
from runner.engine.operator import Compile, TorchOperator
from runner.errors import CaseStopped
from runner.imports import Import
from runner.judge.outputs import judge_outputs
from runner.judge.raises import is_lack_of_memory, judge_error
from runner.measure.comparison import OutputComparison
from runner.measure.lazy import Lazy
from runner.native.operator import is_native
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.golden import Golden
from runner.reference.inputs import Inputs
from runner.reference.outputs import is_ignored, result_refs
from runner.reference.site import ON_HOST, Site
from runner.results.types import CaseWarning, Finding, OutputRecord
from runner.results.verdict import MismatchLimits
from runner.spec.dataflow import reads_results
from runner.spec.native import calls_aclnn
from runner.spec.validators import as_dtype_or_none
from runner.spec.variant import LeftOut
from runner.tensors.array import Array, of_values, reinterpret
from runner.tensors.coerce import as_array
from runner.tensors.definitions import NotCovered
from runner.tensors.host_tensor import holds_filler, other_filler
from runner.tensors.torch_bridge import torch
from runner.text import one_line


class CaseRun:
    """One case on one device, from its drawn inputs. What it has found stays readable if it is stopped early."""

    def __init__(
        self,
        inputs: Inputs,
        device: Device,
        guarded: bool = True,
        compile: Compile | None = None,
        set_phase: Callable[[str], None] = lambda phase: None,
        imports: Sequence[Import] = (),
        site: Site = ON_HOST,
    ) -> None:
        self.inputs, self.device, self.compile, self.set_phase = inputs, device, compile, set_phase
        self.template, self.site = inputs.case.template, site
        self.native = NativeCalls(device, imports) if is_native(self.template, imports) else None
        self.guarded = guarded and self.template.guards
        self.got: dict[str, Array | None] = {}
        self.comparisons: list[OutputComparison] = []
        self.findings: list[Finding] = []
        self.warnings: list[CaseWarning] = []
        self.outputs: list[OutputRecord] = []
        self.guards: dict[str, str] = {}
        self.tied: list[str] = []  # the outputs of a variant that have more than one right value
        self._screened = is_screened(inputs.case.variant)

    def run(self, limits: MismatchLimits, stored: Stored | None = None) -> None:
        try:
            if self.template.raises is not None:
                for _ in range(self.template.repeat):
                    self._expect_error(self.template.raises)
                return
            variant = self.inputs.case.variant
            if variant and variant.changes_layout and self.native and not calls_aclnn(self.template.op):
                raise LeftOut("the op is given bare memory, with no strides", "nothing")
            with self._calling() as call:
                self.got |= self._results(call)
                expectations = self._expect(call)
                self._check_assertions(expectations)
                comparisons = Comparisons(expectations, self.device, stored, self.set_phase)
                for one in expectations.outputs:
                    unwritten = Lazy(functools.partial(self._count_unwritten, expectations, one))
                    self.comparisons.append(comparisons.of_result(one, self.got, unwritten))
                self.warnings += expectations.warnings
                for code, message in doubts(call, expectations):
                    self._warn(code, message)
                for number in range(2, self.template.repeat + 1):
                    self._repeat(number, expectations)
                if self.template.follows:
                    self._check_distributions(expectations)
                if self.template.invariant:
                    self._check_invariance(expectations)
        except LeftOut:
            raise
        except CaseStopped as stop:
            if self.inputs.case.variant and stop.status == "error":
                self._leave_out_if_unfair(stop)
            self.findings.append(Finding(stop.status, str(stop)))
            self.device.needs_restart |= isinstance(stop.__cause__, MemoryError)
        self._judge(limits)

    def _leave_out_if_unfair(self, stop: CaseStopped) -> None:
        """An op may refuse a layout, and data that its golden cannot take either."""
        assert self.inputs.case.variant
        variant = self.inputs.case.variant
        if is_lack_of_memory(stop.__cause__):
            raise LeftOut(str(stop), "memory")
        if isinstance(stop, OpRaised) and variant.changes_layout:
            raise LeftOut(str(stop), "refused")
        if self._screened or variant.sizes:
            self.set_phase("golden")
            screen_without_op(self.inputs)

    @contextlib.contextmanager
    def _calling(self, inputs: Inputs | None = None, reseed: bool = True) -> Iterator[Call]:
        """A call of the op, whose guards are read at the end, however that comes."""
        self.set_phase("op")
        inputs = inputs or self.inputs
        if self.native:
            call = self.native.new(inputs, self.guarded, self.set_phase)
        else:
            operator = TorchOperator(inputs, self.template.op, self.device, self.compile)
            call = Call(inputs, operator, self.device, self.guarded)
        try:
            call.forward(reseed)
            yield call
        finally:
            states, evidence = call.guards()
            self.guards = states | {guard: state for guard, state in self.guards.items() if state == "broken"}
            self.findings += [Finding("fail", text) for text in evidence]

    def _results(self, call: Call) -> dict[str, Array | None]:
        refs = result_refs(self.inputs, len(call.results))
        if len(refs) != len(call.results):
            self._check_covered()
            names = ", ".join(ref.name for ref in refs)
            raise CaseStopped(
                f"the op gave {len(call.results)} result(s), but the case names {len(refs)}: {names}", "fail"
            )
        results: dict[str, Array | None] = {}
        for ref, value in zip(refs, call.results, strict=True):
            try:
                results[ref.name] = call.to_host(value)
                if type(value) is float:  # a Python number has no dtype of its own to check
                    dtype = self.inputs.setting(ref.output.dtype, as_dtype_or_none) or self.inputs.float_dtype.real
                    results[ref.name] = of_values(np.array(value), dtype)
            except CaseStopped:
                if not is_ignored(ref, self.inputs):
                    raise
        return results | call.mutated()

    def _check_covered(self) -> None:
        """Outside what a definition covers, the op may rightly give other results than it names."""
        try:
            if any(step.definitions for _, step in self.template.golden):
                Golden(self.inputs, {}, torch.float64)
        except CaseStopped as stop:
            if isinstance(stop.__cause__, NotCovered):
                raise

    def _expect(self, call: Call) -> ExpectedOutputs:
        expectations = self._run_golden(call)
        if self._screened and not any(stop.status == "fail" for stop in expectations.problems):
            with unfair_if_it_stops():
                self.tied = screen(expectations)
        self.findings += [Finding(stop.status, str(stop)) for stop in expectations.problems]
        return expectations

    def _run_golden(self, call: Call) -> ExpectedOutputs:
        """Runs the golden, on the host if it cannot on the device; and, for gradients, both backward passes."""
        self.set_phase("golden")
        differentiated: list[bool] = []  # set once the op's own pass has begun, and again once it has ended

        def backward(expectations: ExpectedOutputs) -> None:
            if not differentiated:
                differentiated.append(False)
                self.set_phase("op")
                self.got |= self._backward(call, expectations)
                self.set_phase("golden")
                differentiated.append(True)

        def expect() -> ExpectedOutputs:
            expectations = ExpectedOutputs(self.inputs, self.got, len(call.results), self.site)
            if self.template.grad and self._can_differentiate(expectations):
                expectations.add_gradients(functools.partial(backward, expectations))
            return expectations

        reason = ""
        if self.site is not ON_HOST:
            try:
                expectations = expect()
                if not expectations.problems:
                    return expectations
                reason = str(expectations.problems[0])
                del expectations
            except CaseStopped as stop:
                if differentiated == [False]:
                    raise
                reason = str(stop)
            self.site = ON_HOST
        expectations = expect()
        if reason and not expectations.problems:
            self._warn("golden-fallback", f"the golden ran on the host, since on {self.device.name} {one_line(reason)}")
        return expectations

    def _check_assertions(self, expectations: ExpectedOutputs) -> None:
        for condition in self.template.asserts:
            try:
                holds = expectations.holds(condition)
            except CaseStopped as stop:
                self.findings.append(Finding(stop.status, str(stop)))
                continue
            if holds is False:
                said = f"the assertion `{condition.text}` ({self.template.file}:{condition.line}) is false"
                if self.inputs.case.variant and not reads_results(condition, self.template.golden):
                    raise LeftOut(said, "range")
                self.findings.append(Finding("fail", said))
            elif holds and reads_results(condition, self.template.golden):  # else it says nothing of the op
                self.findings.append(Finding("pass"))

    def _judge(self, limits: MismatchLimits) -> None:
        self.set_phase("judge")
        self.outputs, warnings = judge_outputs(self.comparisons, limits)
        self.warnings += warnings
        kinds = {diagnosis["kind"] for output in self.outputs for diagnosis in output.get("diagnosis", ())}
        if "unwritten" in kinds and self.guarded:
            self.guards["unwritten"] = "broken"

    def _count_unwritten(self, expectations: ExpectedOutputs, expected: Expected) -> int:
        """A computed NaN may have the filler's bits, so the op is called again on memory filled in another way."""
        name = expected.ref.name
        result = self.got.get(name)
        if not self.guarded or result is None or result.shape != expected.golden.shape:
            return 0
        marked = holds_filler(result)
        if expected.valid:
            marked &= expected.valid.codes.reshape(-1)
        if not marked.any():
            return 0
        try:
            with other_filler(), self._calling() as call:
                again = self._results(call) | (self._backward(call, expectations) if expected.ref.is_gradient else {})
                second = again.get(name)
                return (
                    int(np.count_nonzero(marked & holds_filler(second)))
                    if second and second.shape == result.shape
                    else 0
                )
        except CaseStopped:
            return 0
        finally:
            self.set_phase("judge")

    def _can_differentiate(self, expectations: ExpectedOutputs) -> bool:
        """Whether a backward pass can run: not if a result is already of the wrong kind."""
        pairs = [
            (self.got[one.ref.name], one)
            for one in expectations.outputs
            if not (one.ref.source or one.ref.output.actual)
        ]
        fits = all(got and (got.shape == one.golden.shape or one.dtype.bits == 4) for got, one in pairs)
        return fits and not expectations.problems

    def _backward(self, call: Call, expectations: ExpectedOutputs) -> dict[str, Array | None]:
        for ref in expectations.upstreams:
            smooth = getattr(expectations.golden.expected(ref), "requires_grad", False)
            if smooth and not getattr(call.results[ref.position or 0], "requires_grad", False):
                advice = "name the results that have one under grad.of"
                self._warn("no-autograd", f"{ref.name} has no gradient on the device; if that is meant, {advice}")
        return call.backward(expectations.upstreams_by_position)

    def _repeat(self, number: int, expectations: ExpectedOutputs) -> None:
        with self._calling() as call:
            again = self._results(call) | (self._backward(call, expectations) if expectations.upstreams else {})
        masks = dict.fromkeys(sorted(name for condition in self.template.asserts for name in condition.got))
        masks |= dict.fromkeys(self.got if self.template.follows and not self.template.golden else ())
        for name, valid in (masks | {one.ref.name: one.valid for one in expectations.outputs}).items():
            if not identical(self.got.get(name), again.get(name), valid):
                said = f"{name} is not repeatable: call {number} of {self.template.repeat} differs from the first"
                self.findings.append(Finding("fail", said))

    def _check_distributions(self, expectations: ExpectedOutputs) -> None:
        """Of the first call's values, and of those of one more for which the generator is not seeded again."""
        for output in self.template.results:
            stated, result = self.inputs.setting(output.dtype, as_dtype_or_none), self.got.get(output.name)
            if not self.template.golden and stated and result and reinterpret(result, stated) is None:
                self.findings.append(
                    Finding("fail", f"{output.name}: the dtype is {result.dtype}, but should be {stated}")
                )
        with self._calling(reseed=False) as call:
            again = self._results(call)
        self.set_phase("golden")
        first = expectations.golden
        for found in judge_follows([first, Golden(self.inputs, again, first.working)]):
            if isinstance(found, Finding):
                self.findings.append(found)
            else:
                self.warnings.append(found)

    def _check_invariance(self, expectations: ExpectedOutputs) -> None:
        def results_of(inputs: Inputs) -> dict[str, Array | None]:
            with self._calling(inputs) as call:
                return self._results(call)

        if self.inputs.batch_size < 2:
            self._warn("few-samples", "the batch has fewer than two items, so `invariant` compared nothing")
        self.findings += [Finding("fail", said) for said in first_variance(expectations, self.got, results_of)]

    def _warn(self, code: str, message: str) -> None:
        self.warnings.append({"code": code, "message": message})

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
            self.findings.append(judge_error(raised.__cause__ or raised, pattern))
        else:
            self.findings.append(Finding("fail", f"the op did not raise an error that matches `{pattern}`"))
