"""Names the step of the golden whose mistake explains an error, where the evidence is clear.

Errors here are in deviations, which means that each element's is divided by its noise. A fit is a mistake scaled to
match the error, and its gain is the squared error that it explains.
"""

from collections.abc import Sequence

from runner.measure.evidence import Blame
from runner.noise.adjoint import Linearised
from runner.noise.budget import Budget
from runner.noise.ranking import WORK
from runner.noise.record import Label
from runner.noise.refitting import refitted
from runner.noise.search import Fit, Search, are_alike

_TRIES, _SMALL_TRIES, _REFINED = 24, 72, 6
_FEWEST_RUNS = 32  # Mutations and refits are worth trying only if the golden can be run this often.
_NEARLY_ALL = 0.999  # A step whose values are fitted freely must explain this share of the error.
_EXPLAINS = 0.95  # A step is blamed only if it explains this share of the error beyond the noise.
_ABSURD = 100  # A mistake of this many times a value is the last to be believed.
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
    total = float(budget.error.square().sum())
    for mutated in search.mutated(linear, backward):
        found = _clearest(budget, fits + mutated)
        if found and (found[0].is_whole or (found[1].gain >= _NEARLY_ALL * total and not _is_partial(found[1]))):
            return found[0]
    return _by_refitting(search.budget, linear, backward) or (found and found[0])


def _by_refitting(budget: Budget, linear: Linearised, backward: bool) -> Blame | None:
    total, usual = float(budget.error.square().sum()), _USUAL**2 * budget.count
    if total < _CLEAR * usual:
        return None
    found = refitted(budget, linear, backward, max(usual, (1 - _NEARLY_ALL) * total))
    if not found:
        return None
    (way, left), last = found[0], found[-1][0].label
    if way.is_of_values:
        text = way.text.format(_name(last) if last == way.label else f"{_name(way.label)} or in {_name(last)}")
    else:
        text = way.text.format(_name(way.label)) + _also([other.label.step for other, _ in found], way.label)
    return Blame(way.label.step, text, left <= usual, _place(way.label, budget), fits_a_tail=True)


def _also(steps: Sequence[str], chosen: Label) -> str:
    others = dict.fromkeys(f"`{step}`" for step in steps if step not in ("", chosen.step))
    return f"; a mistake in {' or '.join(list(others)[:2])} would look the same" if others else ""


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
    chosen = max(alike, key=lambda fit: _plainness(fit, budget))
    if (label := chosen.mistake.label) is None:
        return None
    is_close = is_whole or chosen.gain >= _NEARLY_ALL * total
    roughly = "" if is_close and not _is_partial(chosen) else "the error looks roughly as if "
    text = roughly + chosen.mistake.words(chosen.size, _name(label)) + _also([fit.step for fit in alike], label)
    fits_a_tail = any(fit.mistake.is_at_the_end for fit in alike)
    return Blame(label.step, text, is_whole, _place(label, budget), fits_a_tail), chosen


def _is_partial(fit: Fit) -> bool:
    """Returns whether a fit scales some slices, as reading them from the wrong place may seem to do."""
    return fit.mistake.family in ("tail", "index") and abs(fit.size + 1) > 0.1


def _plainness(fit: Fit, budget: Budget) -> tuple[int, ...]:
    """Ranks mistakes that look the same: one that is all or nothing comes first.

    A factor needs a source, which is a wrong number or a sum with other terms, so a step that has one comes next. Then
    comes a mistake in a step's own value. What is still tied is put down to the latest step, but a wrong slice or
    operand to the earliest, where it came in.
    """
    mistake = fit.mistake
    is_whole = not mistake.has_size or (mistake.family in ("tail", "index", "term") and abs(fit.size + 1) < 0.1)
    is_inner = mistake.family == "term" or bool(mistake.label and mistake.label.is_inner)
    order = -mistake.position if mistake.family == "mutation" or _is_partial(fit) else mistake.position
    source = 0
    if mistake.family == "factor" and mistake.position >= 0:
        step = budget.linear.record.steps[mistake.position]
        has_number = step.name in ("mul", "div") and any(type(value) in (int, float) for value in step.args)
        source = 2 if has_number else int(step.name == "sum")
    return (
        is_whole,
        abs(fit.size) < _ABSURD,
        mistake.family != "mutation",
        -mistake.freedom,
        source,
        not is_inner,
        order,
    )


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
