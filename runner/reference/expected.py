"""Works out what a case expects of each tensor: its values, its dtype, and which of its elements count.

Runs, deep checks and audits all build their expected outputs here.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runner.dtypes import BOOL, DTYPES, FP32, DType
from runner.errors import BadInput, CaseStopped
from runner.expr.parse import Expression
from runner.reference.golden import Golden
from runner.reference.inputs import Inputs, LazyDict, numbers_of
from runner.reference.outputs import OutputRef, extra_refs, is_ignored, result_refs
from runner.reference.site import ON_HOST, GoldenSite
from runner.results.types import CaseWarning
from runner.results.warning_codes import WarningCode, case_warning
from runner.spec.standard import Standard
from runner.spec.validators import as_dtype_or_none, whole
from runner.tensors.array import Array, of_values
from runner.tensors.coerce import as_array
from runner.tensors.host_tensor import HostTensor
from runner.tensors.torch_bridge import torch_dtype
from runner.tensors.trail import Trail


@dataclass(frozen=True)
class Expected:
    """Says what one output should be."""

    ref: OutputRef
    golden: Array
    dtype: DType  # The op's own result must have this dtype.
    judge_as: DType | None
    valid: Array | None
    k: int
    standards: tuple[Standard, ...]


class ExpectedOutputs:
    """Runs the golden, and lists what is expected of each result and mutated input that is not ignored.

    `got` holds the op's results, for the expressions that read them, and `count` is how many it gave, if it has run.
    An output whose expected value cannot be had goes to `problems`, so that the others can still be judged.
    """

    def __init__(
        self, inputs: Inputs, got: Mapping[str, Array | None], count: int | None = None, site: GoldenSite = ON_HOST
    ) -> None:
        self.inputs, self.template, self.site = inputs, inputs.case.template, site
        self.working = DTYPES[self.template.golden_dtype]
        golden, inputs.golden = inputs.golden, None
        with site.running():
            self.golden: Golden = golden or first_golden(inputs, got, site)
        self.golden.got = got
        self.upstreams: dict[OutputRef, HostTensor] = {}
        self.warnings: list[CaseWarning] = []
        self.outputs: list[Expected] = []
        self.problems: list[CaseStopped] = []
        extras = extra_refs(inputs)
        self._gradients = [ref for ref in extras if ref.is_gradient]
        mutated = [ref for ref in extras if not ref.is_gradient]
        results = result_refs(inputs, self._likely_count(mutated) if count is None else count)
        self.count = len(results)
        mutated = self._placed(mutated, self.count)
        if self.template.results and not self.golden.results:  # The golden gives None, as an op in place does.
            self.golden.results = [None] * self.count
        given = self.golden.count - sum(ref.position is not None and ref.position >= self.count for ref in mutated)
        if self.template.follows and not self.template.golden:  # Only the distribution is judged.
            self._add([ref for ref in (*results, *mutated) if ref.output.expect])
            return
        if mutated and not self.count and self._gives_only(set(self.template.mutates)):
            given = 0
        if not self.template.results and given != self.count:
            raise CaseStopped(f"the op gave {self.count} result(s), but the golden gives {given}", "fail")
        by_position = any(not self.golden.states(ref.output) for ref in results)
        if self.template.results and by_position and given > self.count:
            said = f"the golden gives {given} results, but only {self.count} of them are compared with the op's"
            self.warnings.append(case_warning(WarningCode.GOLDEN_UNUSED, said))
        self._add([*results, *mutated])
        self._check_writes()

    def add_gradients(self) -> None:
        """Adds the expected gradients. Call it after `differentiate`."""
        self._add(self._gradients)

    def _gives_only(self, names: set[str]) -> bool:
        """Returns whether the golden's results are just these inputs, by its last step's name or by what it returns."""
        golden = self.golden
        return (
            not golden.results
            or self.template.golden[-1][0] in names
            or len(golden.returned_inputs() & names) == golden.count
        )

    def _check_writes(self) -> None:
        """Warns of an input that the golden writes into, but that is not compared.

        An imported golden that writes into an input states a mutation, unless that input is its result too.
        """
        golden, template = self.golden, self.template
        assigns = any("helper.setitem" in step.symbols for _, step in template.golden)
        if golden.trail and not (assigns or template.golden_from_op or self.inputs.given):
            for name in sorted(set(golden.changed_inputs()) - set(template.mutates) - golden.returned_inputs()):
                said = f"the golden writes into '{name}', and that is not compared with what the op does"
                self.warnings.append(case_warning(WarningCode.GOLDEN_UNUSED, said))

    def _add(self, refs: list[OutputRef]) -> None:
        for ref in refs:
            try:
                if not is_ignored(ref, self.inputs):
                    self.outputs.append(self._expected(ref))
            except CaseStopped as stop:
                self.problems.append(stop)

    def _likely_count(self, mutated: list[OutputRef]) -> int:
        """Returns how many results the op would give: the golden's, less any at the end that are mutated inputs."""
        golden = self.golden
        if not mutated or self.template.golden_from_op or not 1 < golden.count == len(golden.results):
            return golden.count
        last = [getattr(result, "shape", None) for result in golden.results[-len(mutated) :]]
        if last == [self.inputs.tensors[ref.label].values.shape for ref in mutated]:
            return golden.count - len(mutated)
        return golden.count

    def _placed(self, mutated: list[OutputRef], results: int) -> list[OutputRef]:
        """Finds mutated inputs among the golden's results, from the case alone: never from what the op did."""
        golden = self.golden
        if not mutated or self.template.golden_from_op or (self.template.follows and not self.template.golden):
            return mutated
        owes_a_result = not results and "out" in golden.steps and all(golden.states(ref.output) for ref in mutated)
        if len(golden.results) == results + len(mutated) and not owes_a_result:
            return [replace(ref, position=results + i) for i, ref in enumerate(mutated)]
        unstated = [ref for ref in mutated if not (golden.states(ref.output) or golden.wrote_into(ref))]
        shapes = [self.inputs.tensors[ref.label].values.shape for ref in unstated]
        given = [getattr(result, "shape", None) for result in golden.results[: results or None]]
        placed = {}
        for ref, shape in zip(unstated, shapes, strict=True):
            if shapes.count(shape) == given.count(shape) == 1:
                placed[ref] = replace(ref, position=given.index(shape))
            elif 0 in shape and len(unstated) == len(given) == 1:  # This is an empty `out=`, which the op resizes.
                placed[ref] = replace(ref, position=0)
            elif not is_ignored(ref, self.inputs):
                said = f"the golden does not say what '{ref.name}' should hold, so it is expected to stay as it was"
                self.warnings.append(case_warning(WarningCode.MUTATION_UNSTATED, said))
        return [placed.get(ref, ref) for ref in mutated]

    @property
    def upstreams_by_position(self) -> dict[int, HostTensor]:
        return {ref.position: host for ref, host in self.upstreams.items() if ref.position is not None}

    def _expected(self, ref: OutputRef) -> Expected:
        output, inputs = ref.output, self.inputs
        with inputs.errors_at(f"the expected value of '{ref.name}'", output.expect.line if output.expect else 0):
            with self.site.running():
                value = self.golden.expected(ref)
            golden = self.site.array(value)
        if self._echoes(ref):
            raise CaseStopped(
                f"the expected value of '{ref.name}' is just the op's own result; derive it from the inputs"
            )
        declared = inputs.setting(output.dtype, as_dtype_or_none)
        dtype = declared or self._default_dtype(ref, golden.dtype)
        or_wider = output.or_wider or (self.template.or_wider and not declared and not ref.source)
        if or_wider and (own := self.golden.got.get(ref.name)) and _is_wider_float(own.dtype, dtype):
            dtype = own.dtype
        judge_as = inputs.setting(output.judge_as, as_dtype_or_none)
        if golden.dtype.inexact and golden.dtype.real.bits < self.working.bits:
            self._narrow(ref, golden.dtype, judge_as or dtype, declared is not None or bool(ref.source))
        reduction = self.template.reduction_of(output)
        standards = self.template.standards_of(output.name, (judge_as or dtype).inexact or dtype.inexact, dtype)
        k = max(inputs.setting(reduction, whole, 1), 1)
        return Expected(ref, golden, dtype, judge_as, self._valid(ref, golden), k, standards)

    def _echoes(self, ref: OutputRef) -> bool:
        """Returns whether an expected value that reads the op's own result would follow it to quite other values."""
        readers = [*(step for _, step in self.template.golden), *filter(None, [ref.output.expect])]
        read = [self.template.renamed.get(name, name) for reader in readers for name in reader.got]
        if ref.output.actual or ref.is_gradient or ref.name not in read:
            return False
        got = self.golden.got
        try:
            own = got[ref.name]
            if own is None or not own.size:
                return False
            other = (
                of_values(7 - 3 * own.values(), own.dtype) if own.dtype.inexact else Array(own.codes ^ True, own.dtype)
            )
            again = Golden(self.inputs, LazyDict({ref.name: other}, got.__getitem__), self.golden.working)
            return np.array_equal(as_array(again.expected(ref)).values(), other.values(), equal_nan=True)
        except (CaseStopped, BadInput):
            return False

    def holds(self, condition: Expression) -> bool | None:
        """Returns whether an assertion is true, or None if it is about no element."""
        values = numbers_of(self.golden.evaluate("an `assert`", condition))
        if values.dtype.kind not in "biuf" or not np.all(np.abs(values) > 0):  # NaN, text or a function is false.
            return False
        return True if values.size else None

    def differentiate(self) -> None:
        """Draws an upstream gradient for each result that takes part, and runs the golden's backward pass."""
        assert self.template.grad
        chosen, results = self.template.grad.of, [output for output in self.outputs if not output.ref.source]
        if missing := set(chosen) - {output.ref.name for output in results}:
            raise CaseStopped(
                f"'{min(missing)}' is under grad.of, but is ignored or is no result; the golden must give it"
            )
        for expectation in results:
            ref, dtype = expectation.ref, expectation.dtype
            smooth = dtype.inexact and dtype.torch is not None and ref.output.actual is None
            if ref.name in chosen and not smooth:
                raise CaseStopped(f"'{ref.name}' is under grad.of, but is not a float result that is compared as it is")
            if smooth and (ref.name in chosen or not chosen):
                host = self.inputs.upstream(ref.name, expectation.golden.shape, dtype)
                if expectation.valid:  # What is undefined must not reach the gradients.
                    codes = host.values.codes
                    host = replace(host, values=Array(np.where(expectation.valid.codes, codes, 0), host.dtype))
                self.upstreams[ref] = host
        with self.site.running():
            self.golden.backward(self.upstreams)

    def _default_dtype(self, ref: OutputRef, golden: DType) -> DType:
        if ref.source:
            return self.inputs.tensors[ref.label].dtype
        if not golden.inexact:
            return golden
        usual: DType = self.inputs.case.values["dtype"] if self.inputs.states_dtype else self.inputs.float_dtype
        if golden.is_complex:
            return next(
                (dtype for dtype in DTYPES.values() if dtype.is_complex and dtype.real is usual.real),
                DTYPES["complex64"],
            )
        return usual.real

    def _narrow(self, ref: OutputRef, golden: DType, judged: DType, declared: bool) -> None:
        """Refuses, or warns of, a golden that a cast inside it has made no better than the op."""
        said = f"the golden of '{ref.name}' comes out as {golden}, not {self.working}"
        if not declared and not (golden.real is FP32 and judged.real.bits < 32):
            raise CaseStopped(
                f"{said}, so it proves little; write a `golden` without the cast (round_to keeps it wide)"
            )
        if golden is not judged:
            self.warnings.append(case_warning(WarningCode.GOLDEN_NARROW, said))

    def _valid(self, ref: OutputRef, golden: Array) -> Array | None:
        if ref.output.valid is None:
            return None
        what = f"`valid` of '{ref.name}'"
        value: Any = self.golden.evaluate(what, ref.output.valid)
        with self.inputs.errors_at(what, ref.output.valid.line):
            mask = numbers_of(value)
            if not np.isin(mask, (0, 1)).all():
                raise CaseStopped(f"{what} must be a mask of true and false")
            try:
                return Array(np.array(np.broadcast_to(mask != 0, golden.shape), order="C"), BOOL)
            except ValueError:
                raise CaseStopped(
                    f"{what} has the shape {list(mask.shape)}, which does not fit {list(golden.shape)}"
                ) from None


def _is_wider_float(dtype: DType, other: DType) -> bool:
    alike = dtype.inexact and other.inexact and dtype.is_complex == other.is_complex
    return alike and dtype.real.mantissa > other.real.mantissa and dtype.real.largest > other.real.largest


def first_golden(inputs: Inputs, got: Mapping[str, Array | None], site: GoldenSite = ON_HOST) -> Golden:
    """Runs the golden itself, rather than a baseline or a probe."""
    template = inputs.case.template
    trail = Trail() if template.golden_calls_user_code else None
    return Golden(inputs, got, torch_dtype(DTYPES[template.golden_dtype]), library=site.library, trail=trail)


def expected_without_op(inputs: Inputs, got: Mapping[str, Array | None]) -> ExpectedOutputs:
    """Returns all that a case expects, with gradients, or raises the first problem.

    `got` stands in for the op's results.
    """
    expected = ExpectedOutputs(inputs, got)
    if inputs.case.template.grad and not expected.problems:
        expected.differentiate()
        expected.add_gradients()
    if expected.problems:
        raise expected.problems[0]
    return expected
