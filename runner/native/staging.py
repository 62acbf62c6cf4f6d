"""Copies of tensors in an NPU's memory, each between two margins.

A host tensor must be copied anyway. One of torch_npu's is copied too, because its own memory can have no margins.
Afterwards the whole storage is copied back, so the usual guards see a changed input or an unwritten output.
"""

import ctypes
from dataclasses import dataclass

import numpy as np

from runner.devices.placement import PAD
from runner.dtypes import DType, find_dtype
from runner.native.context import Context
from runner.native.runtime import Runtime
from runner.tensors.formats import Numbers
from runner.tensors.host_tensor import filler, new_mark
from runner.tensors.torch_bridge import torch

_TO_DEVICE, _TO_HOST, _WITHIN_DEVICE = 1, 2, 3
_HUGE_PAGES_FIRST = 0


@dataclass(frozen=True)
class Block:
    """Memory on the card, with a margin before `address` and another after `size` bytes."""

    what: str
    address: int
    size: int
    mark: Numbers  # what each margin holds
    source: torch.Tensor | None = None  # whose storage it is a copy of


class Staging:
    """The card's memory for one call. Close it to free that."""

    def __init__(self, runtime: Runtime, context: Context) -> None:
        self.runtime, self.context = runtime, context
        self._blocks: list[Block] = []
        self._by_storage: dict[int, Block] = {}
        context.guards["bounds"] = "ok"  # even where torch's own tensors have no margins

    def storage_of(self, tensor: torch.Tensor) -> Block:
        """The copy of a tensor's storage. Tensors that share one share its copy."""
        storage = tensor.untyped_storage()
        start = storage.data_ptr()
        if start and start in self._by_storage:
            return self._by_storage[start]
        named, size = self.context.find(tensor), storage.nbytes()
        if named and tensor.device.type == "cpu":  # whose storage runs on into a margin of its own
            size = min(size, named.host.layout.span * named.host.dtype.itemsize)
        what = f"'{named.label}'" if named else f"a tensor of shape {list(tensor.shape)}"
        block = self._by_storage[start] = self._allocate(what, size, find_dtype(tensor.dtype), tensor)
        self._copy(block.address, start, size, _TO_DEVICE if tensor.device.type == "cpu" else _WITHIN_DEVICE)
        return block

    def workspace(self, size: int) -> int | None:
        """Its address. It is full of NaN, since a kernel may not count on what it holds."""
        return self._allocate(f"its workspace of {size:,} bytes", size, None).address if size else None

    def collect(self) -> None:
        """Copies each storage back, and reads the margins."""
        for block in self._blocks:
            if block.source is not None:
                kind = _TO_HOST if block.source.device.type == "cpu" else _WITHIN_DEVICE
                self._copy(block.source.untyped_storage().data_ptr(), block.address, block.size, kind)
            if self.context.guarded:
                self._read_margin(block, "before the start", block.address - PAD)
                self._read_margin(block, "past the end", block.address + block.size)

    def close(self) -> None:
        while self._blocks:  # after a kernel's exception this fails too, which says nothing new
            self.runtime.function("aclrtFree")(ctypes.c_void_p(self._blocks.pop().address - PAD))

    def _allocate(self, what: str, size: int, dtype: DType | None, source: torch.Tensor | None = None) -> Block:
        start, whole = ctypes.c_void_p(), ctypes.c_size_t(size + 2 * PAD)
        self.runtime.call("aclrtMalloc", ctypes.byref(start), whole, _HUGE_PAGES_FIRST)
        block = Block(what, (start.value or 0) + PAD, size, new_mark(dtype, PAD), source)
        self._blocks.append(block)
        self.runtime.call("aclrtMemset", start, whole, filler(dtype), whole)
        for margin in (block.address - PAD, block.address + size):
            self._copy(margin, block.mark.ctypes.data, PAD, _TO_DEVICE)
        return block

    def _copy(self, target: int, source: int, size: int, kind: int) -> None:
        if size:
            count = ctypes.c_size_t(size)
            self.runtime.call("aclrtMemcpy", ctypes.c_void_p(target), count, ctypes.c_void_p(source), count, kind)

    def _read_margin(self, block: Block, where: str, address: int) -> None:
        margin = np.empty(PAD, np.uint8)
        self._copy(margin.ctypes.data, address, PAD, _TO_HOST)
        if count := np.count_nonzero(margin != block.mark):
            self.context.damage.append(("bounds", f"the op wrote {count} byte(s) {where} of {block.what}"))
