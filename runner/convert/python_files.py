"""This module reads what a user's Python file defines from its text. None of it is run."""

import ast
import functools
import warnings
from pathlib import Path
from typing import Any

from runner.convert.refusal import Kind, Unconvertible
from runner.convert.torch_signatures import Signature, signature_of_def
from runner.errors import describe


class PythonFile:
    """This holds the top-level functions and constants of one parsed file."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree
        self.functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
        self.signatures: dict[str, Signature] = {
            name: signature_of_def(node) for name, node in self.functions.items() if not node.args.vararg
        }

    @functools.cached_property
    def texts(self) -> set[str]:
        """These are all the string constants in the file."""
        constants = (node.value for node in ast.walk(self._tree) if isinstance(node, ast.Constant))
        return {value for value in constants if isinstance(value, str)}

    def constant(self, name: str) -> Any:
        """Returns the literal that the module assigns to a name, or None."""
        for node in self._tree.body:
            match node:
                case ast.Assign(targets=[ast.Name(id=target)], value=value) if target == name:
                    try:
                        return ast.literal_eval(value)
                    except (ValueError, TypeError):
                        return None
        return None

    def returned_unchanged(self, function: str, position: int, parameter: str) -> bool:
        """Says whether the function surely gives this parameter back, as it came, at this position of its results."""
        for node in ast.walk(self.functions[function]):
            match node:
                case ast.Return(value=ast.List(elts=items) | ast.Tuple(elts=items)):
                    leading = [ast.unparse(item) for item in items[: position + 1]]
                    if leading[position:] != [parameter] or any(item.startswith("*") for item in leading):
                        return False
                case ast.Return():
                    return False
                case ast.Name(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                    if ast.unparse(node).partition("[")[0] == parameter:
                        return False
                case ast.Call(func=ast.Attribute(attr=method)) if method.endswith("_"):
                    return False
        return True


def read_python(path: Path) -> PythonFile:
    try:
        return _parsed(path, path.stat().st_mtime_ns)
    except (OSError, SyntaxError, ValueError) as error:
        raise Unconvertible(f"cannot read {path.name}: {describe(error, 200)}", Kind.NO_GOLDEN) from None


@functools.lru_cache(maxsize=64)
def _parsed(path: Path, changed_at: int) -> PythonFile:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return PythonFile(ast.parse(path.read_bytes(), path.name))
