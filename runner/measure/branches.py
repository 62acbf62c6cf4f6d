"""This module drops the branches of a formula that a single number rules out, so their arrays are never read."""

import functools

from runner.expr.formula import BUILTINS, Node, apply, node

Decisions = frozenset[tuple[Node, bool | None]]  # This holds each condition's outcome so far, with None for NaN.

_UNDEFINED = apply("neg", BUILTINS["nan"])


@functools.lru_cache(maxsize=8192)
def choose(item: Node, decided: Decisions) -> tuple[Node, tuple[Node, ...]]:
    """Returns the array or reduction as it is if every open condition proves true, and the outermost of those."""
    if item.op == "where" and item.args[0].scalar:
        condition, yes, no = item.args
        if (condition, None) in decided:
            return _UNDEFINED, ()
        branch = no if (condition, False) in decided else yes
        chosen, undecided = choose(branch, decided) if branch.branches else (branch, ())
        return chosen, undecided if decided & {(condition, True), (condition, False)} else (condition,)
    parts = [choose(argument, decided) if argument.branches else (argument, ()) for argument in item.args]
    conditions = dict.fromkeys(condition for _, undecided in parts for condition in undecided)
    return node(item.op, tuple(chosen for chosen, _ in parts), item.value), tuple(conditions)
