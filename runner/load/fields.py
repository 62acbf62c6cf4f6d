"""This module reads the values of a case's keys as expressions, and reports each mistake where it stands."""

import keyword
import re
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from runner.dtypes import SPELLINGS, find_dtype
from runner.errors import InvalidFiles, suggest
from runner.expr.allowlist import Place, Refused
from runner.expr.evaluate import Steps
from runner.expr.parse import Expression, Scope, list_of, literal, parse, parse_call
from runner.expr.steps import loop_of
from runner.expr.types import Definition
from runner.load.yaml_io import Document, Keys
from runner.spec.case import RESULT

# This stands for an expression with a mistake. Its variable is never bound, so nothing tries to evaluate it.
BROKEN = Expression("", "None", ("_broken",))


def listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


class Fields:
    """This reads the values of one document.

    It adds each mistake to the document and goes on, so that all are found.
    """

    def __init__(self, document: Document) -> None:
        self.document = document
        self.add_error = document.add_error
        self.called: dict[Definition, None] = {}  # The expressions that have been read call these definitions.

    def expression(self, keys: Keys, value: Any, scope: Scope, call_with: Iterable[str] | None = None) -> Expression:
        try:
            if isinstance(value, str) and call_with is not None:
                result = parse_call(str(value), scope, call_with)
            else:
                result = _expression(value, scope)
        except Refused as error:
            self.add_error(keys, str(error))
            result = BROKEN
        except InvalidFiles as in_a_definition:
            self.document.problems += in_a_definition.problems
            result = BROKEN
        self.called |= dict.fromkeys(result.definitions)
        return replace(result, line=self.document.line_of(keys))

    def each(self, data: dict[str, Any], key: str, scope: Scope) -> tuple[Expression, ...]:
        """Reads a key of the document that holds an expression or a list of them."""
        return tuple(self.expression((key, i), text, scope) for i, text in enumerate(listed(data.get(key))))

    def optional(self, keys: Keys, table: dict[str, Any], key: str, scope: Scope) -> Expression | None:
        return self.expression((*keys, key), table[key], scope) if key in table else None

    def word(
        self, keys: Keys, table: dict[str, Any], key: str, scope: Scope, words: Collection[str]
    ) -> Expression | None:
        """Reads one of a few words, or an expression that gives one."""
        value = table.get(key)
        if not isinstance(value, str) or not value.isidentifier() or value in scope.variables:
            return self.optional(keys, table, key, scope)
        if value in words:
            return self.expression((*keys, key), repr(str(value)), scope)
        self.add_error((*keys, key), f"unknown {key} '{value}'{suggest(value, [*words, *scope.variables])}")
        return BROKEN

    def dtype(self, keys: Keys, table: dict[str, Any], key: str, scope: Scope) -> Expression | None:
        value = table.get(key)
        if isinstance(value, str) and value not in scope.variables and (dtype := find_dtype(value)):
            return self.expression((*keys, key), repr(dtype.name), scope)
        return self.word(keys, table, key, scope, SPELLINGS)

    def steps(
        self, keys: Keys, value: Any, scope: Scope, arguments: Iterable[str] | None = None, items: Collection[str] = ()
    ) -> Steps:
        """Reads one expression, or named steps. `items` are the names that the loops around these steps go through."""
        if not isinstance(value, dict):
            return ((RESULT, self.expression(keys, value, scope, arguments)),)
        steps = []
        for name, text in value.items():
            self.name((*keys, name), name, items)
            if isinstance(text, dict) and "for" in text and scope.place is not Place.DATA:
                steps.append((name, self.loop((*keys, name), text, scope, items)))
            else:
                steps.append((name, self.expression((*keys, name), text, scope)))
            scope = scope.plus([name])
        return tuple(steps)

    def loop(self, keys: Keys, table: dict[str, Any], scope: Scope, outer: Collection[str]) -> Expression:
        if table.keys() != {"for", "do"} or not isinstance(table["for"], dict) or not table["for"] or not table["do"]:
            self.add_error(keys, "a loop has two keys: `for`, such as {t: range(n)}, and `do`, with its steps")
            return BROKEN
        items = tuple((name, self.expression((*keys, "for", name), text, scope)) for name, text in table["for"].items())
        for name, _ in items:
            self.name((*keys, "for", name), name, outer)
        steps = self.steps((*keys, "do"), table["do"], scope.plus(dict(items)), None, [*outer, *dict(items)])
        return replace(loop_of(items, steps, scope.variables), line=self.document.line_of(keys))

    def name(self, keys: Keys, name: str, taken: Collection[str]) -> None:
        if not name.isidentifier() or name.startswith("_") or keyword.iskeyword(name) or name == "got":
            self.add_error(keys, f"'{name}' cannot be a name in expressions; choose another")
        elif (read_as := unicodedata.normalize("NFKC", name)) != name:
            self.add_error(keys, f"expressions read '{name}' as '{read_as}'; write it that way here")
        elif name in taken:
            self.add_error(keys, f"'{name}' is already defined in this case; choose another name")

    def pattern(self, keys: Keys, text: str) -> str:
        try:
            re.compile(text)
        except (re.error, OverflowError, RecursionError) as error:
            self.add_error(keys, f"not a regular expression: {error}; escape brackets with a backslash")
        return str(text)

    def members(self, keys: Keys, names: Any, known: Collection[str], what: str) -> tuple[str, ...]:
        """Returns the names that are known, and reports the others."""
        for name in names:
            if name not in known:
                self.add_error((*keys, name), f"'{name}' is not {what}{suggest(name, known)}")
        return tuple(str(name) for name in names if name in known)


def _expression(value: Any, scope: Scope) -> Expression:
    if isinstance(value, dict):
        raise Refused("YAML read this as a mapping; quote an expression that holds ': '")
    if isinstance(value, list):
        return list_of([_expression(item, scope) for item in value])
    return parse(str(value), scope) if isinstance(value, str) else literal(value)
