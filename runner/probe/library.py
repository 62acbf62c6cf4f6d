"""Holds the functions under test, and the two ways in which a measurement can give no fact."""

from types import ModuleType
from typing import Any

from runner.devices.base import Device
from runner.errors import describe
from runner.tensors.torch_bridge import torch


class Unmeasured(Exception):
    """The library cannot show this fact, for the reason given."""


class LibraryFault(Exception):
    """The library does what no hardware forces on it."""


class ProbedLibrary:
    """Calls torch on a device, or a module that stands for torch."""

    def __init__(self, module: ModuleType, device: Device) -> None:
        self.module, self.device = module, device

    def has(self, name: str) -> bool:
        return callable(getattr(self.module, name, None))

    def call(self, name: str, *tensors: torch.Tensor, **options: Any) -> torch.Tensor:
        """Returns the result of the function of this name, on the host. Raises Unmeasured."""
        if not self.has(name):
            raise Unmeasured(f"{self.module.__name__} has no function {name}")
        try:
            with self.device.running(name):
                result = getattr(self.module, name)(*(t.to(self.device.name) for t in tensors), **options)
                return torch.as_tensor(result).cpu()
        except Exception as error:
            raise Unmeasured(f"{name} raised {describe(error, 120)}") from error

    def matmul(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        """Multiplies two matrices.

        For 8-bit floats torch has only its scaled product, which wants the second factor column by column.
        """
        if a.element_size() == 1 and self.has("_scaled_mm"):
            scale = torch.ones(())
            return self.call("_scaled_mm", a, b.mT.contiguous().mT, scale, scale, out_dtype=torch.float32)
        result = self.call("matmul", a, b)
        if result.element_size() == 1:
            raise Unmeasured("its result has only 8 bits")
        return result
