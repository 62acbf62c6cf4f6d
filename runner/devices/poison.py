"""Fills the memory that an op is about to be given, so that an element left unwritten cannot be right by luck."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any

from runner.devices.base import Device
from runner.devices.placement import PAD, inside
from runner.dtypes import find_dtype
from runner.tensors.host_tensor import filler
from runner.tensors.torch_bridge import torch

NUMPY_CACHE = 1024  # NumPy hands out smaller blocks again without asking malloc
_M_PERTURB = -6
_FILL_WITH_ONES = 256  # glibc fills what it hands out with the complement of the low byte
_SMALL = 1 << 20  # the caching allocators keep requests up to this size in a pool of their own
_EMPTY = frozenset({"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"})
_OPERATORS = torch._ops.OpOverload, torch._ops.OpOverloadPacket


@functools.cache
def _perturb() -> Callable[[int], Any] | None:
    """glibc's switch, if torch's CPU tensors do come from glibc's malloc."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt is None:
        return None
    switch = functools.partial(mallopt, _M_PERTURB)
    switch(_FILL_WITH_ONES)
    probe = torch.empty(1 << 16, dtype=torch.uint8)
    switch(0)
    return switch if bool((probe == 0xFF).all()) else None


class _Allocations(torch.overrides.TorchFunctionMode):
    """Fills each torch.empty that Python code asks for, and puts a margin around it where the device allows."""

    def __init__(self, poison: "Poison") -> None:
        super().__init__()
        self.poison = poison

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        redispatch = getattr(torch.overrides, "redispatch_function", None)  # in recent versions of torch
        if redispatch and isinstance(func, _OPERATORS) and not torch.compiler.is_compiling():
            with self:  # an operator from torch.library may be written in Python too
                return redispatch(func, types, args, kwargs or {})
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") not in _EMPTY or "out" in (kwargs or {}) or type(result) is not torch.Tensor:
            return result
        if torch.compiler.is_compiling():  # the op has compiled code of its own, whose graph must stay as it is
            return result
        device = self.poison.device
        if result.layout != torch.strided or result.is_quantized or result.device.type != device.kind:
            return result
        size, byte = result.untyped_storage().nbytes(), filler(find_dtype(result.dtype))
        if not size:
            return result
        if device.can_pad and not (kwargs or {}).get("pin_memory"):
            buffer = torch.full((size + 2 * PAD,), byte, dtype=torch.uint8, device=result.device)
            self.poison.margins.append((buffer, byte, list(result.shape)))
            padded = inside(buffer, PAD, result.dtype, 0, result.shape, result.stride())
            result = padded.requires_grad_(result.requires_grad)
        else:
            pattern = torch.full((result.element_size(),), byte, dtype=torch.uint8).view(result.dtype)
            result.detach().copy_(pattern[0].expand(result.shape).contiguous())
        self.poison.filled.append((result.data_ptr(), size))
        return result


class Poison:
    """The filled memory of one call, and the margins around what it allocated."""

    def __init__(self, device: Device, python_allocates: bool, elements: int) -> None:
        self.device, self.python_allocates, self.elements = device, python_allocates, elements
        self.margins: list[tuple[torch.Tensor, int, list[int]]] = []
        self.filled: list[tuple[int, int]] = []  # addresses and sizes

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        switch = _perturb() if self.device.kind == "cpu" else None
        if self.device.kind != "cpu" and hasattr(self.device.runtime, "memory_snapshot"):
            self._fill_cache()
        with _Allocations(self) if self.python_allocates else contextlib.nullcontext():
            if switch:
                switch(_FILL_WITH_ONES | (0xFF ^ filler(None)))
            try:
                yield
            finally:
                if switch:
                    switch(0)

    def covers(self, tensor: torch.Tensor) -> bool:
        on_cpu = tensor.device.type == "cpu" and _perturb() is not None
        if not tensor.numel() or tensor.layout != torch.strided:
            return on_cpu or not tensor.numel()
        storage = tensor.untyped_storage()
        borrowed = not storage.resizable() and storage.nbytes() < NUMPY_CACHE
        return (on_cpu and not borrowed) or any(0 <= tensor.data_ptr() - at < size for at, size in self.filled)

    def damage(self) -> Iterator[tuple[str, str]]:
        for buffer, byte, shape in self.margins:
            for where, margin in (("before the start", buffer[:PAD]), ("past the end", buffer[-PAD:])):
                if bool((margin != byte).any()):
                    yield "bounds", f"the op wrote {where} of a tensor of shape {shape} that it allocated"

    def _fill_cache(self) -> None:
        """The allocator hands out its free blocks first: make sure that it has some, then fill them all."""
        runtime, name, pad = self.device.runtime, self.device.name, self.device.allocator_pad
        room = (64 << 20) + 8 * self.elements
        if runtime.memory_reserved() - runtime.memory_allocated() > 4 * room:
            runtime.empty_cache()
        with contextlib.suppress(torch.OutOfMemoryError):
            held = [torch.empty(size - pad, dtype=torch.uint8, device=name) for size in (room, *[_SMALL] * 4)]
            held.clear()
        sizes: list[int] = []
        for segment in runtime.memory_snapshot():
            for block in segment["blocks"]:
                if block["state"] == "inactive":
                    size, most = block["size"], _SMALL if segment["segment_type"] == "small" else block["size"]
                    sizes += [min(most, size - done) for done in range(0, size, most)]
        blocks = []
        with contextlib.suppress(torch.OutOfMemoryError):
            for size in sorted(sizes, reverse=True):
                # With the allocator's padding, a request of the whole size would not fit the block.
                blocks.append(torch.full((size - pad,), filler(None), dtype=torch.uint8, device=name))
        self.filled += [(block.data_ptr(), block.numel()) for block in blocks]
