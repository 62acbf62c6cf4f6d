"""What a case expects of each tensor: its values, its dtype, and which of its elements count."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runner.dtypes import BOOL, DTYPES, FP32, FP64, DType, dtype_named
from runner.engine.golden import Golden
from runner.engine.inputs import Inputs, numbers_of
from runner.engine.outputs import Slot, is_ignored
from runner.expr.parse import Expression
from runner.judge.case import Stop
from runner.spec.standard import Standard
from runner.spec.validators import whole
from runner.tensors.array import Array, as_array
from runner.tensors.host_tensor import Datum
from runner.tensors.torch_bridge import torch_dtype


@dataclass(frozen=True)
class Expectation:
    slot: Slot
    golden: Array
    dtype: DType  # that the op's own result must have
    judge_as: DType | None
    valid: Array | None
    k: int
    standards: tuple[Standard, ...]


class Expectations:
    """Runs the golden. `got` holds the op's results, for the expressions that read them."""

    def __init__(self, inputs: Inputs, got: Mapping[str, Array | None]) -> None:
        self.inputs, self.template = inputs, inputs.case.template
        self.working = DTYPES[self.template.golden_dtype]
        self.golden = Golden(inputs, got, torch_dtype(self.working))
        self.upstreams: dict[Slot, Datum] = {}
        self.warnings: list[tuple[str, str]] = []

    def placed_after(self, mutated: list[Slot], results: int) -> list[Slot]:
        """Finds mutated inputs among the golden's results, from the case alone: never from what the op did."""
        golden = self.golden
        if not mutated or self.template.golden is self.template.op:
            return mutated
        if len(golden.results) == results + len(mutated):
            return [replace(slot, position=results + i) for i, slot in enumerate(mutated)]
        unstated = [slot for slot in mutated if not (golden.states(slot.output) or golden.wrote_into(slot))]
        shapes = [self.inputs.tensors[slot.label].values.shape for slot in unstated]
        given = [getattr(result, "shape", None) for result in golden.results[:results]]
        placed = {}
        for slot, shape in zip(unstated, shapes, strict=True):
            if shapes.count(shape) == given.count(shape) == 1:
                placed[slot] = replace(slot, position=given.index(shape))
            elif 0 in shape and len(unstated) == len(given) == 1:  # an empty `out=`, which the op resizes
                placed[slot] = replace(slot, position=0)
            elif not is_ignored(slot, self.inputs):
                said = f"the golden does not say what '{slot.name}' should hold, so it is expected to stay as it was"
                self.warnings.append(("mutation-unstated", said))
        return [placed.get(slot, slot) for slot in mutated]

    @property
    def upstreams_by_position(self) -> dict[int, Datum]:
        return {slot.position: datum for slot, datum in self.upstreams.items() if slot.position is not None}

    def of(self, slot: Slot) -> Expectation:
        output, inputs = slot.output, self.inputs
        with inputs.blaming(f"the expected value of '{slot.name}'", output.expect.line if output.expect else 0):
            value = self.golden.expected(slot)
            golden = as_array(value)
        declared = inputs.setting(output.dtype, dtype_named)
        dtype = declared or self._default_dtype(slot, golden.dtype)
        judge_as = inputs.setting(output.judge_as, dtype_named)
        if golden.dtype.inexact and golden.dtype.real.bits < self.working.bits:
            self._narrow(slot, golden.dtype, judge_as or dtype, declared is not None or bool(slot.source))
        reduction = self.template.reduction_of(output)
        standards = self.template.standards_of(output.name, (judge_as or dtype).inexact or dtype.inexact)
        k = max(inputs.setting(reduction, whole, 1), 1)
        return Expectation(slot, golden, dtype, judge_as, self._valid(slot, golden), k, standards)

    def holds(self, condition: Expression) -> bool | None:
        """Whether an assertion is true; None if it is about no element."""
        values = numbers_of(self.golden.evaluate("an `assert`", condition))
        if values.dtype.kind not in "biuf" or not np.all(np.abs(values) > 0):  # NaN, text or a function is false
            return False
        return True if values.size else None

    def differentiate(self, results: Iterable[Expectation]) -> None:
        """Draws an upstream gradient for each result that takes part, and runs the golden's backward pass."""
        assert self.template.grad
        chosen, results = self.template.grad.of, list(results)
        if missing := set(chosen) - {one.slot.name for one in results}:
            raise Stop(f"'{min(missing)}' is under grad.of, but is ignored or is no result; the golden must give it")
        for expectation in results:
            slot, dtype = expectation.slot, expectation.dtype
            smooth = dtype.inexact and dtype.torch is not None and slot.output.actual is None
            if slot.name in chosen and not smooth:
                raise Stop(f"'{slot.name}' is under grad.of, but is not a float result that is compared as it is")
            if smooth and (slot.name in chosen or not chosen):
                datum = self.inputs.upstream(slot.name, expectation.golden.shape, dtype)
                if expectation.valid:  # what is undefined must not reach the gradients
                    codes = datum.values.codes
                    datum = replace(datum, values=Array(np.where(expectation.valid.codes, codes, 0), datum.dtype))
                self.upstreams[slot] = datum
        self.golden.backward(self.upstreams)

    def _default_dtype(self, slot: Slot, golden: DType) -> DType:
        if slot.source:
            return self.inputs.tensors[slot.label].dtype
        if not golden.inexact:
            return golden
        usual: DType = self.inputs.case.values["dtype"] if self.inputs.states_dtype else self.inputs.float_dtype
        if golden.is_complex:
            return next(
                (one for one in DTYPES.values() if one.is_complex and one.real is usual.real), DTYPES["complex64"]
            )
        return usual.real

    def _narrow(self, slot: Slot, golden: DType, judged: DType, declared: bool) -> None:
        """A cast inside the golden can make it no better than the op."""
        said = f"the golden of '{slot.name}' comes out as {golden}, not {self.working}"
        if not declared and not (golden.real is FP32 and judged.real.bits < 32):
            raise Stop(f"{said}, so it proves little; write a `golden` without the cast (round_to keeps it wide)")
        if golden is not judged:
            self.warnings.append(("golden-narrow", said))

    def _valid(self, slot: Slot, golden: Array) -> Array | None:
        if slot.output.valid is None:
            return None
        what = f"`valid` of '{slot.name}'"
        value: Any = self.golden.evaluate(what, slot.output.valid)
        with self.inputs.blaming(what, slot.output.valid.line):
            mask = numbers_of(value)
            if not np.isin(mask, (0, 1)).all():
                raise Stop(f"{what} must be a mask of true and false")
            try:
                return Array(np.array(np.broadcast_to(mask != 0, golden.shape), order="C"), BOOL)
            except ValueError:
                raise Stop(
                    f"{what} has the shape {list(mask.shape)}, which does not fit {list(golden.shape)}"
                ) from None

    def is_the_op_itself(self, expectation: Expectation) -> bool:
        """Whether the golden was computed by the op's own text in the op's own precision."""
        same_text = self.template.golden is self.template.op and expectation.slot.output.expect is None
        widened = any(datum.dtype.inexact for datum in self.inputs.tensors.values())
        exact = not (widened or expectation.golden.dtype.inexact)
        return same_text and (exact or expectation.dtype.real in (self.working, FP64))
