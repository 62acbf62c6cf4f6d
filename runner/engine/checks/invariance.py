"""Checks that an op gives the same bits again, in another call or on a slice of its batch."""

from collections.abc import Iterator

import numpy as np

from runner.engine.calls import Calls
from runner.engine.execute import OpRaised
from runner.errors import CaseStopped
from runner.reference.expected import ExpectedOutputs
from runner.reference.slicing import part_of
from runner.tensors.array import Array
from runner.tensors.host_tensor import same_bytes


def identical(first: Array | None, second: Array | None, valid: Array | None) -> bool:
    if first is None or second is None or (first.shape, first.dtype) != (second.shape, second.dtype):
        return first is second
    where = valid.codes if valid and valid.shape == first.shape else ...
    return same_bytes(np.asarray(first.codes[where]), np.asarray(second.codes[where]))


def first_variance(expectations: ExpectedOutputs, calls: Calls) -> Iterator[str]:
    """Yields a message for the first slice that, run alone, does not give its share of the first call's outputs."""
    got = calls.got
    inputs, template = expectations.inputs, expectations.template
    count, masks = inputs.batch_size, {expected.ref.name: expected.valid for expected in expectations.outputs}
    ignored = {output.name for output in template.outputs if inputs.setting(output.ignore, bool)}
    compared = template.batch.keys() - ignored
    if absent := compared.difference(template.extras, inputs.data, got):
        raise CaseStopped(f"`batch` names '{min(absent)}', which the op does not give")
    for start, stop in _slices_to_try(count):
        items = f"items {start}:{stop} of the {count}"
        try:
            alone = calls.again(inputs.sliced(start, stop))
        except OpRaised as raised:
            raise CaseStopped(f"on {items} alone, {raised}") from raised.__cause__
        for name in (name for name in alone if name.partition("[")[0] in compared):
            whole, valid = (
                array and part_of(inputs, name, array, start, stop) for array in (got[name], masks.get(name))
            )
            if not identical(whole, alone[name], valid):
                yield f"{name} is not invariant: run alone, {items} give other bits than in the whole batch"
                return


def _slices_to_try(count: int) -> Iterator[tuple[int, int]]:
    """Yields single items at both ends and slices of several sizes, as a kernel may choose its tiling by the size."""
    middle = count // 3
    bounds = [(0, 1), (count - 1, count), (middle, middle + 3), (middle, middle + count // 8), (count // 2, count)]
    for start, stop in dict.fromkeys([*bounds, (1, count)]):
        if start < stop <= count and stop - start < count:
            yield start, stop
