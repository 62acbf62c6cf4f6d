"""Provides an Array whose values stay on a device until something on the host reads them."""

from runner.dtypes import DType, dtype_named
from runner.shapes import Shape
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.formats import Numbers
from runner.tensors.torch_bridge import from_tensor, to_tensor, torch


class ResidentArray(Array):
    """Wraps a tensor that the torch back end judges where it lies.

    Other readers get a copy of the part they ask for.
    """

    tensor: torch.Tensor
    is_resident = True

    def __init__(self, tensor: torch.Tensor, dtype: DType) -> None:
        vars(self).update(tensor=tensor.detach().contiguous(), dtype=dtype, packed=None)

    def __getattr__(self, name: str) -> Numbers:
        if name != "codes":
            raise AttributeError(name)
        vars(self)["codes"] = codes = from_tensor(self.tensor).codes
        return codes

    @property
    def shape(self) -> Shape:
        return tuple(self.tensor.shape)

    @property
    def size(self) -> int:
        return self.tensor.numel()

    def read_codes(self, start: int, stop: int) -> Numbers:
        if "codes" in vars(self):
            return super().read_codes(start, stop)
        return from_tensor(self.tensor.reshape(-1)[start:stop]).codes

    def head(self, count: int) -> Array:
        return ResidentArray(self.tensor.reshape(-1)[:count], self.dtype)

    def every(self, step: int) -> Array:
        return from_tensor(self.tensor.reshape(-1)[::step].contiguous())


def resident(value: object) -> Array:
    """Returns a value as an Array, which stays where it is if it is an ordinary real tensor."""
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided or value.dtype not in _PLAIN:
        return as_array(value)
    return ResidentArray(value.resolve_neg(), dtype_named(value.dtype))


def to_device(array: Array, device: str) -> torch.Tensor:
    """Returns the tensor that carries an array, with no copy if it is on that device already. Do not write into it."""
    return (array.tensor if isinstance(array, ResidentArray) else to_tensor(array)).to(device)


_PLAIN = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
