"""Works out the exact noise of any weighted sum of a result's errors, with all that those errors share.

To first order, a result's error is the sum of each step's own rounding, carried forward. So one backward pass from the
weights tells how much each rounding counts, and no rule is needed for how errors travel.

The adjoint of a value is how much the weighted sum changes for each unit of change in that value. The energy of a
rounding is the variance that it gives the sum: its own variance times the squared adjoint, over all its values. A step
is stored if the kernel keeps its values in a narrower format than the one in which it computes.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from runner.dtypes import FP16, DType
from runner.noise import pointwise
from runner.noise.arithmetic import Arithmetic, Tensor, Variance, Weights, finite, nearest, sample_of
from runner.noise.call import AtenCall, Rule, as_held, is_inexact
from runner.noise.hardware import of_flushing, of_matrix_unit, shrink_of_one_sign
from runner.noise.record import Change, Record, Slot, Step, Unrecordable
from runner.noise.rules import BESIDE_STEPS, RULES
from runner.noise.shadow import Shadow
from runner.noise.sums import of_additions, of_drift
from runner.tensors.torch_bridge import tensors_in, torch

# This gives the share of a steady change in a site's values that the kernel's other errors leave possible. It takes the
# change, and how far that moves the weighted sum.
Seen = Callable[[Tensor, float], float]

OTHER_ALGEBRA = 8  # A kernel may have this many times the golden's own float32 errors, say by keeping a logsumexp.
# These rules know of a function's absolute error.
_OF_FUNCTIONS = pointwise.library, pointwise.near_one, pointwise.gated
_OVERHEAD = 1 << 12
_IDLE = frozenset({"detach", "alias", "_unsafe_view"})  # No kernel has a step for these views.
_GATES = {"sigmoid": 1.1, "silu": 12}  # Each is the largest value that is lost, times the format's largest number.


def gaps(t: Tensor, dtype: DType) -> Tensor:
    """Returns the distance between the format's numbers at each of these float64 values."""
    binades = (t.contiguous().view(torch.int64) & 0x7FF << 52).view(torch.float64)
    return binades.clamp_min_(dtype.tiny).mul_(dtype.eps)


def distinct(t: Tensor) -> int:
    """Counts the different values. NumPy sorts ten times as fast as torch does."""
    return len(np.unique(t.numpy()))


def groups_of(t: Tensor) -> Tensor:
    """Returns a flat tensor that gives equal values the same number, counted from 0."""
    return torch.from_numpy(np.unique(t.reshape(-1).numpy(), return_inverse=True)[1])


@dataclass(eq=False)
class Site:
    """Stands for one place in the golden.

    Its values have a first axis for the turns of a loop, even if there is one.
    """

    step: Step  # This is the step of the first turn.
    indices: list[int] = field(default_factory=list)  # They say where each turn's step is in the record.
    turns: list[Tensor] = field(default_factory=list)
    edges: list[torch.autograd.graph.GradientEdge] = field(default_factory=list)

    @functools.cached_property
    def values(self) -> Tensor:
        return finite(stacked(self.turns)).contiguous()


def stacked(turns: Sequence[Tensor]) -> Tensor:
    return turns[0].unsqueeze(0) if len(turns) == 1 else torch.stack(list(turns))


def _joined(values: Mapping[int, Tensor], slots: Sequence[int]) -> Tensor:
    return torch.cat([values[slot].reshape(-1) for slot in slots])


class Linearised:
    """Runs a record once with autograd, so that adjoints can be had.

    Raises Unrecordable if autograd cannot follow it.
    """

    def __init__(self, record: Record, with_moves: bool = False) -> None:
        self.record, self._sites, self._copies = record, dict[Hashable, Site](), record.has_writes
        moves = ("move", *["view"] * (not self._copies)) if with_moves else ()
        self._kinds = ("rounds", "adds", "terms", *moves)  # Steps of these kinds become sites.
        self.arguments: dict[int, list[Any]] = {}  # Each step that computes has its arguments here.
        saving = torch.autograd.graph.saved_tensors_hooks(lambda t: t.detach().clone(), lambda t: t)
        with _as_unrecordable(), torch.enable_grad(), saving if self._copies else contextlib.nullcontext():
            self._live = record.run(after=self._watch)
        self.roundings: dict[tuple[Site, bool, bool], Rounding] = {}  # The record's results share these.
        self.sites = [site for site in self._sites.values() if site.edges]
        # These make whole numbers or masks, which have no adjoint.
        self.positions = [site for site in self._sites.values() if not site.edges]
        self.values = {slot: t.detach() for slot, t in self._live.items()}

    @functools.cached_property
    def work(self) -> int:
        """Returns what one run costs, in elements. Each step takes as long as some thousands, however small it is."""
        made = [slot for step in self.record.steps if step.kind not in ("view", "terms") for slot in step.results]
        copied = self.record.given if self._copies else ()
        return sum(self.values[slot].numel() for slot in (*made, *copied)) + _OVERHEAD * len(self.record.steps)

    def _watch(self, index: int, args: list[Any], value: Tensor) -> None:
        step = self.record.steps[index]
        if step.kind in (*self._kinds, "move"):  # The arguments are copied if a later step may write into them.
            self.arguments[index] = self._kept(args)
        if step.kind in self._kinds and step.name not in _IDLE and value.numel():
            key = step.site, step.label, step.name, step.kind, value.shape, value.dtype
            site = self._sites.setdefault(key, Site(step))
            site.indices.append(index)
            site.turns.append(value.detach().clone() if self._copies else value.detach())
            if value.dtype is torch.float64:
                # The gradient goes through a copy, since a later step may write into the value.
                if not value.requires_grad:
                    zero = value.new_zeros(()).requires_grad_()
                    value = value.requires_grad_() if step.kind == "terms" or not self._copies else value.add_(zero)
                site.edges.append(torch.autograd.graph.get_gradient_edge(value))

    def _kept(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return value.detach().clone() if self._copies else value.detach()
        return [self._kept(item) for item in value] if isinstance(value, list) else value

    def flat(self, slots: Sequence[int]) -> Tensor:
        """Returns the results in these slots as one flat tensor."""
        return _joined(self.values, slots)

    def adjoints(self, slots: Sequence[int], weights: Tensor) -> dict[Site, Tensor]:
        """Returns how much the weighted sum of some results changes with each value behind it."""
        # Autograd would import sympy if it were handed the weights, which takes half a second.
        with torch.enable_grad():
            result, found = _joined(self._live, slots) @ weights, {}
        if not (result.requires_grad and self.sites):
            return {}
        edges = [edge for site in self.sites for edge in site.edges]
        with _as_unrecordable():
            gradients = iter(torch.autograd.grad(result, edges, retain_graph=True, allow_unused=True))
        for site in self.sites:
            turns = [next(gradients) for _ in site.edges]
            if any(turn is not None for turn in turns):
                adjoint = stacked([torch.zeros_like(site.turns[0]) if turn is None else turn for turn in turns])
                if not math.isfinite(adjoint.sum()):
                    if (adjoint.isnan() & (site.values != 0)).any():
                        raise Unrecordable("it has no slope at some of its values")
                    adjoint = adjoint.nan_to_num(0, 0, 0)
                found[site] = adjoint.contiguous()
        return found

    def rerun(self, slots: Sequence[int], changes: dict[int, Change]) -> Tensor:
        """Does as `flat` does, with some steps changed."""
        return _joined(self.record.run(changes, self.values, wanted=slots), slots)

    def changed(self, slots: Sequence[int], changes: dict[int, Change]) -> Tensor:
        """Returns how far the results move when some steps are changed. They stay if an index goes out of range."""
        with _as_unrecordable(), torch.no_grad(), contextlib.suppress(IndexError):
            return (self.rerun(slots, changes) - self.flat(slots)).nan_to_num_(0, 0, 0)
        return torch.zeros_like(self.flat(slots))

    def moved_by_inputs(self, slots: Sequence[int]) -> Tensor:
        """Returns how far the results move if each input is off by one rounding. No kernel is to blame for that."""
        source, given = torch.Generator().manual_seed(0), dict(self.record.given)
        for slot, dtype in self.record.inputs.items():
            draw = torch.rand(given[slot].shape, generator=source, dtype=torch.float64) - 0.5
            given[slot] = given[slot] + (draw * gaps(given[slot], dtype) * (given[slot] != 0)).nan_to_num_(0, 0, 0)
        with _as_unrecordable(), torch.no_grad():
            return (_joined(replace(self.record, given=given).run(), slots) - self.flat(slots)).nan_to_num_(0, 0, 0)


@contextlib.contextmanager
def _as_unrecordable() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:  # A call may have no derivative, for example.
        raise Unrecordable(str(error)) from error


@dataclass(frozen=True)
class Effect:
    """Says what one site's rounding does to a weighted sum."""

    variance: float  # This comes from the part that is drawn anew for each value.
    steady: float  # This leans one way, and comes from these very values' roundings, the constants and the hardware.
    of_factor: float  # This comes from a factor of one fp16 epsilon in a function whose result may be stored.


class Rounding:
    """Says where a kernel of one arithmetic rounds a site's values, and by how much."""

    def __init__(self, linear: Linearised, site: Site, arithmetic: Arithmetic, may_store: bool, is_wider: bool) -> None:
        step, values = site.step, site.values
        self.site, self.stored = site, step.held_in or (arithmetic.stored if may_store else None)
        dtype = self.stored or arithmetic.working
        self.error = (nearest(values, dtype) - values).nan_to_num_(0, 0, 0)
        self.variance = gaps(values, dtype).square_().mul_((self.error != 0) / 12)
        # A 16-bit kernel's quick exp shows in its wider results too, such as attention's log-sum.
        self._may_be_quick = step.name == "exp" if is_wider else bool(self.stored and step.is_function)
        self._factor = 0.0
        self._smooth = None  # This is the size of errors that do not average out.
        if step.is_function:  # A function has steps inside, and an error of its own.
            self.variance *= 2
            self._smooth = _by_rule(linear, site, arithmetic, _of_the_function, arithmetic.library).sqrt_()
        flushes = arithmetic.chip.flushes and step.name not in ("input", "store", "round_to")
        for rule in filter(None, (of_flushing if flushes else None, BESIDE_STEPS.get(step.name))):
            lost = _by_rule(linear, site, arithmetic, rule, torch.zeros_like)
            self.variance += lost
            self._smooth = lost.sqrt_() + (0 if self._smooth is None else self._smooth)
        self.constants = _of_constants(linear, site, dtype) if step.kind == "rounds" else []
        if step.kind == "adds" and step.count:
            weights = of_additions(arithmetic, step.count, 1)
            cuts = of_matrix_unit(arithmetic, step.count, 1) if step.of_products else Weights()
            size = _squared_terms(step, linear.arguments[site.indices[0]])
            one_signed = min(float(sample_of(values).square().mean()) / (size * step.count or 1), 1)
            cuts += Weights(of_result=shrink_of_one_sign(arithmetic, step.count) ** 2 * one_signed * step.of_products)
            weights += cuts
            self.variance += values.square().mul_(weights.of_result).add_(weights.of_terms * size)
            self._factor = 2 * math.sqrt(cuts.of_result + of_drift(arithmetic, step.count, 1))
        self._errors = [
            self.error,
            *([_on_the_grid(linear, site, dtype)] if self.stored and step.kind == "rounds" else []),
        ]
        # What underflows float32 may be lost whole, and so may a gate whose exp overflows.
        least = _GATES.get(step.name, 0) / dtype.largest + 4 * arithmetic.working.tiny
        if (lost := (values.abs() < least) & (values != 0)).any():
            self._errors.append(values * lost)
        sample = sample_of(values[self.error != 0] if values.numel() < 1 << 12 else values).abs()
        sample = sample[sample != 0]
        self._groups = groups_of(values.abs()) if distinct(sample) < 0.9 * len(sample) else None

    def energy(self, adjoint: Tensor) -> float:
        return self.overlaps(adjoint, [adjoint])[0]

    def freedom(self, adjoints: Sequence[Tensor]) -> float:
        """Estimates how many independent roundings matter, from the adjoints of random signs."""
        shares = torch.stack([adjoint.square() for adjoint in adjoints]).sum(0) * self.variance
        most = shares.count_nonzero() if self._groups is None else self._groups.max() + 1
        return min(float(most), (1 + 2 / len(adjoints)) / float((shares / shares.sum()).square().sum()))

    def overlaps(self, adjoint: Tensor, others: Sequence[Tensor]) -> list[float]:
        """Returns the covariance of the weighted sum that has this adjoint with each of some others."""
        weighted = (adjoint * self.variance).flatten()
        return [float(weighted @ other.flatten()) for other in others]

    def effect(self, adjoint: Tensor, variance: float, seen: Seen = lambda change, along: 1) -> Effect:
        """Returns what this rounding does to the weighted sum that has this adjoint, whose energy is `variance`."""
        values, flat = self.site.values, adjoint.flatten()
        if self._groups is not None:  # Equal values round the same way.
            together = torch.bincount(self._groups, (adjoint * values.sign() * self.variance.sqrt()).flatten())
            variance = max(variance, float(together.square().sum()))

        def possible(change: Tensor, least: float = 0) -> float:
            along = float(flat @ change.flatten())
            return beyond_chance(along, least) and abs(along) * seen(change, along)

        steady = max(possible(error, variance) for error in self._errors) + sum(map(possible, self.constants))
        if self._smooth is not None:  # Only the size of these errors is known, so nothing can rule them out.
            steady += 2 * float(flat.abs() @ self._smooth.flatten())
        steady += self._factor and possible(values * self._factor)
        of_factor = possible(values * FP16.eps) if self._may_be_quick else 0
        return Effect(variance * (1 if self.stored else OTHER_ALGEBRA**2), steady, of_factor)


def _squared_terms(step: Step, args: list[Any]) -> float:
    """Returns the sum of the squares of the terms that a step adds up, on average over its result's elements."""
    squares = [finite(argument).square() if is_inexact(argument) else argument for argument in args]
    return float(finite(tensors_in(step.function(*squares, **step.kwargs))[0]).abs().mean())


def _of_the_function(call: AtenCall) -> Variance | tuple[Variance, ...]:
    """Returns a function's own variance in the working format, if its rule knows of more than a few ulps."""
    rule = RULES.get(call.name, pointwise.library)
    return rule(replace(call, arithmetic=replace(call.arithmetic, stored=None))) if rule in _OF_FUNCTIONS else None


def _by_rule(
    linear: Linearised, site: Site, arithmetic: Arithmetic, rule: Rule, otherwise: Callable[[Tensor], Tensor]
) -> Tensor:
    """Returns the variance that a rule gives a site's values, from exact operands."""
    turns = []
    for index, value in zip(site.indices, site.turns, strict=True):
        step = linear.record.steps[index]
        call = AtenCall(
            step.name, step.function, tuple(linear.arguments[index]), dict(step.kwargs), value, arithmetic, Shadow()
        )
        variance = None if Slot in map(type, step.kwargs.values()) else rule(call)
        turns.append(variance.expand(value.shape) if isinstance(variance, Tensor) else otherwise(value))
    return stacked(turns).nan_to_num(0, 0, 0)


def _on_the_grid(linear: Linearised, site: Site, dtype: DType) -> Tensor:
    """Returns a site's rounding errors if its operands are stored too.

    Those errors lean, since a bias is as far off the format's grid in every row.
    """

    def stored(argument: Any) -> Any:
        return nearest(argument, dtype) if torch.is_tensor(argument) and argument.is_floating_point() else argument

    steps = [(linear.record.steps[index], linear.arguments[index]) for index in site.indices]
    if any(type(argument) is Slot or type(argument) is list for argument in (*site.step.kwargs.values(), *steps[0][1])):
        return torch.zeros_like(site.values)
    values = stacked([tensors_in(step.function(*map(stored, args), **step.kwargs))[0] for step, args in steps])
    return (nearest(values, dtype) - values).nan_to_num_(0, 0, 0)


def beyond_chance(error: float, variance: float) -> float:
    """Returns the part of some roundings' known error by which they lean, as those of nearly equal values do."""
    return abs(error) if error**2 > 9 * variance else 0


def _of_constants(linear: Linearised, site: Site, dtype: DType) -> list[Tensor]:
    """Returns how a site's values change if the kernel rounds its Python numbers, or multiplies by a reciprocal."""

    def held(number: Any) -> Any:
        return as_held(number, dtype) if type(number) in (int, float) else number

    step, changes = site.step, []
    if step.name == "div" and type(step.args[1]) in (int, float) and step.args[1]:
        changes.append(site.values * (held(1 / step.args[1]) * step.args[1] - 1))
    if any(
        type(argument) in (int, float) and held(argument) != argument
        for argument in (*step.args, *step.kwargs.values())
    ):
        turns = []
        for index in site.indices:
            kwargs = {key: held(argument) for key, argument in linear.record.steps[index].kwargs.items()}
            turns.append(linear.record.steps[index].function(*map(held, linear.arguments[index]), **kwargs))
        changes.append((stacked(turns) - site.values).nan_to_num(0, 0, 0))
    return changes


def roundings(
    linear: Linearised, slots: Sequence[int], arithmetic: Arithmetic, dtype: DType, unstored: Collection[Site] = ()
) -> dict[Site, Rounding]:
    """Returns the rounding at each site behind one result, which the kernel gives in `dtype`.

    Positions and tables are worked out in full precision, and narrowed only to meet data. A result that is wider than
    the stored dtype is not narrowed from its last sum on, or there would be no point in its width.
    """
    steps, narrow, reached = linear.record.steps, set[int](), set[int]()
    wanted, before_a_sum, meets_data, computed_with = set(slots), set[int](), set[int](), set[int]()
    has_writes = linear.record.has_writes
    size = min(linear.values[slot].numel() for slot in slots)
    is_wider = arithmetic.stored is not None and dtype.bits > arithmetic.stored.bits
    for index, step in reversed(list(enumerate(steps))):
        results = set(step.results)
        if has_writes or results & wanted:  # A write may reach the result through any view.
            reached.add(index)
        if step.kind == "write" or results & wanted:
            wanted.update(step.operands)
            is_early = bool(results & before_a_sum)
            before_a_sum.update(step.operands if is_early or step.kind in ("adds", "write") else ())
            is_final = results.isdisjoint(computed_with)
            computed_with.update(step.operands if step.kind in ("rounds", "adds") or not is_final else ())
            is_last_sum = is_wider and not is_early and step.kind == "adds" and (step.name == "sum" or is_final)
            # A sum that is smaller than the result is only a statistic.
            is_last_sum = is_last_sum and linear.values[step.results[0]].numel() >= size
            meets_data.update(
                step.operands if step.from_data or (step.kind != "rounds" and results & meets_data) else ()
            )
            narrow.update([index] if (step.from_data or results & meets_data) and not is_last_sum else ())
            if is_last_sum:
                narrow.difference_update(later for later in list(narrow) if later > index)
    behind = [site for site in linear.sites if site.step.kind != "terms" and not reached.isdisjoint(site.indices)]
    keys = [(site, not (narrow.isdisjoint(site.indices) or site in unstored), is_wider) for site in behind]
    for key in (key for key in keys if key not in linear.roundings):
        linear.roundings[key] = Rounding(linear, key[0], arithmetic, *key[1:])
    return {key[0]: linear.roundings[key] for key in keys}
