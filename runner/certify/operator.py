"""This module tells whether two templates test one operator.

It reads only their records, so stored results need nothing more.
"""

import ast
import re
from collections.abc import Hashable

from runner.expr.allowlist import Refused, is_bare, spellings
from runner.expr.checker import dotted_name
from runner.expr.parse import parse_tree
from runner.results.types import CaseRecord

# These rank what an op may do to its tensors, from the most telling to the least.
_OWN, _FUNCTION, _SIGN, _METHOD, _NO_TENSOR = range(5)
_SIZES = frozenset({"shape", "ndim", "dim", "size", "numel", "dtype", "device"})
_ALIKE = {"mult": "mul", "matmult": "matmul", "mm": "matmul", "bmm": "matmul", "usub": "neg", "lte": "le", "gte": "ge"}


def operator_in(record: CaseRecord) -> Hashable:
    """Identifies the op by its most telling calls, whatever its arguments are named and however torch's are spelt."""
    text = record.get("call") or ""
    tensors, calls = set(record.get("inputs") or ()), list[tuple[int, str]]()
    parts = re.split(r"(?m)^(\w+): ", text)
    try:
        for step, code in zip(["", *parts[1::2]], parts[::2], strict=True):
            tree = parse_tree(code.strip() or "None")
            if (bare := dotted_name(tree)) and bare.partition(".")[0] not in tensors:
                # A bare function is given every input.
                calls.append(_function(bare))
                tensors.add(step)
            elif _follow(tree, tensors, calls):
                tensors.add(step)
    except Refused:  # A loop, for example, is no expression.
        return text
    rank = min(calls, default=(0, text))[0]
    return frozenset(name for its, name in calls if its == rank) or text, str(record.get("mapped") or "")


def _follow(node: ast.AST, tensors: set[str], calls: list[tuple[int, str]]) -> bool:
    """Adds the calls within the node, and says whether its value comes from the tensors."""
    if isinstance(node, ast.Name):
        return node.id in tensors
    if isinstance(node, ast.Attribute) and node.attr in _SIZES:
        return False
    if isinstance(node, ast.Call) and dotted_name(node.func) == "len":
        return False
    reached = [_follow(child, tensors, calls) for child in ast.iter_child_nodes(node)]
    if isinstance(node, ast.Call):
        if reached[0] and isinstance(node.func, ast.Attribute):
            calls.append((_METHOD, _plain(node.func.attr)))
        else:
            name = dotted_name(getattr(node.func, "func", node.func)) or ast.unparse(node.func)
            calls.append(_function(name) if any(reached) else (_NO_TENSOR, f"{name}()"))
    elif isinstance(node, ast.BinOp | ast.UnaryOp | ast.Compare) and any(reached):
        calls.append((_SIGN, _plain(type(node.ops[0] if isinstance(node, ast.Compare) else node.op).__name__.lower())))
    return any(reached)


def _function(name: str) -> tuple[int, str]:
    full = spellings(name)[0]
    if aten := re.match(r"torch\.ops\.aten\.(\w+)", full):
        return _FUNCTION, _plain(aten[1])
    if is_bare(name) or re.match(r"torch\.(?!ops\.)", spellings(name)[-1]):
        return _FUNCTION, _plain(full.rpartition(".")[2])
    return _OWN, full


def _plain(name: str) -> str:
    name = name.lstrip("_").removeprefix("native_")
    return _ALIKE.get(name, name)
