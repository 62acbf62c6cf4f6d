"""What is known about each tensor of a traced golden. It is kept by storage, so that views need no rule."""

import weakref
from dataclasses import dataclass
from typing import Any

from runner.noise.arithmetic import Tensor, Variance, finite, widest
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import base_of


@dataclass(slots=True)
class Facts:
    """About one storage."""

    variance: Variance = None  # flat, with one entry for each real number in the storage
    terms: Variance = None  # if it is a sum of two values: the sum of their squares, flat in the same way
    chain: float = 0  # the additions on the longest path behind it, if it is linear in the last of them
    steps: int = 0  # the calls of arithmetic on the longest path behind it
    exact: bool = False  # it holds only values of inputs that no allowed rounding changes
    from_data: bool = True  # false if it is made of constants and positions alone
    origin: tuple[str, tuple[Any, ...]] | None = None  # the call that made it, for the rules that look one call back
    earlier: tuple[str, tuple[Any, ...]] | None = None  # the one that made an operand of that call
    additions: float = 0  # that made each element, if it is a sum
    untraced: str = ""  # why its noise is unknown
    no_rule: frozenset[str] = frozenset()  # the calls behind it whose noise had to be sampled
    cause: tuple[float, str] = (0.0, "")  # the largest growth of relative noise behind it, and where that was


class Shadow:
    """The facts of each storage, for as long as it lives."""

    def __init__(self) -> None:
        self._facts: weakref.WeakKeyDictionary[Any, Facts] = weakref.WeakKeyDictionary()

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
        """In the tensor's shape. That of a complex number is the sum of its parts'."""
        flat = self.facts(t).variance
        if flat is None:
            return None
        return _view(flat, t).sum(-1) if t.is_complex() else _view(flat, t)

    def terms(self, t: Any) -> Variance:
        flat = self.facts(t).terms if isinstance(t, Tensor) and t.is_floating_point() else None
        return None if flat is None else _view(flat, t)

    def set_terms(self, t: Tensor, terms: Variance) -> None:
        """They are kept only for a tensor that fills its storage."""
        fills = t.is_floating_point() and t.numel() * t.element_size() == t.untyped_storage().nbytes()
        facts = self.facts(t)
        facts.terms = None
        if terms is not None and fills and terms.shape == t.shape and t.is_contiguous():
            facts.terms = finite(terms).reshape(-1)
        elif terms is not None and fills:
            facts.terms = terms.new_empty(t.numel())
            _view(facts.terms, t).copy_(finite(terms))

    def set_variance(self, t: Tensor, variance: Variance) -> None:
        """Where a value or its variance is not finite, the variance is 0: NaN and Inf must match the golden's."""
        facts = self.facts(t)
        if variance is None and facts.variance is None:
            return
        size = t.untyped_storage().nbytes() // t.element_size() * (2 if t.is_complex() else 1)
        clean = t.new_zeros((), dtype=torch.get_default_dtype()) if variance is None else finite(widest(variance))
        if t.numel() == size and clean.shape == t.shape and t.is_contiguous() and not t.is_complex():
            facts.variance = (clean if base_of(clean) is None else clean.clone()).reshape(-1)  # never that of another
            return
        if facts.variance is None:
            facts.variance = t.new_zeros(size, dtype=torch.get_default_dtype())
        target = _view(facts.variance, t)
        once = tuple(slice(None if step else 1) for step in target.stride())  # an expanded axis repeats one element
        target[once] = (clean.unsqueeze(-1) / 2 if t.is_complex() else clean).expand_as(target)[once]


def _view(flat: Tensor, t: Tensor) -> Tensor:
    if t.is_complex():
        return flat.as_strided((*t.shape, 2), (*(2 * step for step in t.stride()), 1), 2 * t.storage_offset())
    return flat.as_strided(t.shape, t.stride(), t.storage_offset())
