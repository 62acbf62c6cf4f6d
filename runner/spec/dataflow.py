"""Finds what an expression rests on, through the steps before it."""

import ast
from typing import Any

from runner.expr.allowlist import CHANCES
from runner.expr.evaluate import Steps
from runner.expr.parse import Expression
from runner.spec.case import Template
from runner.spec.ranks import WORLD_SIZE


def sources(expression: Expression, steps: Steps) -> frozenset[str]:
    """Returns the inputs, constants and `got.NAME`s that an expression rests on, through the steps before it."""
    known: dict[str, frozenset[str]] = {}
    for name, step in (*steps, ("", expression)):
        parts = [known.get(variable, frozenset([variable])) for variable in step.variables if variable != "got"]
        known[name] = frozenset(f"got.{result}" for result in step.got).union(*parts)
        known |= dict.fromkeys(step.loop.carried if step.loop else (), known[name])
    return known[""]


def reads_results(expression: Expression, steps: Steps) -> bool:
    return any(name.startswith("got.") for name in sources(expression, steps))


def needed_steps(expression: Expression, steps: Steps) -> Steps:
    """Returns the steps without which the expression after them could have another value."""
    wanted, kept = set(expression.variables), []
    for name, step in reversed(steps):
        changes = {name, *(step.loop.carried if step.loop else ())}
        if "helper.setitem" in step.symbols or any(definition.mutates for definition in step.definitions):
            changes.update(step.variables)
        if changes & wanted:
            wanted = (wanted - {name}).union(step.variables)
            kept.append((name, step))
    return tuple(reversed(kept))


def batch_size_names(template: Template) -> set[str]:
    """Returns the constants that give the size of the batch in the inputs' shapes, and no other size."""
    on_the_axis: set[str] = set()
    elsewhere: set[str] = set()
    for spec in template.inputs:
        shape = ast.parse(spec.shape.code if spec.shape else "[]", mode="eval").body
        sizes, axis = getattr(shape, "elts", [shape]), template.batch.get(spec.name)
        for index, size in enumerate(sizes):
            if isinstance(size, ast.Name) and size is not shape and axis in (index, index - len(sizes)):
                on_the_axis.add(size.id)
            else:
                elsewhere.update(node.id for node in ast.walk(size) if isinstance(node, ast.Name))
    return on_the_axis - elsewhere


def names_behind_shapes(template: Template) -> set[str]:
    """Returns the variables that some input's shape rests on, but for the number of ranks, which is no size."""
    parts = [part for spec in template.inputs for part in (spec.shape, *dict(spec.each).values()) if part]
    parts += [spec.values for spec in template.inputs if spec.values and not spec.shape]
    names = {name for part in parts for name in part.variables}
    for name, let in reversed(template.lets):
        names.update(let.variables if name in names else ())
    return names - {WORLD_SIZE, *template.ranks.variables} if template.ranks else names


def size_names(template: Template, values: dict[str, Any]) -> list[str]:
    """Returns the names behind the shapes that hold a size or a list of sizes, and do not follow from other sizes."""
    behind, lets = names_behind_shapes(template), dict(template.lets)
    in_shapes = {name for spec in template.inputs if spec.shape for name in spec.shape.variables}
    names = []
    for name, value in values.items():
        whole = all(type(size) is int for size in (value if isinstance(value, list) else [value]))
        reads = set(lets[name].variables) if name in lets else set()
        drawn = not CHANCES.isdisjoint(reads)
        if (
            whole
            and name in behind
            and name != "seed"
            and (drawn or not reads)
            and (name in in_shapes or not isinstance(value, list))
        ):
            names.append(name)
    arguments = {name for let in lets.values() if not CHANCES.isdisjoint(let.variables) for name in let.variables}
    return [name for name in names if name in in_shapes or name not in arguments]
