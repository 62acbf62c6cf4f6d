"""Checks each name and each kind of node in an expression against the allow-lists."""

import ast

from runner.dtypes import find_dtype
from runner.errors import nearest, suggest
from runner.expr import allowlist
from runner.expr.allowlist import Place, Refused
from runner.expr.types import Definition, Scope, identifier

_PLAIN_NODES = (
    *(ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.IfExp, ast.Subscript, ast.Slice, ast.Tuple, ast.List, ast.Starred),
    *(ast.operator, ast.unaryop, ast.boolop, ast.cmpop, ast.expr_context, ast.Compare, ast.Constant, ast.keyword),
)
_WORDS = {ast.Lambda: "a lambda", ast.NamedExpr: "':='", ast.JoinedStr: "an f-string", ast.Dict: "a mapping"}


def dotted_name(node: ast.expr) -> str | None:
    if isinstance(node, ast.Attribute) and (head := dotted_name(node.value)):
        return f"{head}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else None


def definition_of(name: str, scope: Scope) -> Definition | None:
    return scope.definitions.find(allowlist.spellings(name)) if scope.definitions else None


def public(name: str) -> str:
    if any(part.startswith("_") for part in name.split(".")):
        raise Refused(f"'{name}': names that start with '_' are not allowed")
    return name


class ExpressionChecker(ast.NodeTransformer):
    """Rewrites a tree so that each name is a variable or a symbol, and refuses all else."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.bound: frozenset[str] = frozenset()  # The enclosing comprehensions bind these names.
        self.variables: dict[str, None] = {}
        self.symbols: dict[str, None] = {}
        self.got: set[str] = set()
        self.mapped: set[str] = set()
        self.definitions: dict[Definition, None] = {}

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, _PLAIN_NODES):
            raise Refused(f"{_WORDS.get(type(node), type(node).__name__)} is not allowed in an expression")
        return super().generic_visit(node)

    def symbol(self, symbol: str) -> ast.Name:
        self.symbols[symbol] = None
        return ast.Name(identifier(symbol), ast.Load())

    def call_of(self, definition: Definition) -> ast.Name:
        self.definitions |= dict.fromkeys((definition, *definition.needs))
        self.symbols |= dict.fromkeys(symbol for _, step in definition.steps for symbol in step.symbols)
        self.got |= definition.got
        return self.symbol(definition.symbol)

    def defined(self, name: str) -> bool:
        return name in self.bound or name in self.scope.variables

    def visit_Name(self, node: ast.Name, called: bool = False) -> ast.expr:
        name = public(node.id)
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
        if called and (definition := definition_of(name, self.scope)):
            return self.call_of(definition)
        defined = (
            self.scope.definitions.names() if called and self.scope.definitions and not allowlist.is_bare(name) else ()
        )
        symbol = allowlist.bare_symbol(name, self.scope.place, called, self.scope.variables, defined)
        if not (called or symbol.startswith(("dtype.", "math."))):
            hint = suggest(name, self.scope.variables)
            raise Refused(f"'{name}' is not defined by this case, and as a function it needs brackets{hint}")
        return self.symbol(symbol)

    def visit_Attribute(self, node: ast.Attribute, called: bool = False) -> ast.expr:
        dotted = dotted_name(node) or node.attr
        root, _, rest = dotted.partition(".")
        if rest and not self.defined(root) and ".__" not in dotted and (stand_in := self.stand_in(dotted, called)):
            return stand_in
        in_a_package = rest and not self.defined(root) and allowlist.is_root(root, self.scope.modules)
        if not (in_a_package and called) or ".__" in dotted:  # An operator's name may start with one '_'.
            public(dotted)
        if rest and root == "got" and self.defined("got") and rest.count(".") == rest.startswith("grad."):
            self.variables["got"] = None
            self.got.add(rest)
            return ast.Subscript(ast.Name("got", ast.Load()), ast.Constant(rest), ast.Load())
        if rest and root == "ranks" and not self.defined(root) and root not in self.scope.modules:
            return self.on_every_rank(rest)
        if rest and not self.defined(root):
            if allowlist.is_root(root, self.scope.modules):
                return self.symbol(allowlist.dotted_symbol(dotted, self.scope.place, self.scope.modules))
            typo = nearest(root, self.scope.variables)
            if root != "got" and (node.attr not in allowlist.METHODS or not (typo or allowlist.is_bare(root))):
                raise Refused(f"unknown name '{root}' in '{dotted}'; if it is a module of yours, pass --import {root}")
        value = self.visit(node.value)
        allowlist.check_method(node.attr, self.scope.place)
        if not called and node.attr not in allowlist.ATTRIBUTES:  # As a condition, the method itself would be true.
            raise Refused(f"'.{node.attr}' is a method; call it: .{node.attr}()")
        if node.attr == "dtype" and self.scope.stored_dtypes:
            return ast.Call(self.symbol("helper.dtype_of"), [value], [])
        return ast.Attribute(value, node.attr, ast.Load())

    def on_every_rank(self, name: str) -> ast.expr:
        inputs = self.scope.ranked_inputs
        if inputs is None:
            raise Refused(f"'ranks.{name}' can be read only by the golden of a case that has `ranks`")
        if "." in name:
            raise Refused(f"'ranks.{name.partition('.')[0]}' is a list; take an item of it, or stack() it")
        if name not in self.scope.variables - {"got"}:
            raise Refused(f"'ranks.{name}' names no input and no earlier step{suggest(name, self.scope.variables)}")
        self.variables[name] = None
        arguments: list[ast.expr] = [ast.Name(name, ast.Load()), ast.Constant(name), ast.Constant(name in inputs)]
        return ast.Call(self.symbol(allowlist.GATHER), arguments, [])

    def stand_in(self, dotted: str, called: bool) -> ast.expr | None:
        """Returns what takes the place of a dotted name: its definition in a golden, or a --map's function in an op."""
        if called and (definition := definition_of(dotted, self.scope)):
            return self.call_of(definition)
        for namespace, module in self.scope.mapped:
            for name in allowlist.spellings(dotted):
                if name.startswith(f"{namespace}."):
                    self.mapped.update([namespace] if called else [])
                    return self.symbol(f"module.{module}{name.removeprefix(namespace)}")
        # This is a constant, which can be had without the wheel.
        if self.scope.definitions and dotted.startswith("torch_npu.") and not called:
            name = dotted.rpartition(".")[2]
            dtype = find_dtype(name.removesuffix("_x2"))
            return self.symbol(f"dtype.{dtype.name}") if dtype else ast.Constant(name) if ".Format." in dotted else None
        return None

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function = self.callee(node.func)
        definition = next(
            (called for called in self.definitions if identifier(called.symbol) == getattr(function, "id", "")), None
        )
        for keyword in node.keywords:
            if keyword.arg is None:
                raise Refused("'**' is not allowed in a call; name each argument")
            if public(keyword.arg) in ("out", "inplace") and self.scope.place is not Place.OP and not definition:
                raise Refused(f"'{keyword.arg}=' writes in place, so only `op` may use it")
        if definition:
            _check_call(node, definition)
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
        """Rewrites a comparison so that a dtype equals each of its spellings, as text too."""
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
            self.bound |= {public(part.id) for part in parts if isinstance(part, ast.Name)}
            loops.append(ast.comprehension(loop.target, source, [self.visit(test) for test in loop.ifs], 0))
        item = self.visit(node.elt)
        self.bound = outer
        return ast.ListComp(item, loops)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        return self.visit_ListComp(node)


def _check_call(node: ast.Call, definition: Definition) -> None:
    if any(isinstance(item, ast.Starred) for item in node.args):
        return
    try:
        definition.signature.bind(*node.args, **{str(keyword.arg): None for keyword in node.keywords})
    except TypeError as error:
        defined = f"`{definition.written['define']}` ({definition.file}:{definition.line})"
        unknown = "unexpected keyword" in str(error)
        hint = "; if the operator has that parameter, add it to `define` or `only_default`" if unknown else ""
        raise Refused(f"this call does not fit the definition {defined}: {error}{hint}") from None


def _spells_dtype(node: ast.expr) -> bool:
    if isinstance(node, ast.Name):
        return node.id.startswith(identifier("dtype."))
    return isinstance(node, ast.Constant) and isinstance(node.value, str) and find_dtype(node.value) is not None
