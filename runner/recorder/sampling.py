"""Cuts a large call down to some of its rows, with no knowledge of its operator.

A cut takes the same rows along one axis of some inputs and results. Which axes go together is guessed from their
sizes, and a guess holds if the golden of some rows alone is what it is among others.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from runner.tensors.array import Array

Arrays = dict[str, Array]
Axes = dict[str, int]
Probe = Callable[[Arrays, Axes], Axes | None]  # from a few rows and the inputs' axes, the results' axes if it holds

PROBED = 6  # rows, of which each half is also run alone
_FEWEST = 6  # rows in a sample
_MOST_CUTS, _MOST_GUESSES = 4, 16


@dataclass(frozen=True)
class Cut:
    size: int
    axes: Axes  # by the name of an input or a result


def elements(arrays: Mapping[str, Array], cuts: Sequence[Cut] = (), rows: int = _FEWEST) -> int:
    """How many there are, or would be with so many rows in each cut."""
    return sum(
        array.size // math.prod(cut.size for cut in own) * math.prod(min(rows, cut.size) for cut in own)
        for name, array in arrays.items()
        for own in [[cut for cut in cuts if name in cut.axes]]
    )


def find_cuts(inputs: Arrays, results: Arrays, budget: int, probe: Probe) -> list[Cut]:
    """Those that bring the call nearest to `budget` elements."""
    cuts: list[Cut] = []
    arrays, tried = inputs | results, set[tuple[int, tuple[tuple[str, int], ...]]]()
    while len(cuts) < _MOST_CUTS and (now := elements(arrays, cuts)) > budget:
        for guess in _guesses(inputs, results, cuts):
            key = guess.size, tuple(guess.axes.items())
            if key in tried or len(tried) >= _MOST_GUESSES * _MOST_CUTS:
                continue
            tried.add(key)
            spread = [(cut, np.linspace(0, cut.size - 1, PROBED).astype(int)) for cut in (*cuts, guess)]
            theirs = probe(_taken(inputs, spread), guess.axes)
            is_free = theirs and not any(cut.axes.get(name) == theirs[name] for cut in cuts for name in theirs)
            if theirs and is_free and all(results[name].shape[axis] == guess.size for name, axis in theirs.items()):
                cuts.append(Cut(guess.size, guess.axes | theirs))
                break
        if elements(arrays, cuts) == now:
            break
    return cuts


def _guesses(inputs: Arrays, results: Arrays, cuts: Sequence[Cut]) -> Iterator[Cut]:
    """For each size that a result has, the inputs' axes of that size. Those that save most come first."""

    def free(name: str, array: Array, size: int) -> list[int]:
        taken = {cut.axes.get(name) for cut in cuts}
        return [axis for axis, one in enumerate(array.shape) if one == size and axis not in taken]

    sizes = {
        size for name, one in results.items() for size in one.shape if size > 2 * _FEWEST and free(name, one, size)
    }
    guesses = []
    for size in sorted(sizes):
        options = [[*free(name, array, size), None] for name, array in inputs.items()]
        for choice in itertools.islice(itertools.product(*options), _MOST_GUESSES):
            if axes := {name: axis for name, axis in zip(inputs, choice, strict=True) if axis is not None}:
                guesses.append(Cut(size, axes))
    return iter(sorted(guesses, key=lambda guess: elements(inputs, [*cuts, guess])))


def sample(arrays: Arrays, cuts: Sequence[Cut], budget: int, chance: random.Random) -> Arrays:
    """In each cut: the first row and the last, those that hold a tensor's extremes, and others by chance."""
    rows = _FEWEST
    while rows < max(cut.size for cut in cuts) and elements(arrays, cuts, rows * 3 // 2) <= budget:
        rows = rows * 3 // 2
    extremes = {name: _extremes(array) for name, array in arrays.items() if any(name in cut.axes for cut in cuts)}
    picks = []
    for cut in cuts:
        chosen = {0, cut.size - 1} | {place[axis] for name, axis in cut.axes.items() for place in extremes[name]}
        others = [row for row in chance.sample(range(cut.size), min(rows, cut.size)) if row not in chosen]
        picks.append((cut, np.array(sorted([*chosen, *others[: max(rows - len(chosen), 2)]]))))
    return _taken(arrays, picks)


def _extremes(array: Array) -> list[list[int]]:
    """Where its largest value is, and its most negative one. A float's bits are in the order of its size."""
    if not array.size or array.dtype.is_complex:
        return []
    order = sorted(range(array.codes.ndim), key=lambda axis: -array.codes.strides[axis])  # which spares a copy
    codes = array.codes.transpose(order)
    places = (np.unravel_index(codes.view(f"{kind}{codes.itemsize}").argmax(), codes.shape) for kind in "iu")
    return [[int(place[order.index(axis)]) for axis in range(codes.ndim)] for place in places]


def _taken(arrays: Arrays, picks: Sequence[tuple[Cut, np.ndarray]]) -> Arrays:
    taken = {}
    for name, array in arrays.items():
        codes = array.codes
        for cut, rows in sorted(picks, key=lambda pick: -pick[0].size):
            if name in cut.axes:
                codes = codes[(slice(None),) * cut.axes[name] + (rows,)]
        taken[name] = Array(codes, array.dtype)
    return taken
