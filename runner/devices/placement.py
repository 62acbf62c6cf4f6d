"""Puts an input on a device in the layout asked for, and later tells what the op did to its memory."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from runner.devices.base import CPU, Device
from runner.dtypes import find_dtype
from runner.errors import CaseStopped, Lacking, Untested
from runner.tensors.array import Array, of_values, reinterpret
from runner.tensors.coerce import as_array
from runner.tensors.host_tensor import HostTensor, same_bytes
from runner.tensors.torch_bridge import from_tensor, to_numpy, torch, torch_dtype
from runner.tensors.torch_functions import address_of, widened

PAD = 512  # bytes; a multiple of every allocator's alignment, so that the tensor stays aligned


def inside(buffer: torch.Tensor, start: int, dtype: torch.dtype, *view: Any) -> torch.Tensor:
    """A tensor whose storage begins `start` bytes into the buffer, so that it has no offset of its own."""
    return torch.empty(0, dtype=dtype, device=buffer.device).set_(buffer.untyped_storage()[start:], *view)


class Placed:
    """An input in a device's memory. `value` is what the op is given."""

    def __init__(self, name: str, host: HostTensor, device: Device, guarded: bool, advice: str = "") -> None:
        self.name, self.host, self._advice = name, host, advice or "list it under `mutates` if that is meant"
        if host.form == "list":
            self.value: Any = self._as_list()
            return
        device = CPU if host.form == "numpy" or host.on_host else device
        view, dtype = host.layout, torch_dtype(host.dtype)
        self.pad = PAD if guarded and device.can_pad and view.span else 0
        self.image = host.storage(self.pad)
        if self.pad:
            self.buffer = torch.from_numpy(self.image).to(device.name, copy=True)
            tensor = inside(self.buffer, self.pad, dtype, view.offset, view.shape, view.strides)
            tensor = device.cast_format(tensor, host.format) if host.format else tensor
        else:
            tensor = self._bare(device, dtype)
        self.tensor = self.value = tensor
        self.seen = self._looks()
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

    def _bare(self, device: Device, dtype: torch.dtype) -> torch.Tensor:
        """A transfer compacts a view, so the whole storage is sent and the view is made on the device."""
        view = self.host.layout
        storage = torch.from_numpy(self.image).view(dtype) if view.span else torch.empty(0, dtype=dtype)
        order = sorted(range(len(view.shape)), key=lambda axis: -view.strides[axis])
        dense = view.span == math.prod(view.shape)
        dense = dense and storage.as_strided(view.shape, view.strides).permute(order).is_contiguous()
        self.buffer = (storage.view([view.shape[axis] for axis in order]) if dense else storage).to(
            device.name, copy=True
        )
        if self.host.format:
            self.buffer = device.cast_format(self.buffer, self.host.format)
        if not dense:
            return self.buffer.as_strided(view.shape, view.strides, view.offset).detach()
        back = [order.index(axis) for axis in range(len(order))]
        return (self.buffer if back == sorted(back) else self.buffer.permute(back)).detach()

    def _looks(self) -> tuple[Any, ...]:
        return self.tensor.shape, self.tensor.stride(), self.tensor.storage_offset(), address_of(self.tensor)

    @property
    def padded(self) -> bool:
        """Whether a write just outside it would be seen, or cannot happen."""
        return self.host.form == "list" or bool(self.pad) or not self.host.values.size

    def contents(self) -> Array:
        """What it holds now."""
        if self.host.form == "list":
            return of_values(np.array(self.value), self.host.dtype)
        array = as_array(self.value)
        return reinterpret(array, self.host.dtype) or array

    def damage(self, may_change: bool) -> Iterator[tuple[str, str]]:
        """Each broken guard, with the evidence."""
        advice = self._advice
        if self.host.form == "list":
            if not may_change and repr(self.value) != repr(self._as_list()):
                yield "inputs", f"the op changed the list '{self.name}'; {advice}"
            return
        if not may_change and self._looks() != self.seen:
            yield "inputs", f"the op changed the shape, strides or storage of its input '{self.name}'; {advice}"
        now = np.ascontiguousarray(from_tensor(self.buffer).codes).reshape(-1).view(np.uint8)
        if now.size != self.image.size or same_bytes(now, self.image):
            return
        size, view = self.host.dtype.itemsize, self.host.layout
        changed = (now != self.image).reshape(-1, size).any(1)
        first = self.pad // size
        elements = view.over(changed[first:])
        if not may_change and self.host.dtype.inexact and size > 1:  # a transfer may give a NaN other bits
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
