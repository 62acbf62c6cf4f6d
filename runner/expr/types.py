"""Defines checked expressions, the loops and definitions among them, and the scope in which they are read."""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

from runner.expr.allowlist import Place

RESULT = "_result"  # This is the name of the only step of a plain expression.


@dataclass(frozen=True)
class Expression:
    """Holds an expression that has been checked against the allow-lists."""

    text: str  # This is what the user wrote.
    code: str  # This is checked Python, in which each symbol is spelt identifier(symbol).
    variables: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()  # They include those of the definitions that it calls.
    got: frozenset[str] = frozenset()  # These are the op's results that it reads.
    line: int = 0
    definitions: tuple["Definition", ...] = ()  # It calls these, at any depth.
    loop: "Loop | None" = None
    mapped: frozenset[str] = frozenset()  # The calls of these namespaces go to an imported module instead.

    @property
    def calls_user_code(self) -> bool:
        """Returns whether it calls an imported module, or an operator that one may have registered."""
        return any(symbol.startswith(("module.", "torch.ops.")) for symbol in self.symbols)

    @property
    def may_leave_torch(self) -> bool:
        """Returns whether it calls NumPy, or code that may: an imported module, or an operator from outside torch."""
        return any(re.match(r"module\.|numpy\.|torch\.ops\.(?!aten\.|prims\.)", symbol) for symbol in self.symbols)

    @property
    def allocates(self) -> bool:
        """Returns whether it asks for memory that is not filled, as torch.empty and new_empty do."""
        return "empty" in self.code


Steps = tuple[tuple[str, Expression], ...]


@dataclass(frozen=True)
class Loop:
    """Describes a step that runs steps of its own once for each item."""

    items: Steps  # Each name comes with the list or tensor that it goes through.
    steps: Steps
    carried: tuple[str, ...]  # Its steps replace these earlier names.
    indexed: tuple[str, ...] = ()  # Its steps take one row of these unchanging names in each turn.


@dataclass(frozen=True, eq=False)
class Definition:
    """Describes a function that is written as steps. Its value is the last of them."""

    name: str
    symbol: str  # It differs between definitions of one name.
    file: str
    line: int
    signature: inspect.Signature  # Its defaults are expressions.
    steps: Steps
    covers: tuple[Expression, ...] = ()
    mutates: tuple[str, ...] = ()  # It overwrites these parameters, each with the step of that name.
    got: frozenset[str] = frozenset()
    needs: tuple["Definition", ...] = ()  # Its document calls these other definitions, at any depth.
    written: dict[str, Any] = field(default_factory=dict)
    only_default: tuple[str, ...] = ()  # Its steps do not see these parameters, which take no value but their default.


class Definitions(Protocol):
    """Finds the definitions that can be seen from some file."""

    def find(self, names: Sequence[str]) -> Definition | None:
        """Returns the definition of a function, given its spellings. Raises InvalidFiles if it has mistakes."""

    def names(self) -> Iterable[str]: ...


@dataclass(frozen=True)
class Scope:
    """Says what an expression may name."""

    place: Place
    variables: frozenset[str]
    modules: frozenset[str] = frozenset()
    definitions: Definitions | None = None
    mapped: tuple[tuple[str, str], ...] = ()  # Each pair is a namespace and the imported module that stands for it.
    stored_dtypes: bool = False  # If true, `x.dtype` is the dtype that the op sees, rather than the widened one.
    # These are the inputs among its variables, wherever `ranks.NAME` may be read.
    ranked_inputs: frozenset[str] | None = None

    def plus(self, variables: Iterable[str]) -> "Scope":
        return replace(self, variables=self.variables.union(variables))

    def at(self, place: Place) -> "Scope":
        return replace(self, place=place)


def identifier(symbol: str) -> str:
    return "_" + symbol.replace(".", "__")


def composed(text: str, code: str, parts: Sequence[Expression]) -> Expression:
    """Returns an expression whose code is put together from that of its parts."""
    return Expression(
        text,
        code,
        tuple(dict.fromkeys(name for part in parts for name in part.variables)),
        tuple(dict.fromkeys(name for part in parts for name in part.symbols)),
        frozenset(name for part in parts for name in part.got),
        definitions=tuple(dict.fromkeys(definition for part in parts for definition in part.definitions)),
        mapped=frozenset(name for part in parts for name in part.mapped),
    )


def all_steps(steps: Steps) -> Iterator[tuple[str, Expression]]:
    """Yields the steps, and those inside their loops."""
    for name, step in steps:
        yield from all_steps(step.loop.steps) if step.loop else ()
        yield name, step
