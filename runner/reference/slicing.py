"""The noise of a large golden, traced in slices and in float32 if that will do, to be quick and take little memory.

Nothing tells which axes are independent, so one is guessed. The guess holds if each slice's values are the golden's.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace

from runner.dtypes import FP32, FP64
from runner.errors import CaseStopped
from runner.reference.expected import ExpectedOutputs
from runner.reference.inputs import Inputs
from runner.reference.outputs import OutputRef
from runner.reference.tracing import Trace, Traced, trace
from runner.tensors.array import Array
from runner.tensors.host_tensor import HostTensor
from runner.tensors.resident import to_device
from runner.tensors.torch_bridge import torch

LARGE = 1 << 20  # input elements, from which this is tried
_SLICE = 1 << 17  # elements of the sliced inputs and the outputs, at least
_HEAD_SHARE = 8  # the head of a batch is its first item, cut down by this factor
_MOST_ON_A_DEVICE = 8
_LEAST_HEAD = 1 << 12  # elements
_AGREEMENT = 1e-3  # of the largest value; a golden that float32 cannot follow this closely is traced in float64
_LEAST_DEVIATION = 1e-17  # below this, a float32 variance may have underflowed


class Unsliceable(Exception):
    """The golden has to be traced whole, in float64."""


class Slices:
    """One trace of a golden, made slice by slice as far as it is asked for."""

    def __init__(self, expectations: ExpectedOutputs, how: Trace, is_large: bool) -> None:
        self.expectations, self.how = expectations, how
        self._in_float32 = is_large and how.arithmetic.working is FP32  # until a slice shows that it will not do
        self._may_slice = is_large and not how.arithmetic.shared
        self._head: dict[OutputRef, Traced] | None = None
        self._done: list[dict[OutputRef, Traced]] = []
        self._rest: Iterator[dict[OutputRef, Traced]] = iter(())

    def head(self) -> dict[OutputRef, Traced]:
        """That of the first elements of each output, as few as can be had. Raises Unsliceable."""
        if self._head is None and not self._done and self._may_slice and (rows := _first_rows(self.expectations)):
            with contextlib.suppress(Unsliceable):
                self._head = self._checked(rows[0], 0, rows[1])
        return self._head or self._first()

    def _first(self) -> dict[OutputRef, Traced]:
        if not self._done:
            for axis, names in _guesses(self.expectations) if self._may_slice else ():
                self._rest = self._slices(axis, names)
                try:
                    self._done.append(next(self._rest))
                    break
                except Unsliceable:
                    continue
            else:
                self._done.append(self._checked(self.expectations.inputs, 0, 1))
        return self._done[0]

    def whole(self) -> dict[OutputRef, Traced]:
        """With flat deviations. Raises Unsliceable."""
        first = self._first()
        self._done += self._rest
        joined = {}
        for ref, one in first.items():
            parts = [found.reshape(-1) for part in self._done if (found := part[ref].deviations) is not None]
            joined[ref] = replace(one, deviations=torch.cat(parts) if len(parts) > 1 else parts[0])
        self._done = [joined]
        return joined

    def _slices(self, axis: int, names: list[str]) -> Iterator[dict[OutputRef, Traced]]:
        inputs, outputs = self.expectations.inputs, self.expectations.outputs
        length = outputs[0].golden.shape[axis]
        sliced = sum(inputs.tensors[name].values.size for name in names)
        kept = inputs.elements - sliced  # which each slice reads again
        count = (sliced + sum(one.golden.size for one in outputs)) // max(_SLICE, kept // 2)
        count = min(max(count, 2), length if self.how.device == "cpu" else min(length, _MOST_ON_A_DEVICE))
        for index in range(count):
            start, stop = length * index // count, length * (index + 1) // count
            yield self._checked(inputs.sliced(start, stop, dict.fromkeys(names, axis)), start / length, stop / length)

    def _checked(self, inputs: Inputs, start: float, stop: float) -> dict[OutputRef, Traced]:
        """The trace of the inputs that should give this share of each output's elements."""
        for working in (torch.float32, torch.float64)[not self._in_float32 :]:
            try:
                found = trace(self.expectations, inputs, replace(self.how, working=working))
            except CaseStopped:
                continue
            if all(self._agrees(found[one.ref], one.golden, start, stop) for one in self.expectations.outputs):
                self._in_float32 = working is torch.float32
                return {ref: replace(one, value=None) for ref, one in found.items()}
        raise Unsliceable

    def _agrees(self, traced: Traced, whole: Array, start: float, stop: float) -> bool:
        if traced.value is None or traced.deviations is None or whole.dtype.is_complex:
            return False
        values, deviations = traced.value.reshape(-1), traced.deviations.reshape(-1)
        golden = to_device(whole, self.how.device).reshape(-1)[round(start * whole.size) : round(stop * whole.size)]
        if values.shape != golden.shape or not len(golden):
            return values.shape == golden.shape
        if not whole.dtype.inexact:
            return deviations.dtype is torch.float64 and torch.equal(values, golden)
        values, finite = values.double(), golden.double().nan_to_num(0, 0, 0)
        agreement = _AGREEMENT if deviations.dtype is torch.float32 or whole.dtype is not FP64 else _AGREEMENT**3
        if not (values.nan_to_num(0, 0, 0) - finite).abs_().max() <= agreement * finite.abs().max():
            return False
        if deviations.dtype is torch.float64 or deviations.min() >= _LEAST_DEVIATION:
            return True
        return not ((deviations < _LEAST_DEVIATION) & (finite != 0) & ((deviations > 0) | (finite.abs() < 1e-9))).any()


def _guesses(expectations: ExpectedOutputs) -> Iterator[tuple[int, list[str]]]:
    """The outputs' first axis longer than 1, with the inputs that may share it: all that could, or the first."""
    inputs, outputs, template = expectations.inputs, expectations.outputs, expectations.template
    if (
        template.grad
        or template.batch
        or any(step.got for _, step in template.golden)
        or any(one.ref.output.expect for one in outputs)
        or not outputs
    ):
        return
    shape = outputs[0].golden.shape
    axis = next((axis for axis, size in enumerate(shape) if size > 1), None)
    if axis is None or any(one.golden.shape[: axis + 1] != shape[: axis + 1] for one in outputs):
        return
    names = [
        name
        for name, host in inputs.data.items()
        if isinstance(host, HostTensor) and host.values.shape[: axis + 1] == shape[: axis + 1]
    ]
    if names:
        yield axis, names
    if len(names) > 1:
        yield axis, names[:1]


def _first_rows(expectations: ExpectedOutputs) -> tuple[Inputs, float] | None:
    """The inputs for the first rows of a batch's first item, such as one head's first queries, and their share."""
    axis, names = next(_guesses(expectations), (0, []))
    if not names:
        return None
    shapes = {one.golden.shape[: axis + 2] for one in expectations.outputs}
    shapes.add(expectations.inputs.tensors[names[0]].values.shape[: axis + 2])
    if len(shapes) > 1 or len(shape := shapes.pop()) < axis + 2:
        return None
    rows = shape[-1] // _HEAD_SHARE
    if rows * expectations.outputs[0].golden.size < _LEAST_HEAD * math.prod(shape):
        return None
    item = expectations.inputs.sliced(0, 1, dict.fromkeys(names, axis))
    return item.sliced(0, rows, {names[0]: axis + 1}), rows / math.prod(shape)
