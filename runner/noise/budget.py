"""Sets a result's error beside the exact noise of the golden's steps, as a whole and along any one direction.

The rough noise is the deviation that the tracer gives each element. The exact noise comes from the adjoints of the
record, and knows which errors the elements share. Each element's error is divided by its rough noise, so that all count
alike. The energy of a site is the squared error that its rounding adds, and a probe is a backward pass from random
signs, which estimates all the energies at once. A stored step is one that is kept in a narrow format.
"""

import functools
import math
import statistics
from collections.abc import Collection, Sequence
from typing import NamedTuple

from runner.dtypes import FP16, DType
from runner.measure.evidence import MANY, Direction
from runner.noise.adjoint import (
    OTHER_ALGEBRA,
    Linearised,
    Rounding,
    Site,
    beyond_chance,
    distinct,
    gaps,
    groups_of,
    roundings,
)
from runner.noise.arithmetic import Arithmetic, Tensor, nearest, sample_of
from runner.noise.mistakes import adding, rounded_to
from runner.noise.record import Change
from runner.tensors.torch_bridge import torch

_PROBES = 2  # This many backward passes start from random signs.
UNSEEN = 16  # A step that would add this many times the error that is left is evidently not rounded.
_UNLIKELY = 1e-6  # This is the chance that all of a stored step's roundings happen to be that small.
_QUICK = FP16.eps / 4  # This is the relative error of a quick exp or tanh.
_WORST = 8  # The noise of this many elements is worked out exactly.


class Observed(NamedTuple):
    """Holds one result beside its slot in the record.

    The tensors are flat, and `judged` masks the elements that count.
    """

    name: str
    slot: int
    dtype: DType
    actual: Tensor
    noise: Tensor  # This is each element's rough deviation.
    judged: Tensor


class Budget:
    """Weighs the error of one result, or of several that one mistake is to explain together.

    `error` is in units of the noise. `saved` has the slots of the forward results if these are gradients. A backward
    kernel may start from those results as they were returned, so it is not to blame for their rounding.
    """

    def __init__(
        self, linear: Linearised, arithmetic: Arithmetic, results: Sequence[Observed], saved: Collection[int] = ()
    ) -> None:
        self.linear, self.arithmetic, self.results, self._saved = linear, arithmetic, results, saved
        self.slots = [result.slot for result in results]
        self.golden, self.own, self.noise, self.scale, self.plain_error = map(
            torch.cat, zip(*(_measures(linear, result) for result in results), strict=True)
        )
        self.error = self.plain_error * self.scale
        self.count = sum(int(result.judged.sum()) for result in results)
        self._unstored: frozenset[Site] = frozenset()

    @property
    def tightened(self) -> "Budget":
        """Returns this budget with no allowance for the steps that the kernel evidently does not store."""
        return self._tighter or self

    @functools.cached_property
    def _tighter(self) -> "Budget | None":
        """Returns the tightened budget, or None if that is this one.

        The evidence is an error that is far too small. A few roundings may all be small by chance, so their number
        matters, and a step is taken to have no more independent roundings than a later step has.
        """
        total, freedom, unstored = float(self.error.square().sum()), float(self.count), set[Site]()
        for site, energy in reversed(self._energies.items()):
            if (rounding := self._roundings[site]).stored and energy > UNSEEN * total:
                freedom = min(freedom, rounding.freedom([found[site] for _, found in self.probes]))
                unstored.update([site] if (math.e * total / energy) ** (freedom / 2) < _UNLIKELY else ())
        if not unstored:
            return None
        other = Budget(self.linear, self.arithmetic, self.results, self._saved)
        other._unstored, other.probes = frozenset(unstored), self.probes
        return other

    def harm(self) -> float:
        """Returns the cost of a step that the kernel evidently stores, beside that of rounding inputs and result."""
        if (site := self.ruinous) is None:
            return 0
        # A step whose roundings only happen to lean one way in a long sum is no worse than any other.
        # Nor is underflow a fault of the kernel's steps.
        rounding = self._roundings[site]
        is_normal = site.values.abs() >= (rounding.stored or self.arithmetic.working).tiny
        by_chance = statistics.fmean(
            rounding.energy(self.adjoints(signs)[site] * is_normal) for signs, _ in self.probes
        )
        cost = min(float(self.plain_error.square().sum()), 4 * by_chance)
        unavoidable = (self.linear.moved_by_inputs(self.slots).square() + self.own)[self.scale > 0].sum()
        return math.sqrt(cost / float(unavoidable))

    def excess(self) -> float:
        """Returns the error's size beside the exact noise of storing each step, or 0 if no step may be stored."""
        total, least = (
            float(self.error.square().sum()),
            sum(self._energies.values()) + float(self.scale.square() @ self.own),
        )
        expected = (self._expected if total > least else least) if self.arithmetic.stored else math.inf
        # The kernel's constants may be rounded too.
        for site, rounding in self._roundings.items() if total > expected else ():
            for change in filter(torch.any, rounding.constants):
                expected += float(
                    (self.linear.changed(self.slots, adding(site, change.clone)(1)) * self.scale).square().sum()
                )
        return math.sqrt(total / (expected + self._of_quick_functions() if total > expected else expected))

    def _of_quick_functions(self) -> float:
        """Gives the squared error of functions that are not stored, but are only as exact as a 16-bit kernel needs.

        It shows in a wider result of that kernel, such as attention's log-sum.
        """
        stored, energy = self.arithmetic.stored, 0.0
        for site in self._unstored if stored and self.results[0].dtype.bits > stored.bits else ():
            if site.step.is_function:
                change = adding(site, (site.values * _QUICK).clone)(1)
                energy += float((self.linear.changed(self.slots, change) * self.scale).square().sum())
        return energy

    @functools.cached_property
    def _expected(self) -> float:
        """Returns the squared error of a kernel that rounds wherever it may."""
        own = float(self.scale.square() @ self.own)
        # In place of each step that it does not store, it may store a harmless one, or take another algebra.
        of_steps = sum(self._energies.values())
        of_steps += sum(own + OTHER_ALGEBRA**2 * self._energies[site] for site in self._unstored)
        of_jumps = float((self.noise * self.scale).square().sum()) if self.linear.record.has_jumps else 0
        return max(of_steps, of_jumps, float((self._eager * self.scale).square().sum())) + own

    @functools.cached_property
    def _is_varied(self) -> bool:
        """Returns whether the error shows how noisy the kernel is. That of a few values, however repeated, cannot."""
        return distinct(sample_of(self.golden[self.golden != 0], 4096)) >= MANY

    @functools.cached_property
    def _energies(self) -> dict[Site, float]:
        """Returns the squared error that each site's rounding adds."""
        return {
            site: statistics.fmean(rounding.energy(found[site]) for _, found in self.probes)
            for site, rounding in self._roundings.items()
            if site in self.probes[0][1]
        }

    @functools.cached_property
    def _eager(self) -> Tensor:
        """Returns the error of a kernel that stores every step that it may."""
        changes: dict[int, Change] = {}
        for site, rounding in self._roundings.items():
            changes |= rounded_to(site, rounding.stored) if rounding.stored else {}
        return self.linear.changed(self.slots, changes)

    @functools.cached_property
    def ruinous(self) -> Site | None:
        """Returns the site whose storing explains most of a large error, or None.

        An error that is as large as the golden does not show a ruined result, but one that cancels to nothing.
        """
        stored, total = self.arithmetic.stored, float(self.plain_error.square().sum())
        if (
            not stored
            or self.count < MANY
            or not stored.eps**2 < total / float(self.golden.square().sum() + 1e-300) < 1
        ):
            return None
        roundings, saved = self._roundings, self.linear.record.moved_into(self._saved)
        pulls = {
            site: float(adjoint.flatten() @ roundings[site].error.flatten())
            for site, adjoint in self.adjoints(self.plain_error).items()
            if site in roundings and roundings[site].stored and not site.step.held_in
            if saved.isdisjoint(site.step.results)
        }
        for site in sorted(pulls, key=lambda site: -pulls[site])[:2]:
            effect = self.linear.changed(self.slots, rounded_to(site, stored))
            if float((self.plain_error - effect * (self.scale > 0)).square().sum()) < total / 2:
                return site
        return None

    def confirmed_noise(self) -> tuple[float, Tensor]:
        """Returns a factor for the rough noise, and each element's least noise with all that its terms share.

        That is exact for the few elements that are furthest off. The others get the error of storing every step.
        """
        least, rough = self._eager.abs(), float(self.scale.square() @ (self.noise.square() + self.own))
        worst = (self.plain_error.abs() / (self.noise.square() + self.own).sqrt()).topk(min(_WORST, self.count))[1]
        for place in worst.tolist():
            least[place] = max(float(least[place]), self._deviation_of(place))
        return math.sqrt(max(self._expected / rough, 1)) if self.count >= MANY else 1, least

    def shared(self) -> float | None:
        """Returns the share of the rough noise that does not average out.

        It is the largest share found in a plain mean, in a signed mean and along this very error. It is None for a
        golden with jumps, which its slopes do not show.
        """
        judged, largest = (self.scale > 0).double(), 0.0
        rough = float((self.noise * self.scale).norm())
        if self.linear.record.has_jumps or not rough:
            return None
        for direction in (judged, judged * self.golden.sign(), self.error):
            weights = direction * self.scale / max(float(direction.norm()), 1e-300)
            effects = [site.effect(adjoint, site.energy(adjoint)) for site, adjoint in self._reached(weights)]
            by_chance = math.sqrt(sum(effect.variance for effect in effects))
            largest = max(largest, by_chance + sum(effect.steady for effect in effects) / 3)
        return min(largest / rough, 1)

    def _reached(self, weights: Tensor) -> list[tuple[Rounding, Tensor]]:
        """Returns each rounding behind a weighted sum, with its adjoint."""
        found = self.adjoints(weights)
        return [(rounding, found[site]) for site, rounding in self._roundings.items() if site in found]

    def _deviation_of(self, place: int) -> float:
        weights = torch.zeros_like(self.golden)
        weights[place] = 1
        return math.sqrt(sum(rounding.energy(adjoint) for rounding, adjoint in self._reached(weights)))

    @functools.cached_property
    def _roundings(self) -> dict[Site, Rounding]:
        return roundings(self.linear, self.slots, self.arithmetic, self.results[0].dtype, self._unstored)

    def adjoints(self, weights: Tensor) -> dict[Site, Tensor]:
        return self.linear.adjoints(self.slots, weights)

    def signs(self, count: int) -> Tensor:
        """Returns rows of random signs for the judged elements, the same ones each time."""
        source = torch.Generator().manual_seed(0)
        return (torch.randint(2, (count, len(self.golden)), generator=source) * 2.0 - 1).double() * (self.scale > 0)

    @functools.cached_property
    def probes(self) -> list[tuple[Tensor, dict[Site, Tensor]]]:
        return [(row, self.adjoints(row * self.scale)) for row in self.signs(_PROBES)]

    def along(self, direction: Tensor, freedom: int = 1) -> Direction:
        """Returns the error along a direction, beside what rounding does along it.

        `freedom` is how many numbers went into the choice of the direction.
        """
        length = float(direction.norm())
        if not length:
            return Direction(0, math.inf, 0, 0)
        unit = direction / length
        along, weights = float(unit @ self.error), unit * self.scale
        rest = self.error - along * unit
        left = float(rest.square().sum())
        variance, factor = float(weights.square() @ self.own), 0.0
        steady = beyond_chance(float(weights @ (nearest(self.golden, self.results[0].dtype) - self.golden)), variance)
        # Equal values are off in the same way, so they count as one.
        if self.arithmetic.stored and not self._is_varied:
            groups = groups_of(self.golden)
            variance = max(variance, float(torch.bincount(groups, weights * self.own.sqrt()).square().sum()))
        expected, leans = float(self.scale.square() @ self.own), [float(signs @ unit) for signs, _ in self.probes]
        for site, adjoint in self.adjoints(weights).items():
            if rounding := self._roundings.get(site):
                own, *overlaps = rounding.overlaps(adjoint, [adjoint, *(found[site] for _, found in self.probes)])
                effect = rounding.effect(adjoint, own, functools.partial(self._share_seen, site, leans, left))
                # These give what is left of the site's energy, aside from this direction.
                parts = zip(leans, overlaps, strict=True)
                energy = max(
                    self._energies[site]
                    + statistics.fmean(lean * (lean * own - 2 * overlap) for lean, overlap in parts),
                    0,
                )
                share = min(UNSEEN * left / energy, 1) if energy and rounding.stored and self._is_varied else 1
                expected += energy
                variance += share * effect.variance
                steady += effect.steady
                factor += effect.of_factor**2
        # A kernel with other steps than the golden's may be noisier than they are, and its other errors show that.
        variance = max(variance * max(left / expected, 1), float(unit.square() @ rest.square()))
        if self.linear.record.has_jumps:  # Only the rough noise knows of jumps.
            variance = max(variance, float((weights * self.noise).square().sum()))
        along = math.copysign(math.sqrt(max(along**2 - 2 * (freedom - 1) * variance, 0)), along)
        return Direction(
            along / length,
            math.sqrt(variance) / length,
            steady / length,
            math.sqrt(factor) / length,
        )

    def _share_seen(self, site: Site, leans: Sequence[float], left: float, change: Tensor, along: float) -> float:
        """Returns the largest share of a change in a site's values that the kernel may have.

        The change goes `along` the direction that is being tested, as the random signs go by their `leans`. Aside from
        that direction the kernel's squared error is `left`, and the change would show in it.
        """
        if not (along and self._is_varied):
            return 1
        moves = (float(found[site].flatten() @ change.flatten()) for _, found in self.probes)
        energy = statistics.fmean((move - lean * along) ** 2 for move, lean in zip(moves, leans, strict=True))
        return math.sqrt(min(UNSEEN * left / energy, 1)) if energy else 1


def _measures(linear: Linearised, result: Observed) -> tuple[Tensor, ...]:
    """Returns the golden, the variance of its own rounding, the noise, each element's weight, and the error."""
    judged, noise = result.judged, result.noise.nan_to_num(0, 0, 0)
    golden = torch.where(judged, linear.flat([result.slot]), 0)
    own = gaps(golden, result.dtype).square_().div_(12)
    # No element counts for far more than the rest: a real kernel's noise is not that of the golden's steps.
    variance = noise.square() + own
    scale = judged / (variance + variance[judged].median() / 16).sqrt()
    return golden, own, noise, scale.nan_to_num_(0, 0, 0), torch.where(judged, result.actual - golden, 0)
