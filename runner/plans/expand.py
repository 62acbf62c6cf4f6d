"""Expands cases into their variants under a plan."""

import itertools
import math
import random
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.errors import BadInput, InvalidFiles, Problem
from runner.expr.evaluate import ceil_div
from runner.load.defined_outputs import sentinels
from runner.load.expand import count_combinations, expand, with_sizes
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue
from runner.load.suite import MAX_CASES, OtherKinds, Suite, load
from runner.plans.plan import Plan, find_plan
from runner.plans.sizes import elements_of, sizes_of, value_of
from runner.plans.targets import draws_anything, targets, traits
from runner.spec.case import Case, Template
from runner.spec.dataflow import size_names
from runner.spec.native import is_program
from runner.spec.seeds import seed_for
from runner.spec.variant import SENTINEL, Change, Move, Size, Variant

_RETRIES = 4
_LEAST_LOWERED = 64  # A scale that leaves the range is lowered, but not below this.
_MULTIPLES = (2, 8, 32, 128)  # A golden or an op may need a size to be a multiple of one of these.
# These limit the rounds of drawing more cases, and how many are drawn for each that is wanted.
_MOST_ROUNDS, _MOST_DRAWN = 3, 8


def load_with_plan(
    paths: Iterable[str | Path], catalogue: Catalogue, choices: LoadOptions, other_kinds: OtherKinds | None = None
) -> Suite:
    """Loads cases as `load` does, and applies the plan of `choices` if there is one."""
    if choices.plan is None:
        return load(paths, catalogue, choices, other_kinds)
    plan = find_plan(choices.plan, catalogue)
    suite = load(paths, catalogue, choices_under(plan, choices), other_kinds)
    return replace(suite, cases=variants_of(suite.cases, plan, choices.seed))


def choices_under(plan: Plan, choices: LoadOptions) -> LoadOptions:
    """Returns the options with which to load cases for the plan, which may impose a standard."""
    if "standard" not in plan.data:
        return choices
    standard = plan.data["standard"]
    return replace(choices, standard=choices.standard or (standard,), required=(*choices.required, standard))


def variants_of(cases: Iterable[Case], plan: Plan, seed: int) -> list[Case]:
    """Returns all that the plan runs in place of these cases, some of which it leaves as they are."""
    too_many = BadInput(f"--plan {plan.name} makes more than the limit of {MAX_CASES:,} cases; name fewer files")
    groups = itertools.groupby(cases, lambda case: case.template)
    expansions = [_Expansion(plan, template, list(group), seed) for template, group in groups]
    if any(
        total > MAX_CASES
        for total in itertools.accumulate(n for expansion in expansions for n in expansion.least_counts())
    ):
        raise too_many
    variants = list(itertools.islice((case for expansion in expansions for case in expansion.cases()), MAX_CASES + 1))
    if len(variants) > MAX_CASES:
        raise too_many
    return variants


def redrawn(case: Case, number: int) -> Case:
    """Returns the case with the same shapes, attributes and distributions, on new data."""
    variant = case.variant or Variant("plain", base=case.id)
    salted = replace(variant, salt=f"{variant.salt} redraw {number}")
    return replace(case, id=_with_axis(case.id, "redraw", number), variant=salted)


def _with_axis(case_id: str, axis: str, value: object) -> str:
    return f"{case_id[:-1]},{axis}={value}]" if case_id.endswith("]") else f"{case_id}[{axis}={value}]"


def _varied(case: Case, variant: Variant, order: int = 0) -> Case:
    placed = replace(variant, base=case.id, order=order)
    return replace(case, id=_with_axis(case.id, "variant", variant.name), variant=placed)


def _with_rounder(old: int, new: int) -> tuple[int, ...]:
    """Returns a size's new value and the nearest multiples on the same side of the old, or nothing if it is not new."""
    if new < old:
        values = [new, *(new // step * step or step for step in _MULTIPLES)]
        return tuple(dict.fromkeys(value for value in values if new > 0 and value < old))
    values = [new, *(ceil_div(new, step) * step for step in _MULTIPLES)]
    return tuple(dict.fromkeys(value for value in values if old < new <= value <= 2 * new))  # A larger size is slow.


class _Expansion:
    """Makes the variants of one template's cases."""

    def __init__(self, plan: Plan, template: Template, own: Sequence[Case], seed: int) -> None:
        repeat = max(template.repeat, plan.data.get("repeat", 1))
        data = template.data | {"plan": plan.digest} | ({"repeat": repeat} if repeat > 1 else {})
        self.plan, self.seed, self.own = plan, seed, own
        self.template = replace(template, repeat=repeat, data=data)
        self.is_varied = template.raises is None and not (template.sequence or template.variant)
        self._known: dict[Hashable, list[Variant]] = {}  # The key is made of a case's traits.

    def least_counts(self) -> Iterator[int]:
        """Yields numbers whose sum is no more than the count of its cases, and which are far quicker to find."""
        has_mix = bool(self.plan.entries("mix"))
        if self.is_varied and has_mix and draws_anything(self.own[0]):
            dtypes = len(_by_dtype(self.own))
            yield dtypes * self._count(dtypes)
        else:
            yield len(self.own)
        yield from (len(self._of_inputs(case)) for case in self.own if self.is_varied)

    def _of_inputs(self, case: Case) -> list[Variant]:
        """Returns the variants that `each_input` and `all_inputs` ask for."""
        declared = sentinels(self.template.golden, case.values)
        declared = {spec.name: declared[spec.name] for spec in self.template.inputs if spec.name in declared}
        if (key := (traits(case), *declared.items())) in self._known:
            return self._known[key]
        variants = self._known[key] = []
        singly, together = (
            {group: Change.of(entry) for group, entry in self.plan.entries(section).items()}
            for section in ("each_input", "all_inputs")
        )

        def changes_by(change: Change) -> dict[str, Change]:
            if change.plant == SENTINEL:
                return {name: replace(change, plant=value) for name, value in declared.items()}
            return dict.fromkeys(targets(case, change), change)

        for group, change in singly.items():
            retries = int(math.log(max(change.scale / _LEAST_LOWERED, 1), 8))
            variants += [
                Variant(f"{name}-{group}", {name: own}, retries=retries, group=group)
                for name, own in changes_by(change).items()
            ]
        for group, change in together.items():
            changes = changes_by(change)
            needs_two = change.same or change in singly.values()
            if len(changes) >= (2 if needs_two else 1):
                variants.append(Variant(group, changes, group=group))
        return variants

    def _of_case(self, case: Case) -> list[Variant]:
        """Returns a case's variants, the simplest first.

        A mere second call leads, as an op that fails it may fail any other for that reason.
        """
        template, plan = self.template, self.plan
        second_calls = {} if is_program(template.op) else plan.entries("second_call")
        wanted = not template.follows and (plan.entries("each_size") or any(second_calls.values()))
        sizes, elements = sizes_of(case, self.seed) if wanted else [], max(elements_of(case), 1)

        def move(size: Size, formula: Any) -> Move:
            old = value_of(case, size)
            return Move(size, _with_rounder(old, plan.size(formula, old, elements)))

        variants = [Variant(group, group=group, earlier=()) for group, rules in second_calls.items() if not rules]
        variants += self._of_inputs(case)
        seen = set()
        for (group, formula), size in itertools.product(plan.entries("each_size").items(), sizes):
            if (moved := move(size, formula)).to and moved not in seen:
                seen.add(moved)
                label = size.name if size.index is None else f"{size.name}.{size.index}"
                variants.append(Variant(f"{label}-{group}", group=group, moves=(moved,)))
        for group, rules in second_calls.items():
            moves = tuple(map(move, sizes[-len(rules) :], rules))
            if rules and len(moves) == len(rules) and all(step.to for step in moves):
                variants.append(Variant(group, group=group, earlier=moves))
        return variants

    def cases(self) -> Iterator[Case]:
        if not self.is_varied:
            yield from self.own
            return
        plan = self.plan
        self.own = [replace(case, template=self.template) for case in self.own]
        for case in self.own:
            yield from () if plan.entries("mix") else [case]
            yield from (_varied(case, variant, order) for order, variant in enumerate(self._of_case(case), 1))
        # A case of a model's real inputs draws nothing, for example.
        if plan.entries("mix") and not draws_anything(self.own[0]):
            yield from self.own
            return
        by_dtype = self._enough_of_each_dtype()
        for cases in by_dtype:
            yield from self._mix(cases, self._count(len(by_dtype)))
            for group, entry in plan.entries("scenarios").items():
                yield from self._scenario(group, entry, cases)

    def _count(self, dtypes: int) -> int:
        """Returns how many variants the mix has for each dtype."""
        least = max(ceil_div(self.plan.data.get("cases", 0), dtypes), self.plan.data.get("per_dtype", 0))
        return math.ceil(round(float(least * (1 + self.plan.data.get("spare", 0))), 6))

    def _enough_of_each_dtype(self) -> list[list[Case]]:
        """Returns the cases by dtype.

        A template that draws its values gets more seeds, so that as far as can be each variant has its own.
        """
        template, groups = self.template, _by_dtype(self.own)
        count, seeds = self._count(len(groups)), template.seeds
        if not seeds or not count:
            return groups
        groups = list(map(_distinct, groups))
        for _ in range(_MOST_ROUNDS):
            fewest = min(map(len, groups))
            seeds = math.ceil(1.25 * seeds * count / fewest)
            if fewest >= count or count_combinations(replace(template, seeds=seeds)) > _MOST_DRAWN * count * len(
                groups
            ):
                break
            problems: list[Problem] = []
            more = expand(replace(template, seeds=seeds), self.seed, problems)
            if problems:
                raise InvalidFiles(problems)
            groups = [
                _distinct(group)[:count] for group in _by_dtype(replace(case, template=template) for case in more)
            ]
        return groups

    def _mix(self, cases: list[Case], count: int) -> Iterator[Case]:
        """Yields the mix. Each entry gets its share exactly, in an order that is unrelated to that of the cases."""
        mix = self.plan.entries("mix")
        if not mix:
            return
        count, total = max(count, len(cases)), sum(entry["share"] for entry in mix.values())
        ends = [
            round(count * share / total) for share in itertools.accumulate(entry["share"] for entry in mix.values())
        ]
        groups = [group for group, start, end in zip(mix, [0, *ends], ends, strict=False) for _ in range(start, end)]
        source = random.Random(seed_for(self.seed, cases[0].data_id, "the mix"))
        groups.sort(key=lambda _: source.random())
        for number, (group, case) in enumerate(zip(groups, itertools.cycle(cases), strict=False)):
            entry = {key: value for key, value in mix[group].items() if key != "share"}
            changes = {name: _drawn_change(entry, source) for name in targets(case, _drawn_change(entry, source))}
            name = f"{group}-{number}"
            yield _varied(case, Variant(name, changes, name, _RETRIES if changes else 0, group))

    def _scenario(self, group: str, entry: dict[str, Any], cases: list[Case]) -> Iterator[Case]:
        change = Change.of(entry)
        if "each_size" in entry or "all_sizes" in entry:
            chosen = list(_resized(cases, entry, self.seed))
        else:
            step = max(len(cases) // entry.get("shapes", 1), 1)
            chosen = [(case, {}) for case in cases[::step][: entry.get("shapes", 1)]]
        for number, (case, sizes) in enumerate(chosen):
            changes = dict.fromkeys(targets(case, change), change) if change != Change() else {}
            yield _varied(case, Variant(f"{group}-{number}", changes, group=group, sizes=sizes))


def _by_dtype(cases: Iterable[Case]) -> list[list[Case]]:
    groups: dict[Any, list[Case]] = {}
    for case in cases:
        groups.setdefault(case.values["dtype"], []).append(case)
    return list(groups.values())


def _distinct(cases: list[Case]) -> list[Case]:
    """Orders the cases by seed, and drops those that differ from an earlier case in their seed alone."""
    first: dict[str, Case] = {}
    for case in sorted(cases, key=lambda case: case.values["seed"]):
        first.setdefault(repr((case.mode, case.values | {"seed": 0})), case)
    return list(first.values())


def _drawn_change(entry: dict[str, Any], source: random.Random) -> Change:
    """Draws a change for an entry. A parameter that is written as two numbers lies anywhere between them."""
    drawn = {
        key: [
            float(f"{source.uniform(*parameter):.4g}") if isinstance(parameter, list) else parameter
            for parameter in entry[key]
        ]
        for key in ("normal", "uniform")
        if key in entry
    }
    return Change.of(entry | drawn)


def _resized(cases: list[Case], entry: dict[str, Any], seed: int) -> Iterator[tuple[Case, dict[str, Any]]]:
    """Resizes one case of each rank: all its sizes are set to `all_sizes`, and each in turn to `each_size`."""
    names = size_names(cases[0].template, cases[0].values)
    by_rank: dict[tuple[int, ...], Case] = {}
    for case in cases:
        by_rank.setdefault(tuple(len(_listed(case.values[name])) for name in names), case)
    for _, case in sorted(by_rank.items(), key=lambda pair: pair[0]):
        rows = {name: [entry.get("all_sizes", size) for size in _listed(case.values[name])] for name in names}
        changed: list[dict[str, list[int]]] = [{}] if names else []
        if "each_size" in entry:
            changed = [
                {name: [*row[:i], entry["each_size"], *row[i + 1 :]]}
                for name, row in rows.items()
                for i in range(len(row))
            ]
        for new_rows in changed:
            sizes = {
                name: row if isinstance(case.values[name], list) else row[0] for name, row in (rows | new_rows).items()
            }
            if resized := with_sizes(case, sizes, seed):
                yield resized, sizes


def _listed(value: int | list[int]) -> list[int]:
    return value if isinstance(value, list) else [value]
