"""Holds a standard's formulas as one graph, in which equal subexpressions are the same node."""

import ast
import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from runner.dtypes import DTYPES, find_dtype
from runner.errors import suggest
from runner.expr.allowlist import Refused
from runner.expr.parse import parse_tree

# These are read from memory, and the other arrays are derived.
SOURCES = ("actual", "golden", "baseline", "sensitivity")
# These are arrays too. No name in a standard starts as they do, so its own `noise` hides ours and is never taken for
# it.
NOISE, SHARED_NOISE = NOISES = "_noise", "_shared_noise"
COUNTS = ("n", "n_matched", "n_unmatched")
FORMAT_FACTS = ("eps", "tiny", "largest")
EXAMINED = ("directed", "harm", "excess")  # These come from a record of the golden, which costs the most.
FACTS = ("k", "fan_in", "drift", *EXAMINED, "n_distinct", "has_baseline", "baseline_eps", *FORMAT_FACTS)
REDUCTIONS = ("max", "min", "mean", "sum", "rms", "count", "any", "all", "median", "quantile")
COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}

_ARITIES = {
    **dict.fromkeys(("abs", "sqrt", "square", "exp", "log", "log2", "log10", "floor", "ceil", "round"), 1),
    **dict.fromkeys(("sign", "signbit", "ulp_of"), 1),
    **dict.fromkeys(("maximum", "minimum", "ratio", "round_to"), 2),
    **dict.fromkeys(("where", "clamp"), 3),
}
_OPERATORS: dict[type, str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow",
    ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "xor",
    ast.And: "and", ast.Or: "or", ast.Not: "not", ast.Invert: "not", ast.USub: "neg", ast.UAdd: "number",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
}  # fmt: skip
_LOGIC = ("and", "or", "xor", "not")
_MAX_DEPTH = 150


@dataclass(frozen=True, eq=False)
class Node:
    """Stands for one operation in the graph, with its arguments."""

    op: str
    args: tuple["Node", ...]
    value: str  # This is a constant's digits, a variable's name, or the dtype to round to.
    scalar: bool  # It is one number, not one for each element.
    boolean: bool
    branches: bool  # It holds a choice between arrays that one number decides.
    fixed: bool  # It is one number that the parameters and the dtype decide.
    depth: int


@functools.cache
def node(op: str, args: tuple[Node, ...], value: str) -> Node:
    scalar = op in REDUCTIONS or (op != "source" and all(arg.scalar for arg in args))
    boolean = op in COMPARISONS or op in _LOGIC or op == "signbit" or value == "has_baseline"
    if op == "where":
        boolean = args[1].boolean
    branches = not scalar and ((op == "where" and args[0].scalar) or any(arg.branches for arg in args))
    fixed = scalar and op not in REDUCTIONS and all(arg.fixed for arg in args)
    fixed &= op != "name" or value in FORMAT_FACTS
    depth = 1 + max((arg.depth for arg in args), default=0)
    if depth > _MAX_DEPTH:
        raise Refused(f"the formulas are nested beyond the limit of {_MAX_DEPTH} levels")
    return Node(op, args, value, scalar, boolean, branches, fixed, depth)


def constant(value: float) -> Node:
    return node("constant", (), repr(float(value)))


def truth(item: Node) -> Node:
    return item if item.boolean else node("ne", (item, constant(0)), "")


def apply(op: str, *args: Node, value: str = "") -> Node:
    """Returns a node whose arguments are converted between truths and numbers as the operation needs."""
    if op in _LOGIC:
        return node(op, tuple(map(truth, args)), "")
    numbers = tuple(node("number", (arg,), "") if arg.boolean else arg for arg in args)
    if op == "where":
        return node(op, (truth(args[0]), *(args if args[1].boolean and args[2].boolean else numbers)[1:]), "")
    return numbers[0] if op == "number" else node(op, numbers, value)


def _builtins() -> dict[str, Node]:
    arrays = {name: node("source", (), name) for name in SOURCES}
    rounded = apply("round_to", arrays["golden"], value="output")
    return {
        **arrays,
        **{name.lstrip("_"): node("source", (), name) for name in NOISES},
        **{name: node("name", (), name) for name in (*COUNTS, *FACTS)},
        "error": apply("abs", apply("sub", arrays["actual"], arrays["golden"])),
        "baseline_error": apply("abs", apply("sub", arrays["baseline"], arrays["golden"])),
        "rounded": rounded,
        "ulp": apply("ulp_of", arrays["golden"]),
        "steps": apply("abs", apply("sub", apply("rank", arrays["actual"]), apply("rank", rounded))),
        "inf": constant(math.inf), "nan": constant(math.nan), "pi": constant(math.pi),
        "true": truth(constant(1)), "false": truth(constant(0)),
    }  # fmt: skip


BUILTINS = _builtins()
ALWAYS = BUILTINS["true"]


class Formulas:
    """Reads formulas one by one. A `let` may use the parameters, the built-in names and the other lets."""

    def __init__(self, parameters: Iterable[str], lets: Mapping[str, str]) -> None:
        self.known = {name: item for name, item in BUILTINS.items() if name not in lets}
        self.known |= {name: node("parameter", (), name) for name in parameters}
        self.lets = lets
        self.open: list[str] = []

    def read(self, text: str) -> Node:
        try:
            return self._visit(parse_tree(text))
        except RecursionError:
            raise Refused("the formulas are nested beyond the limit") from None

    def check(self, text: str) -> Node:
        result = self.read(text)
        if not result.scalar:
            raise Refused("a check must be one truth, not one for each element; reduce it with max(), count() or all()")
        if not result.boolean:
            raise Refused("a check must compare a value with a limit, such as max(error) <= limit")
        return result

    def named(self, name: str) -> Node:
        if name in self.open:
            raise Refused(f"'{name}' is defined in terms of itself")
        if name in self.lets and name not in self.known:
            self.open.append(name)
            try:
                self.known[name] = self.read(self.lets[name])
            finally:
                self.open.pop()
        if name not in self.known:
            raise Refused(f"unknown name '{name}'{suggest(name, [*self.known, *self.lets])}")
        return self.known[name]

    def _visit(self, tree: ast.expr) -> Node:
        match tree:
            case ast.Constant(value=bool(value)):
                return truth(constant(value))
            case ast.Constant(value=int(value) | float(value)) if abs(value) < 2**1024:
                return constant(value)
            case ast.Name(id=name):
                return self.named(name)
            case ast.UnaryOp(op=op, operand=operand):
                return apply(_OPERATORS[type(op)], self._visit(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                if isinstance(op, ast.Pow) and isinstance(right, ast.Constant) and right.value == 2:
                    return apply("mul", *[self._visit(left)] * 2)
                return apply(_OPERATORS[type(op)], self._visit(left), self._visit(right))
            case ast.BoolOp(op=op, values=values):
                return _fold(_OPERATORS[type(op)], map(self._visit, values))
            case ast.Compare(left=left, ops=ops, comparators=rest) if all(type(op) in _OPERATORS for op in ops):
                sides = [self._visit(side) for side in (left, *rest)]
                return _fold("and", (apply(_OPERATORS[type(op)], *sides[i : i + 2]) for i, op in enumerate(ops)))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return apply("where", self._visit(test), self._visit(body), self._visit(orelse))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords):
                return self._call(name, args, keywords)
            case ast.Call(func=ast.Attribute(value=ast.Name(id="torch"), attr=name), args=args, keywords=keywords):
                return self._call(name, args, keywords)
            case ast.Call(func=ast.Attribute(value=first, attr=name), args=args, keywords=keywords):
                return self._call(name, [first, *args], keywords)
        raise Refused(f"`{ast.unparse(tree)}` is not allowed in a standard, whose formulas see numbers only")

    def _call(self, name: str, trees: list[ast.expr], keywords: list[ast.keyword]) -> Node:
        if name not in _ARITIES and name not in REDUCTIONS:
            raise Refused(f"unknown function '{name}'{suggest(name, [*_ARITIES, *REDUCTIONS])}")
        options = {keyword.arg: self._visit(keyword.value) for keyword in keywords}
        if name in ("median", "quantile"):
            return _quantile(name, [self._visit(tree) for tree in trees], options)
        if name in REDUCTIONS and len(trees) == 1 and set(options) <= {"where"}:
            return _reduce(name, self._visit(trees[0]), truth(options.get("where", ALWAYS)))
        if name == "clamp" and len(trees) == 1 and set(options) <= {"min", "max"}:
            low, high = options.get("min", constant(-math.inf)), options.get("max", constant(math.inf))
            return apply("minimum", apply("maximum", self._visit(trees[0]), low), high)
        if name in ("max", "min") and len(trees) > 1 and not options:
            return _fold(f"{name}imum", map(self._visit, trees))
        if options or len(trees) != _ARITIES.get(name):
            extra = " and an optional where=" if name in REDUCTIONS else ""
            raise Refused(f"{name}() takes {_ARITIES.get(name, 1)} argument(s){extra}")
        if name == "round_to":
            return apply(name, self._visit(trees[0]), value=_format_name(ast.unparse(trees[1])))
        args = [self._visit(tree) for tree in trees]
        if name == "clamp":
            return apply("minimum", apply("maximum", args[0], args[1]), args[2])
        return apply("mul", args[0], args[0]) if name == "square" else apply(name, *args)


def _format_name(text: str) -> str:
    if text == "dtype":
        return "judged"
    if dtype := find_dtype(text):
        return dtype.real.name
    raise Refused(f"round_to() takes `dtype` or a dtype's name, not '{text}'{suggest(text, DTYPES)}")


def _fold(op: str, items: Iterable[Node]) -> Node:
    return functools.reduce(lambda left, right: apply(op, left, right), items)


def _quantile(name: str, args: list[Node], options: Mapping[str | None, Node]) -> Node:
    args += [constant(0.5)] * (name == "median")
    if len(args) != 2 or not args[1].scalar or set(options) - {"where"}:
        takes = "values" if name == "median" else "values, one share from 0 to 1,"
        raise Refused(f"{name}() takes {takes} and an optional where=")
    if args[1].op == "constant" and not 0 <= float(args[1].value) <= 1:
        raise Refused(f"quantile() takes a share from 0 to 1, not {float(args[1].value):g}")
    values, share = (apply("number", arg) for arg in args)
    return node("quantile", (values, truth(options.get("where", ALWAYS)), share), "")


def _reduce(name: str, item: Node, where: Node) -> Node:
    if name in ("count", "any", "all"):
        members = apply("not", item) if name == "all" else truth(item)
        count = node("count", (members, where), "")
        return count if name == "count" else apply("eq" if name == "all" else "gt", count, constant(0))
    return node(name, (apply("number", item), where), "")


@functools.cache
def reads(item: Node) -> frozenset[str]:
    """Returns the names of all the arrays, facts and parameters under a node."""
    if item.op in ("source", "name", "parameter"):
        return frozenset([item.value])
    return frozenset().union(*map(reads, item.args))
