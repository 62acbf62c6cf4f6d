"""Traces the noise of a large golden in slices, and in float32 if that will do, to save time and memory.

Nothing tells which axes are independent, so one is guessed. The guess holds if the trace gives the golden's values.
"""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from runner.dtypes import FP32, FP64, DType
from runner.errors import CaseStopped
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.inputs import Inputs
from runner.reference.outputs import OutputRef
from runner.reference.tracing import Trace, Traced, trace
from runner.tensors.host_tensor import HostTensor
from runner.tensors.resident import to_device
from runner.tensors.torch_bridge import torch

LARGE = 1 << 20  # This is tried from this many input elements on.
_SLICE = 1 << 17  # A slice has at least this many elements of the sliced inputs and the outputs.
_HEAD_SHARE = 8  # The head of a batch is its first item, cut down by this factor.
_MOST_ON_A_DEVICE = 8
_LEAST_HEAD = 1 << 12  # A head has at least this many elements.
_AGREEMENT = 1e-3  # A golden that float32 cannot follow within this share of its largest value is traced in float64.
_LEAST_DEVIATION = 1e-17  # Below this, a float32 variance may have underflowed.

# A part is some of a case's inputs, with the shares of each output at which its own elements start and stop.
_Part = tuple[Inputs, float, float]


class _Cut(NamedTuple):
    """Says how to cut a case's inputs into slices."""

    along: dict[str, int]  # This is the axis of each input that is cut.
    items: int  # This many items lie along that axis.
    size: int  # A slice holds this many items.


def quick_trace(expectations: ExpectedOutputs, how: Trace, only_head: bool) -> dict[OutputRef, Traced] | None:
    """Returns each output's trace, or None if the golden has to be traced plainly.

    With `only_head`, the trace covers only each output's first elements.
    """
    is_large = expectations.inputs.elements >= LARGE
    may_cut = is_large and not (how.arithmetic.shared or expectations.template.grad or expectations.template.batch)
    cuts = list(_guesses(expectations, how)) if may_cut else []
    attempts: Iterable[list[_Part]]  # Slices are copies, so those of a guess are made only when its turn comes.
    if only_head:
        attempts = ([(inputs, 0, share)] for inputs, share in heads(expectations, how)) if cuts else ()
    else:
        attempts = itertools.chain((_slices(expectations.inputs, cut) for cut in cuts), [[(expectations.inputs, 0, 1)]])
    for parts in attempts:
        for working in (torch.float32, torch.float64)[not (is_large and how.arithmetic.working is FP32) :]:
            with contextlib.suppress(CaseStopped, torch.OutOfMemoryError):
                if found := _part_by_part(expectations, parts, replace(how, working=working)):
                    return found
    return None


def _slices(inputs: Inputs, cut: _Cut) -> list[_Part]:
    ends = itertools.pairwise([*range(0, cut.items, cut.size), cut.items])
    return [(inputs.sliced(start, stop, cut.along), start / cut.items, stop / cut.items) for start, stop in ends]


def _part_by_part(expectations: ExpectedOutputs, parts: list[_Part], how: Trace) -> dict[OutputRef, Traced] | None:
    """Traces each part and keeps only its deviations. Returns None at the first that differs from the golden."""
    goldens = {output.ref: to_device(output.golden, how.device).reshape(-1) for output in expectations.outputs}
    joined: dict[OutputRef, Traced] = {}
    for inputs, *shares in parts:
        found = trace(expectations, inputs, how)
        for output in expectations.outputs:
            traced, golden = found[output.ref], goldens[output.ref]
            place = slice(*(round(share * len(golden)) for share in shares))
            if not _agrees(traced, golden[place], output.golden.dtype):
                return None
            if len(parts) == 1:
                joined[output.ref] = replace(traced, value=None)
            else:
                earlier = joined.get(output.ref) or Traced(deviations=golden.new_empty(len(golden), dtype=how.working))
                joined[output.ref] = earlier.with_part(place, traced)
    return joined


def heads(expectations: ExpectedOutputs, how: Trace) -> Iterator[tuple[Inputs, float]]:
    """Yields inputs that may give the first elements of each output, with the share of them that they would give.

    The smaller come first. With gradients the larger do, as a few rows give the gradient of only one input.
    """
    for cut in _guesses(expectations, how):
        yield from list(_heads(expectations, cut))[:: -1 if expectations.template.grad else 1]


def _agrees(traced: Traced, golden: torch.Tensor, dtype: DType) -> bool:
    """Returns whether the trace gave these values of the golden, which has the format `dtype`."""
    if traced.value is None or traced.deviations is None or dtype.is_complex:
        return False
    values, deviations = traced.value.reshape(-1), traced.deviations.reshape(-1)
    if values.shape != golden.shape or not len(golden):
        return values.shape == golden.shape
    if not dtype.inexact:
        return deviations.dtype is torch.float64 and torch.equal(values, golden)
    agreement = _AGREEMENT if deviations.dtype is torch.float32 or dtype is not FP64 else _AGREEMENT**3
    for value, exact, deviation in zip(
        *(tensor.split(4 * _SLICE) for tensor in (values, golden, deviations)), strict=True
    ):
        finite = exact.double().nan_to_num(0, 0, 0)
        if not (value.double().nan_to_num(0, 0, 0) - finite).abs_().max() <= agreement * finite.abs().max():
            return False
        if deviation.dtype is torch.float32 and deviation.min() < _LEAST_DEVIATION:
            underflows = (deviation < _LEAST_DEVIATION) & ((deviation > 0) | (finite.abs() < 1e-9))
            if (underflows & (finite != 0)).any():
                return False
    return True


def _guesses(expectations: ExpectedOutputs, how: Trace) -> Iterator[_Cut]:
    """Yields ways to cut along the outputs' first axis longer than 1.

    One cuts all the inputs that could share that axis, and the other only the first of them.
    """
    inputs, outputs, template = expectations.inputs, _forward(expectations), expectations.template
    reads_more = any(step.got for _, step in template.golden) or any(output.ref.output.expect for output in outputs)
    if template.ranks or reads_more or not outputs:
        return
    shape = outputs[0].golden.shape
    axis = next((axis for axis, size in enumerate(shape) if size > 1), None)
    if axis is None or any(output.golden.shape[: axis + 1] != shape[: axis + 1] for output in outputs):
        return
    fitting = [
        name
        for name, host in inputs.data.items()
        if isinstance(host, HostTensor) and host.values.shape[: axis + 1] == shape[: axis + 1]
    ]
    for names in dict.fromkeys([tuple(fitting), tuple(fitting[:1])]) if fitting else ():
        sliced = sum(inputs.tensors[name].values.size for name in names)
        kept = inputs.elements - sliced  # Each slice reads these again.
        count = max((sliced + sum(output.golden.size for output in outputs)) // max(_SLICE, kept // 2), 2)
        count = count if how.device == "cpu" else min(count, _MOST_ON_A_DEVICE)
        yield _Cut(dict.fromkeys(names, axis), shape[axis], math.ceil(shape[axis] / count))


def _heads(expectations: ExpectedOutputs, cut: _Cut) -> Iterator[tuple[Inputs, float]]:
    """Yields inputs for the first elements, with their share: the first item's first rows, then the first slice."""
    inputs, (first, axis) = expectations.inputs, next(iter(cut.along.items()))
    shapes = {output.golden.shape[: axis + 2] for output in _forward(expectations)}
    shapes.add(inputs.tensors[first].values.shape[: axis + 2])
    if len(shapes) == 1 and len(shape := shapes.pop()) == axis + 2:
        rows = shape[-1] // _HEAD_SHARE
        if rows * expectations.outputs[0].golden.size >= _LEAST_HEAD * math.prod(shape):
            yield inputs.sliced(0, 1, cut.along).sliced(0, rows, {first: axis + 1}), rows / math.prod(shape)
    yield inputs.sliced(0, cut.size, cut.along), cut.size / cut.items


def _forward(expectations: ExpectedOutputs) -> list[Expected]:
    return [output for output in expectations.outputs if not output.ref.is_gradient]
