"""Fills the memory that an op is about to be given, so that an element left unwritten cannot be right by luck."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator

from runner.devices.base import Device
from runner.devices.margins import Margins
from runner.tensors.host_tensor import filler
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import address_of

NUMPY_CACHE = 1024  # NumPy hands out smaller blocks again without asking malloc.
_M_PERTURB = -6
_FILL_WITH_ONES = 256  # glibc fills what it hands out with the complement of the low byte.
_SMALL = 1 << 20  # The caching allocators keep requests up to this size in a pool of their own.


@functools.cache
def _perturb() -> Callable[[int], int] | None:
    """Returns glibc's switch for filling memory, if torch's CPU tensors do come from glibc's malloc."""
    mallopt = getattr(ctypes.CDLL(None), "mallopt", None)
    if mallopt is None:
        return None
    switch = functools.partial(mallopt, _M_PERTURB)
    switch(_FILL_WITH_ONES)
    probe = torch.empty(1 << 16, dtype=torch.uint8)
    switch(0)
    return switch if bool((probe == 0xFF).all()) else None


class Poison:
    """Fills the memory for one call, and holds the margins around what the call allocated."""

    def __init__(self, device: Device, python_allocates: bool, elements: int) -> None:
        self.device, self.python_allocates, self.elements = device, python_allocates, elements
        self.margins = Margins(device)
        self.filled = self.margins.filled

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        switch = _perturb() if self.device.kind == "cpu" else None
        if self.device.kind != "cpu" and hasattr(self.device.runtime, "memory_snapshot"):
            self._fill_cache()
        with self.margins if self.python_allocates else contextlib.nullcontext():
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
        if address_of(tensor) is None:
            return False
        storage = tensor.untyped_storage()
        borrowed = not storage.resizable() and storage.nbytes() < NUMPY_CACHE
        return (on_cpu and not borrowed) or any(0 <= tensor.data_ptr() - at < size for at, size in self.filled)

    def _fill_cache(self) -> None:
        """Makes sure that the allocator has free blocks, and fills them all, since it hands those out first."""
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
