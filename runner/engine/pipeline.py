"""Runs one case: calls the op, runs the golden, sets the two side by side, and hands them to the judge."""

from dataclasses import replace

import numpy as np

from runner.dtypes import BOOL
from runner.engine.baseline import Stored
from runner.engine.calls import Calls
from runner.engine.checks.doubts import doubts, left_alone
from runner.engine.checks.invariance import first_variance, identical
from runner.engine.checks.open_answers import after_nonfinite, at_ties
from runner.engine.checks.randomness import judge_follows
from runner.engine.checks.second_call import after_an_earlier_call
from runner.engine.checks.sizes import leave_out_if_a_size_is_fixed
from runner.engine.checks.variants import is_screened, leave_out_if_refused, screen, screen_without_op
from runner.engine.evidence import Inquiry
from runner.engine.execute import OpCall, OpRaised
from runner.errors import CaseStopped, Lacking, Untested
from runner.judge.case import judge_outputs
from runner.judge.judge import ending
from runner.judge.raises import is_lack_of_memory, is_missing, judge_error
from runner.measure.comparison import Comparison, OutputComparison
from runner.reference.expected import ExpectedOutputs
from runner.reference.golden import Golden
from runner.reference.large_noise import LARGE
from runner.reference.noise import Noises
from runner.reference.site import ON_HOST, GoldenSite
from runner.results.types import CaseWarning, Finding, OutputRecord, Phase
from runner.results.verdict import MismatchLimits
from runner.results.warning_codes import WarningCode, case_warning
from runner.spec.chip import Chip
from runner.spec.dataflow import reads_results
from runner.spec.native import calls_aclnn
from runner.spec.standard import Standard
from runner.spec.validators import as_dtype_or_none
from runner.spec.variant import LeftOut, Variant
from runner.tensors.array import Array, reinterpret
from runner.tensors.coerce import as_array
from runner.text import one_line


class CaseRun:
    """Runs one case on one device, from its drawn inputs. What it has found stays readable if it is stopped early."""

    def __init__(self, calls: Calls, site: GoldenSite = ON_HOST, chip: Chip | None = None) -> None:
        self.calls, self.site, self.chip = calls, site, chip
        self.inputs, self.template, self.device = calls.inputs, calls.template, calls.device
        self.got, self.findings, self.set_phase = calls.got, calls.findings, calls.set_phase
        self.comparisons: list[OutputComparison] = []
        self.warnings: list[CaseWarning] = []
        self.outputs: list[OutputRecord] = []
        self.tied: list[str] = []  # These outputs of a variant go unjudged, as they have more than one right value.
        self.noises: Noises | None = None  # Before the run, these may be set to those of one on the same data.
        self.op_raised = False
        self.missing = False  # This says whether the case stopped because the back end lacks something.
        self._limits: MismatchLimits | None = None
        self._of_the_run: list[CaseWarning] = []  # These warnings do not come from the judge.
        self._if_passed: dict[str, CaseWarning] = {}  # Each of these is given only if its output passes.
        self._screened = is_screened(self.inputs.case.variant)

    def run(self, limits: MismatchLimits | None, stored: Stored | None = None) -> None:
        variant, self._limits = self.inputs.case.variant, limits
        expectations = None
        try:
            if self.template.raises is not None:
                for _ in range(self.template.repeat):
                    self._expect_error(self.template.raises)
                return
            if variant and variant.changes_layout and self.calls.native and not calls_aclnn(self.template.op):
                raise LeftOut("the op is given bare memory, with no strides", "nothing")
            with after_an_earlier_call(self.calls), self.calls.calling() as call:
                self.got |= self.calls.results(call)
                expectations = self._expect(call)
                self.warnings += [*expectations.warnings, *doubts(call, expectations)]
                self._if_passed = dict(left_alone(expectations))
                self._check_assertions(expectations)
                if variant and variant.order:
                    self._drop_outputs_with_no_valid_element(expectations)
                self._compare(expectations, stored)
                for number in range(2, self.template.repeat + 1):
                    self._repeat(number, expectations)
                if self.template.follows:
                    self._check_distributions(expectations)
                if self.template.invariant:
                    self._check_invariance(expectations)
        except LeftOut:
            raise
        except CaseStopped as stop:
            if variant and stop.status == "error":
                self._leave_out_if_unfair(variant, stop)
            if self.template.sample_of and isinstance(stop, Untested):
                raise LeftOut(str(stop), "refused") from None
            self.missing = isinstance(stop, Lacking) or (isinstance(stop, OpRaised) and is_missing(stop.__cause__))
            self.findings.append(
                Finding("error" if self.missing and self.template.sample_of else stop.status, str(stop))
            )
            self.device.needs_restart |= isinstance(stop.__cause__, MemoryError)
            self.op_raised = isinstance(stop, OpRaised)
        self._of_the_run = self.warnings
        self.judge()
        failed = any(output["status"] != "pass" for output in self.outputs)
        if variant and expectations and failed and (self._screened or variant.plants_nonfinite):
            self._judge_what_is_plain(variant, expectations, stored)
        if variant and variant.moved and ending(self.outputs, self.findings, ())[0].status != "pass":
            leave_out_if_a_size_is_fixed(self.inputs, self.got)

    def _drop_outputs_with_no_valid_element(self, expectations: ExpectedOutputs) -> None:
        """Drops the outputs that have no valid element.

        A plan's data may leave an output no defined value, as zeros do to a quantiser's scale.
        """
        masked = [(output, output.valid.codes) for output in expectations.outputs if output.valid]
        empty = [output for output, mask in masked if mask.size and not mask.any()]
        if empty and len(empty) == len(expectations.outputs) and not self.findings:
            raise LeftOut("on this data, no element of any output is valid", "nothing")
        self.tied += [output.ref.name for output in empty]
        expectations.outputs = [output for output in expectations.outputs if output.ref.name not in self.tied]

    def _judge_what_is_plain(self, variant: Variant, expectations: ExpectedOutputs, stored: Stored | None) -> None:
        """Judges a variant again, without the elements for which its data leaves more than one answer."""
        self.set_phase(Phase.GOLDEN)
        pairs = [(output.name, output.comparison) for output in self.comparisons]
        actuals = {name: comparison.actual for name, comparison in pairs if isinstance(comparison, Comparison)}
        try:
            with np.errstate(all="ignore"):
                found = (after_nonfinite if variant.plants_nonfinite else at_ties)(expectations, actuals)
        except CaseStopped:  # The golden takes no other data, so its one answer stands.
            return
        if not found:
            return
        kept = []
        for expected in expectations.outputs:
            name, unsure = expected.ref.name, found.get(expected.ref.name)
            if unsure and unsure.holds is False:
                self.findings.append(Finding("fail", f"{name}: no way to break the ties gives this result"))
            elif unsure:
                self.findings += [Finding("pass")] if unsure.holds else []
                valid = np.asarray(~unsure.mask & (expected.valid.codes if expected.valid else True))
                if not valid.any():
                    self.tied += [] if unsure.holds else [name]
                    continue
                expected = replace(expected, valid=Array(valid, BOOL))
            kept.append(expected)
        if not (kept or self.findings):
            kind = "nothing" if variant.plants_nonfinite else "ties"
            raise LeftOut("on this data, more than one result is right", kind)
        expectations.outputs = kept
        self._compare(expectations, stored)
        self.judge()

    def _compare(self, expectations: ExpectedOutputs, stored: Stored | None) -> None:
        if self.inputs.elements >= LARGE:
            expectations.golden.release_inputs()
        inquiry = Inquiry(expectations, self.device, stored, self.calls, self.chip, self.noises)
        self.noises = inquiry.noises
        self.comparisons = [inquiry.of_result(expected, self.got) for expected in expectations.outputs]

    def judge(self) -> None:
        """Judges the comparisons. It may be called again, once there is more evidence."""
        self.set_phase(Phase.JUDGE)
        self.outputs, warnings = judge_outputs(self.comparisons, self._limits)
        passed = (output["name"] for output in self.outputs if output["status"] == "pass")
        self.warnings = [*self._of_the_run, *warnings, *filter(None, map(self._if_passed.get, passed))]

    def find_causes(self) -> bool:
        """Judges a failure again if its causes were not looked for, and says whether it did."""
        if not self._limits or self._limits.causes or all(output["status"] != "fail" for output in self.outputs):
            return False
        self._limits = replace(self._limits, causes=True)
        self.judge()
        return True

    def meets(self, standard: Standard) -> bool:
        """Says whether the very results that were judged would pass under another standard."""
        outputs, warnings = judge_outputs([replace(output, standards=(standard,)) for output in self.comparisons], None)
        return ending(outputs, (), warnings)[0].status == "pass"

    def _leave_out_if_unfair(self, variant: Variant, stop: CaseStopped) -> None:
        """Raises LeftOut if the variant is to blame for an error.

        An op may refuse a layout, a size or a NaN, and data that its golden cannot take either.
        """
        if is_lack_of_memory(stop.__cause__):
            raise LeftOut(str(stop), "memory")
        if variant.changes_layout or variant.moved or variant.plants_nonfinite:
            leave_out_if_refused(stop)
        if variant.plants_nonfinite and not isinstance(stop, OpRaised):
            raise LeftOut(str(stop), "range")
        if self._screened or variant.sizes:
            self.set_phase(Phase.GOLDEN)
            screen_without_op(self.inputs)

    def _expect(self, call: OpCall) -> ExpectedOutputs:
        """Runs the golden, on the host if it cannot on the device."""
        self.set_phase(Phase.GOLDEN)
        expectations, reason = None, ""
        if self.site is not ON_HOST:
            try:
                expectations = self._run_golden(call)
                reason = str(expectations.problems[0]) if expectations.problems else ""
            except CaseStopped as stop:
                if call.differentiated is False:  # The op's own backward pass is what stopped.
                    raise
                reason = str(stop)
        if expectations is None or reason:
            self.site, expectations = ON_HOST, None
            expectations = self._run_golden(call)
        if reason and not expectations.problems:
            self._warn(
                WarningCode.GOLDEN_FALLBACK,
                f"the golden ran on the host, since on {self.device.name} {one_line(reason)}",
            )
        if self._screened and not any(stop.status == "fail" for stop in expectations.problems):
            screen(expectations)
        self.findings += [Finding(stop.status, str(stop)) for stop in expectations.problems]
        return expectations

    def _run_golden(self, call: OpCall) -> ExpectedOutputs:
        """Runs the golden and, for gradients, both backward passes.

        The op's backward pass comes before any `expect`, which may read its results.
        """
        expectations = ExpectedOutputs(self.inputs, self.got, len(call.results), self.site)
        if self.template.grad and self._can_differentiate(expectations):
            expectations.differentiate()
            if not call.differentiated:
                self.set_phase(Phase.OP)
                self._backward(call, expectations)
                self.set_phase(Phase.GOLDEN)
            expectations.add_gradients()
        return expectations

    def _can_differentiate(self, expectations: ExpectedOutputs) -> bool:
        """Says whether a backward pass can run, which it cannot if a result is already of the wrong kind."""
        results = (
            expected for expected in expectations.outputs if not (expected.ref.source or expected.ref.output.actual)
        )
        pairs = [(self.got[expected.ref.name], expected) for expected in results]
        fits = all(got and (got.shape == expected.golden.shape or expected.dtype.bits == 4) for got, expected in pairs)
        return fits and not expectations.problems

    def _backward(self, call: OpCall, expectations: ExpectedOutputs) -> None:
        for ref in expectations.upstreams:
            smooth = getattr(expectations.golden.expected(ref), "requires_grad", False)
            if smooth and not (self.calls.seen or getattr(call.results[ref.position or 0], "requires_grad", False)):
                advice = "name the results that have one under grad.of"
                self._warn(
                    WarningCode.NO_AUTOGRAD, f"{ref.name} has no gradient on the device; if that is meant, {advice}"
                )
        self.got |= call.backward(expectations.upstreams_by_position)

    def _check_assertions(self, expectations: ExpectedOutputs) -> None:
        variant = self.inputs.case.variant
        for condition in self.template.asserts:
            if variant and variant.plants_nonfinite and reads_results(condition, self.template.golden):
                continue  # The assertion was written with finite numbers in mind.
            try:
                holds = expectations.holds(condition)
            except CaseStopped as stop:
                self.findings.append(Finding(stop.status, str(stop)))
                continue
            if holds is False:
                said = f"the assertion `{condition.text}` ({self.template.file}:{condition.line}) is false"
                if variant and not reads_results(condition, self.template.golden):
                    raise LeftOut(said, "range")
                self.findings.append(Finding("fail", said))
            elif holds and reads_results(condition, self.template.golden):
                # An assertion that reads no result says nothing of the op.
                self.findings.append(Finding("pass"))

    def _repeat(self, number: int, expectations: ExpectedOutputs) -> None:
        again = self.calls.again(backward=expectations)
        masks = dict.fromkeys(sorted(name for condition in self.template.asserts for name in condition.got))
        masks |= dict.fromkeys(self.got if self.template.follows and not self.template.golden else ())
        for name, valid in (masks | {expected.ref.name: expected.valid for expected in expectations.outputs}).items():
            if not identical(self.got.get(name), again.get(name), valid):
                said = f"{name} is not repeatable: call {number} of {self.template.repeat} differs from the first"
                self.findings.append(Finding("fail", said))

    def _check_distributions(self, expectations: ExpectedOutputs) -> None:
        """Tests the values of the first call, and of one more call for which the generator is not seeded again."""
        for output in self.template.results:
            stated, result = self.inputs.setting(output.dtype, as_dtype_or_none), self.got.get(output.name)
            if not self.template.golden and stated and result and reinterpret(result, stated) is None:
                self.findings.append(
                    Finding("fail", f"{output.name}: the dtype is {result.dtype}, but should be {stated}")
                )
        again = self.calls.again(reseed=False)
        self.set_phase(Phase.GOLDEN)
        first = expectations.golden
        for found in judge_follows([first, Golden(self.inputs, again, first.working)]):
            if isinstance(found, Finding):
                self.findings.append(found)
            else:
                self.warnings.append(found)

    def _check_invariance(self, expectations: ExpectedOutputs) -> None:
        if self.inputs.batch_size < 2:
            self._warn(WarningCode.FEW_SAMPLES, "the batch has fewer than two items, so `invariant` compared nothing")
        self.findings += [Finding("fail", said) for said in first_variance(expectations, self.calls)]

    def _warn(self, code: WarningCode, message: str) -> None:
        self.warnings.append(case_warning(code, message))

    def _expect_error(self, pattern: str) -> None:
        try:
            with self.calls.calling() as call:
                if self.template.grad:
                    floats = {
                        i: as_array(result)
                        for i, result in enumerate(call.results)
                        if getattr(result, "requires_grad", 0)
                    }
                    call.backward(
                        {i: self.inputs.upstream(f"out{i}", array.shape, array.dtype) for i, array in floats.items()}
                    )
        except OpRaised as raised:
            self.findings.append(judge_error(raised.__cause__ or raised, pattern))
        else:
            self.findings.append(Finding("fail", f"the op did not raise an error that matches `{pattern}`"))
