"""This module checks all that can be learnt about a case with no device."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn

import numpy as np

from runner.check.findings import Inspection, Remark, calls_npu
from runner.check.npu_meta import DryRun, MetaRefused
from runner.check.npu_schemas import Wheel
from runner.check.npu_signatures import Mismatch, Unchecked, written_mistakes
from runner.devices.custom_packages import custom_folders
from runner.engine.native import provided_outputs
from runner.engine.task import Task
from runner.errors import BadInput, CaseStopped, Unavailable, describe, origin
from runner.expr.allowlist import needs_npu
from runner.imports import Import
from runner.native.checks import is_native_symbol, native_remarks
from runner.native.operator import is_native
from runner.reference.actual import compared
from runner.reference.expected import Expected, ExpectedOutputs, expected_without_op
from runner.reference.inputs import Inputs, LazyDict
from runner.reference.outputs import result_refs
from runner.results.types import Phase
from runner.spec.case import ENVIRONMENT_NAMES, Case, SkipOrXfail
from runner.spec.conditions import applicable
from runner.spec.dataflow import reads_results
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.host_tensor import labelled
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import HOST


class _NoResult(CaseStopped):
    """An expression read a result of the op for which nothing stands in."""


class DeepChecker:
    """This is the worker's side of `check --deep`."""

    def __init__(
        self, seed: int, needs_wheel: bool, imports: Sequence[Import], set_phase: Callable[[Phase], None]
    ) -> None:
        self.seed, self.imports, self.set_phase = seed, imports, set_phase
        self.wheel: Wheel | None = None
        self.environment = {"wheel": "", "no_wheel": ""}
        if needs_wheel:
            try:
                self.wheel = Wheel()
                self.environment["wheel"] = f"torch_npu {self.wheel.version}"
            except Unavailable as reason:
                self.environment["no_wheel"] = str(reason)

    def run(self, task: Task) -> Inspection:
        self.set_phase(Phase.GOLDEN)
        try:
            return Inspector(task.case, self.seed, self.wheel, self.imports).inspect()
        except Exception as error:
            said = f"checking it raised {describe(error)} (at {origin(error)})"
            return Inspection([Remark("error", task.case.template.line, said)])


class Inspector:
    """An inspector checks one case."""

    def __init__(self, case: Case, seed: int, wheel: Wheel | None, imports: Sequence[Import] = ()) -> None:
        self.case, self.seed, self.wheel, self.imports = case, seed, wheel, imports
        self.template = template = case.template
        self.inspection = Inspection()
        self.on_npu = calls_npu(template.op)
        self.op_line = template.op[-1][1].line
        expressions = [*(step for _, step in template.golden), *template.asserts]
        expressions += [part for output in template.outputs for part in (output.expect, output.actual) if part]
        self.result_lines = {
            expression.line for expression in expressions if reads_results(expression, template.golden)
        }

    def inspect(self) -> Inspection:
        skips = [skip.reason for skip in self._anywhere(self.template.skips)]
        if self.wheel and (lack := self.wheel.lacks(self.template.functions)):
            skips.append(lack)
        if skips:
            self._note("unchecked", self.template.line, f"the case is skipped: {skips[0]}")
            return self.inspection
        sound = self._names_are_sound()
        try:
            inputs = Inputs(self.case, self.seed)
            provided_outputs(inputs)
            results = self._dry_runs(inputs) if sound and not is_native(self.template, self.imports) else None
            if self.template.raises is None:
                self._run_golden(inputs, results)
        except CaseStopped as stop:
            self._stopped(stop)
        return self.inspection

    def _note(self, kind: str, line: int, message: str) -> None:
        if kind in ("invalid", "error") and any(
            "error" in xfail.statuses for xfail in self._anywhere(self.template.xfails)
        ):
            kind, message = "warning", f"{message} (an xfail excuses this)"
        if (finding := Remark(kind, line, message)) not in self.inspection.findings:
            self.inspection.findings.append(finding)

    def _anywhere(self, excuses: tuple[SkipOrXfail, ...]) -> list[SkipOrXfail]:
        """Returns the skips or xfails that apply on every device."""
        unknown = set(ENVIRONMENT_NAMES) - {"torch_version"}
        decidable = [excuse for excuse in excuses if excuse.when is None or unknown.isdisjoint(excuse.when.variables)]
        return applicable(decidable, self.case, {"device": "", "torch_version": str(torch.__version__)})

    def _names_are_sound(self) -> bool:
        """Says whether every function that the op names exists, and each NPU call is written as its schema asks."""
        for _, step in (*self.template.op, *self.template.baseline.op):
            for symbol in step.symbols:
                try:
                    if is_native_symbol(symbol, self.imports):
                        for kind, message in native_remarks(symbol, step, self.imports):
                            self._note(kind, step.line, message)
                    elif needs_npu(symbol):
                        custom_folders()
                    else:
                        HOST.resolve(symbol)
                except BadInput as error:  # A device's own package may yet register an operator.
                    self._note("unchecked" if symbol.startswith("torch.ops.") else "invalid", step.line, str(error))
            for problem in written_mistakes(step, self.wheel, self.template.raises is not None) if self.wheel else ():
                self._note("invalid" if isinstance(problem, Mismatch) else "unchecked", step.line, str(problem))
        return all(finding.kind == "unchecked" for finding in self.inspection.findings)

    def _dry_runs(self, inputs: Inputs) -> DryRun | None:
        """Makes the dry runs that there is a reason to make, and returns the op's if it gets to the end."""
        op, baseline = (DryRun(inputs, steps, self.wheel) for steps in (self.template.op, self.template.baseline.op))
        checked = [run for run in (op, baseline) if self.wheel and calls_npu(run.steps)]
        for run in [*checked, *([op] if self.result_lines and not self.on_npu else [])]:
            self._attempt(run)
        if checked and all(run.matches_schemas for run in checked):
            self.inspection.passed.add("schemas")
        return op if op.finished else None

    def _attempt(self, run: DryRun) -> None:
        raises = self.template.raises
        try:
            run.evaluate_all()
        except Mismatch as mismatch:
            if not (raises and re.search(raises, f"RuntimeError: {mismatch.__cause__}")):
                self._note("invalid", run.line, str(mismatch))
        except (Unchecked, MetaRefused) as reason:
            if raises is None:
                self._note("unchecked" if isinstance(reason, Unchecked) else "warning", run.line, str(reason))

    def _run_golden(self, inputs: Inputs, run: DryRun | None) -> None:
        named = len(self.template.results)
        if run and named and named != len(run.results):
            self._disagrees(f"there are {len(run.results)} result(s), but the case names {named}")
            run = None
        got = LazyDict(_by_name(inputs, run) if run else {}, _no_result)
        expected = expected_without_op(inputs, got)
        for warning in expected.warnings:
            self._note("warning", self.template.line, warning["message"])
        for expectation in expected.outputs:
            self._has_tolerances(expectation)
        self.inspection.passed.add("golden")
        if run and not named and expected.count != len(run.results):
            self._disagrees(f"there are {len(run.results)} result(s), but the golden gives {expected.count}")
        elif run:
            agreed = [self._agrees(expected, output, got) for output in expected.outputs if not output.ref.source]
            if self.on_npu and all(agreed):
                self.inspection.passed.add("metas")
        for condition in self.template.asserts:
            if expected.holds(condition) is False and not reads_results(condition, self.template.golden):
                self._note("error", condition.line, f"the assertion `{condition.text}` is false, whatever the op gives")

    def _has_tolerances(self, expectation: Expected) -> None:
        dtype = expectation.judge_as or expectation.dtype
        for standard in expectation.standards if expectation.judge_as or not expectation.ref.output.actual else ():
            if dtype.inexact and standard.parameters(dtype) is None:
                said = f"'{expectation.ref.name}' is {dtype}, for which the standard {standard.name} has no entry"
                self._note("error", self.template.line, said)

    def _agrees(self, expected: ExpectedOutputs, expectation: Expected, got: Mapping[str, Array | None]) -> bool:
        try:
            shape, wanted = compared(expected, expectation, got)[0].shape, expectation.golden.shape
            if shape != wanted:
                raise CaseStopped(f"the shape is {list(shape)}, but should be {list(wanted)}", "fail")
        except CaseStopped as stop:
            if stop.status != "fail":
                raise
            self._disagrees(f"for '{expectation.ref.name}' {stop}")
            return False
        return True

    def _disagrees(self, how: str) -> None:
        self._note("warning", self.op_line, f"{'by the meta kernel' if self.on_npu else 'on the CPU'}, {how}")

    def _stopped(self, stop: CaseStopped) -> None:
        line, message = (stop.place.line, stop.place.message) if stop.place else (self.template.line, str(stop))
        if isinstance(stop, _NoResult):
            done = "golden" in self.inspection.passed
            self._note("unchecked", line, f"{'an `assert`' if done else 'the golden'} {message}")
        elif self.on_npu and line in self.result_lines:
            self._note("warning", line, f"with zeros in place of the op's results, {message}")
        else:
            self._note("error", line, message)


def _no_result(name: str) -> NoReturn:
    raise _NoResult(f"ran only as far as got.{name}, which takes the op")


def _by_name(inputs: Inputs, run: DryRun) -> dict[str, Array | None]:
    values = dict(zip((ref.name for ref in result_refs(inputs, len(run.results))), run.results, strict=True))
    values |= {label: item for name in inputs.case.template.mutates for label, item in labelled(name, run.given[name])}
    readable = (torch.Tensor, np.ndarray, np.generic, int, float, complex)
    return {name: as_array(value) if isinstance(value, readable) else None for name, value in values.items()}
