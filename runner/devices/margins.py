"""Puts margins around the tensors that an op's Python code makes, so that a write past either end shows."""

import weakref
from collections.abc import Iterator
from typing import Any

from runner.devices.base import Device
from runner.devices.placement import PAD, inside
from runner.dtypes import find_dtype
from runner.tensors.host_tensor import filler, new_mark
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import OPERATORS, base_of, is_wrapped, redispatch

_EMPTY = frozenset({"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"})
_FILLED = frozenset(
    {
        f"{before}{name}{after}"
        for name in ("zeros", "ones", "full")
        for before, after in (("", ""), ("new_", ""), ("", "_like"))
    }
    | {"clone", "contiguous"}
)


class Margins(torch.overrides.TorchFunctionMode):
    """A tensor that is made to be written into is moved between two margins, and a `torch.empty` is filled too.

    Any other that the op has computed gets a margin at its end when its address is first taken.
    """

    def __init__(self, device: Device) -> None:
        super().__init__()
        self.device = device
        self.filled: list[tuple[int, int]] = []  # Each filled block has its address and its size here.
        # Each margin is kept with its mark, and with words for where it lies.
        self._margins: list[tuple[torch.Tensor, torch.Tensor, str]] = []
        # Nobody has the address of these storages yet.
        self._computed: weakref.WeakSet[torch.UntypedStorage] = weakref.WeakSet()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if torch.compiler.is_compiling():  # The op has compiled code of its own, whose graph must stay as it is.
            return func(*args, **kwargs)
        if redispatch and isinstance(func, OPERATORS):
            with self:  # An operator from torch.library may be written in Python too.
                return redispatch(func, types, args, kwargs)
        if name == "data_ptr" and self._is_ordinary(args[0]):
            self._extend(args[0])
        grows = name == "resize_" and self._is_ordinary(args[0]) and not args[0].untyped_storage().nbytes()
        result = func(*args, **kwargs)
        if grows and self.device.can_pad:
            self._computed.add(result.untyped_storage())
        if name == "__get__" or "out" in kwargs or (args and result is args[0]) or not self._is_ordinary(result):
            return result
        if args and isinstance(args[0], torch.Tensor) and base_of(result) is args[0]:  # This is the commonest view.
            return result
        storage = result.untyped_storage()
        if not storage.nbytes() or any(
            self._is_ordinary(argument) and argument.untyped_storage() is storage for argument in args
        ):
            return result
        if self.device.can_pad and (name in _EMPTY or (name in _FILLED and result.grad_fn is None)):
            return result if kwargs.get("pin_memory") else self._moved(result, name in _EMPTY)
        if name in _EMPTY:
            pattern = torch.full((result.element_size(),), filler(find_dtype(result.dtype)), dtype=torch.uint8)
            result.detach().copy_(pattern.view(result.dtype)[0].expand(result.shape).contiguous())
            self.filled.append((result.data_ptr(), storage.nbytes()))
        elif self.device.can_pad:
            self._computed.add(storage)
        return result

    def damage(self) -> Iterator[tuple[str, str]]:
        for margin, mark, where in self._margins:
            if not torch.equal(margin, mark):
                yield "bounds", f"the op wrote {where} that it allocated"

    def _is_ordinary(self, value: Any) -> bool:
        if type(value) is not torch.Tensor or value.device.type != self.device.kind:
            return False
        return value.layout == torch.strided and not (value.is_quantized or value.is_nested or is_wrapped(value))

    def _moved(self, tensor: torch.Tensor, is_empty: bool) -> torch.Tensor:
        size = tensor.untyped_storage().nbytes()
        buffer = torch.empty(size + 2 * PAD, dtype=torch.uint8, device=tensor.device)
        moved = inside(buffer, PAD, tensor.dtype, 0, tensor.shape, tensor.stride())
        if is_empty:
            buffer.fill_(filler(find_dtype(tensor.dtype)))
        else:
            moved.copy_(tensor.detach())
        self._mark(tensor, {"before the start": buffer[:PAD], "past the end": buffer[-PAD:]})
        self.filled.append((moved.data_ptr(), size))
        return moved.requires_grad_(tensor.requires_grad)

    def _extend(self, tensor: torch.Tensor) -> None:
        """Adds a margin at the end of a computed tensor. A storage that grows takes its tensors along."""
        storage = tensor.untyped_storage()
        if storage in self._computed and storage.resizable():
            self._computed.discard(storage)
            storage.resize_(storage.nbytes() + PAD)
            whole = torch.empty(0, dtype=torch.uint8, device=tensor.device).set_(storage)
            self._mark(tensor, {"past the end": whole[-PAD:]})

    def _mark(self, tensor: torch.Tensor, margins: dict[str, torch.Tensor]) -> None:
        mark = torch.from_numpy(new_mark(find_dtype(tensor.dtype), PAD)).to(tensor.device)
        for where, margin in margins.items():
            self._margins.append((margin.copy_(mark), mark, f"{where} of a tensor of shape {list(tensor.shape)}"))
