"""Finds the step through which a whole error has come, where no listed mistake explains it.

Each step is loosened in a few ways, so that some numbers in it are free, and those are fitted to the error. They are
far fewer than the result's elements, so they give the kernel's result only if the mistake is of that kind.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from runner.noise.adjoint import Linearised, Site, stacked
from runner.noise.arithmetic import Tensor, sample_of
from runner.noise.budget import Budget
from runner.noise.mistakes import adding, terms_of
from runner.noise.record import Change, Label, Unrecordable
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import Lbfgs

_SMALLER = 3  # The wrong results need this many elements for each free number, or those could fit them by chance.
_WRONG = 2  # A result whose typical error is over this many deviations counts as wrong.
_MOST_FITS, _MOST_ROUNDS, _TURNS = 32, 8, 8  # These bound the fits, the rounds of each, and the turns of a round.
_PAYING = 0.5  # A fit goes on while each round leaves at most this share of the squared error.
_PROBES = 6  # This many passes from random signs show how far each number moves the result.
_KNOTS = 32  # A free curve has this many heights.


class Loosening(NamedTuple):
    """Frees `freedom` numbers in a step. `shifts` says how they move its values, and `text` has `{}` for its name."""

    label: Label
    text: str
    freedom: int
    shifts: Callable[[Tensor], dict[Site, Tensor]]
    is_of_values: bool = False  # Any mistake in an earlier step that this one alone passes on would fit too.


def refitted(budget: Budget, linear: Linearised, backward: bool, enough: float) -> list[tuple[Loosening, float]]:
    """Returns the loosenings with the fewest numbers that leave a squared error of at most `enough`, with that error.

    They are in the golden's order, and the data cannot tell them apart.
    """
    probes = [linear.adjoints(budget.slots, row * budget.scale) for row in budget.signs(_PROBES)]
    steps: dict[str, list[Site]] = {}
    for site in probes[0]:
        if (label := site.step.label) and label.is_gradient == backward and site.step.name != "input":
            steps.setdefault(label.step, []).extend([site] * (site.step.kind != "view"))
    loosenings = [way for sites in steps.values() if sites for way in _loosenings(linear, sites)]
    # A result that is right tells nothing of a step that it does not depend on.
    errors = budget.error.split([len(result.actual) for result in budget.results])
    pairs = zip(errors, (int(result.judged.sum()) for result in budget.results), strict=True)
    wrong = sum(count for error, count in pairs if float(error.square().sum()) > _WRONG**2 * count)
    found: list[tuple[Loosening, float]] = []
    for way in sorted(loosenings, key=lambda way: way.freedom)[:_MOST_FITS]:
        if way.freedom * _SMALLER > wrong or (found and way.freedom > found[0][0].freedom):
            break
        with contextlib.suppress(Unrecordable, RuntimeError):
            if (left := _least_left(budget, linear, way, probes, enough)) <= enough:
                found.append((way, left))
    return found


def _loosenings(linear: Linearised, sites: Sequence[Site]) -> Iterator[Loosening]:
    """Yields the ways to loosen the named step that these sites make up."""
    last = sites[-1]
    assert last.step.label
    label = Label(last.step.label.step, last.step.label.is_named, last.step.label.is_gradient)
    terms = [(site, term) for site in sites for _, term in terms_of(linear, site)]
    if terms:
        yield Loosening(label, "the terms of {} have wrong coefficients", len(terms), _weighing(terms))
    for argument, factor in _arguments(linear, sites):
        yield Loosening(label, "{} is another function of its input", _KNOTS, _bending(last, argument, factor))
    for site in (site for site in sites if site.step.kind == "terms" and len(site.step.axes) == 1):
        shape = [size if axis - 1 in site.step.axes else 1 for axis, size in enumerate(site.values.shape)]
        text = "some terms of {} are missing, or have a wrong weight"
        yield Loosening(label, text, max(shape), _scaling(site, shape))
    text = "wrong values in {} would give this very result, so the mistake is there or in an earlier step"
    yield Loosening(label, text, last.values.numel(), lambda numbers: {last: numbers.view(last.values.shape)}, True)


def _weighing(terms: Sequence[tuple[Site, Tensor]]) -> Callable[[Tensor], dict[Site, Tensor]]:
    def shifts(numbers: Tensor) -> dict[Site, Tensor]:
        found: dict[Site, Tensor] = {}
        for number, (site, term) in zip(numbers, terms, strict=True):
            found[site] = number * term + found.get(site, 0)
        return found

    return shifts


def _scaling(site: Site, shape: Sequence[int]) -> Callable[[Tensor], dict[Site, Tensor]]:
    return lambda numbers: {site: site.values * numbers.view(shape)}


def _arguments(linear: Linearised, sites: Sequence[Site]) -> Iterator[tuple[Tensor, Tensor | float]]:
    """Yields what a step may be a function of, with the factor of that function: an upstream gradient, or 1."""
    last, first = sites[-1], next((site for site in sites if site.step.is_function and site.step.operands), None)
    if first is None:
        return
    operands = [stacked([linear.values[linear.record.steps[i].operands[k]] for i in first.indices]) for k in (0, -1)]
    if operands[1].shape == last.values.shape and operands[1].is_floating_point():
        yield operands[1], operands[0] if first.step.name.endswith("_backward") else 1.0
    if first is not last:
        yield last.values, 1.0


def _bending(site: Site, argument: Tensor, factor: Tensor | float) -> Callable[[Tensor], dict[Site, Tensor]]:
    """Adds a curve of straight pieces to a site's values. The numbers are its heights at the knots."""
    argument = argument.nan_to_num(0, 0, 0).contiguous()
    sample, shares = sample_of(argument, 4096), torch.linspace(0, 1, _KNOTS)
    # The knots lie closer where the values do, and yet not too far apart in the tails.
    knots = (sample.quantile(shares) + sample.min().lerp(sample.max(), shares)) / 2
    piece = torch.bucketize(argument, knots[1:-1].contiguous())
    share = ((argument - knots[piece]) / (knots[piece + 1] - knots[piece])).nan_to_num(0, 0, 0)
    return lambda numbers: {site: numbers[piece].lerp(numbers[piece + 1], share) * factor}


def _least_left(
    budget: Budget, linear: Linearised, way: Loosening, probes: Sequence[dict[Site, Tensor]], enough: float
) -> float:
    """Fits the free numbers to the error until that stops paying, and returns the squared error that is left."""
    total = float(budget.error.square().sum())
    with torch.enable_grad():
        free = torch.zeros(way.freedom, requires_grad=True)
        shifts = way.shifts(free)
        slopes = [torch.autograd.grad([*shifts.values()], free, [p[s] for s in shifts], True)[0] for p in probes]
    # In this unit, each number moves the result about as far as the error is long.
    unit = (total / torch.stack(slopes).square().mean(0)).sqrt().nan_to_num(0, 0, 0)
    fitting = Lbfgs([free], max_iter=_TURNS, line_search_fn="strong_wolfe", tolerance_change=0)
    least = total

    def share_left() -> Tensor:
        nonlocal least
        changes: dict[int, Change] = {}
        for site, shift in way.shifts(free * unit).items():
            changes |= adding(site, shift.clone)(1)
        moved = linear.rerun(budget.slots, changes) - budget.golden
        left = (budget.error - torch.where(budget.scale > 0, moved, 0) * budget.scale).square().sum()
        free.grad = torch.autograd.grad(left / total, free)[0].nan_to_num_(0, 0, 0)
        least = min(least, float(left.detach()))
        return left.detach().nan_to_num(4 * total, 4 * total) / total

    for _ in range(_MOST_ROUNDS):
        before = least
        fitting.step(share_left)  # type: ignore[no-untyped-call]
        if least <= enough or least > _PAYING * before:
            break
    return least
