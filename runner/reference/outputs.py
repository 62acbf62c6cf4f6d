"""Names the tensors that a case judges."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

from runner.errors import CaseStopped
from runner.reference.inputs import Inputs
from runner.spec.case import Output
from runner.tensors.host_tensor import labelled
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import is_lazy_zero

Key = tuple[int | str, ...]  # A key holds the positions and names that lead to a result.


@dataclass(frozen=True)
class OutputRef:
    """Refers to a result, a mutated input or a gradient. It is the same in each run of a case."""

    name: str
    output: Output = field(compare=False)
    position: int | None = None  # This is its place among the results.
    source: str = ""  # This names the input that it is, or is the gradient of.
    item: int | None = None  # This is its index, if that input is a list of tensors.

    @property
    def is_gradient(self) -> bool:
        return self.name.startswith("grad.")

    @property
    def label(self) -> str:
        """Returns the name of the input's tensor that this output is, or is the gradient of."""
        return self.name.removeprefix("grad.")


def result_refs(inputs: Inputs, count: int) -> list[OutputRef]:
    """Returns a reference to each result. `count` matters only if the case does not name its results."""
    template = inputs.case.template
    names = ["out"] if count == 1 else [f"out{i}" for i in range(count)]
    outputs = template.results or [replace(template.unnamed, name=name) for name in names]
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


def keyed(value: Any, path: Key = ()) -> list[tuple[Key, Any]]:
    """Returns each result with the way to it, in order, through tuples, lists, mappings and dataclasses."""
    items: Iterable[tuple[int | str, Any]]
    if isinstance(value, list | tuple):
        items = enumerate(value)
    elif isinstance(value, dict) or (not torch.is_tensor(value) and isinstance(value, Mapping)):
        items = ((str(key), item) for key, item in value.items())
    elif is_dataclass(value):
        items = ((field.name, getattr(value, field.name)) for field in fields(value))
    else:
        return [(path, value)]
    return [pair for key, item in items for pair in keyed(item, (*path, key))]


def flatten(value: Any) -> list[Any]:
    return [value] if isinstance(value, torch.Tensor) else [leaf for _, leaf in keyed(value)]


def has_names(keys: Iterable[Key]) -> bool:
    return any(isinstance(part, str) for key in keys for part in key)


def results_of(value: Any, order: Sequence[Key] = ()) -> list[Any]:
    """Returns the results in a value, of which None has none.

    If both they and `order` have names, they are matched by name.
    """
    found = {} if value is None else dict(keyed(value))
    if not (has_names(order) and has_names(found)):
        return list(found.values())
    if found.keys() != set(order):
        listed, other = (", ".join(".".join(map(str, key)) for key in keys) for keys in (found, order))
        said = f"the op's results and the golden's have different keys: one has {listed}, and the other {other}"
        raise CaseStopped(said, "fail")
    return [found[key] for key in order]


def differentiate(
    pairs: list[tuple[torch.Tensor, torch.Tensor]], leaves: Mapping[str, torch.Tensor], watched: bool = False
) -> dict[str, Any]:
    """Returns each leaf's gradient, or None, from pairs of a result and its upstream gradient.

    With `watched`, function modes stay on in the backward pass: torch turns them off only if it is handed tensors.
    """
    results, upstreams = zip(*pairs, strict=True)
    ends: Any = results, tuple(leaves.values())
    if watched:
        ends = [[torch.autograd.graph.get_gradient_edge(tensor) for tensor in tensors] for tensors in ends]
    found = torch.autograd.grad(ends[0], ends[1], upstreams, allow_unused=True)
    return {
        name: None if gradient is None or is_lazy_zero(gradient) else gradient
        for name, gradient in zip(leaves, found, strict=True)
    }
