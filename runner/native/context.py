"""Holds what native code is called with, and what is learnt from the call."""

import ctypes
from dataclasses import dataclass, field

import numpy as np

from runner.devices.base import Device
from runner.errors import BadInput
from runner.native.values import shown
from runner.results.types import CaseWarning
from runner.shapes import Shape
from runner.tensors.host_tensor import HostTensor
from runner.tensors.torch_bridge import torch


@dataclass(frozen=True, eq=False)
class Named:
    """Names an input or an output. `host` says what its tensor cannot: a dtype that torch lacks, or a format."""

    label: str
    tensor: torch.Tensor
    host: HostTensor
    is_output: bool
    may_change: bool


@dataclass
class Context:
    """Holds what the native calls of one op share."""

    device: Device
    guarded: bool
    named: list[Named] = field(default_factory=list)
    libraries: dict[str, None] = field(default_factory=dict)  # The code of these files ran, in this order.
    shapes: dict[str, Shape] = field(default_factory=dict)  # An operator resized these outputs.
    guards: dict[str, str] = field(default_factory=dict)  # These states differ from a torch op's.
    damage: list[tuple[str, str]] = field(default_factory=list)  # Each broken guard is here with its evidence.
    warnings: list[CaseWarning] = field(default_factory=list)

    def find(self, tensor: torch.Tensor) -> Named | None:
        """Finds the input or output that a tensor is, or is a view of."""
        start = tensor.untyped_storage().data_ptr()
        same = [named for named in self.named if named.tensor is tensor]
        views = [named for named in self.named if start and named.tensor.untyped_storage().data_ptr() == start]
        return next(iter(same or views), None)

    def stream(self) -> ctypes.c_void_p:
        """Returns torch's current stream, which is null on the CPU."""
        kind = self.device.kind
        if kind == "cpu":
            return ctypes.c_void_p()
        stream = self.device.runtime.current_stream()
        for attribute in (f"{kind}_stream", "sycl_queue", "native_handle"):
            if hasattr(stream, attribute):
                return ctypes.c_void_p(getattr(stream, attribute))
        raise BadInput(f"torch does not give the address of a stream on {kind}")


def as_tensor(value: object) -> torch.Tensor:
    """Returns the value as a tensor. For a NumPy array, the tensor shares its memory."""
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value)
    if not isinstance(value, torch.Tensor):
        raise BadInput(f"a tensor is needed, not {shown(value)}")
    # Torch otherwise only notes a conjugation or a negation beside the memory.
    return value.resolve_conj().resolve_neg()
