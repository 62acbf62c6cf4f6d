"""This module expands a template to its cases.

Whatever can be evaluated without torch is evaluated and checked here.
"""

import functools
import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from runner.dtypes import FP32, dtype_named
from runner.errors import Problem, describe
from runner.expr.allowlist import CHANCES
from runner.expr.evaluate import Steps, evaluate_plain, is_plain, turns
from runner.expr.limits import MAX_ITEMS
from runner.expr.parse import Expression, literal
from runner.load.matrix import label
from runner.spec.case import ENVIRONMENT_NAMES, Case, Template
from runner.spec.conditions import EXAMPLE_ENVIRONMENT, condition_scope
from runner.spec.dataflow import reads_results
from runner.spec.ranks import GROUP_NAME, WORLD_SIZE, as_rank_count
from runner.spec.seeds import draw_shape, seed_for
from runner.spec.validators import as_draw, as_dtype_or_none, as_flag, as_form, as_format, as_layout, as_shape, whole

T = TypeVar("T")


class _Mistake(Exception):
    """A case's values have shown a mistake on this line of its template."""

    def __init__(self, line: int, message: str) -> None:
        self.line, self.message = line, message


def count_combinations(template: Template) -> int:
    return math.prod(map(len, template.axes)) * (template.seeds or 1) * len(template.modes)


def expand(template: Template, seed: int, problems: list[Problem]) -> list[Case]:
    axes = [*template.axes, *([[{"seed": i} for i in range(template.seeds)]] if template.seeds else [])]
    labelled = [[(row, [f"{name}={label(value)}" for name, value in row.items()]) for row in axis] for axis in axes]
    mode_axis = isinstance(template.data.get("mode"), list)
    cases: list[Case] = []
    mistakes: dict[int, str] = {}  # Only the first mistake on each line is kept.
    for combination in itertools.product(*labelled):
        values: dict[str, Any] = {"dtype": FP32}
        labels: list[str] = []
        for row, texts in combination:
            values |= row
            labels += texts
        data_id = _id(template.name, labels)
        try:
            found = _check(template, values) if _bind(template, values, seed, data_id) else None
            ranks = _value(template.ranks, values, as_rank_count) if template.ranks and found == [] else 0
        except _Mistake as early:
            found = [early]
        for mistake in found or ():
            mistakes.setdefault(mistake.line, mistake.message + (f" (in {data_id})" if labels else ""))
        for mode in template.modes if found == [] else ():
            case_id = _id(template.name, [*labels, f"mode={mode}"]) if mode_axis else data_id
            cases.append(Case(template, case_id, data_id, mode, values, template.variant, ranks))
    if not cases and not mistakes:
        mistakes[template.where[0].line] = "`where` keeps no combination, so this template expands to nothing"
    problems += [Problem(template.file, line, message) for line, message in mistakes.items()]
    return cases


def with_sizes(case: Case, sizes: dict[str, Any], seed: int) -> Case | None:
    """Returns the case with other values for some of its names, or None if its filters or other keys forbid them."""
    template = case.template
    values = {name: value for name, value in case.values.items() if name not in dict(template.lets)}
    lets = tuple((name, literal(sizes[name]) if name in sizes else let) for name, let in template.lets)
    values = {"dtype": FP32} | values | {name: size for name, size in sizes.items() if name in values}
    try:
        sound = _bind(replace(template, lets=lets), values, seed, case.data_id) and not _check(template, values)
    except _Mistake:
        return None
    return replace(case, values=values) if sound else None


def _id(name: str, labels: list[str]) -> str:
    return f"{name}[{','.join(labels)}]" if labels else name


def _value(expression: Expression, scope: dict[str, Any], convert: Callable[[Any], T]) -> T:
    try:
        return convert(evaluate_plain(expression, scope))
    except Exception as error:
        cause = error if isinstance(error, ValueError) else describe(error)
        raise _Mistake(expression.line, f"`{expression.text[:200]}`: {cause}") from None


def _bind(template: Template, values: dict[str, Any], seed: int, data_id: str) -> bool:
    """Adds the lets to `values`, and says whether `where` keeps them. A filter applies early, to guard later lets."""
    waiting = list(template.where)

    def kept() -> bool:
        ready = [condition for condition in waiting if is_plain(condition, values)]
        waiting[:] = [condition for condition in waiting if condition not in ready]
        return all(_value(condition, values, bool) for condition in ready)

    def count_ranks() -> None:
        if template.ranks and is_plain(template.ranks, values):
            own = {*dict(template.lets), *(spec.name for spec in template.inputs)}
            provided = {WORLD_SIZE: _value(template.ranks, values, as_rank_count), GROUP_NAME: ""}
            values.update({name: provided[name] for name in provided.keys() - own - values.keys()})

    for name, expression in template.lets:
        count_ranks()
        if waiting and not kept():
            return False
        scope, chance = values, not CHANCES.isdisjoint(set(expression.variables) - values.keys())
        if chance:
            scope = _chances(random.Random(seed_for(seed, data_id, f"let {name}"))) | values
        if is_plain(expression, scope):
            values[name] = _value(expression, scope, dtype_named if name == "dtype" else lambda value: value)
        elif chance:
            raise _Mistake(
                expression.line, "choice(), between() and any_shape() work on plain numbers and lists, not on tensors"
            )
    count_ranks()
    if template.ranks and not is_plain(template.ranks, values):
        raise _Mistake(template.ranks.line, "`ranks` is decided without torch, so it can use only plain numbers")
    if waiting and not kept():
        return False
    if waiting:
        raise _Mistake(waiting[0].line, "`where` is decided without torch, so it can use only plain numbers and lists")
    return True


def _chances(source: random.Random) -> dict[str, Callable[..., Any]]:
    def choice(values: Sequence[Any], weights: Sequence[float] | None = None) -> Any:
        return source.choices(values, weights)[0]

    def between(lo: float, hi: float) -> float:
        if lo > hi:
            raise ValueError(f"between({lo}, {hi}): the first bound is above the second")
        if isinstance(lo, int) and isinstance(hi, int):
            return lo + int(source.random() * (hi - lo + 1))
        return source.uniform(lo, hi)

    def any_shape(ranks: int | Sequence[int], elements: int | Sequence[int]) -> list[int]:
        return draw_shape(source, ranks, elements)

    return {"choice": choice, "between": between, "any_shape": any_shape}


def _check(template: Template, values: dict[str, Any]) -> list[_Mistake]:
    mistakes = []

    def known(expression: Expression | None, convert: Callable[[Any], T], scope: dict[str, Any] = values) -> T | None:
        try:
            return _value(expression, scope, convert) if expression and is_plain(expression, scope) else None
        except _Mistake as mistake:
            mistakes.append(mistake)
            return None

    for spec in template.inputs:
        shape = known(spec.shape, as_shape)
        dtype = known(spec.dtype, dtype_named) if spec.dtype else values["dtype"]
        if spec.draw:
            known(spec.values, functools.partial(as_draw, spec.draw, dtype=dtype))
        if spec.layout and shape is not None:
            known(spec.layout, functools.partial(as_layout, shape=shape))
        known(spec.format, as_format)
        known(spec.form, as_form)
        if template.grad and spec.name in template.grad.wrt and dtype and not dtype.inexact:
            mistakes.append(
                _Mistake(spec.line, f"'{spec.name}' is {dtype}, which has no gradient; remove it from `grad`")
            )
    ignored = []
    for output in template.outputs:
        known(output.dtype, as_dtype_or_none)
        known(output.judge_as, dtype_named)
        known(output.reduction, whole)
        known(output.shape, as_shape)
        ignored.append(known(output.ignore, bool))
    if template.results and all(ignored) and not (template.raises or template.follows or _asserts_results(template)):
        last = template.results[-1].ignore
        mistakes.append(_Mistake(last.line if last else 0, "every output is ignored, which leaves nothing to judge"))
    mistakes += _long_loops((*template.op, *template.golden), values)
    known(template.reduction, whole)
    known(template.compile.graphs, whole)
    for _, switch in template.switches:
        known(switch, as_flag)
    for excuse in (*template.skips, *template.xfails):
        scope = condition_scope(values, template.modes[0], EXAMPLE_ENVIRONMENT)
        if excuse.when and not is_plain(excuse.when, scope):
            names = ", ".join(ENVIRONMENT_NAMES)
            mistakes.append(_Mistake(excuse.when.line, f"`when` can use only plain numbers and lists, and {names}"))
        known(excuse.when, bool, scope)
    return mistakes


def _long_loops(steps: Steps, values: dict[str, Any], repeats: int = 1) -> Iterator[_Mistake]:
    """Yields a mistake for each loop that is too long, where its length is known without tensors.

    The loops around these steps turn `repeats` times.
    """
    for name, step in steps:
        if step.loop:
            first = step.loop.items[0][1]
            try:
                count = _value(first, values, lambda items: len(turns(items))) if is_plain(first, values) else 1
                if repeats * count > MAX_ITEMS:
                    raise _Mistake(
                        step.line, f"this loop would turn {repeats * count:,} times; the limit is {MAX_ITEMS:,}"
                    )
            except _Mistake as mistake:
                yield mistake
                continue
            hidden = {*dict(step.loop.items), *step.loop.carried}
            yield from _long_loops(
                step.loop.steps, {k: v for k, v in values.items() if k not in hidden}, repeats * count
            )
        if name in values:
            values = {key: value for key, value in values.items() if key != name}


def _asserts_results(template: Template) -> bool:
    return any(reads_results(condition, template.golden) for condition in template.asserts)
