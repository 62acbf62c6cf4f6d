"""Chooses a few of an operator's samples, which differ as much as they can."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeVar

from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import tree_flatten

T = TypeVar("T")


def _traits(value: Any, place: tuple[Any, ...]) -> Iterator[Any]:
    """Yields the traits of a value that may send a call down another path of its kernel."""
    if isinstance(value, torch.Tensor):
        yield place, "rank", value.dim()
        yield place, "kind", value.dtype, not value.numel(), value.layout != torch.strided or value.is_contiguous()
    elif isinstance(value, list | tuple):
        yield place, "length", len(value)
        for item in value:
            yield from _traits(item, (*place, "item"))
    elif type(value) in (int, float):
        yield place, type(value), value if value in (-1, 0, 1, 2) else "above" if value > 0 else "below"
    else:
        yield place, repr(value)


def _traits_of(sample: Any) -> set[Hashable]:
    arguments = {**dict(enumerate((sample.input, *sample.args))), **sample.kwargs}
    return {"a call", *(trait for place, value in arguments.items() for trait in _traits(value, (place,)))}


def _size(sample: Any) -> int:
    return sum(leaf.numel() for leaf in tree_flatten(sample.input)[0] if isinstance(leaf, torch.Tensor))


def chosen(samples: Sequence[Any], most: int, convert: Callable[[int, Any], T | None]) -> list[T]:
    """Chooses the largest sample, then each time the one with most new traits. `convert` refuses one with None.

    Empty tensors come last, since they check no arithmetic.
    """
    waiting = {index: (_traits_of(sample), _size(sample)) for index, sample in enumerate(samples)}
    seen: set[Hashable] = set()
    kept: list[T] = []

    def worth(index: int) -> tuple[int, ...]:
        traits, size = waiting[index]
        new = len(traits - seen)
        return (bool(new), bool(size), new, size) if kept else (size, new)

    while waiting and len(kept) < most:
        index = max(waiting, key=worth)
        traits, _ = waiting.pop(index)
        if (converted := convert(index, samples[index])) is not None:
            kept.append(converted)
            seen |= traits
    return kept


def with_distinct_values(tensor: torch.Tensor) -> torch.Tensor:
    """Returns values in the same order, of which no two are equal in any dtype that has enough. NaN and Inf stay."""
    # The grid runs from 2**-10 to 8.
    grid = torch.arange(0x3A80, 0x4100, dtype=torch.int16).view(torch.bfloat16).float()
    grid, count = torch.cat([-grid.flip(0), grid]), tensor.numel()
    ranks = tensor.detach().flatten().argsort(stable=True).argsort().view(tensor.shape)
    if not tensor.is_floating_point():
        values = ranks - count // 2
    else:
        grid = grid if count <= len(grid) else torch.linspace(-8, 8, count)
        values = grid[ranks * (len(grid) // max(count, 1))].where(tensor.isfinite(), tensor.detach())
    return torch.empty_like(tensor).copy_(values).requires_grad_(tensor.requires_grad)
