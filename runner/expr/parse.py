"""Text to a checked expression. Nothing is ever run that has not come through here."""

import ast
import functools
import math
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace

from runner.dtypes import find_dtype
from runner.errors import nearest, suggest
from runner.expr import allowlist
from runner.expr.allowlist import Place, Refused
from runner.expr.limits import check_constants

MAX_LENGTH = 10_000
MAX_DEPTH = 200

_PLAIN_NODES = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.IfExp, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.Starred),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context, ast.Compare, ast.Constant, ast.keyword),
)
_WORDS = {ast.Lambda: "a lambda", ast.NamedExpr: "':='", ast.JoinedStr: "an f-string", ast.Dict: "a mapping"}


@dataclass(frozen=True)
class Expression:
    """An expression that has been checked against the allow-lists."""

    text: str  # as the user wrote it
    code: str  # checked Python, in which each symbol is spelt identifier(symbol)
    variables: tuple[str, ...] = ()
    symbols: tuple[str, ...] = ()
    got: frozenset[str] = frozenset()  # the op's results that it reads
    line: int = 0

    @property
    def calls_user_code(self) -> bool:
        """Whether it calls an imported module, or an operator that one may have registered."""
        return any(symbol.startswith(("module.", "torch.ops.")) for symbol in self.symbols)

    @property
    def allocates(self) -> bool:
        """Whether it asks for memory that is not filled, as torch.empty and new_empty do."""
        return "empty" in self.code


@dataclass(frozen=True)
class Scope:
    """What an expression may name."""

    place: Place
    variables: frozenset[str]
    modules: frozenset[str] = frozenset()

    def plus(self, variables: Iterable[str]) -> "Scope":
        return replace(self, variables=self.variables.union(variables))

    def at(self, place: Place) -> "Scope":
        return replace(self, place=place)


def identifier(symbol: str) -> str:
    return "_" + symbol.replace(".", "__")


def parse_tree(text: str) -> ast.expr:
    """Python's own reading of the text, within the limits."""
    if len(text) > MAX_LENGTH:
        raise Refused(f"this expression has {len(text):,} characters; the limit is {MAX_LENGTH:,}. Split it into steps")
    if not text.strip():
        raise Refused("the expression is empty")
    too_deep = Refused(f"this expression is nested beyond the limit of {MAX_DEPTH} levels; split it into steps")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(f"({text}\n)", mode="eval").body
            ast.parse(f"[{text}\n]", mode="eval")  # so that the text cannot close the bracket around it
    except (SyntaxError, ValueError) as error:
        raise Refused(_not_an_expression(text, getattr(error, "msg", str(error)))) from None
    except (RecursionError, MemoryError):
        raise too_deep from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
        if not level:
            return tree
    raise too_deep


def _not_an_expression(text: str, cause: str) -> str:
    if text.count("(") != text.count(")"):
        fix = "Inside {...} or [...] a comma ends the value: quote the expression"
        return f"unbalanced brackets in `{text[:200]}`. {fix}"
    if "too many nested" in cause:
        return f"this expression is nested beyond the limit of {MAX_DEPTH} levels; split it into steps"
    if "invalid character" in cause:
        cause += "; use ASCII punctuation and straight quotes"
    elif step := re.match(r"\s*(\w+)\s*=[^=]", text):
        cause = f"it is an assignment; write a step as `{step[1]}: ...` on a line of its own, or compare with =="
    return f"`{text[:200]}` is not an expression: {cause}"


@functools.lru_cache(maxsize=4096)
def parse(text: str, scope: Scope) -> Expression:
    checker = _Checker(scope)
    try:
        tree = checker.visit(parse_tree(text))
        check_constants(tree)
        code = ast.unparse(tree)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(code, "<case>", "eval")
    except RecursionError:
        raise Refused("this expression is nested beyond the limit; split it into steps") from None
    except SyntaxError as error:
        raise Refused(f"`{text[:200]}` is not an expression: {error.msg}") from None
    return Expression(text, code, tuple(checker.variables), tuple(checker.symbols), frozenset(checker.got))


def parse_call(text: str, scope: Scope, arguments: Iterable[str]) -> Expression:
    """As `parse`, but the bare name of a function is called with the arguments."""
    dotted = _dotted(parse_tree(text))
    if dotted and dotted.partition(".")[0] not in (*scope.variables, *allowlist.LITERALS):
        if "." not in dotted:  # a misspelt variable is reported as one
            allowlist.bare_symbol(_public(dotted), scope.place, False, scope.variables)
        return replace(parse(f"{dotted}({', '.join(arguments)})", scope), text=text)
    return parse(text, scope)


def literal(value: object) -> Expression:
    if isinstance(value, float) and not math.isfinite(value):
        return parse(repr(value), Scope(Place.DATA, frozenset()))
    return Expression(repr(value), repr(value))


def list_of(items: list[Expression]) -> Expression:
    return Expression(
        f"[{', '.join(item.text for item in items)}]",
        f"[{', '.join(item.code for item in items)}]",
        tuple(dict.fromkeys(name for item in items for name in item.variables)),
        tuple(dict.fromkeys(name for item in items for name in item.symbols)),
        frozenset(name for item in items for name in item.got),
    )


def _dotted(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute) and (head := _dotted(node.value)):
        return f"{head}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def _public(name: str) -> str:
    if any(part.startswith("_") for part in name.split(".")):
        raise Refused(f"'{name}': names that start with '_' are not allowed")
    return name


class _Checker(ast.NodeTransformer):
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.bound: frozenset[str] = frozenset()  # by the enclosing comprehensions
        self.variables: dict[str, None] = {}
        self.symbols: dict[str, None] = {}
        self.got: set[str] = set()

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, _PLAIN_NODES):
            raise Refused(f"{_WORDS.get(type(node), type(node).__name__)} is not allowed in an expression")
        return super().generic_visit(node)

    def symbol(self, symbol: str) -> ast.Name:
        self.symbols[symbol] = None
        return ast.Name(identifier(symbol), ast.Load())

    def defined(self, name: str) -> bool:
        return name in self.bound or name in self.scope.variables

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        return node

    def visit_Name(self, node: ast.Name, called: bool = False) -> ast.expr:
        name = _public(node.id)
        if self.defined(name):
            if called and name not in allowlist.CHANCES:
                raise Refused(f"'{name}' is defined by this case, which hides the function; write torch.{name}(...)")
            if name not in self.bound:
                if name == "got":
                    raise Refused("name one of the op's results: got.NAME")
                self.variables[name] = None
            return node
        if name in allowlist.LITERALS:
            return ast.Constant(allowlist.LITERALS[name])
        if name == "got":
            raise Refused("`got` can be read only by golden steps, `expect`, `actual` and `assert`")
        symbol = allowlist.bare_symbol(name, self.scope.place, called, self.scope.variables)
        if not (called or symbol.startswith(("dtype.", "math."))):
            hint = suggest(name, self.scope.variables)
            raise Refused(f"'{name}' is not defined by this case, and as a function it needs brackets{hint}")
        return self.symbol(symbol)

    def visit_Attribute(self, node: ast.Attribute, called: bool = False) -> ast.expr:
        dotted = _dotted(node) or node.attr
        root, _, rest = dotted.partition(".")
        in_a_package = rest and not self.defined(root) and allowlist.is_root(root, self.scope.modules)
        if not (in_a_package and called) or ".__" in dotted:  # an operator's name may start with one '_'
            _public(dotted)
        if rest and root == "got" and self.defined("got") and rest.count(".") == rest.startswith("grad."):
            self.variables["got"] = None
            self.got.add(rest)
            return ast.Subscript(ast.Name("got", ast.Load()), ast.Constant(rest), ast.Load())
        if rest and not self.defined(root):
            if allowlist.is_root(root, self.scope.modules):
                return self.symbol(allowlist.dotted_symbol(dotted, self.scope.place, self.scope.modules))
            typo = nearest(root, self.scope.variables)
            if root != "got" and (node.attr not in allowlist.METHODS or not (typo or allowlist.is_bare(root))):
                raise Refused(f"unknown name '{root}' in '{dotted}'; if it is a module of yours, pass --import {root}")
        value = self.visit(node.value)
        allowlist.check_method(node.attr, self.scope.place)
        if not called and node.attr not in allowlist.ATTRIBUTES:  # as a condition, the method itself would be true
            raise Refused(f"'.{node.attr}' is a method; call it: .{node.attr}()")
        return ast.Attribute(value, node.attr, ast.Load())

    def visit_Call(self, node: ast.Call) -> ast.expr:
        for keyword in node.keywords:
            if keyword.arg is None:
                raise Refused("'**' is not allowed in a call; name each argument")
            if _public(keyword.arg) in ("out", "inplace") and self.scope.place is not Place.OP:
                raise Refused(f"'{keyword.arg}=' writes in place, so only `op` may use it")
        function = self.callee(node.func)
        return ast.Call(function, [self.visit(item) for item in node.args], [self.visit(k) for k in node.keywords])

    def callee(self, node: ast.expr) -> ast.expr:
        if isinstance(node, ast.IfExp):
            return ast.IfExp(self.visit(node.test), self.callee(node.body), self.callee(node.orelse))
        if isinstance(node, ast.Attribute):
            return self.visit_Attribute(node, called=True)
        return self.visit_Name(node, called=True) if isinstance(node, ast.Name) else self.visit(node)

    def visit_keyword(self, node: ast.keyword) -> ast.keyword:
        named = node.arg in ("key", "distance_function") and isinstance(node.value, ast.Name)
        wants_function = named and not self.defined(ast.unparse(node.value))
        return ast.keyword(node.arg, self.callee(node.value) if wants_function else self.visit(node.value))

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """A dtype equals each of its spellings, as text too."""
        self.generic_visit(node)
        sides = [node.left, *node.comparators]
        if any(_spells_dtype(item) for side in sides for item in getattr(side, "elts", [side])):
            sides = [ast.Call(self.symbol("helper.spelt"), [side], []) for side in sides]
            node.left, *node.comparators = sides
        return node

    def visit_ListComp(self, node: ast.ListComp | ast.GeneratorExp) -> ast.expr:
        outer, loops = self.bound, []
        for loop in node.generators:
            parts = list(ast.walk(loop.target))
            if loop.is_async or not all(isinstance(part, ast.Name | ast.Tuple | ast.Store) for part in parts):
                raise Refused("a comprehension takes plain names after `for`")
            source = self.visit(loop.iter)
            self.bound |= {_public(part.id) for part in parts if isinstance(part, ast.Name)}
            loops.append(ast.comprehension(loop.target, source, [self.visit(test) for test in loop.ifs], 0))
        item = self.visit(node.elt)
        self.bound = outer
        return ast.ListComp(item, loops)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        return self.visit_ListComp(node)


def _spells_dtype(node: ast.expr) -> bool:
    if isinstance(node, ast.Name):
        return node.id.startswith(identifier("dtype."))
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and find_dtype(node.value) is not None
