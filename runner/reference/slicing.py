"""Computes a large golden in slices, along the axes that `batch` names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from runner.errors import CaseStopped
from runner.reference.inputs import Inputs, LazyDict, items_along
from runner.reference.outputs import flatten
from runner.spec.case import Template
from runner.tensors.array import Array
from runner.tensors.definitions import dtype_of, widened_from
from runner.tensors.host_tensor import HostTensor
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import base_of

SLICE_ELEMENTS = 1 << 25  # The golden of one slice may compute this many elements, over all its intermediate values.


class _Evaluated(Protocol):
    """Describes as much of a `Golden` as the planning of slices needs."""

    steps: dict[str, Any]

    def written_inputs(self) -> set[str]: ...


@dataclass(frozen=True)
class Slicing:
    """Says how to compute a golden in slices."""

    along: Mapping[str, int]  # This is the axis of each input that is cut.
    count: int  # This many items lie along that axis.
    size: int  # A slice holds this many items.
    axes: dict[str, Any]  # Each step that is read later has the axis to join along, None, or a list of those.
    writes: bool  # It is true if the golden writes into its inputs.


class _Dependent(Exception):
    """A value cannot be put together from slices."""


class _Counting(torch.overrides.TorchFunctionMode):
    """Counts the elements that torch's functions give, but for views."""

    elements = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.elements += sum(
            item.numel() for item in flatten(result) if torch.is_tensor(item) and base_of(item) is None
        )
        return result


def plan_slices(
    inputs: Inputs,
    got: Mapping[str, Array | None],
    evaluate: Callable[[Inputs, Mapping[str, Array | None]], _Evaluated],
) -> Slicing | None:
    """Plans the slices.

    Returns None if the golden is small, or if its second item alone is not what it is beside the first.
    """
    template, count = inputs.case.template, inputs.batch_size

    def probe(start: int, stop: int) -> tuple[_Evaluated, int]:
        with _Counting() as counting:
            golden = evaluate(inputs.sliced(start, stop), sliced_results(inputs, got, start, stop))
        return golden, counting.elements

    if count <= 2 or not template.golden:
        return None
    try:
        single, cost = probe(1, 2)
        if cost * count <= SLICE_ELEMENTS:
            return None
        alone = {name: single.steps[name] for name in _read_later(template) if name in single.steps}
        del single
        two, cost_of_two = probe(0, 2)
        axes = {name: _axis(value, two.steps[name]) for name, value in alone.items()}
    except (CaseStopped, _Dependent):
        return None
    size, written = max(SLICE_ELEMENTS // max(cost_of_two - cost, 1), 1), two.written_inputs()
    if size >= count or (written and (template.grad or not written <= template.batch.keys())):
        return None
    return Slicing(template.batch, count, size, axes, bool(written))


def _read_later(template: Template) -> set[str]:
    """Returns the names that anything after the golden may read."""
    outputs = (*template.outputs, template.unnamed)
    parts = [part for output in outputs for part in (output.expect, output.actual, output.valid) if part]
    parts += [
        *template.asserts,
        *(part for follows in template.follows for part in (follows.sample, *follows.arguments)),
    ]
    results = [name for name, _ in template.golden if name.rstrip("0123456789") == "out"]
    names = {template.golden[-1][0], *results, *(output.name for output in template.outputs)}
    return names.union(*(part.variables for part in parts))


def _axis(alone: Any, paired: Any) -> Any:
    if isinstance(alone, list | tuple) and isinstance(paired, list | tuple) and len(alone) == len(paired):
        return [_axis(*items) for items in zip(alone, paired, strict=True)]
    if not (torch.is_tensor(alone) and torch.is_tensor(paired)):
        if isinstance(alone, np.ndarray) or type(alone) is not type(paired) or alone != paired:
            raise _Dependent
        return None
    grown = [axis for axis, (a, b) in enumerate(zip(alone.shape, paired.shape, strict=False)) if a != b]
    second = paired.chunk(2, grown[0])[-1] if grown else paired
    if second.shape != alone.shape:
        raise _Dependent
    tolerance = torch.finfo(alone.dtype).eps ** 0.5 if alone.is_floating_point() or alone.is_complex() else 0
    scale = float(alone.detach().abs().nan_to_num(0, 0).max()) if tolerance and alone.numel() else 0
    if not torch.allclose(alone, second, 0, tolerance * scale, equal_nan=True):
        raise _Dependent
    return grown[0] if grown else None


def cut(value: Any, axis: int, slicing: Slicing, host: HostTensor | list[HostTensor]) -> list[Any]:
    """Returns the golden's copy of an input, slice by slice. A tensor's slices are views of it."""
    if isinstance(host, list):
        columns = [cut(item, axis, slicing, item_host) for item, item_host in zip(value, host, strict=True)]
        return [list(row) for row in zip(*columns, strict=True)]
    if isinstance(value, list | np.ndarray):
        parts = np.split(np.asarray(value), range(slicing.size, host.values.shape[axis], slicing.size), axis)
        return [part.tolist() for part in parts] if host.form == "list" else parts
    if slicing.writes:  # Autograd forbids writing into the results of split, whose backward pass is the quicker.
        size = value.shape[axis]
        parts = [value.narrow(axis, start, min(slicing.size, size - start)) for start in range(0, size, slicing.size)]
    else:
        parts = value.split(slicing.size, axis)
    return [widened_from(part, dtype_of(value)) for part in parts]


def recomputed(function: Callable[[int], dict[str, Any]], index: int) -> dict[str, Any]:
    """Returns `function(index)` and keeps none of its intermediate tensors, so the backward pass calls it again."""
    from torch.utils import checkpoint

    with checkpoint.set_checkpoint_early_stop(False):  # An early stop works by raising, and a step would report that.
        steps: dict[str, Any] = checkpoint.checkpoint(function, index, use_reentrant=False, preserve_rng_state=False)
    return steps


def joined(parts: list[Any], axis: Any) -> Any:
    if isinstance(parts[0], list | tuple):
        axes = axis if isinstance(axis, list) else [axis] * len(parts[0])
        return [joined([part[i] for part in parts], inner) for i, inner in enumerate(axes)]
    if axis is None or parts[0] is None:
        return parts[0]
    try:
        return torch.cat(parts, axis)
    except (RuntimeError, TypeError, IndexError) as error:
        raise CaseStopped(f"the golden's slices cannot be joined: {error}") from error


def sliced_results(inputs: Inputs, got: Mapping[str, Array | None], start: int, stop: int) -> LazyDict:
    return LazyDict({}, lambda name: (array := got[name]) and part_of(inputs, name, array, start, stop))


def part_of(inputs: Inputs, name: str, array: Array, start: int, stop: int) -> Array:
    """Returns the share of an output that belongs to some items, or all of it if it is not under `batch`."""
    axis, count = inputs.case.template.batch.get(name.partition("[")[0]), inputs.batch_size
    if axis is None:
        return array
    if not -len(array.shape) <= axis < len(array.shape) or array.shape[axis] % count:
        raise CaseStopped(
            f"`batch`: axis {axis} of '{name}', of shape {list(array.shape)}, does not hold {count} items"
        )
    each = array.shape[axis] // count
    return items_along(array, axis, start * each, stop * each)
