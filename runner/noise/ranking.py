"""Chooses the mutations that are worth running through the rest of the golden.

One backward pass from the error gives a quick guess at each. Positions, masks and changes of shape have no slope to
guess from, so those are run without one.
"""

import contextlib
import functools
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from runner.noise.adjoint import Linearised, Site, stacked
from runner.noise.arithmetic import Tensor
from runner.noise.budget import Budget
from runner.noise.mistakes import Mistake
from runner.noise.mutations import Mutation, mutations_at, stale_slices, trusted_slots
from runner.noise.record import Change, Label
from runner.tensors.torch_bridge import tensors_in, torch

REFUSALS = (RuntimeError, IndexError, TypeError, ValueError)  # PyTorch raises these when a mutation makes no sense.
WORK = 1 << 25  # One batch of tries may compute this many elements.
_MOST_TRIES, _MOST_BATCHES = 150, 6


class _Guess(NamedTuple):
    """Holds a mutation at one site.

    `sums` says how far it moves the result along the error, and then along random signs. The last of them is the
    variance of those. It is None where there is no slope.
    """

    site: Site
    mutation: Mutation
    sums: Tensor | None


def likeliest_mutations(budget: Budget, linear: Linearised, backward: bool) -> list[list[Mistake]]:
    """Returns batches of mutations, the likeliest first. With `backward`, they are of the steps of the gradients.

    The later batches serve for gross mistakes, whose effects the slopes do not foretell.
    """
    weights = [budget.error, *(signs for signs, _ in budget.probes)]
    adjoints = [linear.adjoints(budget.slots, weight * budget.scale) for weight in weights]
    found: list[Mistake] = []
    together: dict[Hashable, dict[Site, _Guess]] = {}
    for label, site in _open_to_mutation(linear, backward):
        # A float value with no adjoint is one that the result does not depend on.
        if site in adjoints[0] or not site.turns[0].is_floating_point():
            rows = torch.stack([of_weight[site] for of_weight in adjoints]) if site in adjoints[0] else None
            for guess, is_new in _guesses(linear, site, rows):
                found += [_mistake([guess])] if is_new else []
                if guess.mutation.key:
                    together.setdefault((label.step, guess.mutation.key), {})[site] = guess
    found += [_mistake(list(guesses.values())) for guesses in together.values() if len(guesses) > 1]
    tries = min(_MOST_TRIES, WORK // max(linear.work, 1))
    guessed = sorted((mistake for mistake in found if math.isfinite(mistake.promise)), key=lambda one: -one.promise)
    others = sorted((mistake for mistake in found if mistake.promise == math.inf), key=lambda one: -one.position)
    return [
        guessed[start : start + tries] + others[start : start + tries]
        for start in range(0, _MOST_BATCHES * tries, tries)
    ]


def _open_to_mutation(linear: Linearised, backward: bool) -> Iterator[tuple[Label, Site]]:
    """Yields the sites of one pass that it is safe and quick to mutate, each with its label."""
    trusted = trusted_slots(linear)
    for site in linear.sites + linear.positions:
        label, steps = site.step.label, [linear.record.steps[index] for index in site.indices]
        is_safe = all(trusted.isdisjoint([*step.operands, step.results[0]]) for step in steps)
        # A view of a weight may be far larger than all that the golden computes.
        is_quick = site.turns[0].numel() <= linear.work
        has_operands = site.step.name != "input" and site.step.operands
        if label and label.is_gradient == backward and has_operands and is_safe and is_quick:
            yield label, site


def _guesses(linear: Linearised, site: Site, adjoints: Tensor | None) -> Iterator[tuple[_Guess, bool]]:
    """Yields the mutations that change a site's values, each with whether it is the first to give such values.

    The first of `adjoints` is the error's.
    """
    own, mutations = stacked(site.turns), list(mutations_at(linear, site))
    if adjoints is not None and site.step.kind != "terms":

        def pull(change: Change) -> Tensor | None:
            values = _values(linear, site, change)
            return None if values is None or values.shape != own.shape else adjoints[0] * _moved(site, values)

        mutations += stale_slices(linear, site, pull)
    seen, has_masks = {_identity(own)}, not bool(own.isfinite().all())
    for mutation in mutations:
        values = _values(linear, site, mutation.change)
        if values is None or values.dtype is not own.dtype or (values.shape != own.shape and not mutation.may_reshape):
            continue
        if adjoints is None or values.shape != own.shape or (has_masks and _unmasks(own, values)):
            is_new = (identity := _identity(values)) not in seen
            seen.add(identity)
            yield _Guess(site, mutation, None), is_new
        else:
            rows, moved = adjoints.flatten(1), _moved(site, values).flatten()
            sums = torch.cat([rows @ moved, (rows[1:] * moved).square().sum(1).mean(0, True)])
            yield _Guess(site, mutation, sums), True


def _mistake(guesses: Sequence[_Guess]) -> Mistake:
    """Returns the mistake of making all these mutations. Its promise is Inf with no guess, and NaN with no effect."""
    site, mutation, _ = guesses[-1]
    promise = math.inf
    if len(known := [guess.sums for guess in guesses if guess.sums is not None]) == len(guesses):
        along, *by_chance, spread = sum(known[1:], known[0]).tolist()
        variance = (spread + sum(x * x for x in by_chance) / len(by_chance)) / 2
        promise = along / variance**0.5 if 0 < variance < math.inf else math.nan

    changes = {index: guess.mutation.change for guess in guesses for index in guess.site.indices}
    words = functools.partial(_said, mutation.text)
    found = Mistake(site.step.label, "mutation", promise, lambda size: changes, words, site.indices[-1], has_size=False)
    return replace(found, is_at_the_end=mutation.is_at_the_end)


def _said(text: str, size: float, name: str) -> str:
    return text.replace("{}", name) if "{}" in text else f"{name} {text}"


def _values(linear: Linearised, site: Site, change: Change) -> Tensor | None:
    """Returns a site's own values after a change, or None if the step cannot be made in that way."""
    with contextlib.suppress(*REFUSALS):
        turns = [change(linear.record.steps[index], linear.arguments[index]) for index in site.indices]
        return stacked([tensors_in(turn)[0] for turn in turns])
    return None


def _moved(site: Site, values: Tensor) -> Tensor:
    return (values.nan_to_num(0, 0, 0) - site.values).nan_to_num_(0, 0, 0)


def _unmasks(own: Tensor, values: Tensor) -> bool:
    """Returns whether only infinite values change, where the result has no slope."""
    return torch.equal(torch.where(own.isinf() | values.isinf(), own, values), own)


def _identity(values: Tensor) -> Hashable:
    return values.shape, values.contiguous().numpy().tobytes()
