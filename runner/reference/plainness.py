"""Tells whether a golden is constant, tiny or NaN because the case asks for such data, or by an accident.

The golden is run again with ordinary numbers in place of the data that the case states. If it is then quite different,
that data was the cause.
"""

from collections.abc import Mapping

import numpy as np

from runner.errors import BadInput, CaseStopped
from runner.measure.evidence import WRITTEN_OUT
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.golden import Golden
from runner.reference.inputs import Inputs
from runner.tensors.coerce import as_array
from runner.tensors.formats import Numbers
from runner.tensors.host_tensor import HostTensor, labelled
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import widened

_ALL = np.ones((), bool)
_NEGLIGIBLE = 1e-9  # From ordinary inputs, this is float64's own rounding of a zero.


def is_meant(expectations: ExpectedOutputs, expected: Expected) -> bool:
    inputs, golden = expectations.inputs, expected.golden.values()
    stated = _stated(inputs)
    is_all_stated = stated.keys() == inputs.tensors.keys() and all(mask.all() for mask in stated.values())
    if is_all_stated or not all(host.values.size for host in inputs.tensors.values()):
        return True
    try:
        if stated and _is_less_plain(_on_ordinary_data(expectations, expected, stated), golden):
            return True
        if len(expectations.outputs) == 1:
            return False
        # A result that no data would change, such as an unused input's gradient, takes nothing from those beside it.
        floats = {label: _ALL for label, host in inputs.tensors.items() if host.dtype.inexact}
        other = _on_ordinary_data(expectations, expected, floats)
        return bool((np.abs(other - other.flat[:1]) <= _NEGLIGIBLE).all())
    except (CaseStopped, BadInput):  # The golden takes no other data than that which is stated.
        return bool(stated)


def _stated(inputs: Inputs) -> dict[str, Numbers]:
    """Returns a mask of the elements whose values are chosen, not merely drawn, for each tensor that has any."""
    masks: dict[str, Numbers] = {}
    for spec in inputs.case.template.inputs:
        for label, host in labelled(spec.name, inputs.data[spec.name]):
            values = host.values.values()
            is_given = bool(spec.file or inputs.given)
            if is_given:
                chosen = values.size <= WRITTEN_OUT
            elif spec.values and not spec.draw:
                chosen = host.dtype.inexact or not any(name.startswith("draw.") for name in spec.values.symbols)
            else:
                chosen = False
            if chosen or (values.size > 1 and (values == values.flat[0]).all()):
                masks[label] = _ALL
            elif is_given and not np.isfinite(values).all():
                masks[label] = ~np.isfinite(values)
            elif label in inputs.special_places and not is_given:
                masks[label] = np.isin(np.arange(values.size), inputs.special_places[label]).reshape(values.shape)
            elif spec.special:  # A dump does not say where they are.
                masks[label] = _ALL
    return masks


def _on_ordinary_data(expectations: ExpectedOutputs, expected: Expected, masks: Mapping[str, Numbers]) -> Numbers:
    """Returns the golden with ordinary data under the masks.

    Floats from 0.5 to 2 are in the domain of most functions, and 0 and 1 are an index into most tensors.
    """
    source = torch.Generator().manual_seed(0)

    def convert(label: str, host: HostTensor) -> torch.Tensor:
        tensor = widened(host.values, torch.float64)
        if label not in masks:
            return tensor
        if not masks[label].all():  # The tensor's other elements are the ordinary ones.
            mask = torch.from_numpy(masks[label])
            rest = tensor[~mask]
            return tensor.masked_scatter(mask, rest[torch.arange(int(mask.sum())) % len(rest)])
        if not host.dtype.inexact:
            return (torch.arange(tensor.numel()) % 4 < 3).reshape(tensor.shape).to(tensor.dtype)
        return (0.5 + 1.5 * torch.rand(tensor.shape, generator=source, dtype=torch.float64)).to(tensor.dtype)

    golden = Golden(expectations.inputs, expectations.golden.got, torch.float64, convert)
    if expectations.upstreams:
        golden.backward(expectations.upstreams)
    return as_array(golden.expected(expected.ref)).values()


def _is_less_plain(other: Numbers, golden: Numbers) -> bool:
    """Returns whether `other` has more finite elements, has quite another size, or varies where `golden` does not."""
    mine, theirs = (values[np.isfinite(values)] for values in (golden, other))
    if not len(theirs) or len(theirs) / other.size > 2 * len(mine) / golden.size:
        return bool(len(theirs))
    sizes = sorted(float(np.abs(values).mean()) for values in (mine, theirs))
    return bool(sizes[1] > 10 * sizes[0] or ((mine == mine[0]).all() and (theirs != theirs[0]).any()))
