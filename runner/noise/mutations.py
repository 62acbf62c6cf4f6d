"""Lists mistakes that are made whole or not at all: a step reads an operand wrongly, or calls another function.

These only serve to name the step behind a failure. There are hundreds, so `ranking` chooses those that are worth
running through the rest of the golden.
"""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from runner.dtypes import BF16, FP16
from runner.noise.adjoint import Linearised, Site
from runner.noise.arithmetic import Tensor, nearest
from runner.noise.record import Change, Slot, Step
from runner.tensors.torch_bridge import tensors_in, torch

_BLOCKS = (2, 4, 8, 16, 32, 64, 128)  # Kernels divide their work into blocks of these sizes.
_LARGEST_OPERAND = 1 << 20
_NEIGHBOURS = 8  # A step may take this many of the nearest values of the same size for its operand.
_REDUCING = frozenset({"sum", "amax", "amin"})
# These calls refuse an index that is out of range, or take none.
_CHECKING = """index index_select gather take embedding index_put index_add scatter scatter_add where masked_fill cat
stack repeat _to_copy copy_ sum cumsum any all mm bmm"""

_F = torch.nn.functional
_OF_ONE: dict[str, Callable[[Tensor], Tensor]] = {
    **{name: getattr(torch, name) for name in ("exp", "exp2", "log", "log2", "sqrt", "rsqrt", "reciprocal", "square")},
    **{name: getattr(torch, name) for name in ("abs", "sigmoid", "tanh", "sin", "cos", "floor", "round", "trunc")},
    **{name: getattr(_F, name) for name in ("relu", "gelu", "silu", "elu", "softplus", "hardsigmoid", "hardswish")},
    "gelu's tanh form": functools.partial(_F.gelu, approximate="tanh"),
}
_OF_TWO = {name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "maximum", "minimum")}


class Mutation(NamedTuple):
    """Describes another way to make a step. Its `text` follows the step's name in a sentence, or has `{}` for it."""

    text: str
    change: Change
    is_at_the_end: bool = False  # It touches only the last terms or the last slice along an axis.
    # Calls in one named step that have the same key may all be wrong together, as those that read one tensor may.
    key: Hashable = None
    may_reshape: bool = False  # The step may give another shape, which later steps broadcast.


def trusted_slots(linear: Linearised) -> set[int]:
    """Returns the slots of whole numbers that must not be changed, with those that they are made from.

    A call such as the gradient of max pooling does not check its indices, so a wrong one would corrupt memory.
    """
    found, checking = set[int](), _CHECKING.split()
    for step in reversed(linear.record.steps):
        is_pointwise = torch.Tag.pointwise in getattr(step.function, "tags", ())
        checks = is_pointwise or step.kind == "view" or step.name in checking
        if not (checks and found.isdisjoint(step.results)):
            found.update(slot for slot in step.operands if not linear.values[slot].is_floating_point())
    return found


def mutations_at(linear: Linearised, site: Site) -> Iterator[Mutation]:
    """Yields the other ways to make a site's step. Some make no sense for its operands, and raise when they are run."""
    step, args = site.step, linear.arguments[site.indices[0]]
    if any(type(value) is Slot for value in step.kwargs.values()):
        return
    if step.kind == "terms":
        yield from _lost_tails(step, args[0])
        return
    yield from _other_functions(step, args)
    yield from _other_axes(step, args) if step.name in _REDUCING else _other_options(step, args)
    for dtype in (BF16, FP16) if step.kind in ("rounds", "adds") else ():
        yield Mutation(f"is kept in {dtype}", functools.partial(_giving, functools.partial(nearest, dtype=dtype)))
    for place, which in _operands_of(args):
        operand, slot = _at(args, place), _at(step.args, place)
        readings = [*_other_readings(operand), *_other_values(linear, site, place)]
        if step.name in _OF_TWO and operand.shape != (shape := site.turns[0].shape):
            readings.append(("spreads {} along the wrong dimension", functools.partial(_spread_across, shape)))
        for number, (text, reading) in enumerate(readings):
            yield Mutation(text.format(which), functools.partial(_reading, place, reading), key=(slot, number, text))
        for axis in _axes(operand) if operand.is_floating_point() else ():
            text = f"leaves out the last element of {which} along a dimension of size {operand.shape[axis]}"
            change = functools.partial(_reading, place, functools.partial(_without_tail, axis, 1))
            yield Mutation(text, change, is_at_the_end=True)


def _operands_of(args: Sequence[Any]) -> Iterator[tuple[tuple[int, ...], str]]:
    """Yields the place of each tensor among a step's arguments, with the words for it. Huge ones are left out."""
    places = list(_places_of_tensors(args))
    for number, place in enumerate(places):
        if _at(args, place).numel() <= _LARGEST_OPERAND:
            which = "" if len(places) == 1 else ("first ", "second ", "last ")[min(number, 2)]
            yield place, f"its {which}operand"


def _lost_tails(step: Step, terms: Tensor) -> Iterator[Mutation]:
    """Yields the mutations in which a sum stops at the end of its last whole block."""
    for axis in step.axes:
        length = terms.shape[axis]
        for count in sorted({length % block or block for block in _BLOCKS if block < length}):
            text = f"the last {count} terms of {{}} are missing" if count > 1 else "the last term of {} is missing"
            change = functools.partial(_reading, (0,), functools.partial(_without_tail, axis, count))
            yield Mutation(text, change, is_at_the_end=True)


def _other_functions(step: Step, args: Sequence[Any]) -> Iterator[Mutation]:
    name = step.name.strip("_")
    for place in (place for place, value in enumerate(args[:2]) if torch.is_tensor(value)):
        yield Mutation(f"leaves out its {name}", functools.partial(_passing_on, place))
    if len(step.operands) == 1 and step.name not in _OF_TWO and step.kind not in ("adds", "view"):
        for other, function in _OF_ONE.items():
            yield Mutation(f"uses {other} in place of {name}", functools.partial(_calling, function, 1))
    if step.name in _OF_TWO:
        for other, function in _OF_TWO.items():
            yield Mutation(f"uses {other} in place of {name}", functools.partial(_calling, function, 2))
    if len(step.operands) == 2 and step.name not in ("add", "mul"):
        yield Mutation("has its two operands swapped", lambda step, args: step.function(*args[::-1], **step.kwargs))


def _other_options(step: Step, args: Sequence[Any]) -> Iterator[Mutation]:
    """Yields the mutations that turn a flag, put a whole number or an axis off by one, or leave out a bound."""
    for place, value in enumerate(args):
        others: list[Any] = []
        if type(value) is bool:
            others = [not value]
        elif type(value) is int:
            others = [value - 1, value + 1, None]
        elif type(value) is list and value and all(type(item) is int for item in value):
            others = [[item + shift for item in value] for shift in (-1, 1)]
        elif type(value) is float:
            others = [None, 0.0, -value, 1 - value]
        for other in others:
            text = f"calls {step.name.strip('_')} with {other} in place of {value}"
            text = f"calls {step.name.strip('_')} without its argument {value}" if other is None else text
            change = functools.partial(_reading, (place,), functools.partial(_instead, other))
            yield Mutation(text, change, key=str((value, other)))


def _other_axes(step: Step, args: Sequence[Any]) -> Iterator[Mutation]:
    """Yields the mutations in which a reduction runs over another axis, or over one more or one fewer."""
    axes = range(args[0].dim())
    own = frozenset(axis % len(axes) for axis in args[1]) if len(args) > 1 and args[1] and axes else frozenset(axes)
    for other in {frozenset(axes), *(frozenset([axis]) for axis in axes), *(own ^ {axis} for axis in axes)}:
        for is_mean in (False, True) if other and other != own else ():
            text = f"reduces over the axes {sorted(other)} in place of {sorted(own)}"
            change = functools.partial(_reducing, sorted(other), is_mean)
            yield Mutation(text, change, key=(own, other, is_mean), may_reshape=True)


def _other_readings(operand: Tensor) -> Iterator[tuple[str, Callable[[Tensor], Tensor]]]:
    yield "reads {} as zero", torch.zeros_like
    if operand.dtype is not torch.bool:
        yield "adds 1 to {}", lambda t: t + 1
        yield "subtracts 1 from {}", lambda t: t - 1
        yield "reads {} with the wrong sign", torch.neg
        yield "doubles {}", lambda t: t * 2
        yield "halves {}", lambda t: t / 2 if t.is_floating_point() else t // 2
    if operand.dim() > 1:
        yield "reads {} transposed", lambda t: t.mT.reshape(t.shape)
        yield "reads {} transposed", lambda t: t.reshape(t.mT.shape).mT
        yield "reads {} backwards along its last two dimensions", lambda t: t.flip(-2, -1)
    for axis in _axes(operand):
        along = f"along a dimension of size {operand.shape[axis]}"
        yield f"reads {{}} one place too early {along}", functools.partial(torch.roll, shifts=1, dims=axis)
        yield f"reads {{}} one place too late {along}", functools.partial(torch.roll, shifts=-1, dims=axis)
        yield f"reads {{}} backwards {along}", functools.partial(torch.flip, dims=[axis])
        yield f"reads only the first element of {{}} {along}", functools.partial(_first, axis)
        if operand.is_floating_point():
            yield f"reads the mean of {{}} {along}", functools.partial(_mean, axis)


def _other_values(
    linear: Linearised, site: Site, place: tuple[int, ...]
) -> Iterator[tuple[str, Callable[[Tensor], Tensor]]]:
    """Yields the values of the operand's size that were at hand, the nearest first."""
    slot, first = _at(site.step.args, place).number, site.indices[0]
    operand, steps = linear.values[slot], linear.record.steps[:first]
    slots = [*linear.record.given, *(step.results[0] for step in steps if step.results and step.kind != "terms")]
    slots = list({(linear.values[other].data_ptr(), linear.values[other].numel()): other for other in slots}.values())
    alike = [other for other in slots if linear.values[other].numel() == operand.numel() and other != slot]
    for other in sorted(alike, key=lambda other: abs(other - slot))[:_NEIGHBOURS] if len(site.indices) == 1 else ():
        if (value := linear.values[other]).dtype is operand.dtype:
            yield (
                "reads another tensor of the same size in place of {}",
                functools.partial(_instead, value.reshape(operand.shape)),
            )


def stale_slices(linear: Linearised, site: Site, pull: Callable[[Change], Tensor | None]) -> Iterator[Mutation]:
    """Yields the mutations in which one slice of an operand repeats the slice before it.

    That slice is the last, or the one that the error points to. `pull` says how far a change moves each of the site's
    values towards the error.
    """
    args = linear.arguments[site.indices[0]]
    for place, which in _operands_of(args):
        for axis in _axes(_at(args, place)):
            length = _at(args, place).shape[axis]
            pulled = pull(functools.partial(_reading, place, functools.partial(torch.roll, shifts=1, dims=axis)))
            indices = {length - 1}
            if pulled is not None:
                along = (own for own in range(1, pulled.dim()) if pulled.shape[own] == length)
                indices.update(int(pulled.movedim(own, 0).reshape(length, -1).sum(1).argmax()) for own in along)
            for index in sorted(indices):
                text = f"reads element {(index - 1) % length} of {which} in place of element {index}"
                change = functools.partial(_reading, place, functools.partial(_stale, axis, index))
                yield Mutation(f"{text}, along a dimension of size {length}", change, index == length - 1)


def _axes(t: Tensor) -> list[int]:
    return [axis for axis in range(t.dim()) if t.shape[axis] > 1 and t.stride(axis)]


def _places_of_tensors(args: Sequence[Any]) -> Iterator[tuple[int, ...]]:
    for place, value in enumerate(args):
        if torch.is_tensor(value):
            yield (place,)
        elif type(value) is list:
            yield from ((place, inner) for inner, item in enumerate(value[:4]) if torch.is_tensor(item))


def _at(args: Any, place: tuple[int, ...]) -> Any:
    return functools.reduce(lambda items, index: items[index], place, args)


def _with(args: Any, place: tuple[int, ...], reading: Callable[[Any], Any]) -> Any:
    if not place:
        return reading(args)
    return [_with(item, place[1:], reading) if index == place[0] else item for index, item in enumerate(args)]


def _reading(place: tuple[int, ...], reading: Callable[[Any], Any], step: Step, args: list[Any]) -> Any:
    return step.function(*_with(args, place, reading), **step.kwargs)


def _calling(function: Callable[..., Tensor], count: int, step: Step, args: list[Any]) -> Tensor:
    return function(*map(torch.as_tensor, args[:count]))


def _passing_on(place: int, step: Step, args: list[Any]) -> Tensor:
    shape = tensors_in(step.function(*args, **step.kwargs))[0].shape
    passed: Tensor = args[place].reshape(shape) if args[place].numel() == shape.numel() else args[place].expand(shape)
    return passed.clone(memory_format=torch.contiguous_format)


def _giving(function: Callable[[Tensor], Tensor], step: Step, args: list[Any]) -> Any:
    first, *rest = tensors_in(step.function(*args, **step.kwargs))
    return (function(first), *rest) if rest else function(first)


def _reducing(axes: list[int], is_mean: bool, step: Step, args: list[Any]) -> Tensor:
    """Reduces over these axes, and keeps them. With `is_mean`, it makes up for a later division by the old count."""
    reduced: Tensor = getattr(torch, step.name)(args[0], axes, True)
    return reduced * (reduced.numel() / step.function(*args, **step.kwargs).numel()) if is_mean else reduced


def _spread_across(shape: torch.Size, t: Tensor) -> Tensor:
    return t.reshape((1,) * (len(shape) - t.dim()) + t.shape).mT.expand(shape)


def _without_tail(axis: int, count: int, t: Tensor) -> Tensor:
    kept = t.clone()
    kept.narrow(axis, -count, count).zero_()
    return kept


def _instead(other: Any, value: Any) -> Any:
    return other


def _first(axis: int, t: Tensor) -> Tensor:
    return t.narrow(axis, 0, 1).expand(t.shape).contiguous()


def _mean(axis: int, t: Tensor) -> Tensor:
    return t.mean(axis, True).expand(t.shape).contiguous()


def _stale(axis: int, index: int, t: Tensor) -> Tensor:
    changed = t.clone(memory_format=torch.contiguous_format)
    changed.select(axis, index).copy_(t.select(axis, index - 1))
    return changed
