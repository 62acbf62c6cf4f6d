"""Lets the results of a call that a model has already made be judged in place of those of a new call."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from runner.devices.base import Device
from runner.engine.execute import OpCall
from runner.reference.inputs import Inputs
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.host_tensor import HostTensor


@dataclass(frozen=True)
class Seen:
    """Holds what a model's call gave. Its inputs are the task's `given`."""

    results: list[Any]
    mutated: dict[str, Array]  # The call overwrote these inputs, which are keyed by name.
    upstreams: dict[str, HostTensor] = field(default_factory=dict)  # The key is the name of a result.
    gradients: dict[str, Array] = field(default_factory=dict)  # The key is the name of an input.


class SeenCall(OpCall):
    """Stands in for a call by handing back what was seen.

    Nothing is placed and nothing runs, so the op's code need not be at hand, and there are no guards.
    """

    def __init__(self, inputs: Inputs, device: Device, seen: Seen) -> None:
        self.inputs, self.device, self.seen = inputs, device, seen
        self.results, self.differentiated = seen.results, None
        self.template, self.trail = inputs.case.template, None
        self.placed, self.mutable, self.taken_over = {}, set(), set()
        inputs.stored = {f"upstream of {name}": host for name, host in seen.upstreams.items()}

    def forward(self, reseed: bool = True) -> None:
        pass

    def backward(self, upstreams: Mapping[int, HostTensor]) -> dict[str, Array | None]:
        self.differentiated = True
        return {f"grad.{name}": gradient for name, gradient in self.seen.gradients.items()}

    def mutated(self) -> dict[str, Array | None]:
        return dict(self.seen.mutated)

    def to_host(self, value: Any) -> Array | None:
        return None if value is None else as_array(value)

    def guards(self) -> tuple[dict[str, str], list[str]]:
        return {}, []
