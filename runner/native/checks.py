"""Checks what can be learnt about a native op without calling it."""

import ast
from collections.abc import Iterator, Sequence

from runner.errors import BadInput
from runner.expr.types import Expression, identifier
from runner.imports import Import
from runner.native.aclnn import bind
from runner.native.c_function import find_own_function
from runner.native.operator import c_function_of
from runner.native.packages import find_declaration


def is_native_symbol(symbol: str, imports: Sequence[Import]) -> bool:
    return symbol.startswith(("aclnn.", "program.")) or c_function_of(symbol, imports) is not None


def native_remarks(symbol: str, step: Expression, imports: Sequence[Import]) -> Iterator[tuple[str, str]]:
    """Yields remarks on a step's calls of a native function. Each is `invalid` or `unchecked`, and a sentence."""
    try:
        if found := c_function_of(symbol, imports):
            find_own_function(*found)
        elif symbol.startswith("aclnn."):
            yield from _against_header(symbol, step)
    except BadInput as error:
        yield "invalid", str(error)


def _against_header(symbol: str, step: Expression) -> Iterator[tuple[str, str]]:
    declaration = find_declaration(symbol.removeprefix("aclnn."))
    if declaration is None:
        yield "unchecked", f"no header is installed to hold {symbol} against; source CANN's set_env.sh"
        return
    parameters = declaration.parameters()
    for call in ast.walk(ast.parse(step.code)):
        if not (isinstance(call, ast.Call) and ast.unparse(call.func) == identifier(symbol)):
            continue
        if any(isinstance(argument, ast.Starred) for argument in call.args):
            yield "unchecked", f"with a '*', the arguments of {symbol} cannot be counted"
        else:
            bind(declaration.name, parameters, call.args, {str(keyword.arg): keyword for keyword in call.keywords})
