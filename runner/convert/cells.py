"""This module reads the values in cells and JSON fields without running them, and writes them as expressions."""

import ast
import contextlib
import functools
import json
import math
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from runner.convert.refusal import Unconvertible
from runner.errors import BadInput
from runner.expr.allowlist import Place, Refused
from runner.expr.evaluate import evaluate_plain, is_plain
from runner.expr.parse import Scope, parse, parse_tree
from runner.shapes import Shape
from runner.spec.validators import as_shape

T = TypeVar("T")

_WORDS = {"true": True, "false": False, "none": None, "null": None, "nan": math.nan}
_WORDS |= dict.fromkeys(("inf", "infinity"), math.inf)
_TUPLES_OF_NUMBERS = re.compile(r"(?!.*-0(?:[ ,)]|$))[-+\d.eE,() ]{1,400}", re.ASCII)
_LAST_COMMA = re.compile(r", *\)")
_SQUARE_BRACKETS = str.maketrans("()", "[]")
_CURLY_QUOTES = str.maketrans("‘’“”−", "''\"\"-")


class Code(str):
    """This is text that stands in an expression as it is, without quotes."""


class Spelt(str):
    """This makes a value the key of a cache.

    It goes by its spelling, since 0, 0.0, -0.0 and False are equal but not alike.
    """

    value: Any

    def __new__(cls, value: Any) -> "Spelt":
        key = super().__new__(cls, repr(value))
        key.value = value
        return key


@functools.lru_cache(maxsize=4096)
def read_cell(column: str, text: str) -> Any:
    """Reads a Python or JSON literal. Sequences become tuples, and bare words text. Equal cells share one value."""
    if text.startswith("#"):  # Python would take it for a comment.
        raise Unconvertible(f"{column}: cannot read `{text[:80]}`")
    if _TUPLES_OF_NUMBERS.fullmatch(text):
        # Shapes and ranges are such tuples, and JSON's parser reads them many times as fast.
        with contextlib.suppress(ValueError):
            return _tupled(json.loads(_LAST_COMMA.sub(",null)", text).translate(_SQUARE_BRACKETS)))
    try:
        return _value(parse_tree(text))
    except (ValueError, TypeError, ArithmeticError):
        typed = unicodedata.normalize("NFKC", text).translate(_CURLY_QUOTES)
    try:
        return _value(parse_tree(typed))
    except (ValueError, TypeError, ArithmeticError) as error:
        cause = str(error)
    if "is not an expression" in cause or "unbalanced" in cause:
        cause = "check its brackets, commas and quotes"
    raise Unconvertible(f"{column}: cannot read `{text[:80]}`: {cause}")


def _tupled(value: Any) -> Any:
    """Reads JSON's lists as Python reads brackets. A last item of None stands for a trailing comma."""
    if type(value) is not list:
        return value
    if len(value) == 1:
        return _tupled(value[0])
    return tuple([_tupled(item) if type(item) is list else item for item in value if item is not None])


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
            return -0.0  # This is how TTK reads -0 in a range.
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant() | ast.Name() as operand):
            return -_value(operand)
        case ast.Call(func=ast.Tuple()):
            raise Refused("a comma is missing between two brackets")
    expression = parse(ast.unparse(node), Scope(Place.DATA, frozenset()))
    if not is_plain(expression, {}):
        raise Refused("only numbers, text, lists and arithmetic can be converted")
    return with_tuples(evaluate_plain(expression, {}))


def with_tuples(value: Any) -> Any:
    """Returns JSON's or YAML's data as `read_cell` would give it."""
    if isinstance(value, dict):
        return {key: with_tuples(item) for key, item in value.items()}
    return tuple(map(with_tuples, value)) if isinstance(value, list | tuple) else value


def depth_of(value: object) -> int:
    """Returns how deeply the value's tuples are nested."""
    if not isinstance(value, tuple):
        return 0
    deepest = 0
    for item in value:
        if isinstance(item, tuple):
            deepest = max(deepest, depth_of(item))
    return deepest + 1


def as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else () if value is None else (value,)


def as_number(value: Any) -> Any:
    """Returns the number that some text spells, and any other value as it is."""
    if isinstance(value, str):
        with contextlib.suppress(Unconvertible):
            if isinstance(number := read_cell("", value), int | float):
                return number
    return value


def as_whole(value: Any) -> Any:
    """Returns the whole number that `3.0` or `'3'` stands for, and any other value as it is."""
    number = as_number(value)
    return int(number) if isinstance(number, float) and number.is_integer() else number


def is_real(value: object) -> bool:
    """Says whether the value is a number that a float can stand for."""
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**1023)


def checked(column: str, value: Any, check: Callable[[Any], T]) -> T:
    """Passes the value through one of the loader's checks, whose complaint then names the column."""
    try:
        return check(value)
    except BadInput as error:
        raise Unconvertible(f"{column}: {error}") from None
    except TypeError:
        raise Unconvertible(f"{column}: cannot use {value!r}") from None


def field_of(record: Any, key: str, kind: type[T], default: T | None = None) -> T:
    """Reads a field of a JSON object. With no default, the field must be there."""
    if not isinstance(record, Mapping):
        raise Unconvertible(f"an object with `{key}` is expected, not {str(record)[:40]}")
    value = default if record.get(key) is None else record[key]
    if value is None:
        raise Unconvertible(f"`{key}` is missing")
    if not isinstance(value, kind):
        raise Unconvertible(f"`{key}` cannot be {str(value)[:40]}")
    return value


def shape_of(record: Any) -> Shape:
    """Reads the field `shape` of a JSON object."""
    return checked("shape", list(map(as_whole, field_of(record, "shape", list))), as_shape)


def as_code(value: object) -> str:
    if isinstance(value, dict):
        raise Unconvertible("attributes: an argument cannot be a mapping")
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_code, value))}]"
    return str(value) if isinstance(value, Code) else repr(value)
