"""Runs steps one by one, with the loops among them."""

import ast
import re
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from runner.expr import limits
from runner.expr.evaluate import free_variables, turns
from runner.expr.types import RESULT, Expression, Loop, Steps, composed, identifier

_ROWS = "_rows_of_"


def loop_of(items: Steps, steps: Steps, known: frozenset[str]) -> Expression:
    """Returns a loop as one expression, whose code assigns to the `known` names that its steps replace."""
    inner = [name for _, step in steps if step.loop for name in step.loop.carried]
    carried = tuple(name for name in dict.fromkeys([*dict(steps), *inner]) if name in known)
    body = "".join(f"({name} := ({step.code})), " for name, step in steps)
    columns = ", ".join(f"({column.code})" for _, column in items)
    code = f"[({body})[-1] for {''.join(f'{name}, ' for name, _ in items)}in {identifier('helper.turns')}({columns})]"
    head = ", ".join(f"{name} in {column.text}" for name, column in items)
    text = f"for {head}: {'; '.join(step.text if name == RESULT else f'{name}: {step.text}' for name, step in steps)}"
    whole = composed(text, code, [part for _, part in (*items, *steps)])
    outside = [name for name in free_variables(steps) if name not in dict(items)]
    variables = tuple(dict.fromkeys([*(name for _, column in items for name in column.variables), *outside, *carried]))
    return replace(
        whole,
        variables=variables,
        symbols=(*whole.symbols, "helper.turns"),
        loop=_with_rows(Loop(items, steps, carried)),
    )


def _with_rows(loop: Loop) -> Loop:
    """Returns the loop, with each `x[t]` reading from `_UnboundRows` of x.

    Those are views that autograd lets nothing overwrite.
    """
    changing = {*dict(loop.items), *dict(loop.steps), *loop.carried}
    for _, step in loop.steps:
        writes = "helper.setitem" in step.symbols or re.search(r"_\(|\bout=", step.code)
        if writes or any(definition.mutates for definition in step.definitions):
            return loop
    steps, indexed = [], set()
    for name, step in loop.steps:
        tree = ast.parse(step.code, mode="eval")
        bound = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
        steady, found = set(step.variables) - changing - bound, set()
        for node in () if step.loop else ast.walk(tree):
            if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name) and node.value.id in steady:
                found.add(node.value.id)
                node.value.id = _ROWS + node.value.id
        variables = (*step.variables, *(_ROWS + variable for variable in sorted(found)))
        steps.append((name, replace(step, code=ast.unparse(tree), variables=variables) if found else step))
        indexed |= found
    return replace(loop, steps=tuple(steps), indexed=tuple(sorted(indexed)))


class _UnboundRows:
    """Indexes a tensor through `unbind`.

    Otherwise each row's gradient is as large as the tensor, and a loop takes quadratic time.
    """

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self._unbound: dict[int, Any] = {}

    def __getitem__(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        place = next((i for i, part in enumerate(parts) if type(part) is int), None)
        if place is None or not all(part is None or part is ... or type(part) in (int, slice) for part in parts):
            return self.tensor[index]
        if ... in parts[:place]:
            axis = self.tensor.ndim - sum(part is not None for part in parts[place:])
        else:
            axis = sum(part is not None for part in parts[:place])
        if not (0 <= axis < self.tensor.ndim and -self.tensor.shape[axis] <= parts[place] < self.tensor.shape[axis]):
            return self.tensor[index]  # The tensor's own error says what is wrong.
        if axis not in self._unbound:
            self._unbound[axis] = self.tensor.unbind(axis)
        row, rest = self._unbound[axis][parts[place]], (*parts[:place], *parts[place + 1 :])
        return row[rest] if rest else row


@dataclass(frozen=True)
class Interpreter:
    """Runs steps. `errors_at` gives the context in which a step is evaluated, and `after` may change its value."""

    evaluate: Callable[[Expression, Mapping[str, Any]], Any]
    errors_at: Callable[[str, Expression], AbstractContextManager[Any]]
    after: Callable[[str, Any], Any] | None = None

    def run(self, steps: Steps, scope: ChainMap[str, Any], repeats: int = 1) -> Any:
        """Sets each step in the scope's first mapping, and gives the last. Outer loops turn `repeats` times."""
        value = None
        for name, step in steps:
            if step.loop:
                value = self._loop(name, step, step.loop, scope, repeats)
            with self.errors_at(name, step):
                if not step.loop:
                    value = self.evaluate(step, scope)
                if self.after:
                    value = self.after(name, value)
            scope[name] = value
        return value

    def _loop(self, name: str, step: Expression, loop: Loop, scope: ChainMap[str, Any], repeats: int) -> list[Any]:
        with self.errors_at(name, step):
            rows = turns(*(self.evaluate(column, scope) for _, column in loop.items))
            limits.bounded_items(repeats * len(rows))
        inner, values = scope.new_child(), []
        for indexed in loop.indexed:
            value = scope[indexed]
            inner[_ROWS + indexed] = _UnboundRows(value) if getattr(value, "requires_grad", False) else value
        for row in rows:
            inner.update(zip(dict(loop.items), row, strict=True))
            values.append(self.run(loop.steps, inner, repeats * len(rows)))
        scope.update({carried: inner[carried] for carried in loop.carried})
        return values
