"""Lists the ways in which a step of a golden could be made wrongly, each with a guess at how well it fits an error.

One backward pass from the error gives, for all of them at once, how far the error lies along each. Passes from random
signs give how far it would by chance.

The guess is called a mistake's promise. It is the first of those figures divided by the second.
"""

import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from runner.dtypes import DType
from runner.noise.adjoint import Linearised, Site, stacked
from runner.noise.arithmetic import Tensor, nearest, sample_of
from runner.noise.record import Change, Label, Slot, Step
from runner.tensors.formats import Numbers
from runner.tensors.torch_bridge import tensors_in, torch

_RANGES = np.array([0.003, 0.02, 0.07, 0.16, 0.3, 0.5, 0.7, 0.84, 0.93, 0.98, 0.997])
_MASKING = frozenset({"where", "masked_fill"})


@dataclass(frozen=True)
class Mistake:
    """Describes a mistake.

    `changes` gives the changes that make it at some size, and `words` puts it into a sentence, from that size and the
    step's name.
    """

    label: Label | None
    family: str
    promise: float  # It is rough, and in deviations.
    changes: Callable[[float], dict[int, Change]]
    words: Callable[[float, str], str]
    position: int  # This is the step's index in the record.
    has_size: bool = True  # A mistake with no size is made whole, or not at all.
    freedom: int = 1  # This many numbers were fitted to the error to choose it.
    is_at_the_end: bool = False  # It touches only the last terms or slices along an axis.
    longer: Callable[[int], "Mistake | None"] | None = None  # This gives the same tail, with some more elements.


def _percent(size: float) -> str:
    return f"{100 * abs(size):.2g}".replace("1e+02", "100") if abs(size) < 1 else f"{100 * abs(size):.0f}"


def _scaled(size: float, subject: str, verb: str = "is", gone: str = "zero") -> str:
    if abs(size + 1) < 0.1:
        return f"{subject} {verb} {gone}"
    if not -0.6 < size < 0.9:
        return f"{subject} {verb} {1 + size:.3g} times as large as {'it' if verb == 'is' else 'they'} should be"
    return f"{subject} {verb} {_percent(size)} % too {'large' if size > 0 else 'small'}"


def adding(site: Site, change: Callable[[], Tensor]) -> Callable[[float], dict[int, Change]]:
    made = functools.cache(change)

    def shifted(turn: int, size: float, step: Step, args: list[Any]) -> Any:
        result = step.function(*args, **step.kwargs)
        first = result if torch.is_tensor(result) else next(item for item in result if item is not None)
        moved = torch.empty_like(first).copy_(first).add_(made()[turn], alpha=size)
        return moved if first is result else tuple(moved if item is first else item for item in result)

    return lambda size: {index: functools.partial(shifted, turn, size) for turn, index in enumerate(site.indices)}


def rounded_to(site: Site, dtype: DType) -> dict[int, Change]:
    """Returns the changes by which a kernel stores a site's values, but for any that would overflow."""

    def stored(step: Step, args: list[Any]) -> Any:
        result = step.function(*args, **step.kwargs)
        if not torch.is_tensor(result):
            return result
        return torch.empty_like(result).copy_(result).add_((nearest(result, dtype) - result).nan_to_num_(0, 0, 0))

    return dict.fromkeys(site.indices, stored)


def factor_of_the_result(label: Label) -> Mistake:
    """Returns the mistake of scaling the whole result. Its direction is the result, so it changes no step."""
    return Mistake(label, "factor", torch.inf, lambda size: {}, _scaled, -1)


def _promise(sums: Numbers) -> Numbers:
    """Returns how many deviations the error lies along a change, or along each of several.

    The first row of `sums` has the error's shares of the change, the next rows have those of random signs, and the last
    has the squares of those. These arrays are small, and NumPy is quicker with them than torch is.
    """
    by_chance = sums[1:-1]
    promise = np.abs(sums[0]) / np.sqrt((sums[-1] + np.add.reduce(by_chance * by_chance) / len(by_chance)) / 2)
    return np.where(promise < np.inf, promise, 0)


def _rows(adjoints: Sequence[Tensor]) -> Tensor:
    """Returns each element's share of a change of 1, for `_promise` to add up."""
    first, *others = adjoints[1:]
    rows = torch.stack([*adjoints, first])
    squares = rows[-1].mul_(first)
    for adjoint in others:
        squares.addcmul_(adjoint, adjoint)
    squares.mul_(1 / (len(adjoints) - 1))
    return rows


def _along_each_axis(rows: Tensor) -> list[Numbers]:
    """Returns, for each axis after the first, the sums of each row over all the other axes.

    Each sum is taken from an earlier one, so that the whole is read only twice.
    """
    if rows.dim() == 2:
        return [rows.numpy()]
    sums, rest = [rows.flatten(1, -2).sum(1).numpy()], rows.sum(-1).numpy()
    while rest.ndim > 2:
        sums.append(np.add.reduce(rest.reshape(len(rest), -1, rest.shape[-1]), 1))
        rest = np.add.reduce(rest, -1)
    return [rest, *reversed(sums)]


def mistakes_at(linear: Linearised, site: Site, adjoints: Sequence[Tensor], least: float) -> Iterator[Mistake]:
    """Yields the mistakes at a site whose promise is above `least`.

    `adjoints` are the error's, and then those of random signs.
    """
    step, values, rows = site.step, site.values, _rows(adjoints)
    flat = rows.flatten(1)

    def mistake(
        family: str,
        promise: Numbers,
        change: Callable[[], Tensor],
        words: Callable[[float, str], str],
        freedom: int = 1,
    ) -> Mistake:
        return Mistake(step.label, family, float(promise), adding(site, change), words, site.indices[-1], True, freedom)

    if step.kind != "terms" and (promise := _promise(flat.sum(1).numpy())) > least:
        usual = float(sample_of(values).abs().mean()) or 1.0
        yield mistake(
            "offset", promise, lambda: torch.full_like(values, usual), functools.partial(_of_an_offset, usual)
        )
    for position, term in terms_of(linear, site) if not (step.label and step.label.is_gradient) else ():
        sums = torch.cat([flat[:-1] @ term.flatten(), flat[-1:] @ term.flatten().square()])
        if (promise := _promise(sums.numpy())) > least:
            yield mistake("term", promise, term.clone, functools.partial(_of_a_term, step, position))
    rows.mul_(values)[-1].mul_(values)  # From here on, each change is in proportion to the values.
    by_axis = _along_each_axis(rows)
    if step.kind != "terms" and (promise := _promise(np.add.reduce(by_axis[0], 1))) > least:
        yield mistake("factor", promise, lambda: values, _scaled)

    axes = [axis + 1 for axis in step.axes] if step.kind == "terms" else range(values.dim())
    for axis in (axis for axis in axes if values.shape[axis] > 1):
        length = values.shape[axis]
        tails, places = _promise(by_axis[axis][:, ::-1][:, : length // 2].cumsum(1)), _promise(by_axis[axis])
        if tails[last := int(tails.argmax())] > least:
            yield _in_a_part(site, "tail", tails[last], axis, length - last - 1, length)
        if (place := int(places.argmax())) < length - 1 and places[place] > least:
            yield _in_a_part(site, "index", places[place], axis, place, place + 1)
    if step.is_function and step.operands and values.numel() >= 256:
        argument = stacked([tensors_in(linear.arguments[index])[-1] for index in site.indices])
        if argument.shape == values.shape and argument.is_floating_point():
            ordered = np.sort(sample_of(argument, 4096).nan_to_num(0, 0, 0).numpy())
            edges = torch.from_numpy(np.interp(_RANGES * (len(ordered) - 1), np.arange(len(ordered)), ordered))
            ranges = torch.bucketize(argument.contiguous(), edges).flatten()
            sums = values.new_zeros(len(rows), len(edges) + 1).index_add_(1, ranges, flat)
            if (promise := np.sqrt(max(np.square(_promise(sums.numpy())).sum() - len(edges), 0))) > least:
                factors = (sums[0] / sums[-1]).nan_to_num(0, 0, 0)
                factors /= factors.abs().max().clamp_min(1e-300)
                words = functools.partial(_of_a_function, step.name)
                yield mistake(
                    "function", promise, lambda: values * factors[ranges].view_as(values), words, len(factors)
                )


def terms_of(linear: Linearised, site: Site) -> Iterator[tuple[int, Tensor]]:
    """Yields what each operand of an addition or a subtraction brings to its values, with the operand's position."""
    step = site.step
    for position in (0, 1) if step.name in ("add", "sub") and step.kind == "rounds" else ():
        if isinstance(step.args[position], Slot) or step.args[position]:
            turns = [torch.as_tensor(linear.arguments[index][position]).double() for index in site.indices]
            term = stacked([turn.expand(site.values.shape[1:]) for turn in turns]).nan_to_num(0, 0, 0)
            sign = step.kwargs.get("alpha", 1) * (-1 if step.name == "sub" else 1)
            yield position, term * sign if position else term


def _in_a_part(site: Site, family: str, promise: float, axis: int, start: int, stop: int) -> Mistake:
    """Returns the mistake of scaling some slices of a site along one axis."""
    words = functools.partial(_of_a_part, axis, start, stop, site.step, site.values.shape[axis])
    changes = adding(site, functools.partial(_part_of, axis, start, stop, site.values))
    found = Mistake(site.step.label, family, float(promise), changes, words, site.indices[-1])

    def longer(more: int) -> Mistake | None:
        return _in_a_part(site, family, promise, axis, start - more, stop) if 0 < start - more < stop else None

    return replace(found, is_at_the_end=True, longer=longer) if family == "tail" else found


def _part_of(axis: int, start: int, stop: int, values: Tensor) -> Tensor:
    part = torch.zeros_like(values)
    part.narrow(axis, start, stop - start).copy_(values.narrow(axis, start, stop - start))
    return part


def _of_a_part(axis: int, start: int, stop: int, step: Step, length: int, size: float, name: str) -> str:
    count = stop - start
    noun = "term" if step.kind == "terms" else "iteration" if axis == 0 else "element"
    which = f"{noun} {start}" if stop < length else f"the last {noun}" if count == 1 else f"the last {count} {noun}s"
    along = f", along a dimension of size {length}," if noun == "element" else ""
    return _scaled(
        size, f"{which} of {name}{along}", "is" if count == 1 else "are", "missing" if noun == "term" else "zero"
    )


def _of_an_offset(usual: float, size: float, name: str) -> str:
    return f"{name} is too {'large' if size > 0 else 'small'} by {abs(size) * usual:.2g} throughout"


def _of_a_term(step: Step, position: int, size: float, name: str) -> str:
    which, operation = ("first", "second")[position], "addition" if step.name == "add" else "subtraction"
    return _scaled(size, f"the {which} operand of the {operation} that gives {name}", gone="missing")


def _of_a_function(function: str, size: float, name: str) -> str:
    return (
        f"{name} only approximates {function.strip('_')}: it is off by up to {_percent(size)} %, depending on the input"
    )


def mask_mistakes(linear: Linearised) -> Iterator[Mistake]:
    """Yields each mask with its edge one place further either way. They are few, so each is tried with no guess."""
    sites: dict[tuple[Hashable, Label | None], list[int]] = {}
    for index, step in enumerate(linear.record.steps):
        if step.name in _MASKING and not (step.label and step.label.is_gradient):
            sites.setdefault((step.site, step.label), []).append(index)
    for indices in sites.values():
        step = linear.record.steps[indices[0]]
        position = 0 if step.name == "where" else 1
        mask = linear.arguments[indices[0]][position]
        if not mask.dim() or not mask.numel() or int((mask != _shifted(mask, 1)).sum()) > 2 * mask[..., 0].numel():
            continue  # A mask that follows the data has no edge.
        for shift, join in itertools.product((1, -1), (torch.logical_and, torch.logical_or)):
            if not torch.equal(mask, join(mask, _shifted(mask, shift))):
                change = functools.partial(_with_edge_moved, position, shift, join)
                changes, words = functools.partial(_throughout, indices, change), functools.partial(_of_an_edge, shift)
                yield Mistake(step.label, "mask", torch.inf, changes, words, indices[-1], has_size=False)


def _throughout(indices: list[int], change: Change, size: float) -> dict[int, Change]:
    return dict.fromkeys(indices, change)


def _of_an_edge(shift: int, size: float, name: str) -> str:
    return f"the mask in {name} has an edge one place too far {'right' if shift > 0 else 'left'}"


def _shifted(mask: Tensor, shift: int) -> Tensor:
    length = mask.shape[-1]
    return mask[..., (torch.arange(length) - shift).clamp(0, length - 1)]


def _with_edge_moved(position: int, shift: int, join: Callable[..., Tensor], step: Step, args: list[Any]) -> Any:
    mask = join(args[position], _shifted(args[position], shift))
    return step.function(*args[:position], mask, *args[position + 1 :], **step.kwargs)
