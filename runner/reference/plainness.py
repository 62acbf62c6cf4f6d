"""Whether a golden is constant, tiny or NaN because the case asks for such data, or by an accident of its draws.

The golden is run again with ordinary numbers in place of the data that the case states. If it is then quite
different, that data was the cause.
"""

from collections.abc import Collection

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

_NEGLIGIBLE = 1e-9  # from ordinary inputs, this is float64's own rounding of a zero


def is_meant(expectations: ExpectedOutputs, expected: Expected) -> bool:
    inputs, golden = expectations.inputs, expected.golden.values()
    stated = _stated(inputs)
    if stated == inputs.tensors.keys() or not all(host.values.size for host in inputs.tensors.values()):
        return True
    try:
        if stated and _is_less_plain(_on_ordinary_data(expectations, expected, stated), golden):
            return True
        if len(expectations.outputs) == 1:
            return False
        # A result that no data would change, such as an unused input's gradient, takes nothing from those beside it.
        floats = [label for label, host in inputs.tensors.items() if host.dtype.inexact]
        other = _on_ordinary_data(expectations, expected, floats)
        return bool((np.abs(other - other.flat[:1]) <= _NEGLIGIBLE).all())
    except (CaseStopped, BadInput):  # the golden takes no other data than that which is stated
        return bool(stated)


def _stated(inputs: Inputs) -> set[str]:
    """The tensors whose values are chosen, not merely drawn."""
    labels = set()
    for spec in inputs.case.template.inputs:
        for label, host in labelled(spec.name, inputs.data[spec.name]):
            values = host.values.values()
            if spec.file or inputs.given:
                chosen = values.size <= WRITTEN_OUT or not np.isfinite(values).all()
            elif spec.values and not spec.draw:
                chosen = host.dtype.inexact or not any(name.startswith("draw.") for name in spec.values.symbols)
            else:
                chosen = False
            if chosen or spec.special or (values.size > 1 and (values == values.flat[0]).all()):
                labels.add(label)
    return labels


def _on_ordinary_data(expectations: ExpectedOutputs, expected: Expected, labels: Collection[str]) -> Numbers:
    """Floats from 0.5 to 2 are in the domain of most functions, and 0 and 1 are an index into most tensors."""
    source = torch.Generator().manual_seed(0)

    def convert(label: str, host: HostTensor) -> torch.Tensor:
        tensor = widened(host.values, torch.float64)
        if label not in labels:
            return tensor
        if not host.dtype.inexact:
            return (torch.arange(tensor.numel()) % 4 < 3).reshape(tensor.shape).to(tensor.dtype)
        return (0.5 + 1.5 * torch.rand(tensor.shape, generator=source, dtype=torch.float64)).to(tensor.dtype)

    golden = Golden(expectations.inputs, expectations.golden.got, torch.float64, convert)
    if expectations.upstreams:
        golden.backward(expectations.upstreams)
    return as_array(golden.expected(expected.ref)).values()


def _is_less_plain(other: Numbers, golden: Numbers) -> bool:
    """Whether it has more finite elements, is of quite another size, or varies where the golden does not."""
    mine, theirs = (values[np.isfinite(values)] for values in (golden, other))
    if not len(theirs) or len(theirs) / other.size > 2 * len(mine) / golden.size:
        return bool(len(theirs))
    sizes = sorted(float(np.abs(values).mean()) for values in (mine, theirs))
    return bool(sizes[1] > 10 * sizes[0] or ((mine == mine[0]).all() and (theirs != theirs[0]).any()))
