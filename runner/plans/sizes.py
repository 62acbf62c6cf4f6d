"""Finds a case's sizes, named or written as numbers, and the ways to give one of them another value."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from runner.expr.evaluate import evaluate_plain, is_plain
from runner.expr.parse import Expression, literal
from runner.expr.types import Loop
from runner.load.expand import with_sizes
from runner.plans.targets import takes_bare_memory
from runner.spec.case import Case, Follows, Grad, Input, Output
from runner.spec.dataflow import size_names
from runner.spec.variant import Size

Axis = tuple[str, int]  # An axis is named by its input and its index.

WHOLE_NUMBER = re.compile(r"(?<![\w.])(?<!\de[-+])\d+(?![\w.])")  # This matches a whole number in an expression.

_MOST_GROUPS = 16  # Up to this many groups of equal axes are tried for one size.
_LEAST_RENUMBERED = 5  # A smaller number in an expression is more likely to be an axis or a factor than a size.
_RATIOS = (2, 3, 4, 8)  # Sizes in these ratios may be tied, as a gate's is to its result's, or a packed weight's.
# Sizes may be spelt out in these fields of a template.
_FIELDS = ("inputs", "op", "golden", "results", "extras", "asserts", "reduction", "grad")
# These are the keys of the same fields in its document.
_KEYS = ("inputs", "op", "golden", "outputs", "mutates", "assert", "reduction", "grad")


def shapes_of(case: Case) -> dict[str, list[int]]:
    """Returns the shapes of the inputs that are drawn in a shape that is known without torch."""
    return {
        spec.name: list(evaluate_plain(spec.shape, case.values))
        for spec in case.template.inputs
        if spec.shape and not (spec.each or spec.file) and is_plain(spec.shape, case.values)
    }


def value_of(case: Case, size: Size) -> int:
    value: Any = case.values[size.name] if size.name in case.values else shapes_of(case)[size.name]
    return int(value if size.index is None else value[size.index])


def sizes_of(case: Case, seed: int) -> list[Size]:
    """Returns a case's sizes, in the order of the axes.

    A number that several inputs share counts once, or as often as one input has it.
    """
    template, shapes = case.template, shapes_of(case)
    unfiltered = replace(case, template=replace(template, where=()))
    found: dict[Size, list[Axis]] = {}
    for name in size_names(template, case.values):
        for index in range(len(case.values[name])) if isinstance(case.values[name], list) else [None]:
            size = Size(name, index)
            doubled = _with_name(unfiltered, size, 2 * value_of(case, size), seed)
            if doubled and (grown := _grown(shapes, shapes_of(doubled))):
                found[size] = grown
    named = {axis for axes in found.values() for axis in axes}
    numbers = [axis for axis in _numbered(case) if axis not in named]
    if takes_bare_memory(template):
        # Code that is given bare memory knows only the sizes that it is told.
        return [size for size in found if any(size.name in step.variables for _, step in template.op)]
    for value in dict.fromkeys(shapes[name][index] for name, index in numbers):
        equal = [axis for axis in numbers if shapes[axis[0]][axis[1]] == value]
        owner = max(shapes, key=lambda name: sum(axis[0] == name for axis in equal))
        found |= {Size(*axis): [axis] for axis in equal if axis[0] == owner}
    return sorted(found, key=lambda size: (list(shapes).index(found[size][0][0]), found[size][0][1]))


def _grown(before: dict[str, list[int]], after: dict[str, list[int]]) -> list[Axis]:
    """Returns the axes that a doubled name has made longer, or none if it is a rank, an exponent or a divisor."""
    if [len(shape) for shape in before.values()] != [len(shape) for shape in after.values()]:
        return []
    pairs = {(name, i): (n, after[name][i]) for name, shape in before.items() for i, n in enumerate(shape)}
    if not all(old <= new <= 4 * old for old, new in pairs.values()):
        return []
    return [axis for axis, (old, new) in pairs.items() if new > old]


def _numbered(case: Case) -> list[Axis]:
    """Returns the axes whose length is written as a number, except those of length 1, which may broadcast."""
    codes = {spec.name: spec.shape.code for spec in case.template.inputs if spec.shape}
    return [
        (name, index)
        for name, shape in shapes_of(case).items()
        for index, length in enumerate(shape)
        if length > 1 and str(length) in WHOLE_NUMBER.findall(codes[name])
    ]


def _with_name(case: Case, size: Size, new: int, seed: int) -> Case | None:
    """Gives a named size a new value. A let keeps that value for good, so that a second size can change after it."""
    old = case.values[size.name]
    value = new if size.index is None else [*old[: size.index], new, *old[size.index + 1 :]]
    lets = tuple((name, literal(value) if name == size.name else let) for name, let in case.template.lets)
    return with_sizes(replace(case, template=replace(case.template, lets=lets)), {size.name: value}, seed)


def readings(case: Case, size: Size, new: int, seed: int) -> Iterator[Case | None]:
    """Yields the case with a new value for one size, in each way that it may be meant, the likeliest first.

    Only the golden can tell which is right. The same ways come in the same order for any new value, with None for
    those that cannot take it.
    """
    old, shapes = value_of(case, size), shapes_of(case)
    lengths = {axis: shapes[axis[0]][axis[1]] for axis in _numbered(case)}
    equal = [axis for axis, length in lengths.items() if length == old]
    start: Case | None = case
    groups: list[list[Axis]] = [[]]
    if size.name in case.values:
        start = _with_name(case, size, new, seed)
    else:
        assert size.index is not None
        groups = list(itertools.islice(_groups((size.name, size.index), equal, shapes), _MOST_GROUPS))
    if start is None:
        return
    start = _with_indices_below(start, old, new)
    for group in [*groups, *([] if equal in groups else [equal])]:
        yield _with_lengths(start, dict.fromkeys(group, new))
    together = dict.fromkeys(equal, new)
    for other in dict.fromkeys(lengths.values()):
        in_proportion = max(other, old) / min(other, old) in _RATIOS
        if in_proportion or abs(other - old) == 1:
            follower = other * new / old if in_proportion else other + new - old
            followers = {axis: int(follower) for axis, length in lengths.items() if length == other}
            yield _with_lengths(start, together | followers) if follower >= 1 and not follower % 1 else None
    if old >= _LEAST_RENUMBERED:
        yield _renumbered_case(start, {old: new})
        yield _renumbered_case(start, {old: new, 2 * old: 2 * new})
        if old >= 2 * _LEAST_RENUMBERED and not old % 2:
            yield None if new % 2 else _renumbered_case(start, {old: new, old // 2: new // 2})


def _renumbered_case(case: Case, numbers: dict[int, int]) -> Case:
    """Replaces these numbers wherever the case spells them out, as in `layer_norm(x, [768])`."""
    template = case.template
    parts = {name: _renumbered(getattr(template, name), numbers) for name in _FIELDS}
    data = {key: _renumbered(value, numbers) if key in _KEYS else value for key, value in template.data.items()}
    return replace(case, template=replace(template, data=data, **parts))


def _groups(axis: Axis, equal: list[Axis], shapes: dict[str, list[int]]) -> Iterator[list[Axis]]:
    """Yields the groups of axes that may move with this axis.

    Equal axes move together, unless one input has several: a square must become oblong, or it hides a swap.
    """
    others = [other for other in equal if other[0] != axis[0]]
    if len(others) + 1 < len(equal):
        from_the_end = axis[1] - len(shapes[axis[0]])
        yield [axis, *(other for other in others if other[1] - len(shapes[other[0]]) == from_the_end)]
        for count in reversed(range(len(others) + 1)):
            yield from ([axis, *some] for some in itertools.combinations(others, count))


def _with_lengths(case: Case, lengths: dict[Axis, int]) -> Case:
    shapes = shapes_of(case)
    for (name, index), length in lengths.items():
        shapes[name][index] = length
    return _with_key(case, "shape", {name: shapes[name] for name, _ in lengths})


def _with_indices_below(case: Case, old: int, new: int) -> Case:
    """Keeps drawn integers that may be indices or lengths along an axis within that axis as it shrinks."""
    bounds = {}
    for spec in case.template.inputs:
        if spec.draw == "integers" and spec.values and is_plain(spec.values, case.values):
            lo, hi = evaluate_plain(spec.values, case.values)
            if new <= hi <= old and lo <= new - (hi < old):
                bounds[spec.name] = [max(lo, -new), new - (hi < old)]
    return _with_key(case, "integers", bounds)


def _with_key(case: Case, key: str, lists: dict[str, list[int]]) -> Case:
    """Returns the case as if some inputs had these lists under `key`. Its document says so too, for dumps."""
    template, written = case.template, dict(case.template.data.get("inputs", {}))
    for name, numbers in lists.items():
        written[name] = (written[name] if isinstance(written[name], dict) else {}) | {key: numbers}
    changes: dict[str, Any] = {
        name: {"shape" if key == "shape" else "values": literal(numbers)} for name, numbers in lists.items()
    }
    inputs = tuple(replace(spec, **changes.get(spec.name, {})) for spec in template.inputs)
    return replace(case, template=replace(template, inputs=inputs, data=template.data | {"inputs": written}))


def _renumbered(item: Any, numbers: dict[int, int]) -> Any:
    """Returns a part of a template or of its document, with some numbers in place of others."""
    if isinstance(item, Expression):
        text, code, loop = (_renumbered(part, numbers) for part in (item.text, item.code, item.loop))
        return replace(item, text=text, code=code, loop=loop)
    if isinstance(item, Input | Output | Grad | Follows | Loop):
        parts = (field.name for field in fields(item) if field.name != "line")
        return replace(item, **{name: _renumbered(getattr(item, name), numbers) for name in parts})
    if isinstance(item, dict):
        return {key: _renumbered(value, numbers) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return type(item)(_renumbered(value, numbers) for value in item)
    if isinstance(item, str):
        return type(item)(WHOLE_NUMBER.sub(lambda found: str(numbers.get(int(found[0]), found[0])), item))
    return numbers.get(item, item) if type(item) is int else item


def elements_of(case: Case) -> int:
    return sum(map(math.prod, shapes_of(case).values()))
