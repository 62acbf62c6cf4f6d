"""This module evaluates one standard's checks, in as few passes as it can, and computes only what decides a check."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from runner.dtypes import DType
from runner.expr.formula import COMPARISONS, COUNTS, EXAMINED, NOISES, REDUCTIONS, SOURCES, Node, reads
from runner.measure import numba_backend
from runner.measure.backend import Partials
from runner.measure.branches import Decisions, choose
from runner.measure.chunk import Chunk, parts_of
from runner.measure.comparison import Comparison
from runner.measure.nearness import nearest_share
from runner.measure.program import Program, combine, function_of, partial, program_for, quantile
from runner.results.verdict import Check
from runner.spec.standard import Standard

CHUNK = 1 << 14  # With this many elements, a pass's temporaries stay in the cache.

_COSTLY = frozenset({"baseline", "has_baseline", "baseline_eps", "sensitivity", "fan_in", "drift", *EXAMINED, *NOISES})
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}


def _times(left: float, right: float) -> float:
    """Multiplies so that a share of a count is exact where it is whole: 0.01 * 700 is 7, not 7.000000000000001."""
    product = left * right
    if 1 <= product < 2**53:
        whole = float(round(product))
        if (right.is_integer() and whole / right == left) or (left.is_integer() and whole / left == right):
            return whole
    return product


_PLAIN: dict[str, Callable[..., Any]] = {
    "add": float.__add__, "sub": float.__sub__, "abs": abs, "neg": float.__neg__, "number": float,
    **{name: getattr(float, f"__{name}__") for name in COMPARISONS},
    "mul": _times, "sqrt": lambda value: math.sqrt(value) if value >= 0 else math.nan,
    "div": lambda top, bottom: top / bottom if bottom else np.divide(top, bottom),
    "maximum": max, "minimum": min, "not": lambda truth: not truth, "xor": float.__ne__,
}  # fmt: skip


@functools.lru_cache(maxsize=1024)
def _fixed_values(parameters: tuple[tuple[str, float], ...], output: DType, judged: DType) -> dict[Node, float]:
    """Returns the shared store of the fixed nodes that have been evaluated with these numbers so far."""
    return {}


class Measurement:
    """A measurement holds the values of one standard's checks on one comparison.

    Evaluating a check stops at each reduction whose value is not known yet. Those are then computed together,
    in one pass over the elements, and evaluation starts again. So a branch that is not taken costs nothing.
    Truths are 1.0 and 0.0. NaN spreads through comparisons and logic too, and a check that is NaN fails.
    """

    def __init__(self, comparison: Comparison, standard: Standard, parameters: dict[str, float]) -> None:
        self.comparison, self.standard, self.parameters = comparison, standard, parameters
        self.counts: dict[str, int] = {}
        self.read: set[str] = set()  # These sources, such as `baseline`, have been read.
        self._fixed = _fixed_values(tuple(parameters.items()), comparison.dtype, comparison.judge_as)
        self._values = self._fixed.copy()
        self._decided: Decisions = frozenset()
        self._wanted: list[Node] = []
        self._waiting: set[Node] = set()
        self._only_chunk: Chunk | None = None
        self.checks: dict[str, Check] = {}
        for graph in standard.stages:
            checks = list(graph.values())
            self._settle([*checks, *filter(None, map(nearest_share, checks))], checks if comparison.in_brief else ())
            self.checks |= {name: self._report(name, check) for name, check in graph.items() if check in self._values}
            if self.counts["n_unmatched"] or not all(check.passed for check in self.checks.values()):
                break

    def _settle(self, items: list[Node], decisive: Sequence[Node] = ()) -> None:
        """Makes passes until the items are known, or until one of the `decisive` checks fails."""
        while None in [self._scalar(item) for item in items] or not self.counts:
            self._pass()
            if self.counts["n"] and any(self._scalar(check) == 0 for check in decisive):
                return

    def chunk(self, start: int, stop: int) -> Chunk:
        if stop - start < self.comparison.actual.size:
            return Chunk(self.comparison, self.standard, start, stop)
        self._only_chunk = self._only_chunk or Chunk(self.comparison, self.standard, start, stop)
        return self._only_chunk

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[Chunk]:
        stop = self.comparison.actual.size if stop is None else stop
        return (self.chunk(first, min(first + CHUNK, stop)) for first in range(start, stop, CHUNK))

    def program(self, wanted: tuple[Node, ...]) -> tuple[Program, list[Any]]:
        """Returns a program for some arrays whose scalars are all known, and the values of those scalars."""
        chosen = tuple([self._choose(item)[0] if item.branches else item for item in wanted])
        program = program_for(chosen, self.comparison.dtype, self.comparison.judge_as)
        values = map(self._scalar, program.scalars)
        return program, [np.bool_(v) if item.boolean else v for item, v in zip(program.scalars, values, strict=True)]

    def deciding(self, item: Node) -> tuple[Node, bool]:
        """Returns the comparison that decided a truth, and whether it stands under a `not`."""
        if item.op in ("and", "or", "where"):
            first = self._values[item.args[0]]
            if math.isnan(first) or (item.op != "where" and bool(first) == (item.op == "or")):
                return self.deciding(item.args[0])
            return self.deciding(item.args[1 if first or item.op != "where" else 2])
        if item.op == "not":
            inner, negated = self.deciding(item.args[0])
            return inner, not negated
        return item, False

    def _report(self, name: str, check: Node) -> Check:
        test, negated = self.deciding(check)
        value, limit, relation = self._values[test], 1.0, "=="
        if test.op in COMPARISONS:
            value, limit = (self._values[side] for side in test.args)
            relation = COMPARISONS[test.op]
        nothing_to_check = not self.counts["n"] and (not self.comparison.actual.size or reads(check) & set(SOURCES))
        passed = self._values[check] == 1 or bool(nothing_to_check)
        relation, closest = _NEGATED[relation] if negated else relation, None
        if passed and not negated and (share := nearest_share(test)):
            self._settle([share])
            closest = self._values[share] if 0 <= self._values[share] <= 1 else None
        return Check(name, value, limit, passed, relation, self.standard.name, closest)

    def _scalar(self, item: Node) -> float | None:
        """Returns a scalar's value, or None if a pass is needed first. The reductions for it are then in `_wanted`."""
        value = self._values.get(item)
        if value is None and item not in self._waiting:
            value = self._evaluate(item)
            if value is None:
                self._waiting.add(item)
            else:
                self._values[item] = value
                if item.fixed:
                    self._fixed[item] = value
        return value

    def _evaluate(self, item: Node) -> float | None:
        op = item.op
        if not item.args:
            return float(item.value) if op == "constant" else self._named(item)
        if op in REDUCTIONS:
            return self._reduction(item)
        if op in ("and", "or", "where"):
            first = self._scalar(item.args[0])
            if first is None or math.isnan(first) or (op != "where" and bool(first) == (op == "or")):
                return first
            return self._scalar(item.args[1 if first or op != "where" else 2])
        arguments: list[Any] = [*map(self._scalar, item.args)]
        if None in arguments:
            return None
        if any(map(math.isnan, arguments)) or (op in ("le", "ge") and arguments[0] == arguments[1] == math.inf):
            return math.nan
        function = _PLAIN.get(op) or function_of(item, self.comparison.dtype, self.comparison.judge_as)
        return float(function(*arguments))

    def _named(self, item: Node) -> float | None:
        name, comparison = item.value, self.comparison
        if item.op == "parameter":
            return self.parameters[name]
        if name in COUNTS:
            return float(self.counts[name]) if self.counts else None
        if name in ("has_baseline", "baseline_eps"):
            self.read.add("baseline")
            baseline = comparison.baseline()
            return 0.0 if baseline is None else 1.0 if name == "has_baseline" else baseline.eps
        if name == "n_distinct":  # A large golden is sampled. If the sample seldom repeats, nor does the rest.
            sample = comparison.golden.every(comparison.golden.size >> 16 | 1).codes
            found = len(np.unique(sample))
            return found * comparison.golden.size / len(sample) if 2 * found > len(sample) else float(found)
        if name == "directed":
            likeliest = comparison.evidence.directions(comparison.arithmetic)
            return max(
                (direction.deviations(self.parameters.get("common_error", 0)) for direction in likeliest), default=0.0
            )
        if name in EXAMINED:
            return float(getattr(comparison.evidence, name)(comparison.arithmetic))
        if name == "drift":
            return comparison.evidence.drift() or 0.0
        if name == "fan_in":
            return float(comparison.evidence.fan_in() or math.inf)
        return float(comparison.k if name == "k" else getattr(comparison.judge_as, name))

    def _reduction(self, item: Node) -> float | None:
        chosen, settled = self._choose(item) if item.args[0].branches or item.args[1].branches else (item, True)
        if not settled:
            # For a large tensor, compute the true branch speculatively, to save a pass.
            if self.comparison.actual.size >= numba_backend.MIN_ELEMENTS and not reads(chosen) & _COSTLY:
                self._scalar(chosen)
            return None
        if chosen is not item:
            return self._scalar(chosen)
        scalars = program_for(item.args, self.comparison.dtype, self.comparison.judge_as).scalars
        values: list[Any] = [*map(self._scalar, scalars)]
        if None in values:
            return None
        if any(scalar.op != "constant" for scalar in itertools.compress(scalars, map(math.isnan, values))):
            return math.nan
        self._wanted.append(item)
        return None

    def _choose(self, item: Node) -> tuple[Node, bool]:
        """Returns the item without the branches that scalars rule out, and whether all those scalars are known."""
        while True:
            chosen, conditions = choose(item, self._decided)
            known = [(condition, value) for condition in conditions if (value := self._scalar(condition)) is not None]
            if not known:
                return chosen, not conditions
            self._decided |= {(condition, None if math.isnan(value) else bool(value)) for condition, value in known}

    def _by_a_backend(self, program: Program, kinds: list[str], scalars: list[Any]) -> Partials | None:
        if "quantile" in kinds:  # A quantile needs every value to be kept.
            return None
        if self.comparison.golden.is_resident:
            from runner.measure import torch_backend  # This waits until now, as judging stored arrays needs no torch.

            if done := torch_backend.run(program, kinds, scalars, self.comparison):
                return done
        return numba_backend.run(program, kinds, scalars, self.comparison)

    def _pass(self) -> None:
        wanted, self._wanted, self._waiting = self._wanted, [], set()
        kinds = [reduction.op for reduction in wanted]
        program, scalars = self.program(tuple(array for reduction in wanted for array in reduction.args[:2]))
        self.read.update(program.sources)
        partials: list[list[tuple[Any, int]]] = [[] for _ in kinds]
        counts = dict.fromkeys(COUNTS, 0)
        left = [(0, self.comparison.actual.size)]
        if parts_of(self.comparison, self.standard) == 1 and (done := self._by_a_backend(program, kinds, scalars)):
            partials, counts["n"], left = done.shares, done.count, done.left
        for chunk in (chunk for span in left for chunk in self.chunks(*span)):
            for name, count in zip(COUNTS, (chunk.n, len(chunk.matched), len(chunk.unmatched)), strict=True):
                counts[name] += count
            arrays = program.run(chunk, scalars)
            for index, kind in enumerate(kinds):
                partials[index].append(partial(kind, arrays[2 * index], arrays[2 * index + 1]))
        self.counts = counts
        for item, shares in zip(wanted, partials, strict=True):
            is_quantile = item.op == "quantile"
            self._values[item] = (
                quantile(shares, self._values[item.args[2]]) if is_quantile else combine(item.op, shares)
            )
