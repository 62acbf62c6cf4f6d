"""Keeps what is known about each tensor of a traced golden, above all the variance of each element's error.

The facts are kept by storage, and a variance lies in memory as its values do. So a view of a tensor has the same view
of the variance, and needs no rule.
"""

import weakref
from dataclasses import dataclass
from typing import Any

from runner.noise.arithmetic import Tensor, Variance, finite, widest
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import base_of


@dataclass(slots=True)
class Facts:
    """Holds what is known about one storage."""

    variance: Variance = None  # It is flat, with one entry for each real number in the storage.
    terms: Variance = None  # For a sum of two values, this is the sum of their squares, flat in the same way.
    chain: float = 0  # This counts the additions on the longest path behind it, if it is linear in the last of them.
    steps: int = 0  # This counts the calls of arithmetic on the longest path behind it.
    exact: bool = False  # It holds only values of inputs that no allowed rounding changes.
    from_data: bool = True  # It is false for a storage that is made of constants and positions alone.
    origin: tuple[str, tuple[Any, ...]] | None = None  # This call made it. Some rules look one call back.
    earlier: tuple[str, tuple[Any, ...]] | None = None  # This call made an operand of that call.
    additions: float = 0  # This many additions made each element, if it is a sum.
    untraced: str = ""  # This says why its noise is unknown.
    no_rule: frozenset[str] = frozenset()  # The noise of these calls behind it had to be sampled.
    cause: tuple[float, str] = (0.0, "")  # This is the largest growth of relative noise behind it, and where that was.


class Shadow:
    """Keeps the facts of each storage, for as long as it lives."""

    def __init__(self) -> None:
        self._facts: weakref.WeakKeyDictionary[torch.UntypedStorage, Facts] = weakref.WeakKeyDictionary()

    def clear(self) -> None:
        self._facts.clear()

    def knows(self, t: Tensor) -> bool:
        return t.untyped_storage() in self._facts

    def facts(self, t: Tensor) -> Facts:
        storage = t.untyped_storage()
        facts = self._facts.get(storage)
        if facts is None:
            facts = self._facts[storage] = Facts()
        return facts

    def variance(self, t: Tensor) -> Variance:
        """Returns the variance in the tensor's shape. That of a complex number is the sum of its parts' variances."""
        flat = self.facts(t).variance
        if flat is None:
            return None
        return _view(flat, t).sum(-1) if t.is_complex() else _view(flat, t)

    def terms(self, t: Any) -> Variance:
        flat = self.facts(t).terms if isinstance(t, Tensor) and t.is_floating_point() else None
        return None if flat is None else _view(flat, t)

    def set_terms(self, t: Tensor, terms: Variance) -> None:
        """Notes the squares of a sum's terms. They are kept only for a tensor that fills its storage."""
        fills = t.is_floating_point() and t.numel() * t.element_size() == t.untyped_storage().nbytes()
        facts = self.facts(t)
        facts.terms = None
        if terms is not None and fills and terms.shape == t.shape and t.is_contiguous():
            facts.terms = finite(terms).reshape(-1)
        elif terms is not None and fills:
            facts.terms = terms.new_empty(t.numel())
            _view(facts.terms, t).copy_(finite(terms))

    def set_variance(self, t: Tensor, variance: Variance) -> None:
        """Notes a variance. It is 0 where it or the value is not finite, since NaN and Inf must match the golden's."""
        facts = self.facts(t)
        if variance is None and facts.variance is None:
            return
        size = t.untyped_storage().nbytes() // t.element_size() * (2 if t.is_complex() else 1)
        clean = t.new_zeros((), dtype=torch.get_default_dtype()) if variance is None else finite(widest(variance))
        if t.numel() == size and clean.shape == t.shape and t.is_contiguous() and not t.is_complex():
            # A view is copied, so that no two storages share a variance.
            facts.variance = (clean if base_of(clean) is None else clean.clone()).reshape(-1)
            return
        if facts.variance is None:
            facts.variance = t.new_zeros(size, dtype=torch.get_default_dtype())
        target = _view(facts.variance, t)
        once = tuple(slice(None if step else 1) for step in target.stride())  # An expanded axis repeats one element.
        target[once] = (clean.unsqueeze(-1) / 2 if t.is_complex() else clean).expand_as(target)[once]


def _view(flat: Tensor, t: Tensor) -> Tensor:
    if t.is_complex():
        return flat.as_strided((*t.shape, 2), (*(2 * step for step in t.stride()), 1), 2 * t.storage_offset())
    return flat.as_strided(t.shape, t.stride(), t.storage_offset())
