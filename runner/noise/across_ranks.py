"""Finds the sums across ranks in a golden, however it spells them. Such a sum may run in the dtype that travels.

Each element has a bit for each rank whose inputs it rests on. A sum or a product whose terms fall into groups with no
bit in common is spelt out as each group's own sum, and additions of those. So only `add` needs to know of ranks.
"""

import functools
import operator
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from runner.noise.arithmetic import Tensor
from runner.noise.call import is_inexact
from runner.noise.decompositions import aten
from runner.tensors.torch_bridge import tensors_in, torch
from runner.tensors.torch_private import Overload

Bits = Any  # This is an array of uint64 that broadcasts to a tensor's shape.

_MOVES = frozenset({"cat", "stack", "clone", "repeat", "flip", "roll", "index", "index_select", "gather"})
_PRODUCTS = frozenset({"mm", "bmm", "mv", "dot"})
_NONE = np.zeros((), np.uint64)


class Owners:
    """Tracks the ranks behind each element of a golden's tensors. They are kept by storage, so views need no rule."""

    def __init__(self) -> None:
        self._bits: weakref.WeakKeyDictionary[torch.UntypedStorage, Bits] = weakref.WeakKeyDictionary()

    def add_input(self, t: Tensor, rank: int) -> None:
        self._bits[t.untyped_storage()] = np.array(1 << rank, np.uint64)

    def of(self, t: Tensor) -> Bits:
        flat = self._bits.get(t.untyped_storage(), _NONE)
        if flat.ndim and flat.size == _length(t):
            return _view(flat, t)
        return np.broadcast_to(_any(flat), t.shape)

    def has_several(self, t: Tensor) -> bool:
        return int(self._all_of(t)).bit_count() > 1

    def write(self, target: Tensor, bits: Bits) -> None:
        storage = target.untyped_storage()
        flat = self._bits.get(storage, _NONE)
        if not flat.ndim or flat.size != _length(target):
            flat = self._bits[storage] = np.full(_length(target), _any(flat))
        _view(flat, target)[...] = bits

    def note(self, name: str, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        """Gives the results of a call their bits. Where the call's form is not known, every element gets them all."""
        operands = tensors_in((args, tuple(kwargs.values())))
        whole = functools.reduce(operator.or_, map(self._all_of, operands), _NONE)
        bits = self._by_element(name, func, args, kwargs, operands) if int(whole).bit_count() > 1 else None
        for t in tensors_in(result):
            if bits is None:
                self._bits[t.untyped_storage()] = np.asarray(whole)
            else:
                self.write(t, bits.reshape(t.shape) if bits.size == t.numel() else bits)

    def adds_across(self, name: str, args: tuple[Any, ...]) -> bool:
        """Returns whether a call adds the values of some ranks to those of others."""
        if name != "add" or not all(map(is_inexact, args[:2])):
            return False
        first, second = map(self.of, args[:2])
        return bool(((first != 0) & (second != 0) & (first & second == 0)).any())

    def spelt_out(
        self, name: str, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Callable[[], Tensor] | None:
        """Returns a function that spells out a sum or a product whose terms belong to several ranks, or else None."""
        if name == "sum" and is_inexact(x := args[0]) and x.dim() and self.has_several(x):
            axes, keeps = _summed_axes(args, kwargs), len(args) > 2 and args[2]
            others = [axis for axis in range(x.dim()) if axis not in axes]
            groups = _groups(_any(self.of(x), others).reshape(-1), x)
            shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keeps or axis in others]

            def summed() -> Tensor:
                terms = aten.clone(aten.permute(x, [*others, *axes]), memory_format=torch.contiguous_format)
                terms = aten.view(terms, [*shape, -1])
                parts = (aten.index_select(terms, -1, group) for group in groups)
                return _added(aten.sum(part, [-1]) if part.shape[-1] > 1 else aten.view(part, shape) for part in parts)

            return summed if groups else None
        if name in _PRODUCTS and is_inexact(args[0]):
            (a, b), inner = args[:2], max(args[1].dim() - 2, 0)
            along = _any(self.of(a), range(a.dim() - 1)) | _any(self.of(b), set(range(b.dim())) - {inner})
            if groups := _groups(along, a):
                return lambda: _added(func(aten.index_select(a, -1, g), aten.index_select(b, inner, g)) for g in groups)
        return None

    def _all_of(self, t: Tensor) -> Bits:
        flat = self._bits.get(t.untyped_storage(), _NONE)
        return _any(self.of(t)) if flat.ndim else flat

    def _by_element(
        self, name: str, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any], operands: list[Tensor]
    ) -> Bits | None:
        def as_tensor(t: Tensor) -> Tensor:
            return torch.from_numpy(np.array(self.of(t)).view(np.int64)).to(t.device)

        if name in _MOVES:
            data = as_tensor(args[0]) if isinstance(args[0], Tensor) else list(map(as_tensor, args[0]))
            return func(data, *args[1:], **kwargs).numpy(force=True).view(np.uint64)
        if name == "_to_copy" or torch.Tag.pointwise in func.tags:
            return np.asarray(functools.reduce(operator.or_, map(self.of, operands)))
        if name == "sum":
            return _any(self.of(args[0]), _summed_axes(args, kwargs))
        if name in ("mm", "bmm"):
            return _any(self.of(args[0]), [-1])[..., None] | _any(self.of(args[1]), [-2])[..., None, :]
        return None


def _length(t: Tensor) -> int:
    return t.untyped_storage().nbytes() // t.element_size()


def _view(flat: Bits, t: Tensor) -> Bits:
    strides = [step * flat.itemsize for step in t.stride()]
    return np.lib.stride_tricks.as_strided(flat[int(t.storage_offset()) :], t.shape, strides)


def _any(bits: Bits, axes: Iterable[int] | None = None) -> Bits:
    return np.asarray(np.bitwise_or.reduce(bits, None if axes is None else tuple(axes)))


def _summed_axes(args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[int]:
    count = args[0].dim()
    given = args[1] if len(args) > 1 else kwargs.get("dim")
    return sorted(axis % count for axis in given) if given and count else list(range(count))


def _groups(bits: Bits, like: Tensor) -> list[Tensor]:
    """Returns the places of each group of terms, but only if there are several groups with no rank in common."""
    kinds = np.unique(bits)
    if np.count_nonzero(kinds) < 2 or sum(map(int, kinds)) != int(_any(kinds)) or not like.numel():
        return []
    return [torch.from_numpy(np.flatnonzero(bits == kind)).to(like.device) for kind in kinds]


def _added(parts: Iterable[Tensor]) -> Tensor:
    total: Tensor = functools.reduce(aten.add, parts)
    return total
