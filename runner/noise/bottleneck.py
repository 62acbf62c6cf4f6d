"""Finds a small step through which a whole error has come, whatever the mistake was.

A step with few values, such as a statistic of each row, can move the result in only a few directions. If some other
values in its place give the kernel's result, the mistake is in that step or in those that it is made from.
"""

import contextlib
from typing import NamedTuple

from runner.noise.adjoint import Linearised, Site
from runner.noise.arithmetic import Tensor
from runner.noise.budget import Budget
from runner.noise.mistakes import adding
from runner.noise.record import Label, Unrecordable
from runner.tensors.torch_bridge import torch

_SMALLER = 4  # A step needs this many times fewer values than the result, or it could fit an error by chance.
_MOST_STEPS, _MOST_TURNS = 16, 40  # These bound the steps that are tried, and the turns of the search for their values.
_PROBES = 6  # This many passes from random signs show how far each value moves the result.
_LINEAR = 1e-6  # This share of a change is small enough to act in proportion.


class Bottleneck(NamedTuple):
    """Lists steps of one size, in the golden's order, each of which could give the error.

    The data cannot tell them apart.
    """

    labels: list[Label]
    left: float  # This is the squared error that the first step does not explain, in units of the noise.


def bottleneck(budget: Budget, linear: Linearised, backward: bool, enough: float) -> Bottleneck | None:
    """Returns the smallest steps that leave a squared error of at most `enough`, or None if no step does."""
    source = torch.Generator().manual_seed(0)
    signs = torch.randint(2, (_PROBES, len(budget.error)), generator=source) * 2.0 - 1
    probes = [linear.adjoints(budget.slots, sign * budget.scale) for sign in signs]
    by_size: dict[int, dict[str, tuple[Label, Site]]] = {}
    for site in probes[0]:
        label, size = site.step.label, site.values.numel()
        if label and label.is_gradient == backward and site.step.name != "input" and size * _SMALLER <= budget.count:
            by_size.setdefault(size, {})[label.step] = label, site
    room = _MOST_STEPS
    for size in sorted(by_size):
        found: dict[Label, float] = {}
        for label, site in list(by_size[size].values())[:room]:
            room -= 1
            reach = torch.stack([probe[site] for probe in probes]).square().mean(0)
            with contextlib.suppress(Unrecordable, RuntimeError):
                found[label] = _least_left(budget, linear, site, reach, enough)
        if labels := [label for label, left in found.items() if left <= enough]:
            return Bottleneck(labels, found[labels[0]])
    return None


def _least_left(budget: Budget, linear: Linearised, site: Site, reach: Tensor, enough: float) -> float:
    """Fits a shift of the site's values to the error by conjugate gradients, until that stops paying."""

    def left_by(shift: Tensor) -> Tensor:
        values = linear.record.run(adding(site, lambda: shift)(1), linear.values)
        moved = torch.cat([values[slot].reshape(-1) for slot in budget.slots]) - budget.golden
        return budget.error - torch.where(budget.scale > 0, moved, 0) * budget.scale

    shift, direction, previous = torch.zeros_like(site.values), torch.zeros_like(site.values), torch.inf
    history = [float(budget.error.square().sum())]
    for _ in range(_MOST_TURNS):
        with torch.enable_grad():
            left = left_by(live := shift.clone().requires_grad_())
            (slope,) = torch.autograd.grad(left, live, -left.detach())
        left, steepest = left.detach(), (slope / reach).nan_to_num_(0, 0, 0)
        steepness = float((slope.nan_to_num_(0, 0, 0) * steepest).sum())
        direction, previous = steepest + direction * (steepness / previous), steepness
        effect = (left - left_by(shift + _LINEAR * direction)) / _LINEAR
        length = float(effect @ left / (effect @ effect))
        for share in (1, 1 / 4, 1 / 16):  # A large change does not act in proportion.
            if (now := float(left_by(shift + share * length * direction).square().sum())) < history[-1]:
                break
        else:
            break
        shift += share * length * direction
        history.append(now)
        if now <= enough or (len(history) > 3 and now > 0.8 * history[-4]):
            break
    return history[-1]
