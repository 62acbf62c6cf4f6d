"""Copies tensors into an NPU's memory, each between two margins.

A host tensor must be copied anyway. One of torch_npu's is copied too, because its own memory can have no margins.
Afterwards the whole storage is copied back, so the usual guards see a changed input or an unwritten output.

Kernels move data in blocks of 32 bytes, and CANN rounds every allocation up to that. So a last write that is rounded up
harms nothing where a tensor ends its allocation. After a view it lands on the view's neighbour.
"""

import ctypes
from dataclasses import dataclass, field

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
_ALIGNMENT = 32  # This is in bytes.


@dataclass(frozen=True)
class Block:
    """Describes memory on the card, with a margin before `address` and another after `size` bytes."""

    what: str
    address: int
    size: int
    mark: Numbers  # Each margin holds these bytes.
    source: torch.Tensor | None  # The block is a copy of this tensor's storage.
    slack: int  # A write that is rounded up may fill this many bytes after the block.
    views: list[torch.Tensor] = field(default_factory=list)  # The operator was given these views of the block.


class Staging:
    """Holds the card's memory for one call. Close it to free that."""

    def __init__(self, runtime: Runtime, context: Context) -> None:
        self.runtime, self.context = runtime, context
        self._blocks: list[Block] = []
        self._by_storage: dict[int, Block] = {}
        context.guards["bounds"] = "ok"  # This holds even where torch's own tensors have no margins.

    def storage_of(self, tensor: torch.Tensor) -> Block:
        """Returns the copy of a tensor's storage. Tensors that share a storage share its copy."""
        start = tensor.untyped_storage().data_ptr()
        if not start or start not in self._by_storage:
            self._by_storage[start] = self._copy_of(tensor)
        self._by_storage[start].views.append(tensor)
        return self._by_storage[start]

    def _copy_of(self, tensor: torch.Tensor) -> Block:
        storage = tensor.untyped_storage()
        named, start, size = self.context.find(tensor), storage.data_ptr(), storage.nbytes()
        if named and tensor.device.type == "cpu":  # Its storage runs on into a margin of its own.
            size = min(size, named.host.layout.span * named.host.dtype.itemsize)
        what = f"'{named.label}'" if named else f"a tensor of shape {list(tensor.shape)}"
        # A layout with gaps or an offset stands for a part of a larger tensor, which may go on after it.
        has_slack = not named or (named.may_change and named.host.layout.span == named.tensor.numel())
        block = self._allocate(what, size, find_dtype(tensor.dtype), tensor, has_slack)
        self._copy(block.address, start, size, _TO_DEVICE if tensor.device.type == "cpu" else _WITHIN_DEVICE)
        return block

    def workspace(self, size: int) -> int | None:
        """Allocates a workspace and returns its address.

        It is full of NaN, as a kernel may not count on its contents.
        """
        return self._allocate(f"its workspace of {size:,} bytes", size, None).address if size else None

    def collect(self) -> None:
        """Reads the margins, and copies each storage back."""
        for block in self._blocks:
            if self.context.guarded:
                self._read_margins(block)
                self._read_neighbours(block)
            if block.source is not None:
                kind = _TO_HOST if block.source.device.type == "cpu" else _WITHIN_DEVICE
                self._copy(block.source.untyped_storage().data_ptr(), block.address, block.size, kind)

    def close(self) -> None:
        while self._blocks:  # After a kernel's exception freeing fails too, which says nothing new.
            self.runtime.function("aclrtFree")(ctypes.c_void_p(self._blocks.pop().address - PAD))

    def _allocate(
        self, what: str, size: int, dtype: DType | None, source: torch.Tensor | None = None, has_slack: bool = True
    ) -> Block:
        start, whole = ctypes.c_void_p(), ctypes.c_size_t(size + 2 * PAD)
        self.runtime.call("aclrtMalloc", ctypes.byref(start), whole, _HUGE_PAGES_FIRST)
        slack = -size % _ALIGNMENT if has_slack else 0
        block = Block(what, (start.value or 0) + PAD, size, new_mark(dtype, PAD), source, slack)
        self._blocks.append(block)
        self.runtime.call("aclrtMemset", start, whole, filler(dtype), whole)
        for margin in (block.address - PAD, block.address + size):
            self._copy(margin, block.mark.ctypes.data, PAD, _TO_DEVICE)
        return block

    def _copy(self, target: int, source: int, size: int, kind: int) -> None:
        if size:
            count = ctypes.c_size_t(size)
            self.runtime.call("aclrtMemcpy", ctypes.c_void_p(target), count, ctypes.c_void_p(source), count, kind)

    def _read(self, address: int, size: int, on_host: bool = False) -> Numbers:
        found = np.empty(size, np.uint8)
        if on_host:
            ctypes.memmove(found.ctypes.data, address, size)
        else:
            self._copy(found.ctypes.data, address, size, _TO_HOST)
        return found

    def _read_margins(self, block: Block) -> None:
        self._report(self._read(block.address - PAD, PAD) != block.mark, f"before the start of {block.what}")
        changed = self._read(block.address + block.size, PAD) != block.mark
        if not _is_rounded_up(changed, block):
            self._report(changed, f"past the end of {block.what}")

    def _read_neighbours(self, block: Block) -> None:
        """Looks for writes beside a view. This is done now, because a later call may write over them."""
        source = block.source
        # In a device's own format, the bytes do not lie where the strides say.
        if source is None or self.context.device.format_of(source):
            return
        for view in block.views:
            is_whole = view.is_contiguous() and view.nbytes == block.size
            # The gaps of a named tensor are marked already.
            if is_whole or any(view is named.tensor for named in self.context.named):
                return
        before = self._read(source.untyped_storage().data_ptr(), block.size, source.is_cpu)
        changed = torch.from_numpy(self._read(block.address, block.size) != before)
        for view in block.views:
            size = view.element_size()
            strides = [stride * size for stride in view.stride()]
            changed.as_strided((*view.shape, size), (*strides, 1), view.storage_offset() * size).fill_(False)
        self._report(changed.numpy(), f"of {block.what} outside the view that it was given")

    def _report(self, changed: Numbers, where: str) -> None:
        if count := np.count_nonzero(changed):
            self.context.damage.append(("bounds", f"the op wrote {count} byte(s) {where}"))


def _is_rounded_up(changed: Numbers, block: Block) -> bool:
    """Says whether a write ran on just to the end of the slack. A write that stops short is a miscounted loop."""
    slack = changed[: block.slack]
    word = max(4, 0 if block.source is None else block.source.element_size())  # One byte may equal its mark by chance.
    return bool(slack[:word].any() and slack[-word:].any() and not changed[block.slack :].any())
