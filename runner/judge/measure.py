"""Evaluates one standard's checks. It makes as few passes as it can, and computes only what decides a check."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from runner.expr.formula import COMPARISONS, COUNTS, REDUCTIONS, Node, node
from runner.judge import fused
from runner.judge.chunk import Chunk, parts_of
from runner.judge.program import Program, combine, function_of, partial, program_for
from runner.judge.subject import Subject
from runner.judge.verdict import Check
from runner.spec.standard import Standard

CHUNK = 1 << 14  # elements; a pass's temporaries then stay in the cache

_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_PLAIN: dict[str, Any] = {
    "add": float.__add__, "sub": float.__sub__, "abs": abs, "neg": float.__neg__, "number": float,
    **{name: getattr(float, f"__{name}__") for name in COMPARISONS},
    "maximum": max, "minimum": min, "not": lambda truth: not truth, "xor": float.__ne__,
}


def _times(left: float, right: float) -> float:
    """A share of a count is exact where it should be whole: 0.01 * 700 is 7, not 7.000000000000001."""
    product = left * right
    if 1 <= product < 2**53:
        whole = float(round(product))
        if (right.is_integer() and whole / right == left) or (left.is_integer() and whole / left == right):
            return whole
    return product


class Measurement:
    """Truths are 1.0 and 0.0. NaN spreads through comparisons and logic too, and a check that is NaN fails."""

    def __init__(self, subject: Subject, standard: Standard, parameters: dict[str, float]) -> None:
        self.subject, self.standard, self.parameters = subject, standard, parameters
        self.counts: dict[str, int] = {}
        self.read_baseline = False
        self._values: dict[Node, float] = {}
        self._chosen: dict[Node, Node] = {}
        self._wanted: dict[Node, tuple[Node, ...]] = {}
        self._only_chunk: Chunk | None = None
        graph = standard.graph
        while any([self._scalar(check) is None for check in graph.values()]) or not self.counts:  # noqa: C419
            self._pass()
        self.checks = {name: self._report(name, check) for name, check in graph.items()}

    def chunk(self, start: int, stop: int) -> Chunk:
        if stop - start < self.subject.actual.size:
            return Chunk(self.subject, self.standard, start, stop)
        self._only_chunk = self._only_chunk or Chunk(self.subject, self.standard, start, stop)
        return self._only_chunk

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[Chunk]:
        stop = self.subject.actual.size if stop is None else stop
        return (self.chunk(first, min(first + CHUNK, stop)) for first in range(start, stop, CHUNK))

    def program(self, wanted: tuple[Node, ...]) -> tuple[Program, list[Any]]:
        """A program for some arrays whose scalars are all known, and the values of those."""
        chosen = tuple(self._choose(item) or item for item in wanted)
        program = program_for(chosen, self.subject.dtype, self.subject.judge_as)
        values = [self._scalar(item) for item in program.scalars]
        return program, [np.bool_(v) if item.boolean else v for item, v in zip(program.scalars, values, strict=True)]

    def value(self, item: Node) -> float:
        return self._values[item]

    def deciding(self, item: Node) -> tuple[Node, bool]:
        """The comparison that decided a truth, and whether it stands under a `not`."""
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
        comparison, negated = self.deciding(check)
        value, limit, relation = self._values[comparison], 1.0, "=="
        if comparison.op in COMPARISONS:
            value, limit = (self._values[side] for side in comparison.args)
            relation = COMPARISONS[comparison.op]
        passed = self._values[check] == 1 or self.counts["n"] == 0
        return Check(name, value, limit, passed, _NEGATED[relation] if negated else relation, self.standard.name)

    def _scalar(self, item: Node) -> float | None:
        """None means that a pass is needed first; the reductions that it can compute are then in `_wanted`."""
        value = self._values.get(item)
        if value is None and (value := self._evaluate(item)) is not None:
            self._values[item] = value
        return value

    def _evaluate(self, item: Node) -> float | None:
        op = item.op
        if not item.args:
            return float(item.value) if op == "constant" else self._named(item)
        if op in REDUCTIONS:
            values, where = (self._choose(argument) for argument in item.args)
            if values and where:
                scalars = program_for((values, where), self.subject.dtype, self.subject.judge_as).scalars
                if None not in [self._scalar(scalar) for scalar in scalars]:
                    self._wanted[item] = values, where
            return None
        if op in ("and", "or", "where"):
            first = self._scalar(item.args[0])
            if first is None or math.isnan(first) or (op != "where" and bool(first) == (op == "or")):
                return first
            return self._scalar(item.args[1 if first or op != "where" else 2])
        arguments: list[Any] = [self._scalar(argument) for argument in item.args]
        if None in arguments:
            return None
        if any(map(math.isnan, arguments)) or (op in ("le", "ge") and arguments[0] == arguments[1] == math.inf):
            return math.nan
        function = (
            _times if op == "mul" else _PLAIN.get(op) or function_of(item, self.subject.dtype, self.subject.judge_as)
        )
        return float(function(*arguments))

    def _named(self, item: Node) -> float | None:
        name, subject = item.value, self.subject
        if item.op == "parameter":
            return self.parameters[name]
        if name in COUNTS:
            return float(self.counts[name]) if self.counts else None
        if name in ("has_baseline", "baseline_eps"):
            self.read_baseline = True
            baseline = subject.baseline.get()
            return 0.0 if baseline is None else 1.0 if name == "has_baseline" else baseline.eps
        if name == "fan_in":
            return float(subject.fan_in.get() or math.inf)
        return float(subject.k if name == "k" else getattr(subject.judge_as, name))

    def _choose(self, item: Node) -> Node | None:
        """The array without the branches that a scalar rules out, or None until those scalars are known."""
        if not item.branches:
            return item
        if item not in self._chosen:
            if item.op == "where" and item.args[0].scalar:
                condition = self._scalar(item.args[0])
                if condition is None:
                    return None
                undefined = node("constant", (), "nan")
                chosen = undefined if math.isnan(condition) else self._choose(item.args[1 if condition else 2])
            else:
                arguments: list[Any] = [self._choose(argument) for argument in item.args]
                chosen = None if None in arguments else node(item.op, tuple(arguments), item.value)
            if chosen is None:
                return None
            self._chosen[item] = chosen
        return self._chosen[item]

    def _pass(self) -> None:
        wanted, self._wanted = self._wanted, {}
        kinds = [reduction.op for reduction in wanted]
        program, scalars = self.program(tuple(array for pair in wanted.values() for array in pair))
        self.read_baseline |= "baseline" in program.sources
        partials: list[list[tuple[Any, int]]] = [[] for _ in kinds]
        counts = dict.fromkeys(COUNTS, 0)
        left = [(0, self.subject.actual.size)]
        if parts_of(self.subject, self.standard) == 1 and (done := fused.run(program, kinds, scalars, self.subject)):
            partials, counts["n"], left = done
        for chunk in (chunk for span in left for chunk in self.chunks(*span)):
            for name, count in zip(COUNTS, (chunk.n, len(chunk.matched), len(chunk.unmatched)), strict=True):
                counts[name] += count
            arrays = program.run(chunk, scalars)
            for index, kind in enumerate(kinds):
                partials[index].append(partial(kind, arrays[2 * index], arrays[2 * index + 1]))
        self.counts = counts
        self._values |= {item: combine(item.op, shares) for item, shares in zip(wanted, partials, strict=True)}
