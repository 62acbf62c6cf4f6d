"""Lists mistakes that are made whole or not at all: a step reads an operand wrongly, or calls another function.

These only serve to name the step behind a failure. There are hundreds, so each gets a quick guess from one backward
pass, and only the likeliest are run through the rest of the golden.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from runner.noise.adjoint import Linearised, Site, stacked
from runner.noise.arithmetic import Tensor
from runner.noise.budget import Budget
from runner.noise.mistakes import Mistake, throughout
from runner.noise.record import Change, Slot, Step
from runner.tensors.torch_bridge import tensors_in, torch

REFUSALS = (RuntimeError, IndexError, TypeError, ValueError)  # PyTorch raises these when a mutation makes no sense.
WORK = 1 << 25  # All the tries together may compute this many elements.
_MOST_TRIES = 120
_BLOCKS = (2, 4, 8, 16, 32, 64, 128)  # Kernels divide their work into blocks of these sizes.
_NEIGHBOURS = 8  # A step may take this many of the nearest values of the same size for its operand.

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


def mutations(budget: Budget, linear: Linearised, backward: bool) -> list[Mistake]:
    """Returns the likeliest mutations of the golden's steps, or with `backward` of the steps of its gradients."""
    weights = [budget.error, *(signs for signs, _ in budget.probes)]
    adjoints = [linear.adjoints(budget.slots, weight * budget.scale) for weight in weights]
    found: list[Mistake] = []
    for site in adjoints[0]:
        step = site.step
        if step.label and step.label.is_gradient == backward and step.name != "input":
            found += _guesses(linear, site, torch.stack([of_weight[site] for of_weight in adjoints]))
    tries = min(_MOST_TRIES, WORK // max(linear.work, 1))
    of_positions = [] if backward else list(_of_positions(linear))
    return sorted(found, key=lambda mistake: -mistake.promise)[:tries] + of_positions[: tries // 2]


def _of_positions(linear: Linearised) -> Iterator[Mistake]:
    """Positions and masks have no slope to guess from, so each step that makes one is tried in a few plain ways."""
    for index, args in reversed(linear.arguments.items()):
        step = linear.record.steps[index]
        if not (step.label and step.operands) or linear.values[step.results[0]].is_floating_point():
            continue
        ways = [
            Mutation("uses an index that is too large by 1", functools.partial(_reading, (0,), lambda t: t + 1)),
            Mutation("uses an index that is too small by 1", functools.partial(_reading, (0,), lambda t: t - 1)),
        ]
        ways += [way for way in _other_functions(step, args) if "in place of" not in way.text]
        for text, change, _ in ways:
            changes, words = functools.partial(throughout, [index], change), functools.partial(_said, text)
            yield Mistake(step.label, "mutation", 0, changes, words, index, has_size=False)


def _guesses(linear: Linearised, site: Site, adjoints: Tensor) -> Iterator[Mistake]:
    """Yields the mutations of a site that move the result towards the error. The first of `adjoints` is the error's."""
    rows, spread = adjoints.flatten(1), adjoints[1:].flatten(1).square().mean(0)
    for text, change, is_at_the_end in _mutations_at(linear, site, adjoints[0]):
        moved = _moved(linear, site, change)
        if moved is None:
            continue
        along, *by_chance = (rows @ moved.flatten()).tolist()
        variance = (float(spread @ moved.flatten().square()) + sum(x * x for x in by_chance) / len(by_chance)) / 2
        if along > 0 and 0 < variance < torch.inf:
            changes, words = functools.partial(throughout, site.indices, change), functools.partial(_said, text)
            label, promise, last = site.step.label, along / variance**0.5, site.indices[-1]
            yield Mistake(label, "mutation", promise, changes, words, last, has_size=False, is_at_the_end=is_at_the_end)


def _said(text: str, size: float, name: str) -> str:
    return text.replace("{}", name) if "{}" in text else f"{name} {text}"


def _moved(linear: Linearised, site: Site, change: Change) -> Tensor | None:
    """Returns how far a change moves a site's own values, or None if the step cannot be made in that way."""
    with contextlib.suppress(*REFUSALS):
        turns = [change(linear.record.steps[index], linear.arguments[index]) for index in site.indices]
        values = stacked([next(tensors_in(turn)) for turn in turns])
        if values.shape == site.values.shape and values.dtype is torch.float64:
            return (values.nan_to_num(0, 0, 0) - site.values).nan_to_num_(0, 0, 0)
    return None


def _mutations_at(linear: Linearised, site: Site, pull: Tensor) -> Iterator[Mutation]:
    step, args = site.step, linear.arguments[site.indices[0]]
    if any(type(value) is Slot for value in step.kwargs.values()):
        return
    if step.kind == "terms":
        yield from _lost_tails(step, args[0])
        return
    yield from _other_functions(step, args)
    yield from _other_options(step, args)
    places = list(_places_of_tensors(args))
    for place in places:
        number = places.index(place)
        which = "its operand" if len(places) == 1 else f"its {('first', 'second', 'last')[min(number, 2)]} operand"
        operand = _at(args, place)
        for text, reading in (*_other_readings(operand), *_other_values(linear, site, place)):
            yield Mutation(text.format(which), functools.partial(_reading, place, reading))
        for axis in _axes(operand):
            yield from _stale_slices(linear, site, pull, place, axis, which)


def _lost_tails(step: Step, terms: Tensor) -> Iterator[Mutation]:
    """Yields the mutations in which a sum stops at the end of its last whole block."""
    for axis in step.axes:
        length = terms.shape[axis]
        for count in sorted({length % block or block for block in _BLOCKS if block < length}):
            text = f"the last {count} terms of {{}} are missing" if count > 1 else "the last term of {} is missing"
            yield Mutation(text, functools.partial(_without_tail, axis, count), is_at_the_end=True)


def _other_functions(step: Step, args: Sequence[Any]) -> Iterator[Mutation]:
    name = step.name.strip("_")
    for place in (place for place, value in enumerate(args[:2]) if torch.is_tensor(value)):
        yield Mutation(f"leaves out its {name}", functools.partial(_passing_on, place))
    if len(step.operands) == 1 and step.name not in _OF_TWO and step.kind != "adds":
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
            others = [None, 0.0]
        for other in others:
            text = f"calls {step.name.strip('_')} with {other} in place of {value}"
            text = f"calls {step.name.strip('_')} without its argument {value}" if other is None else text
            yield Mutation(text, functools.partial(_reading, (place,), functools.partial(_instead, other)))


def _other_readings(operand: Tensor) -> Iterator[tuple[str, Callable[[Tensor], Tensor]]]:
    yield "reads {} as zero", torch.zeros_like
    if operand.dtype is not torch.bool:
        yield "adds 1 to {}", lambda t: t + 1
        yield "subtracts 1 from {}", lambda t: t - 1
    if operand.dim() > 1:
        yield "reads {} transposed", lambda t: t.mT.reshape(t.shape)
        yield "reads {} transposed", lambda t: t.reshape(t.mT.shape).mT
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


def _stale_slices(
    linear: Linearised, site: Site, pull: Tensor, place: tuple[int, ...], axis: int, which: str
) -> Iterator[Mutation]:
    """Yields the mutations in which one slice of an operand repeats the slice before it.

    That slice is the last, or the one that the error points to.
    """
    length = _at(linear.arguments[site.indices[0]], place).shape[axis]
    moved = _moved(linear, site, functools.partial(_reading, place, lambda t: t.roll(1, axis)))
    indices = {length - 1}
    for own in range(1, pull.dim()):
        if moved is not None and pull.shape[own] == length:
            indices.add(int((pull * moved).movedim(own, 0).reshape(length, -1).sum(1).argmax()))
    for index in sorted(indices):
        text = f"reads element {(index - 1) % length} of {which} in place of element {index}"
        change = functools.partial(_reading, place, functools.partial(_stale, axis, index))
        yield Mutation(f"{text}, along a dimension of size {length}", change, is_at_the_end=index == length - 1)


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
    shape = next(tensors_in(step.function(*args, **step.kwargs))).shape
    passed: Tensor = args[place].expand(shape)
    return passed.clone(memory_format=torch.contiguous_format)


def _without_tail(axis: int, count: int, step: Step, args: list[Any]) -> Tensor:
    kept: Tensor = args[0].clone()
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
