"""Tests a result's error along the directions in which a mistake in one step would push it.

Rounding leans no way, and a mistake does. So an error far smaller than any one element's noise can still show.
"""

import functools
import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from runner.dtypes import DType
from runner.measure.evidence import MANY, Blame, Direction
from runner.noise.adjoint import Linearised, Rounding, Site, beyond_chance, gaps, roundings
from runner.noise.arithmetic import Arithmetic, Tensor, nearest, sample_of
from runner.noise.mistakes import Mistake, adding, factor_of_the_result, mask_mistakes, mistakes_at, rounded_to
from runner.noise.record import Change, Label
from runner.tensors.torch_bridge import torch

_PROBES = 2  # passes from random signs
_PROMISING = 3.5  # deviations; a mistake that the quick guess puts below this is not looked at
_BY_CHANCE = 4.5  # deviations, which the best of the mistakes may reach in a sound result; no closer look is needed
_TRIES, _TRIES_TO_BLAME, _REFINED = 6, 24, 6
_SAME_DIRECTION = 0.995  # the cosine beyond which two mistakes cannot be told apart
_UNSEEN = 16  # a step that would add this many times the error that is left is evidently not rounded
_EXPLAINS = 0.9  # of the error beyond the noise, for a step to be blamed
_USUAL, _CLEAR = 1.5, 6  # deviations: of an error that is only noise, and of one that is worth blaming a step for
_WORST = 8  # elements, whose noise is worked out exactly
_LINEAR = 1e-6  # a relative change whose effect is in proportion


@dataclass(frozen=True)
class _Fit:
    """A mistake, with the direction in which it moves the result, in units of each element's noise."""

    mistake: Mistake
    direction: Tensor
    size: float
    gain: float  # how much of the squared error it explains

    @property
    def step(self) -> str:
        return self.mistake.label.step if self.mistake.label else ""


class Observed(NamedTuple):
    """One result beside its slot in the record. The tensors are flat, and `judged` masks the elements that count."""

    name: str
    slot: int
    dtype: DType
    actual: Tensor
    noise: Tensor  # each element's rough deviation
    judged: Tensor


class Examination:
    """Of one result, or of several that one mistake is to explain together."""

    def __init__(self, linear: Linearised, arithmetic: Arithmetic, results: Sequence[Observed]) -> None:
        self.linear, self.arithmetic, self.results = linear, arithmetic, results
        self.slots = [one.slot for one in results]
        self.golden, self.own, self.noise, self.scale, self.plain_error = map(
            torch.cat, zip(*(_measures(linear, one) for one in results), strict=True)
        )
        self.error = self.plain_error * self.scale
        self.count = sum(int(one.judged.sum()) for one in results)

    def directions(self) -> list[Direction]:
        """That of a factor of the whole result, and then those of the few mistakes that fit best."""
        whole = self._whole
        found = [self._measured(whole)]
        level = math.sqrt(float(self.error.square().sum()) / self.count)
        fits = self._fits(_TRIES, [whole]) if self.count > 1 else []
        found += [self._measured(fit) for fit in fits if math.sqrt(fit.gain) > _BY_CHANCE * level]
        return found + self._outlier(level)

    def _outlier(self, level: float) -> list[Direction]:
        """The worst element, if it stands out. A kernel that is accurate everywhere else has no excuse for it."""
        place = int(self.error.abs().argmax())
        if not self.arithmetic.stored or self.count < MANY or abs(float(self.error[place])) < 2 * _PROMISING * level:
            return []
        alone = torch.zeros_like(self.error)
        alone[place] = 1
        found = self._measured(self._fit(self._whole.mistake, alone))
        rough = (self.noise * self.scale).square()  # which allows for other algebra, as the exact noise does not
        left = float(self.error.square().sum() - self.error[place] ** 2)
        least = float(rough[place]) * min(_UNSEEN * left / float(rough.sum() + 1e-300), 1)
        return [found._replace(deviation=max(found.deviation, math.sqrt(least)))]

    def harm(self) -> float:
        """What a step that the kernel evidently stores costs, beside what rounding the inputs and the result does."""
        if (site := self._ruinous) is None:
            return 0
        # A step whose roundings only happen to lean one way in a long sum is no worse than any other.
        # Nor is underflow a fault of the kernel's steps.
        rounding = self._roundings[site]
        is_normal = site.values.abs() >= (rounding.stored or self.arithmetic.working).tiny
        by_chance = statistics.fmean(rounding.energy(self._adjoints(one)[site] * is_normal) for one, _ in self._probes)
        cost = min(float(self.plain_error.square().sum()), 4 * by_chance)
        unavoidable = (self.linear.moved_by_inputs(self.slots).square() + self.own)[self.scale > 0].sum()
        return math.sqrt(cost / float(unavoidable))

    def excess(self) -> float:
        """The error's size, beside the exact noise of storing each of the golden's steps; 0 if none may be."""
        total, least = (
            float(self.error.square().sum()),
            sum(self._energies.values()) + float(self.scale.square() @ self.own),
        )
        expected = (self._expected if total > least else least) if self.arithmetic.stored else math.inf
        for site, rounding in self._roundings.items() if total > expected else ():  # its constants may be rounded too
            for change in filter(torch.any, rounding.constants):
                expected += float(
                    (self.linear.changed(self.slots, adding(site, change.clone)(1)) * self.scale).square().sum()
                )
        return math.sqrt(total / expected)

    @functools.cached_property
    def _expected(self) -> float:
        """The squared error of a kernel that rounds wherever it may."""
        of_steps = sum(self._energies.values())
        of_jumps = float((self.noise * self.scale).square().sum()) if self.linear.record.has_jumps else 0
        return max(of_steps, of_jumps, float((self._eager * self.scale).square().sum())) + float(
            self.scale.square() @ self.own
        )

    @functools.cached_property
    def _is_varied(self) -> bool:
        """Whether the error shows how noisy the kernel is, which that of a few values, however repeated, cannot."""
        return len(sample_of(self.golden[self.golden != 0], 4096).unique()) >= MANY

    @functools.cached_property
    def _energies(self) -> dict[Site, float]:
        """The squared error that each site's rounding adds."""
        return {
            site: statistics.fmean(rounding.energy(found[site]) for _, found in self._probes)
            for site, rounding in self._roundings.items()
            if site in self._probes[0][1]
        }

    @functools.cached_property
    def _eager(self) -> Tensor:
        """The error of a kernel that stores every step that it may."""
        changes: dict[int, Change] = {}
        for site, rounding in self._roundings.items():
            changes |= rounded_to(site, rounding.stored) if rounding.stored else {}
        return self.linear.changed(self.slots, changes)

    @functools.cached_property
    def _ruinous(self) -> Site | None:
        """An error that is as large as the golden is not of a ruined result, but of one that cancels to nothing."""
        stored, total = self.arithmetic.stored, float(self.plain_error.square().sum())
        if (
            not stored
            or self.count < MANY
            or not stored.eps**2 < total / float(self.golden.square().sum() + 1e-300) < 1
        ):
            return None
        roundings = self._roundings
        pulls = {
            site: float(adjoint.flatten() @ roundings[site].error.flatten())
            for site, adjoint in self._adjoints(self.plain_error).items()
            if site in roundings and roundings[site].stored and not site.step.held_in
        }
        for site in sorted(pulls, key=lambda site: -pulls[site])[:2]:
            effect = self.linear.changed(self.slots, rounded_to(site, stored))
            if float((self.plain_error - effect * (self.scale > 0)).square().sum()) < total / 2:
                return site
        return None

    def confirmed_noise(self) -> tuple[float, Tensor]:
        """A factor for the rough noise as a whole, and the least noise of each element, with all that its terms share.

        That is exact for the few elements that are furthest off. The others get the error of storing every step.
        """
        least, rough = self._eager.abs(), float(self.scale.square() @ (self.noise.square() + self.own))
        worst = (self.plain_error.abs() / (self.noise.square() + self.own).sqrt()).topk(min(_WORST, self.count))[1]
        for place in worst.tolist():
            least[place] = max(float(least[place]), self._deviation_of(place))
        return math.sqrt(max(self._expected / rough, 1)) if self.count >= MANY else 1, least

    def _deviation_of(self, place: int) -> float:
        weights = torch.zeros_like(self.golden)
        weights[place] = 1
        found = self._adjoints(weights)
        return math.sqrt(sum(one.energy(found[site]) for site, one in self._roundings.items() if site in found))

    def blame(self) -> Blame | None:
        """The mistake that explains the error, if one does so clearly."""
        if (site := self._ruinous) and (label := site.step.label) and self.harm() > 2:
            return Blame(label.step, f"{_name(label)} is stored in {self.arithmetic.stored}, which loses too much")
        fits = [self._refitted(fit) for fit in self._fits(_TRIES_TO_BLAME)]
        if self.results[0].name.startswith("grad."):  # whose forward pass was right
            fits = [fit for fit in fits if fit.mistake.label and fit.mistake.label.is_gradient] or fits
        fits += [self._whole] if len(self.results) == 1 else []
        for fit in sorted(fits, key=lambda fit: -fit.gain)[:_REFINED]:
            fits += self._nearby(fit)
        total = float(self.error.square().sum())
        if not fits or self.count < 8:
            return None
        left = max(total - max(fit.gain for fit in fits), 1e-9 * total) / self.count
        ranked = sorted(fits, key=lambda fit: 3 * left * fit.mistake.freedom - fit.gain)
        best = ranked[0]
        beyond_noise = total - min(_USUAL**2 * self.count, total)
        if best.gain < _EXPLAINS * beyond_noise or best.gain <= _CLEAR**2 * left:
            return None
        as_good = [fit for fit in ranked if fit.gain >= best.gain - 9 * left]
        alike = [fit for fit in as_good if _are_alike(fit, best)]
        if {fit.step for fit in as_good} - {fit.step for fit in alike}:
            return None
        chosen = max(alike, key=_plainness)
        if (label := chosen.mistake.label) is None:
            return None
        others = dict.fromkeys(f"`{fit.step}`" for fit in alike if fit.step not in ("", label.step))
        also = f"; a mistake in {' or '.join(list(others)[:2])} would look the same" if others else ""
        return Blame(label.step, chosen.mistake.words(chosen.size, _name(label)) + also)

    @functools.cached_property
    def _whole(self) -> _Fit:
        return self._fit(factor_of_the_result(Label(self.results[0].name, is_named=True)), self.golden * self.scale)

    @functools.cached_property
    def _roundings(self) -> dict[Site, Rounding]:
        return roundings(self.linear, self.slots, self.arithmetic, self.results[0].dtype)

    def _adjoints(self, weights: Tensor) -> dict[Site, Tensor]:
        return self.linear.adjoints(self.slots, weights)

    @functools.cached_property
    def _probes(self) -> list[tuple[Tensor, dict[Site, Tensor]]]:
        source = torch.Generator().manual_seed(0)
        signs = (torch.randint(2, (_PROBES, len(self.golden)), generator=source) * 2.0 - 1).double() * (self.scale > 0)
        return [(one, self._adjoints(one * self.scale)) for one in signs]

    def _guesses(self) -> Iterator[Mistake]:
        level = (self.error.square().sum() / self.count).sqrt().clamp_min(1e-300)
        for site, adjoint in self._adjoints(self.error / level * self.scale).items():
            if site.step.name not in ("input", "store"):
                yield from mistakes_at(self.linear, site, [adjoint, *(found[site] for _, found in self._probes)])

    def _fits(self, tries: int, known: list[_Fit] | None = None) -> list[_Fit]:
        """The most promising mistakes, a few of each family. With `known`, each must have a direction of its own."""
        least = min(_PROMISING, math.sqrt(self.count) / 2)
        guesses = sorted((one for one in self._guesses() if one.promise > least), key=lambda one: -one.promise)
        families, fits = Counter[str](), list[_Fit]()
        for mistake in (*mask_mistakes(self.linear), *guesses):
            families[mistake.family] += 1
            if families[mistake.family] > max(tries // 3, 2) or families.total() - families["mask"] > 4 * tries:
                continue
            fit = self._made(mistake)
            others = () if known is None else (*known, *fits)
            is_new = not any(_are_alike(fit, one) for one in others)
            fits += [fit] if fit.gain > 0 and is_new else []
        return fits

    def _fit(self, mistake: Mistake, direction: Tensor) -> _Fit:
        along, length = float(direction @ self.error), float(direction @ direction)
        size = along / length if length else 0.0
        return _Fit(mistake, direction, size, along * size)

    def _nearby(self, fit: _Fit) -> list[_Fit]:
        """Better forms of a mistake, since the quick guess finds only roughly where a tail starts."""
        better: list[_Fit] = []
        for way in (-1, 1):
            best = fit
            while best.mistake.longer and (other := best.mistake.longer(way)):
                tried = self._refitted(self._made(other))
                if tried.gain <= best.gain:
                    break
                best = tried
            better += [] if best is fit else [best]
        return better

    def _made(self, mistake: Mistake) -> _Fit:
        step = _LINEAR if mistake.has_size else 1
        return self._fit(mistake, self.linear.changed(self.slots, mistake.changes(step)) / step * self.scale)

    def _refitted(self, fit: _Fit) -> _Fit:
        """A large mistake's effect is not in proportion, so it is made at its fitted size, and that size corrected."""
        total = float(self.error.square().sum())
        if fit is self._whole:
            return fit
        if not fit.mistake.has_size:
            return _Fit(
                fit.mistake, fit.direction, 1, max(total - float((self.error - fit.direction).square().sum()), 0)
            )
        best, size = fit, fit.size
        for _ in range(4 if abs(fit.size) > 0.01 and fit.gain > 0.3 * total else 0):
            secant = self._fit(
                fit.mistake, self.linear.changed(self.slots, fit.mistake.changes(size)) / size * self.scale
            )
            best, size = max(best, secant, key=lambda one: one.gain), secant.size
            if not size:
                break
        return best

    def _measured(self, fit: _Fit) -> Direction:
        """The error along a direction, beside what rounding does along it."""
        length = float(fit.direction.norm())
        if not length:
            return Direction(0, math.inf, 0, 0)
        unit = fit.direction / length
        along, weights = float(unit @ self.error), unit * self.scale
        rest = self.error - along * unit
        left = float(rest.square().sum())
        variance, factor = float(weights.square() @ self.own), 0.0
        steady = beyond_chance(float(weights @ (nearest(self.golden, self.results[0].dtype) - self.golden)), variance)
        expected, leans = float(self.scale.square() @ self.own), [float(signs @ unit) for signs, _ in self._probes]
        for site, adjoint in self._adjoints(weights).items():
            if rounding := self._roundings.get(site):
                own, *overlaps = rounding.overlaps(adjoint, [adjoint, *(found[site] for _, found in self._probes)])
                effect = rounding.effect(adjoint, own)
                parts = zip(leans, overlaps, strict=True)  # what is left of its energy, aside from this direction
                energy = max(
                    self._energies[site] + statistics.fmean(lean * (lean * own - 2 * one) for lean, one in parts), 0
                )
                share = min(_UNSEEN * left / energy, 1) if energy and rounding.stored and self._is_varied else 1
                expected += energy
                variance += share * effect.variance
                steady += effect.steady
                factor += effect.of_factor**2
        # A kernel with other steps than the golden's may be noisier than they are, and its other errors show that.
        variance = max(variance * max(left / expected, 1), float(unit.square() @ rest.square()))
        if self.linear.record.has_jumps:  # which only the rough noise knows of
            variance = max(variance, float((weights * self.noise).square().sum()))
        freedom = fit.mistake.freedom
        along = math.copysign(math.sqrt(max(along**2 - 2 * (freedom - 1) * variance, 0)), along)
        return Direction(
            along / length,
            math.sqrt(variance) / length,
            steady / length,
            math.sqrt(factor) / length,
        )


def _measures(linear: Linearised, result: Observed) -> tuple[Tensor, ...]:
    """The golden, the variance of its own rounding, the noise, each element's weight, and the error."""
    judged, noise = result.judged, result.noise.nan_to_num(0, 0, 0)
    golden = torch.where(judged, linear.flat([result.slot]), 0)
    own = gaps(golden, result.dtype).square_().div_(12)
    # No element counts for far more than the rest: a real kernel's noise is not that of the golden's steps.
    variance = noise.square() + own
    scale = judged / (variance + variance[judged].median() / 16).sqrt()
    return golden, own, noise, scale.nan_to_num_(0, 0, 0), torch.where(judged, result.actual - golden, 0)


def _are_alike(one: _Fit, other: _Fit) -> bool:
    return abs(float(torch.cosine_similarity(one.direction, other.direction, 0, 1e-300))) > _SAME_DIRECTION


def _plainness(fit: _Fit) -> tuple[Any, ...]:
    """Of mistakes that look the same: one that is all or nothing, then one in a step's own value, then the latest."""
    mistake = fit.mistake
    is_whole = not mistake.has_size or (mistake.family in ("tail", "index", "term") and abs(fit.size + 1) < 0.1)
    is_inner = mistake.family == "term" or bool(mistake.label and mistake.label.is_inner)
    return is_whole, -mistake.freedom, not is_inner, mistake.position


def _name(label: Label) -> str:
    name = f"`{label.step}`" if label.is_named else f"the step at {label.step}"
    name = f"a value inside {name}" if label.is_inner and not label.is_gradient else name
    return f"the gradient through {name}" if label.is_gradient else name
