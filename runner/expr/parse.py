"""Turns text into a checked expression. Nothing is ever run that has not come through here."""

import ast
import functools
import math
import re
import warnings
from collections.abc import Iterable
from dataclasses import replace

from runner.expr import allowlist
from runner.expr.allowlist import Place, Refused
from runner.expr.checker import ExpressionChecker, definition_of, dotted_name, public
from runner.expr.limits import check_constants
from runner.expr.types import Expression, Scope, composed, identifier

__all__ = ["Expression", "Scope", "identifier", "list_of", "literal", "parse", "parse_call", "parse_tree"]

MAX_LENGTH = 10_000
MAX_DEPTH = 200
_TOO_DEEP = f"this expression is nested beyond the limit of {MAX_DEPTH} levels; split it into steps"


def parse_tree(text: str) -> ast.expr:
    """Returns Python's own reading of the text, within the limits."""
    if len(text) > MAX_LENGTH:
        raise Refused(f"this expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Split it into steps")
    if not text.strip():
        raise Refused("the expression is empty")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(f"({text}\n)", mode="eval").body
            if ")" in text:  # This makes sure that the text does not close the bracket around it.
                ast.parse(f"[{text}\n]", mode="eval")
    except (SyntaxError, ValueError) as error:
        raise Refused(_not_an_expression(text, getattr(error, "msg", str(error)))) from None
    except (RecursionError, MemoryError):
        raise Refused(_TOO_DEEP) from None
    if len(text) < MAX_DEPTH - 2:  # Each level but the last two takes a character.
        return tree
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree
    raise Refused(_TOO_DEEP)


def _not_an_expression(text: str, cause: str) -> str:
    if text.count("(") != text.count(")"):
        fix = "Inside {...} or [...] a comma ends the value: quote the expression"
        return f"unbalanced brackets in `{text[:200]}`. {fix}"
    if "too many nested" in cause:
        return _TOO_DEEP
    if "invalid character" in cause:
        cause += "; use ASCII punctuation and straight quotes"
    elif step := re.match(r"\s*(\w+)\s*=[^=]", text):
        cause = f"it is an assignment; write a step as `{step[1]}: ...` on a line of its own, or compare with =="
    return f"`{text[:200]}` is not an expression: {cause}"


@functools.lru_cache(maxsize=4096)
def parse(text: str, scope: Scope) -> Expression:
    checker = ExpressionChecker(scope)
    try:
        tree = checker.visit(parse_tree(text))
        check_constants(tree)
        code = ast.unparse(tree)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(code, "<case>", "eval")
    except RecursionError:
        raise Refused(_TOO_DEEP) from None
    except SyntaxError as error:
        raise Refused(f"`{text[:200]}` is not an expression: {error.msg}") from None
    names = tuple(checker.variables), tuple(checker.symbols), frozenset(checker.got)
    return Expression(text, code, *names, definitions=tuple(checker.definitions), mapped=frozenset(checker.mapped))


def parse_call(text: str, scope: Scope, arguments: Iterable[str]) -> Expression:
    """Does as `parse`, but calls the bare name of a function with the arguments."""
    dotted = dotted_name(parse_tree(text))
    values = (*scope.variables, *allowlist.LITERALS, *(() if scope.ranked_inputs is None else ["ranks"]))
    if dotted and dotted.partition(".")[0] not in values:
        if "." not in dotted and not definition_of(dotted, scope):  # A misspelt variable is reported as one.
            allowlist.bare_symbol(public(dotted), scope.place, False, scope.variables)
        return replace(parse(f"{dotted}({', '.join(arguments)})", scope), text=text)
    return parse(text, scope)


def literal(value: object) -> Expression:
    if isinstance(value, float) and not math.isfinite(value):
        return parse(repr(value), Scope(Place.DATA, frozenset()))
    return Expression(repr(value), repr(value))


def list_of(items: list[Expression]) -> Expression:
    texts, codes = (", ".join(getattr(item, side) for item in items) for side in ("text", "code"))
    return composed(f"[{texts}]", f"[{codes}]", items)
