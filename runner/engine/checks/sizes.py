"""Gives a case the sizes of its variant, in the way that its golden allows."""

import contextlib
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from runner.errors import CaseStopped
from runner.plans.sizes import WHOLE_NUMBER, Axis, readings, shapes_of, value_of
from runner.reference.golden import Golden
from runner.reference.inputs import Inputs, LazyDict
from runner.spec.case import Case
from runner.spec.variant import LeftOut, Move
from runner.tensors.array import Array
from runner.tensors.formats import Numbers
from runner.tensors.host_tensor import HostTensor, InputValues
from runner.tensors.torch_bridge import torch

_EVERYWHERE = (0, 0.5, 1, 2)  # Every formula has these numbers, whatever its sizes.


class NoResult(CaseStopped):
    """The golden reads a result, and the op has given none."""


def _no_result(name: str) -> NoReturn:
    raise NoResult(f"the golden reads got.{name}")


def no_results() -> LazyDict:
    return LazyDict({}, _no_result)


def resized(case: Case, moves: Sequence[Move], seed: int, given: InputValues | None) -> Inputs:
    """Returns the inputs at the new sizes, with their case. Raises LeftOut if the golden cannot take them."""
    assert case.variant and moves
    before, variant = case, case.variant
    # Named sizes move first, since a name cannot move a number.
    for move in sorted(moves, key=lambda move: move.size.name not in case.values):
        inputs = _moved(case, move, seed, given)
        case = inputs.case
    old, new = shapes_of(before), shapes_of(case)
    sizes = {move.size.name: case.values[move.size.name] for move in moves if move.size.name in case.values}
    sizes = sizes or {f"the shape of {name}": shape for name, shape in new.items() if shape != old.get(name)}
    pairs = [pair for name in old.keys() & new.keys() for pair in zip(old[name], new[name], strict=False)]
    pairs += [(math.prod(old[name]), math.prod(new[name])) for name in old.keys() & new.keys()]
    moved = tuple(sorted({(first, second) for first, second in pairs if first != second}))
    inputs.case = replace(case, variant=replace(variant, moves=(), sizes=sizes, moved=moved))
    inputs.at_the_old_sizes = lambda: Inputs(before, seed, given=given)
    return inputs


def _moved(case: Case, move: Move, seed: int, given: InputValues | None) -> Inputs:
    """Changes one size, in the first way that the golden accepts.

    A length of 1 would broadcast over an axis that should have moved too, so a way must work for 3 or 2 as well.
    """
    new, reasons = move.to[0], []
    try:
        witness = 2 if value_of(case, move.size) == 3 else 3
    except (LookupError, TypeError):
        raise CaseStopped(f"the variant asks for {move.words}, but the case has no such size") from None
    witnesses = readings(case, move.size, witness, seed) if new == 1 else itertools.repeat(None)
    for reading, other in zip(readings(case, move.size, new, seed), witnesses, strict=False):
        try:
            if other:
                _tried(other, seed, given)
            if reading:
                return _tried(reading, seed, given)
        except LeftOut:
            raise
        except CaseStopped as stop:
            reasons.append(str(stop))
    raise LeftOut(f"the case does not allow {move.words}: {reasons[0] if reasons else 'it filters that out'}", "size")


def _tried(case: Case, seed: int, given: InputValues | None) -> Inputs:
    shapes = shapes_of(case)
    fitted = given and {name: _fitted(host, tuple(shapes[name])) for name, host in given.items()}
    inputs = Inputs(case, seed, given=fitted)
    with contextlib.suppress(NoResult):
        golden = Golden(inputs, no_results(), torch.float64)
        for output in case.template.outputs:
            for part in filter(None, (output.expect, output.valid)):
                golden.evaluate(f"the output '{output.name}'", part)
    return inputs


def _fitted(host: Any, shape: tuple[int, ...]) -> HostTensor | list[HostTensor]:
    """Cuts a caller's own tensor short, or repeats it, until it has this shape."""
    codes = host.values.dense()
    if codes.shape == shape:
        return host  # type: ignore[no-any-return]
    if host.view:
        raise CaseStopped("a tensor that was given has a layout of its own")
    if not host.dtype.inexact and math.prod(shape) > codes.size and len(np.unique(codes)) == codes.size:
        raise CaseStopped("integers that were given may have to stay distinct")
    for axis, length in enumerate(shape):
        codes = codes.take(np.arange(length), axis, mode="wrap")
    return replace(host, values=Array(codes, host.dtype))  # type: ignore[no-any-return]


class _Numbers(torch.overrides.TorchFunctionMode):
    """Notes each Python number that a torch function is given."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: set[float] = set()
        self.beyond: set[int] = set()  # These are the ends of slices that ran past their tensors.

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.seen.update(_numbers_in([args, kwargs]))
        result = func(*args, **(kwargs or {}))
        if func is torch.Tensor.__getitem__:
            for part in args[1] if isinstance(args[1], tuple) else args[1:]:
                if isinstance(part, slice) and type(part.stop) is int and not (part.start or part.step):
                    self.beyond |= {part.stop} - set(result.shape)
        return result


def _numbers_in(value: object) -> Iterator[float]:
    if isinstance(value, slice):
        value = [value.start, value.stop]
    if isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _numbers_in(item)
    elif isinstance(value, int | float):
        yield abs(value)


def _stands_for(number: float, size: int) -> bool:
    spellings = [size, size - 1, size + 1, size / 2, size**0.5, *([1 / size, size**-0.5] if size else [])]
    return any(math.isclose(number, other, rel_tol=1e-3 if other % 1 else 0) for other in spellings)


def leave_out_if_a_size_is_fixed(inputs: Inputs, got: Mapping[str, Array | None]) -> None:
    """Raises LeftOut if a number in the case may rest on a size that the variant has changed.

    A golden that divides by 8, where the op takes the root of a width of 64, is wrong at any other width.

    So a failure at a new size counts only if no number is left over that could stand for the old one. A number that
    the op and the golden are both given is no such number, and nor is one that the golden works out anew.
    """
    case, template = inputs.case, inputs.case.template
    assert case.variant and inputs.at_the_old_sizes
    before = inputs.at_the_old_sizes()
    with _Numbers() as of_the_golden, contextlib.suppress(CaseStopped):
        Golden(inputs, got, torch.float64)
    fixed = of_the_golden.seen
    with _Numbers() as at_first, contextlib.suppress(CaseStopped):
        Golden(before, no_results(), torch.float64)
        fixed = fixed & at_first.seen
    of_the_op: set[float] = set()
    for _, step in template.op:
        of_the_op.update(map(float, re.findall(r"(?<![\w.])\d+\.\d+", step.code) + WHOLE_NUMBER.findall(step.code)))
        for name in step.variables:
            then, now = (
                set(_numbers_in(getattr(value, "plain_arguments", value)))
                for value in (before.case.values.get(name), case.values.get(name))
            )
            of_the_op |= then & now
    for old, new in case.variant.moved:
        found = [number for number in fixed - of_the_op if _stands_for(number, old)]
        found += (of_the_op - of_the_golden.seen) & {old}
        found = [number for number in found if number not in _EVERYWHERE]
        found += [end for end in of_the_golden.beyond if new < end <= old]
        if found and not template.golden_from_op:
            advice = "work it out from a shape, or give the size a name"
            raise LeftOut(f"the number {found[0]:g} in the case may rest on the size {old}; {advice}", "size")
    for label in sorted(inputs.tensors.keys() & before.tensors.keys()):
        if _counted_axes(before, label) - _counted_axes(inputs, label) or _points_past_an_end(inputs, label):
            raise LeftOut(f"the integers in '{label}' may count on a size that has changed", "size")


def _as_counts(host: HostTensor) -> Numbers:
    """Returns a tensor's values in a row if they could be places or lengths, and otherwise an empty array."""
    if host.dtype.inexact or host.dtype.bits < 32:
        return np.zeros(0, int)
    flat = host.values.values().reshape(-1)
    return flat if flat.min(initial=0) >= -1 else flat[:0]


def _counted_axes(inputs: Inputs, label: str) -> set[Axis]:
    """Finds the axes for whose parts a tensor could hold the lengths, or the running sum of the lengths."""
    counts = _as_counts(inputs.tensors[label])
    totals = [counts.sum(), *(counts[-1:] if (np.diff(counts) >= 0).all() else [])] if counts.size else []
    return {
        (name, index)
        for name, host in inputs.tensors.items()
        for index, length in enumerate(host.values.shape)
        if name != label and length > 1 and length in totals
    }


def _points_past_an_end(inputs: Inputs, label: str) -> bool:
    """Says whether a tensor holds an index that an axis had before it was resized, and has no longer."""
    assert inputs.case.variant
    top = _as_counts(inputs.tensors[label]).max(initial=0)
    return any(new < top <= old for old, new in inputs.case.variant.moved)
