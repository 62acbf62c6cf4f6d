"""Runs steps one by one, with the loops among them."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

from runner.expr import limits
from runner.expr.evaluate import free_variables, turns
from runner.expr.types import RESULT, Expression, Loop, Steps, composed, identifier


def loop_of(items: Steps, steps: Steps, known: frozenset[str]) -> Expression:
    """A loop as one expression, whose code assigns to the `known` names that its steps replace."""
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
        whole, variables=variables, symbols=(*whole.symbols, "helper.turns"), loop=Loop(items, steps, carried)
    )


@dataclass(frozen=True)
class Interpreter:
    """`errors_at` gives the context in which a step is evaluated; `after` may change its value."""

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
        for row in rows:
            inner.update(zip(dict(loop.items), row, strict=True))
            values.append(self.run(loop.steps, inner, repeats * len(rows)))
        scope.update({carried: inner[carried] for carried in loop.carried})
        return values
