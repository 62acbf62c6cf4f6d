"""The tensors that a case judges, by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from runner.reference.inputs import Inputs
from runner.spec.case import Output
from runner.tensors.host_tensor import labelled
from runner.tensors.torch_bridge import torch


@dataclass(frozen=True, eq=False)
class OutputRef:
    """A result, a mutated input or a gradient."""

    name: str
    output: Output
    position: int | None = None  # among the results
    source: str = ""  # the input that it is, or is the gradient of
    item: int | None = None  # of that input, if it is a list of tensors

    @property
    def is_gradient(self) -> bool:
        return self.name.startswith("grad.")

    @property
    def label(self) -> str:
        """Of the input's tensor."""
        return self.name.removeprefix("grad.")


def result_refs(inputs: Inputs, count: int) -> list[OutputRef]:
    """`count` matters only if the case does not name its results."""
    outputs = inputs.case.template.results or [Output("out" if count == 1 else f"out{i}") for i in range(count)]
    return [OutputRef(output.name, output, position) for position, output in enumerate(outputs)]


def extra_refs(inputs: Inputs) -> list[OutputRef]:
    refs = []
    for name, output in inputs.case.template.extras.items():
        source = name.removeprefix("grad.")
        data = inputs.data[source]
        for item, (label, _) in enumerate(labelled(name, data)):
            refs.append(OutputRef(label, output, source=source, item=item if isinstance(data, list) else None))
    return refs


def is_ignored(ref: OutputRef, inputs: Inputs) -> bool:
    return bool(inputs.setting(ref.output.ignore, bool, False))


def flatten(value: Any) -> list[Any]:
    """Results by position, through tuples and lists."""
    if isinstance(value, list | tuple | dict):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in flatten(item)]
    return [value]


def differentiate(pairs: list[tuple[Any, Any]], leaves: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    """Each leaf's gradient, or None, from pairs of a result and its upstream gradient."""
    results, upstreams = zip(*pairs, strict=True)
    gradients = torch.autograd.grad(results, list(leaves.values()), upstreams, allow_unused=True)
    return dict(zip(leaves, gradients, strict=True))
