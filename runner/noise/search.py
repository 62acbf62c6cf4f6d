"""Tests a result's error along the directions in which a mistake in one step would push it.

Rounding leans no way, and a mistake does. So an error far smaller than any one element's noise can still show.

A direction is the change of the whole result, with each element divided by its noise. A fit scales a direction to match
the error, and its gain is the squared error that it then explains.
"""

import contextlib
import functools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from runner.measure.evidence import MANY, Direction
from runner.noise.adjoint import Linearised
from runner.noise.arithmetic import Tensor
from runner.noise.budget import UNSEEN, Budget
from runner.noise.mistakes import Mistake, factor_of_the_result, mask_mistakes, mistakes_at
from runner.noise.ranking import REFUSALS, likeliest_mutations
from runner.noise.record import Label, Unrecordable
from runner.tensors.torch_bridge import torch

_PROMISING = 3.5  # A mistake that the quick guess puts below this many deviations is not looked at.
_BY_CHANCE = 4.5  # The best mistake may reach this many deviations in a sound result, and needs no closer look.
_TRIES, _KEPT = 6, 32
_MOST_REFITS = 12
_MOST_MOVES = 4  # The start of a tail may be moved by this many elements.
_SAME_DIRECTION = 0.995  # Beyond this cosine, two mistakes cannot be told apart.
_LINEAR = 1e-6  # A relative change this small acts in proportion.


@dataclass(frozen=True)
class Fit:
    """Holds a mistake, with the direction in which it moves the result, in units of each element's noise."""

    mistake: Mistake
    direction: Tensor
    size: float
    gain: float  # This is how much of the squared error it explains.

    @property
    def step(self) -> str:
        return self.mistake.label.step if self.mistake.label else ""


class Search:
    """Searches for the mistakes that fit an error."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget.tightened

    def directions(self) -> list[Direction]:
        """Returns the error along a factor of the whole result, and then along the few mistakes that fit best."""
        whole = self.whole
        found = [self.budget.along(whole.direction)]
        level = math.sqrt(float(self.budget.error.square().sum()) / self.budget.count)
        fits = self.fits(_TRIES, [whole]) if self.budget.count > 1 else []
        found += [
            self.budget.along(fit.direction, fit.mistake.freedom)
            for fit in fits
            if math.sqrt(fit.gain) > _BY_CHANCE * level
        ]
        return found + self._outlier(level)

    def _outlier(self, level: float) -> list[Direction]:
        """Returns the error at the worst element, if it stands out.

        A kernel that is accurate everywhere else has no excuse for it.
        """
        place = int(self.budget.error.abs().argmax())
        if self.budget.count < MANY or abs(float(self.budget.error[place])) < 2 * _PROMISING * level:
            return []
        alone = torch.zeros_like(self.budget.error)
        alone[place] = 1
        found = self.budget.along(alone)
        # The rough noise allows for other algebra, as the exact noise does not.
        rough = (self.budget.noise * self.budget.scale).square()
        left = float(self.budget.error.square().sum() - self.budget.error[place] ** 2)
        least = float(rough[place]) * min(UNSEEN * left / float(rough.sum() + 1e-300), 1)
        return [found._replace(deviation=max(found.deviation, math.sqrt(least)))]

    @functools.cached_property
    def whole(self) -> Fit:
        return self._fit(
            factor_of_the_result(Label(self.budget.results[0].name, is_named=True)),
            self.budget.golden * self.budget.scale,
        )

    def _guesses(self) -> Iterator[Mistake]:
        level = (self.budget.error.square().sum() / self.budget.count).sqrt().clamp_min(1e-300)
        least = min(_PROMISING, math.sqrt(self.budget.count) / 2)
        for site, adjoint in self.budget.adjoints(self.budget.error / level * self.budget.scale).items():
            if site.step.name not in ("input", "store"):
                adjoints = [adjoint, *(found[site] for _, found in self.budget.probes)]
                yield from mistakes_at(self.budget.linear, site, adjoints, least)

    def fits(self, tries: int, known: list[Fit] | None = None) -> list[Fit]:
        """Returns the most promising mistakes, a few of each family.

        With `known`, each must have a direction of its own.
        """
        with np.errstate(all="ignore"):
            guesses = sorted(self._guesses(), key=lambda guess: -guess.promise)
        families, fits = Counter[str](), list[Fit]()
        for mistake in (*mask_mistakes(self.budget.linear), *guesses):
            families[mistake.family] += 1
            if families[mistake.family] > max(tries // 3, 2) or families.total() - families["mask"] > 4 * tries:
                continue
            fit = self._made(mistake)
            others = () if known is None else (*known, *fits)
            is_new = not any(are_alike(fit, other) for other in others)
            fits += [fit] if fit.gain > 0 and is_new else []
        return fits

    def _fit(self, mistake: Mistake, direction: Tensor) -> Fit:
        along, length = float(direction @ self.budget.error), float(direction @ direction)
        size = along / length if length else 0.0
        return Fit(mistake, direction, size, along * size)

    def nearby(self, fit: Fit) -> list[Fit]:
        """Returns better forms of a mistake, since the quick guess finds only roughly where a tail starts."""
        better: list[Fit] = []
        for way in (-1, 1):
            best = fit
            for _ in range(_MOST_MOVES):
                if not (other := best.mistake.longer and best.mistake.longer(way)):
                    break
                tried = self.refitted(self._made(other))
                if tried.gain <= best.gain:
                    break
                best = tried
            better += [] if best is fit else [best]
        return better

    def mutated(self, linear: Linearised, backward: bool) -> Iterator[list[Fit]]:
        """Tries batch after batch of mutations, and yields the best so far after each."""
        fits: list[Fit] = []
        for batch in likeliest_mutations(self.budget, linear, backward):
            for mistake in batch:
                with contextlib.suppress(Unrecordable, *REFUSALS):  # A later step may refuse it.
                    fits.append(self.refitted(self._made(mistake)))
            fits = sorted(fits, key=lambda fit: -fit.gain)[:_KEPT]
            yield fits

    def _made(self, mistake: Mistake) -> Fit:
        step = _LINEAR if mistake.has_size else 1
        return self._fit(
            mistake, self.budget.linear.changed(self.budget.slots, mistake.changes(step)) / step * self.budget.scale
        )

    def refitted(self, fit: Fit) -> Fit:
        """Makes a mistake at its fitted size and corrects that size, since a large one does not act in proportion."""
        total = float(self.budget.error.square().sum())
        if fit is self.whole:
            return fit
        if not fit.mistake.has_size:
            return Fit(
                fit.mistake, fit.direction, 1, max(total - float((self.budget.error - fit.direction).square().sum()), 0)
            )
        best, size = fit, fit.size
        for _ in range(_MOST_REFITS if abs(fit.size) > 0.01 and fit.gain > 0.3 * total else 0):
            secant = self._fit(
                fit.mistake,
                self.budget.linear.changed(self.budget.slots, fit.mistake.changes(size)) / size * self.budget.scale,
            )
            best = best if best.gain > secant.gain * (1 + _LINEAR) else secant  # On a tie, the later size is truer.
            size, earlier = secant.size, size
            size = -1 if abs(size + 1) < 0.02 else size  # What is missing is missing exactly.
            if not size or math.isclose(size, earlier, rel_tol=1e-6):
                break
        return best


def are_alike(fit: Fit, other: Fit) -> bool:
    return abs(float(torch.cosine_similarity(fit.direction, other.direction, 0, 1e-300))) > _SAME_DIRECTION
