"""The tensors that a case judges, by name."""

from dataclasses import dataclass

from runner.engine.inputs import Inputs
from runner.spec.case import Output
from runner.tensors.host_tensor import labelled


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
