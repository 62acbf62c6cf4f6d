"""This module reads the keys of a case that go beyond its values: `follows`, `batch`, `invariant` and `variant`."""

import ast
import inspect
import re
from collections.abc import Callable, Collection
from typing import Any

from runner.errors import suggest
from runner.expr.allowlist import Refused
from runner.expr.parse import Scope, parse_tree
from runner.load.fields import Fields
from runner.spec.case import Follows, Output
from runner.spec.variant import SENTINEL, UPSTREAM, Change, Move, Variant

# Each function returns its distribution's arguments in order.
_DISTRIBUTIONS: dict[str, Callable[..., tuple[str, ...]]] = {
    "normal": lambda mean="0", std="1": (mean, std),
    "uniform": lambda lo="0", hi="1": (lo, hi),
    "exponential": lambda rate="1": (rate,),
    "bernoulli": lambda p="0.5": (p,),
    "categorical": lambda p: (p,),
}


def read_follows(fields: Fields, data: dict[str, Any], scope: Scope) -> tuple[Follows, ...]:
    found = []
    for sample, text in data.get("follows", {}).items():
        keys = ("follows", sample)
        try:
            name, arguments = _distribution(str(text or ""))
        except Refused as error:
            fields.add_error(keys, str(error))
            continue
        parts = tuple(fields.expression(keys, argument, scope) for argument in arguments)
        found.append(Follows(fields.expression(keys, sample, scope), str(text), name, parts))
    return tuple(found)


def _distribution(text: str) -> tuple[str, tuple[str, ...]]:
    tree = parse_tree(text)
    call = tree if isinstance(tree, ast.Call) else ast.Call(tree, [], [])
    name = ast.unparse(call.func)
    if name not in _DISTRIBUTIONS:
        raise Refused(f"unknown distribution '{name}'{suggest(name, _DISTRIBUTIONS)}")
    try:
        keywords = {str(keyword.arg): ast.unparse(keyword.value) for keyword in call.keywords}
        return name, _DISTRIBUTIONS[name](*map(ast.unparse, call.args), **keywords)
    except TypeError:
        raise Refused(f"{name} takes ({', '.join(inspect.signature(_DISTRIBUTIONS[name]).parameters)})") from None


def read_batch(
    fields: Fields, data: dict[str, Any], inputs: Collection[str], outputs: Collection[Output]
) -> dict[str, int]:
    """Reads `batch`. `outputs` are the results, if the case names them, the mutated inputs and the gradients."""
    batch = dict(data.get("batch", {}))
    names = [output.name for output in outputs]
    if all(name.removeprefix("grad.") in inputs for name in names):
        names += [name for name in batch if re.fullmatch(r"out\d*", name)]
    fields.members(("batch",), batch, [*inputs, *names], "an input or an output")
    if batch and batch.keys().isdisjoint(inputs):
        fields.add_error(("batch",), "`batch` names no input; give the axis of each one that has the batch")
    if data.get("invariant") and batch.keys().isdisjoint(names) and "batch" in data:
        fields.add_error(("invariant",), "`invariant` compares outputs, and `batch` names none")
    if data.get("invariant") and "batch" not in fields.document.data:
        fields.add_error(("invariant",), "`invariant` needs `batch`, which says how to cut the inputs and the outputs")
    return batch


def read_variant(fields: Fields, data: dict[str, Any], inputs: Collection[str]) -> Variant | None:
    if "variant" not in data:
        return None
    table = data["variant"]
    names = fields.members(("variant", "inputs"), table.get("inputs", {}), [*inputs, UPSTREAM], "an input")
    changes = {name: Change.of(table["inputs"][name] or {}) for name in names}
    for name in (name for name, change in changes.items() if change.plant == SENTINEL):
        fields.add_error(("variant", "inputs", name), "`plant: sentinel` is for a plan; in a case, give the number")
    moves, earlier = (tuple(map(Move.of, table.get(key, ()))) for key in ("sizes", "earlier"))
    name, salt = str(table.get("name", "")), str(table.get("salt", ""))
    return Variant(name, changes, salt, moves=moves, earlier=earlier if "earlier" in table else None)
