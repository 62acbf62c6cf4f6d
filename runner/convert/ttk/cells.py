"""The Python values in a table's cells, read without running them, and written again as expressions."""

import ast
import contextlib
import math
import unicodedata
from typing import Any

from runner.expr.allowlist import Place, Refused
from runner.expr.evaluate import evaluate_plain, is_plain
from runner.expr.parse import Scope, parse, parse_tree

_WORDS = {"true": True, "false": False, "none": None, "null": None, "inf": math.inf, "nan": math.nan}
_CURLY_QUOTES = str.maketrans("‘’“”−", "''\"\"-")


class Unconvertible(ValueError):
    """Why a row cannot become a case."""


class Code(str):
    """Text that stands in an expression as it is, without quotes."""


def read_cell(column: str, text: str) -> Any:
    """Sequences become tuples, and bare words text."""
    typed = unicodedata.normalize("NFKC", text).translate(_CURLY_QUOTES)
    for attempt in (text, typed):
        try:
            return _value(parse_tree(attempt))
        except (ValueError, TypeError, ArithmeticError) as error:
            cause = str(error)
    if "is not an expression" in cause or "unbalanced" in cause:
        cause = "check its brackets, commas and quotes"
    raise Unconvertible(f"{column}: cannot read `{text[:80]}`: {cause}")


def _value(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=int() | float() | complex() | str() | None as value):
            return value
        case ast.Tuple(elts=items) | ast.List(elts=items):
            return tuple(map(_value, items))
        case ast.Dict(keys=keys, values=values) if all(keys):
            table = {_value(key): _value(value) for key, value in zip(keys, values, strict=True) if key}
            if len(table) < len(keys):
                raise Refused("a key appears twice")
            return table
        case ast.Name(id=word) | ast.Attribute(attr=word):
            return _WORDS.get(word.lower(), ast.unparse(node))
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=0)):
            return -0.0  # as TTK reads -0 in a range
        case ast.Call(func=ast.Tuple()):
            raise Refused("a comma is missing between two brackets")
    expression = parse(ast.unparse(node), Scope(Place.DATA, frozenset()))
    if not is_plain(expression, {}):
        raise Refused("only numbers, text, lists and arithmetic can be converted")
    return _tuples(evaluate_plain(expression, {}))


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list | tuple) else value


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else () if value is None else (value,)


def as_number(value: Any) -> Any:
    """The number that some text spells; any other value as it is."""
    if isinstance(value, str):
        with contextlib.suppress(Unconvertible):
            if isinstance(number := read_cell("", value), int | float):
                return number
    return value


def as_code(value: Any) -> str:
    if isinstance(value, dict):
        raise Unconvertible("attributes: an argument cannot be a mapping")
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_code, value))}]"
    return str(value) if isinstance(value, Code) else repr(value)
