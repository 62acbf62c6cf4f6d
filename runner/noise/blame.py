"""Names the step of the golden whose mistake explains an error, where the evidence is clear.

Errors here are in deviations, which means that each element's is divided by its noise. A fit is a mistake scaled to
match the error, and its gain is the squared error that it explains.
"""

from runner.measure.evidence import Blame
from runner.noise.adjoint import Linearised
from runner.noise.bottleneck import bottleneck
from runner.noise.budget import Budget
from runner.noise.mutations import WORK
from runner.noise.record import Label
from runner.noise.search import Fit, Search, are_alike

_TRIES, _SMALL_TRIES, _REFINED = 24, 72, 6
_FEWEST_RUNS = 32  # Mutations and bottlenecks are worth looking for only if the golden can be run this often.
_NEARLY_ALL = 0.999  # A step whose values are fitted freely must explain this share of the error.
_EXPLAINS = 0.95  # A step is blamed only if it explains this share of the error beyond the noise.
_LEAST, _FEW = 4, 8  # A mistake can be fitted to so few elements by chance, unless it fits very closely.
_FEW_CLEAR = 50  # It must then explain this many deviations, and leave only rounding.
# These are the deviations of an error that is only noise, and of one that is worth blaming a step for.
_USUAL, _CLEAR = 1.5, 6


def blame(budget: Budget) -> Blame | None:
    """Returns the mistake that explains the error, if one does so clearly."""
    if (site := budget.ruinous) and (label := site.step.label) and budget.harm() > 2:
        text = f"{_name(label)} is stored in {budget.arithmetic.stored}, which loses too much precision"
        return Blame(label.step, text, place=_place(label, budget))
    if budget.count < _LEAST:
        return None
    is_small = budget.linear.work * _FEWEST_RUNS <= WORK
    # If a gradient is to be explained, the forward pass was right.
    search, backward = Search(budget), budget.results[0].name.startswith("grad.")
    fits = [search.refitted(fit) for fit in search.fits(_SMALL_TRIES if is_small else _TRIES)]
    if backward:
        fits = [fit for fit in fits if fit.mistake.label and fit.mistake.label.is_gradient] or fits
    fits += [search.whole] if len(budget.results) == 1 else []
    for fit in sorted(fits, key=lambda fit: -fit.gain)[:_REFINED]:
        fits += search.nearby(fit) if fit.gain > float(budget.error.square().sum()) / 2 else []
    found = _clearest(budget, fits)
    if not is_small or (found and found[0].is_whole and not _is_partial(found[1])):
        return found and found[0]
    linear = Linearised(budget.linear.record, with_moves=True)
    found = _clearest(budget, fits + search.mutated(linear, backward))
    if found and found[0].is_whole:
        return found[0]
    return _through_a_small_step(search.budget, linear, backward) or (found and found[0])


def _through_a_small_step(budget: Budget, linear: Linearised, backward: bool) -> Blame | None:
    total, usual = float(budget.error.square().sum()), _USUAL**2 * budget.count
    if total < _CLEAR * usual:
        return None
    found = bottleneck(budget, linear, backward, max(usual, (1 - _NEARLY_ALL) * total))
    if found is None:
        return None
    first, last = found.labels[0], found.labels[-1]
    steps = _name(first) if first is last else f"{_name(first)} or in {_name(last)}"
    text = f"wrong values in {steps} would give this very result, so the mistake is there or in an earlier step"
    return Blame(first.step, text, found.left <= usual, _place(first, budget), fits_a_tail=True)


def _clearest(budget: Budget, fits: list[Fit]) -> tuple[Blame, Fit] | None:
    """Returns the blame with its fit, or None if no mistake explains the error or two steps do so differently."""
    if not fits:
        return None
    total = float(budget.error.square().sum())
    left = max(total - max(fit.gain for fit in fits), 1e-12 * total) / budget.count
    # Among many elements, a mistake with more numbers to fit always gains a little, from patterns in the rounding.
    price = 3 * left + (1 - _NEARLY_ALL) / 10 * total
    ranked = sorted(fits, key=lambda fit: price * fit.mistake.freedom - fit.gain)
    best, is_whole = ranked[0], left <= _USUAL**2
    beyond_noise = total - min(_USUAL**2 * budget.count, total)
    if best.gain < _EXPLAINS * beyond_noise or best.gain <= _CLEAR**2 * left:
        return None
    if budget.count < _FEW and not (is_whole and best.gain > _FEW_CLEAR**2 and best.mistake.freedom == 1):
        return None
    as_good = [fit for fit in ranked if fit.gain >= best.gain - 9 * left]
    alike = [fit for fit in as_good if are_alike(fit, best)]
    if {fit.step for fit in as_good} - {fit.step for fit in alike}:
        return None
    chosen = max(alike, key=_plainness)
    if (label := chosen.mistake.label) is None:
        return None
    others = dict.fromkeys(f"`{fit.step}`" for fit in alike if fit.step not in ("", label.step))
    also = f"; a mistake in {' or '.join(list(others)[:2])} would look the same" if others else ""
    is_close = is_whole or chosen.gain >= _NEARLY_ALL * total
    roughly = "" if is_close and not _is_partial(chosen) else "the error looks roughly as if "
    text = roughly + chosen.mistake.words(chosen.size, _name(label)) + also
    fits_a_tail = any(fit.mistake.is_at_the_end for fit in alike)
    return Blame(label.step, text, is_whole, _place(label, budget), fits_a_tail), chosen


def _is_partial(fit: Fit) -> bool:
    """Returns whether a fit scales some slices, as reading them from the wrong place may seem to do."""
    return fit.mistake.family in ("tail", "index") and abs(fit.size + 1) > 0.1


def _plainness(fit: Fit) -> tuple[bool, bool, int, bool, int]:
    """Ranks mistakes that look the same: one that is all or nothing comes first, then one in a step's own value.

    A factor is then put down to the latest step, and a wrong slice or operand to the earliest, where it came in.
    """
    mistake = fit.mistake
    is_whole = not mistake.has_size or (mistake.family in ("tail", "index", "term") and abs(fit.size + 1) < 0.1)
    is_inner = mistake.family == "term" or bool(mistake.label and mistake.label.is_inner)
    order = -mistake.position if mistake.family == "mutation" or _is_partial(fit) else mistake.position
    return is_whole, mistake.family != "mutation", -mistake.freedom, not is_inner, order


def _place(label: Label, budget: Budget) -> str:
    """Returns the step as a failure's opening points to it, or nothing unless it is one of several in the golden."""
    steps = {step.label.step for step in budget.linear.record.steps if step.label and step.name != "input"}
    if not {label.step} < steps:
        return ""
    step = f"the step `{label.step}`" if label.is_named else f"the step at {label.step}"
    return f"the gradient through {step}" if label.is_gradient else step


def _name(label: Label) -> str:
    name = f"`{label.step}`" if label.is_named else f"the step at {label.step}"
    name = f"a value inside {name}" if label.is_inner and not label.is_gradient else name
    return f"the gradient through {name}" if label.is_gradient else name
