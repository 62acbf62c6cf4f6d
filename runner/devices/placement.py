"""Puts an input on a device in the layout asked for, and later tells what the op did to its memory."""

import math
import mmap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runner.devices.base import CPU, Device
from runner.dtypes import find_dtype
from runner.errors import CaseStopped, Lacking, Untested
from runner.spec.variant import LeftOut
from runner.tensors.array import Array, of_values, reinterpret
from runner.tensors.coerce import as_array
from runner.tensors.host_tensor import HostTensor, same_bytes
from runner.tensors.torch_bridge import from_tensor, to_numpy, torch, torch_dtype
from runner.tensors.torch_functions import address_of, widened

PAD = 512  # This many bytes are a multiple of every allocator's alignment, so that the tensor stays aligned.
_MAP_NORESERVE = 0x4000


def inside(buffer: torch.Tensor, start: int, dtype: torch.dtype, *view: Any) -> torch.Tensor:
    """Makes a tensor whose storage begins `start` bytes into the buffer, so that it has no offset of its own."""
    return torch.empty(0, dtype=dtype, device=buffer.device).set_(buffer.untyped_storage()[start:], *view)


@dataclass
class InputMemory:
    """Holds the bytes in which one call after another is given an input."""

    size: int
    buffer: torch.Tensor | None = None
    tensor: torch.Tensor | None = None  # The last call was given this tensor.

    def holds(self, address: int) -> bool:
        return self.buffer is not None and 0 <= address - self.buffer.data_ptr() < self.size

    def filled(self, source: torch.Tensor, device: Device) -> torch.Tensor:
        if self.buffer is None:
            self.buffer = torch.empty(self.size, dtype=torch.uint8, device=device.name)
        return self.buffer[: source.nbytes].view(source.dtype).view(source.shape).copy_(source).data

    def updated(self, tensor: torch.Tensor) -> torch.Tensor:
        """Returns the last call's very tensor if it looks alike, with a new version, as after an update in place."""
        if self.tensor is not None and self.tensor.is_leaf and _looks(self.tensor) == _looks(tensor):
            torch.autograd.graph.increment_version(self.tensor)
        else:
            self.tensor = tensor
        return self.tensor


def _looks(tensor: torch.Tensor) -> tuple[Any, ...]:
    return tensor.shape, tensor.stride(), tensor.storage_offset(), address_of(tensor)


def _far_apart(host: HostTensor, device: Device) -> torch.Tensor:
    """Makes an empty tensor in the host tensor's layout. Only the pages that hold its elements are ever touched."""
    view, dtype = host.layout, torch_dtype(host.dtype)
    size = view.span * dtype.itemsize
    # As much again is mapped before it, so that a wrapped offset reads zeros and does not crash.
    if device.kind == "cpu":
        try:
            pages = mmap.mmap(-1, 2 * size + PAD, mmap.MAP_SHARED | _MAP_NORESERVE)
        except OSError as error:
            raise LeftOut(f"its rows span {size / 2**30:.1f} GiB, which cannot be mapped: {error}", "memory") from None
        storage = torch.frombuffer(pages, dtype=torch.uint8)
        return inside(storage, -(-size // PAD) * PAD, dtype, view.offset, view.shape, view.strides)
    if not hasattr(device.runtime, "mem_get_info") or device.runtime.mem_get_info()[0] < 3 * size:
        raise LeftOut(f"its rows span {size / 2**30:.1f} GiB, which {device.name} cannot spare", "memory")
    return torch.empty(view.span, dtype=dtype, device=device.name).as_strided(view.shape, view.strides).detach()


class Placed:
    """Holds an input in a device's memory. `value` is what the op is given."""

    def __init__(
        self,
        name: str,
        host: HostTensor,
        device: Device,
        guarded: bool,
        advice: str = "",
        memory: InputMemory | None = None,
    ) -> None:
        self._memory, self.is_far = None if host.format else memory, host.is_far
        self.name, self.host, self._advice = name, host, advice or "list it under `mutates` if that is meant"
        if host.form == "list":
            self.value: Any = self._as_list()
            return
        device = CPU if host.form == "numpy" or host.on_host else device
        view, dtype = host.layout, torch_dtype(host.dtype)
        self.pad = PAD if guarded and device.can_pad and view.span and not host.is_far else 0
        # Only the elements of a tensor with far rows are guarded.
        self.host = replace(host, view=None) if host.is_far else host
        self.image = self.host.storage(self.pad)
        if host.is_far:
            values = torch.from_numpy(self.image).view(dtype).view(view.shape)
            tensor = self.buffer = _far_apart(host, device).copy_(values.to(device.name))
        elif self.pad:
            self.buffer = self._sent(torch.from_numpy(self.image), device)
            tensor = inside(self.buffer, self.pad, dtype, view.offset, view.shape, view.strides)
            tensor = device.cast_format(tensor, host.format) if host.format else tensor
        else:
            tensor = self._bare(device, dtype)
        self.tensor = self.value = self._memory.updated(tensor) if self._memory else tensor
        self.seen = _looks(self.tensor)
        if tensor.dtype != dtype:
            raise Lacking(f"'{name}' became {find_dtype(tensor.dtype)} on {device.name}, which lacks {host.dtype}")
        steps = zip(view.shape, view.strides, tensor.stride(), strict=True)
        if view.span and (tensor.storage_offset() != view.offset or any(n > 1 and a != b for n, a, b in steps)):
            found = f"strides {list(tensor.stride())} and offset {tensor.storage_offset()}"
            raise Untested(
                f"'{name}' lost its layout on {device.name}: it has {found}, not {list(view.strides)} and {view.offset}"
            )
        if host.format:
            device.confirm_format(tensor, host.format)
        if host.form == "numpy":
            if host.dtype.torch is None:
                raise CaseStopped(f"'{name}' is {host.dtype}, which NumPy does not have; remove its `as`")
            self.value = to_numpy(tensor)

    def _as_list(self) -> Any:
        return widened(self.host.values, torch.float64).tolist()

    def _sent(self, tensor: torch.Tensor, device: Device) -> torch.Tensor:
        return self._memory.filled(tensor, device) if self._memory else tensor.to(device.name, copy=True)

    def _bare(self, device: Device, dtype: torch.dtype) -> torch.Tensor:
        """Sends the input with no margins. A transfer compacts a view, so the view is made on the device."""
        view = self.host.layout
        storage = torch.from_numpy(self.image).view(dtype) if view.span else torch.empty(0, dtype=dtype)
        order = sorted(range(len(view.shape)), key=lambda axis: -view.strides[axis])
        dense = view.span == math.prod(view.shape)
        dense = dense and storage.as_strided(view.shape, view.strides).permute(order).is_contiguous()
        self.buffer = self._sent(storage.view([view.shape[axis] for axis in order]) if dense else storage, device)
        if self.host.format:
            self.buffer = device.cast_format(self.buffer, self.host.format)
        if not dense:
            return self.buffer.as_strided(view.shape, view.strides, view.offset).detach()
        back = [order.index(axis) for axis in range(len(order))]
        return (self.buffer if back == sorted(back) else self.buffer.permute(back)).detach()

    @property
    def padded(self) -> bool:
        """Says whether a write just outside the input would be seen, or cannot happen."""
        return self.host.form == "list" or bool(self.pad) or not self.host.values.size

    def contents(self) -> Array:
        """Returns what the input holds now."""
        if self.host.form == "list":
            return of_values(np.array(self.value), self.host.dtype)
        array = as_array(self.value)
        return reinterpret(array, self.host.dtype) or array

    def damage(self, may_change: bool) -> Iterator[tuple[str, str]]:
        """Yields each broken guard, with the evidence."""
        advice = self._advice
        if self.host.form == "list":
            if not may_change and repr(self.value) != repr(self._as_list()):
                yield "inputs", f"the op changed the list '{self.name}'; {advice}"
            return
        if not may_change and _looks(self.tensor) != self.seen:
            yield "inputs", f"the op changed the shape, strides or storage of its input '{self.name}'; {advice}"
        now = np.ascontiguousarray(from_tensor(self.buffer.detach().contiguous()).codes).reshape(-1).view(np.uint8)
        if now.size != self.image.size or same_bytes(now, self.image):
            return
        size, view = self.host.dtype.itemsize, self.host.layout
        changed = (now != self.image).reshape(-1, size).any(1)
        first = self.pad // size
        elements = view.over(changed[first:])
        if not may_change and self.host.dtype.inexact and size > 1:  # A transfer may give a NaN other bits.
            images = (torch.from_numpy(image).view(self.tensor.dtype) for image in (now, self.image))
            stayed_nan = np.all([np.isnan(from_tensor(image).values()) for image in images], 0)
            elements &= ~view.over(stayed_nan[first:])
        if elements.any() and not may_change:
            index = [int(i) for i in np.unravel_index(elements.argmax(), view.shape)]
            count = np.count_nonzero(elements)
            yield "inputs", f"the op changed {count} element(s) of its input '{self.name}', first at {index}; {advice}"
        elements[...] = False
        if changed.any():
            place = int(changed.argmax()) - first
            where = "between the strides of" if view.offset <= place < view.span else "past the end of"
            where = "before the start of" if place < view.offset else where
            count = np.count_nonzero(changed)
            yield "bounds", f"the op wrote {count} element(s) {where} '{self.name}', first at storage offset {place}"
