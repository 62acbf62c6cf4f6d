"""What an expression rests on, through the steps before it."""

import ast

from runner.expr.evaluate import Steps
from runner.expr.parse import Expression
from runner.spec.case import Template


def sources(expression: Expression, steps: Steps) -> frozenset[str]:
    """The inputs, constants and `got.NAME`s that an expression rests on, through the steps before it."""
    known: dict[str, frozenset[str]] = {}
    for name, step in (*steps, ("", expression)):
        parts = [known.get(variable, frozenset([variable])) for variable in step.variables if variable != "got"]
        known[name] = frozenset(f"got.{result}" for result in step.got).union(*parts)
        known |= dict.fromkeys(step.loop.carried if step.loop else (), known[name])
    return known[""]


def reads_results(expression: Expression, steps: Steps) -> bool:
    return any(name.startswith("got.") for name in sources(expression, steps))


def needed_steps(expression: Expression, steps: Steps) -> Steps:
    """Those steps without which the expression after them could have another value."""
    wanted, kept = set(expression.variables), []
    for name, step in reversed(steps):
        changes = {name, *(step.loop.carried if step.loop else ())}
        if "helper.setitem" in step.symbols or any(one.mutates for one in step.definitions):
            changes.update(step.variables)
        if changes & wanted:
            wanted = (wanted - {name}).union(step.variables)
            kept.append((name, step))
    return tuple(reversed(kept))


def batch_size_names(template: Template) -> set[str]:
    """The constants that give the size of the batch in the inputs' shapes, and no other size."""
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
