"""This module works out how far an edit of a standard can move a check's value, if the results stay the same."""

import ast
import math
from collections.abc import Mapping
from typing import Any

from runner.expr.allowlist import Refused
from runner.expr.parse import parse_tree

Factors = tuple[float, float]  # These are the least and the most by which a value is multiplied.
SAME, UNKNOWN = (1.0, 1.0), (0.0, math.inf)

_IN_PROPORTION = frozenset({"abs", "max", "min", "maximum", "minimum", "sum", "mean", "rms"})


def rescaling(old: Mapping[str, Any], new: Mapping[str, Any], check: str, of_nearest: bool) -> Factors:
    """Bounds the factor by which an edit moves a check's value.

    `old` and `new` are definitions, with the numbers of one dtype as `params`.

    `of_nearest` asks about the share of its own limit that the nearest element used, in a check that counts.
    """
    options = (old.keys() | new.keys()) - {"name", "params", "let", "checks", "fallback", "arithmetic"}
    if any(old.get(option) != new.get(option) for option in options):
        return UNKNOWN
    try:
        was, now = (_measured(definition["checks"][check], of_nearest) for definition in (old, new))
        if list(map(ast.dump, was)) != list(map(ast.dump, now)):
            return UNKNOWN
        return _either(*(_Edit(old, new).factors(node) for node in now))
    except (KeyError, Refused, RecursionError):  # The results do not hold both formulas.
        return UNKNOWN


def _measured(formula: str, of_nearest: bool) -> list[ast.expr]:
    """Returns what a check may report: a comparison's left side, or left over right for one that it counts."""

    def lefts(node: ast.expr) -> list[ast.expr]:
        if isinstance(node, ast.BoolOp):
            return [left for part in node.values for left in lefts(part)]
        return [node.left if isinstance(node, ast.Compare) else node]

    def share(node: ast.expr) -> ast.expr:
        match node:
            case ast.Call(ast.Name("count"), [ast.Compare(left, [_], [right])], []):
                return ast.BinOp(left, ast.Div(), right)
        return node

    return [share(left) if of_nearest else left for left in lefts(parse_tree(formula))]


class _Edit:
    """This follows the edit of a standard's numbers through its formulas."""

    def __init__(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        self.lets = [definition.get("let") or {} for definition in (old, new)]
        self.params = [definition["params"] for definition in (old, new)]
        self.known: dict[str, Factors] = {}

    def factors(self, node: ast.AST) -> Factors:
        if isinstance(node, ast.Name):
            self.known[node.id] = self.known.get(node.id) or self.named(node.id)
            return self.known[node.id]
        parts = [
            self.factors(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr | ast.keyword)
        ]
        if set(parts) <= {SAME}:
            return SAME
        if UNKNOWN in parts:
            return UNKNOWN
        match node:
            case ast.BinOp(op=ast.Mult()):
                return parts[0][0] * parts[1][0], parts[0][1] * parts[1][1]
            case ast.BinOp(op=ast.Div()) | ast.Call(ast.Name("ratio"), [_, _]):
                return parts[-2][0] / parts[-1][1], parts[-2][1] / parts[-1][0]
            case ast.BinOp(op=ast.Add()):
                return _either(*parts)
            case ast.IfExp() if parts[0] == SAME:
                return _either(*parts[1:])
            case ast.Call(ast.Name("round_to")):
                return parts[1]
            case ast.Call(ast.Name(name), arguments) if name in _IN_PROPORTION:
                return (
                    _either(*parts[1 : 1 + len(arguments)]) if set(parts[1 + len(arguments) :]) <= {SAME} else UNKNOWN
                )
        return UNKNOWN

    def named(self, name: str) -> Factors:
        (was, now), (before, after) = (
            (lets.get(name) for lets in self.lets),
            (params.get(name) for params in self.params),
        )
        if was or now:
            return self.factors(parse_tree(now)) if now and was == now else UNKNOWN
        if before == after:
            return SAME
        is_scaled = all(isinstance(number, int | float) and 0 < number < math.inf for number in (before, after))
        return (after / before, after / before) if is_scaled else UNKNOWN


def _either(*choices: Factors) -> Factors:
    return min(least for least, _ in choices), max(most for _, most in choices)
