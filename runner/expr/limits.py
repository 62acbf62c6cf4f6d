"""Bounds the arithmetic that is done while a file loads, where no deadline applies."""

import ast
import contextlib
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from runner.expr.allowlist import Refused

MAX_BITS = 4096
MAX_ITEMS = 1_000_000


def _bounded_bits(bits: int) -> None:
    if bits > MAX_BITS:
        raise Refused(f"this integer would pass the limit of {MAX_BITS} bits")


def bounded_items(count: int) -> None:
    if count > MAX_ITEMS:
        raise Refused(f"this list or loop would pass the limit of {MAX_ITEMS:,} items")


def _weight(value: object) -> int:
    """Counts the items in a nested list, but no further than the limit."""
    if not isinstance(value, list | tuple):
        return len(value) if isinstance(value, Sized) else 1
    total = 1
    for item in value:
        total += _weight(item)
        bounded_items(total)
    return total


def power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1:
        _bounded_bits((base.bit_length() - 1) * exponent)
    return base**exponent


def shift(value: Any, places: Any) -> Any:
    if isinstance(value, int) and isinstance(places, int):
        _bounded_bits(value.bit_length() + places)
    return value << places


def times(left: Any, right: Any) -> Any:
    if isinstance(left, int) and isinstance(right, int):
        _bounded_bits(left.bit_length() + right.bit_length())
    for items, count in ((left, right), (right, left)):
        if isinstance(items, Sized) and isinstance(count, int):
            bounded_items(max(_weight(items) - 1, len(items)) * count)
    return left * right


def plus(left: Any, right: Any) -> Any:
    if isinstance(left, Sized) and isinstance(right, Sized):
        bounded_items(len(left) + len(right))
    return left + right


def modulo(left: Any, right: Any) -> Any:
    if isinstance(left, str | bytes):
        raise Refused("'%' takes numbers; it does not format text")
    return left % right


GUARDED = {ast.Pow: power, ast.LShift: shift, ast.Mult: times, ast.Add: plus, ast.Mod: modulo}


class LoopBudget:
    """Counts the turns of all the loops in one expression, so that nested ones are bounded too."""

    def __init__(self) -> None:
        self.turns = 0

    def __call__(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self.turns += _weight(item)
            bounded_items(self.turns)
            yield item


def check_constants(node: ast.AST) -> Any:
    """Refuses arithmetic on constants that passes a limit. Returns the node's value if that is known."""
    if isinstance(node, ast.Constant):
        return node.value
    values = [check_constants(child) for child in ast.iter_child_nodes(node)]
    if isinstance(node, ast.List):
        return values[:-1]  # The last child is the list's context.
    if isinstance(node, ast.BinOp) and type(node.op) in GUARDED:
        with contextlib.suppress(TypeError, ArithmeticError):
            return GUARDED[type(node.op)](values[0], values[-1])
    return None
