"""Cuts a large call down to some of its rows, with no knowledge of its operator.

A cut takes the same rows along one axis of some inputs and results. Which axes go together is guessed from their
sizes, and a guess holds if the golden of some rows alone is what it is among others.
"""

import itertools
import random
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from runner.tensors.array import Array, of_values

Arrays = dict[str, Array]
Axes = dict[str, int]
# From inputs, a count of rows and the inputs' axes for those, a probe gives each result's axis, or None if its rows
# depend on each other. A result that the rows do not change is left out. It gives None if the golden raises.
Found = dict[str, int | None]
Probe = Callable[[Arrays, int, Axes], Found | None]

_FEW = 6  # At least this many rows are taken of a long axis, and a guess is tried on as many.
_LONG = 64  # An axis with up to this many rows, such as that of the heads, may be cut to one.
_LARGEST_GROUP = 32
# These limit the cuts in a sample, the guesses for a size, and the tries for a call.
_MOST_CUTS, _MOST_GUESSES, _MOST_TRIED = 4, 64, 200


@dataclass(frozen=True, eq=False)
class Cut:
    """Names the axes along which the same rows are taken.

    An axis whose length is a multiple of `size` is cut in groups, such as the query heads that share a key.
    """

    size: int
    axes: Axes  # The key is the name of an input or a result.

    @property
    def fewest(self) -> int:
        return _FEW if self.size > _LONG else 1


class SamplePlan(NamedTuple):
    """Holds the cuts that together make one sample of a call."""

    cuts: list[Cut]
    left_out: Collection[str]  # The cuts would spoil these results.


def elements(arrays: Mapping[str, Array], rows: Mapping[Cut, int] | None = None) -> int:
    """Counts the arrays' elements, or those that would be left with so many rows of each cut."""
    total = 0
    for name, array in arrays.items():
        size = array.size
        for cut, count in (rows or {}).items():
            size = size // cut.size * count if name in cut.axes else size
        total += size
    return total


def find_plans(
    inputs: Arrays, results: Arrays, optional: Collection[str], budget: int, probe: Probe
) -> list[SamplePlan]:
    """Finds cuts down to about `budget` elements.

    A plan may leave out results that are in `optional`, as long as another plan has them.
    """
    guesses, plans = list(_guesses(inputs, results)), list[SamplePlan]()
    tried: dict[Cut, Found] = {}

    def plan_for(wanted: str) -> SamplePlan:
        cuts, kept, waiting = list[Cut](), results, list(guesses)
        while waiting and len(cuts) < _MOST_CUTS and elements(inputs | kept, _fewest(cuts)) > budget:
            waiting.remove(guess := min(waiting, key=lambda cut: elements(inputs, _fewest([*cuts, cut]))))
            if any(_overlap(cut.axes, guess.axes) for cut in cuts) or (
                guess not in tried and len(tried) >= _MOST_TRIED
            ):
                continue
            if guess not in tried:
                tried[guess] = _tried(guess, inputs, cuts, probe)
            found = {name: axis for name, axis in tried[guess].items() if name in kept}
            axes = {name: axis for name, axis in found.items() if axis is not None}
            is_sound = all(name in optional and name != wanted for name in found.keys() - axes.keys())
            fits = axes and not any(results[name].shape[axis] % guess.size for name, axis in axes.items())
            if is_sound and fits and not any(_overlap(cut.axes, axes) for cut in cuts):
                cuts.append(Cut(guess.size, guess.axes | axes))
                kept = {name: array for name, array in kept.items() if name in axes or name not in found}
        return SamplePlan(cuts, results.keys() - kept.keys())

    for name in sorted(results, key=lambda name: -results[name].size):
        if all(name in plan.left_out for plan in plans):
            plans.append(plan_for(name))
    return [plan for plan in plans if not plan.left_out] or plans or [SamplePlan([], ())]


def _fewest(cuts: Sequence[Cut]) -> dict[Cut, int]:
    return {cut: cut.fewest for cut in cuts}


def _overlap(first: Axes, second: Axes) -> bool:
    return not first.items().isdisjoint(second.items())


def _guesses(inputs: Arrays, results: Arrays) -> Iterator[Cut]:
    for size in sorted({size for array in inputs.values() for size in array.shape if size > 1}):
        exact = {
            name: [at for at, length in enumerate(array.shape) if length == size] for name, array in inputs.items()
        }
        places = {at for axes in exact.values() for at in axes}

        def grouped(array: Array, size: int = size, places: set[int] = places) -> list[int]:
            multiples = range(size, size * _LARGEST_GROUP + 1, size)
            return [at for at, length in enumerate(array.shape) if at in places and length in multiples]

        if any(size in array.shape or grouped(array) for array in results.values()):
            options = [[*(exact[name] or grouped(array)), None] for name, array in inputs.items()]
            for choice in itertools.islice(itertools.product(*options), _MOST_GUESSES):
                axes = {name: axis for name, axis in zip(inputs, choice, strict=True) if axis is not None}
                if any(axis in exact[name] for name, axis in axes.items()):
                    yield Cut(size, axes)


def _tried(guess: Cut, inputs: Arrays, cuts: Sequence[Cut], probe: Probe) -> Found:
    """Tries a guess on ordinary floats, because zeros could hide a dependence between rows.

    The other axes are shortened to save time, if the operator allows that.
    """
    part = _taken(inputs, {cut: range(min(cut.size, _FEW)) for cut in (*cuts, guess)})
    short = {
        name: Array(array.codes[tuple(_short(at, size, guess.axes.get(name)) for at, size in sizes)], array.dtype)
        for name, array in part.items()
        for sizes in [enumerate(array.shape)]
    }
    source = np.random.default_rng(0)
    for arrays in (short, part) if elements(short) < elements(part) else (part,):
        ordinary = {
            name: of_values(source.uniform(0.25, 1, array.shape), array.dtype) if array.dtype.inexact else array
            for name, array in arrays.items()
        }
        if (found := probe(ordinary, min(guess.size, _FEW), guess.axes)) is not None:
            return found
    return {}


def _short(axis: int, size: int, spared: int | None) -> slice:
    return slice(None if axis == spared or size <= _LONG else 16)


def sample(
    arrays: Arrays, cuts: Sequence[Cut], budget: int, focus: Collection[str | None], chance: random.Random
) -> tuple[Arrays, dict[Cut, int]]:
    """Gives a sample of the arrays, and the count of rows in each cut.

    The rows hold the extremes of the tensors in `focus`, and others by chance. Unless they are very few, they also hold
    every tensor's extremes, the first row and the last.
    """
    counts, growing = _fewest(cuts), list(cuts)
    budget = max(budget, elements(arrays, counts) * 3 // 2)  # What cannot be cut must not leave too few results.
    while growing:
        cut = growing.pop(0)
        more = counts | {cut: min(counts[cut] * 3 // 2 + 1, cut.size)}
        if more != counts and elements(arrays, more) <= budget:
            counts = more
            growing.append(cut)
    extremes: dict[str, list[list[int]]] = {}
    picks = {}
    for cut, count in counts.items():
        chosen = {0, cut.size - 1} if count >= _FEW else set()
        for name, axis in cut.axes.items():
            if name in arrays and (count >= _FEW or (name in focus and len(chosen) < count)):
                extremes[name] = extremes.get(name) or _extremes(arrays[name])
                chosen |= {place[axis] * cut.size // arrays[name].shape[axis] for place in extremes[name]}
        chosen = chosen if count >= _FEW else set(chance.sample(sorted(chosen), min(count, len(chosen))))
        others = [row for row in chance.sample(range(cut.size), count) if row not in chosen]
        picks[cut] = sorted([*chosen, *others[: max(count - len(chosen), count // 4)]])
    return _taken(arrays, picks), {cut: len(rows) for cut, rows in picks.items()}


def _extremes(array: Array) -> list[list[int]]:
    """Finds an array's largest and most negative value, by their bits, which are in the order of their size."""
    if not array.size or array.dtype.is_complex:
        return []
    # Reading in the order of its memory spares a copy.
    order = sorted(range(array.codes.ndim), key=lambda axis: -array.codes.strides[axis])
    codes = array.codes.transpose(order)
    places = (np.unravel_index(codes.view(f"{kind}{codes.itemsize}").argmax(), codes.shape) for kind in "iu")
    return [[int(place[order.index(axis)]) for axis in range(codes.ndim)] for place in places]


def _taken(arrays: Arrays, picks: Mapping[Cut, Sequence[int]]) -> Arrays:
    taken = {}
    for name, array in arrays.items():
        codes = array.codes
        for cut in sorted((cut for cut in picks if name in cut.axes), key=lambda cut: -cut.size):
            codes = rows_of(codes, cut.axes[name], cut.size, picks[cut])
        taken[name] = Array(codes, array.dtype)
    return taken


def rows_of(codes: np.ndarray, axis: int, size: int, rows: Sequence[int]) -> np.ndarray:
    """Splits an axis into `size` groups, and takes those that `rows` lists."""
    group = codes.shape[axis] // size
    return codes[(slice(None),) * axis + ((np.array(rows)[:, None] * group + np.arange(group)).reshape(-1),)]
