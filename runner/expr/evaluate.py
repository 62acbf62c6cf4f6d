"""Turns checked expressions to Python functions."""

import ast
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import CodeType
from typing import Any

from runner.dtypes import DTYPES, find_dtype
from runner.expr import limits
from runner.expr.types import Expression, identifier
from runner.expr.types import Steps as Steps

Resolver = Callable[[str], Any]
STEP_FILE = "<case>"  # In a traceback, line N + 2 of this file is step N.


def free_variables(steps: Steps) -> tuple[str, ...]:
    """Returns the names that the steps read before they define them."""
    free: dict[str, None] = {}
    defined: set[str] = set()
    for name, expression in steps:
        free.update(dict.fromkeys(variable for variable in expression.variables if variable not in defined))
        defined.add(name)
    return tuple(free)


def as_function(steps: Steps, resolve: Resolver) -> Callable[..., Any]:
    """Returns a real function of `free_variables(steps)`, as torch.compile needs, which gives the last step's value."""
    lines = [f"def op({', '.join(free_variables(steps))}):"]
    lines += [f"    {name} = {expression.code}" for name, expression in steps]
    lines.append(f"    return {steps[-1][0]}")
    space = {identifier(symbol): resolve(symbol) for _, expression in steps for symbol in expression.symbols}
    # Checked code names no builtin, but torch.compile looks up those of the helpers in this frame.
    exec(_compiled("\n".join(lines)), space)
    function: Callable[..., Any] = space.pop("op")  # In its own globals it would make a cycle.
    return function


@functools.lru_cache(maxsize=4096)
def _compiled(source: str) -> CodeType:
    return compile(source, STEP_FILE, "exec")


def spelt(value: Any) -> Any:
    """Returns the canonical name of anything that spells a dtype, and any other value as it is."""
    if isinstance(value, list | tuple):
        return [spelt(item) for item in value]
    dtype = None if hasattr(value, "shape") and not hasattr(value, "kind") else find_dtype(value)
    return dtype.name if dtype else value


def running_sum(values: Any) -> Any:
    return values.cumsum(0) if hasattr(values, "cumsum") else list(itertools.accumulate(values))


def ceil_div(numerator: Any, denominator: Any) -> Any:
    return -(-numerator // denominator)


def _range(*bounds: int) -> list[int]:
    numbers = range(*bounds)
    limits.bounded_items(len(numbers[: limits.MAX_ITEMS + 1]))
    return list(numbers)


def _zip(*columns: Iterable[Any]) -> list[Any]:
    return list(zip(*columns, strict=False))


def turns(*columns: Any) -> list[tuple[Any, ...]]:
    """Returns the items of a loop's names, turn by turn."""
    for column in columns:
        if isinstance(column, str) or not hasattr(column, "__len__"):
            raise ValueError(f"`for` goes through a list or a tensor, such as range(n), not {column!r}")
        limits.bounded_items(len(column))
        if len(column) != len(columns[0]):
            raise ValueError(f"the lists under `for` have different lengths: {[len(other) for other in columns]}")
    return list(zip(*columns, strict=True))


def _prod(values: Sequence[Any]) -> Any:
    return functools.reduce(limits.times, values, 1)


def _sum(values: Iterable[Any], start: Any = 0) -> Any:
    if isinstance(start, list):  # Adding one list at a time would take quadratic time.
        return [*start, *itertools.chain.from_iterable(values)]
    return sum(values, start)


def _round(number: Any, digits: int | None = None) -> Any:
    if digits is not None:
        limits.power(10, -digits)
    return round(number, digits)


# This is everything that works without torch.
PLAIN: dict[str, Any] = {
    **{f"dtype.{name}": dtype for name, dtype in DTYPES.items()},
    **{f"math.{name}": getattr(math, name) for name in ("inf", "nan", "pi")},
    **{f"generic.{name}": getattr(math, name) for name in ("sqrt", "exp", "log", "log2", "log10", "floor", "ceil")},
    **{f"generic.{f.__name__}": f for f in (min, max, abs, any, all, int, float, bool)},
    **{f"helper.{f.__name__}": f for f in (len, enumerate, list, tuple, slice, spelt, running_sum, ceil_div, turns)},
    "generic.sum": _sum,
    "generic.round": _round,
    "generic.prod": _prod,
    "generic.rsqrt": lambda value: value**-0.5,
    "helper.range": _range,
    "helper.zip": _zip,
}


def is_plain(expression: Expression, scope: Mapping[str, Any]) -> bool:
    """Returns whether `evaluate_plain` can give the expression's value now."""
    return all(name in scope for name in expression.variables) and all(name in PLAIN for name in expression.symbols)


def evaluate_plain(expression: Expression, scope: Mapping[str, Any]) -> Any:
    """Returns the value of an expression over numbers, lists, text and dtypes, within the limits."""
    function = _bounded_function(expression.code, expression.variables, expression.symbols)
    return function(limits.LoopBudget(), *[scope[name] for name in expression.variables])


@functools.lru_cache(maxsize=4096)
def _bounded_function(code: str, variables: tuple[str, ...], symbols: tuple[str, ...]) -> Callable[..., Any]:
    tree = _Bounded().visit(ast.parse(f"lambda {', '.join(['_budget', *variables])}: ({code})", mode="eval"))
    space = {identifier(symbol): PLAIN[symbol] for symbol in symbols}
    space |= {f"_{guard.__name__}": guard for guard in limits.GUARDED.values()} | {"__builtins__": {}}
    function: Callable[..., Any] = eval(compile(ast.fix_missing_locations(tree), STEP_FILE, "eval"), space)
    return function


class _Bounded(ast.NodeTransformer):
    """Rewrites a tree so that its arithmetic and its loops go through the guards in `limits`."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        guard = limits.GUARDED.get(type(node.op))
        return ast.Call(ast.Name(f"_{guard.__name__}", ast.Load()), [node.left, node.right], []) if guard else node

    def visit_Starred(self, node: ast.Starred) -> ast.expr:
        return ast.Starred(ast.Call(ast.Name("_budget", ast.Load()), [self.visit(node.value)], []), ast.Load())

    def visit_comprehension(self, node: ast.comprehension) -> ast.comprehension:
        self.generic_visit(node)
        node.iter = ast.Call(ast.Name("_budget", ast.Load()), [node.iter], [])
        return node
