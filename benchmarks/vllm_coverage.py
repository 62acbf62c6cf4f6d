"""How many of vllm-ascend's calls of torch_npu fit a bundled definition: python benchmarks/vllm_coverage.py CHECKOUT

It reads the text of the package `vllm_ascend`, and runs none of it. A call fits if its operator is defined, the
definition takes its arguments, and neither `only_default` nor `covers` refuses what the text shows of them. An argument
that is not a literal counts as given: it is neither None nor a default. A `**mapping` counts with every key that its
function may put into it, and a call does not fit if those cannot be told.
"""

import ast
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from runner.expr.allowlist import spellings
from runner.expr.types import Expression
from runner.load.definitions import bundled_definitions
from runner.tensors.definitions import is_same_setting
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import HOST

CALL = re.compile(r"(?:torch_npu|torch\.ops\.npu)\.(\w+(?:\.out)?)")
LEFT_OUT = {
    "are collective": re.compile(r"distribute|reduce_scatter|all_gather|all_reduce|all_?to_?all"),
    "only allocate, size a workspace or handle a format": re.compile(r"_workspace$|_format$|format_cast"),
}
Keywords = list[tuple[str, ast.expr]]


class Untold(Exception):
    """The text does not show this."""


class Computed:
    """An argument that is not a literal. A condition that looks into it is left undecided."""

    def _untold(self, *_: Any) -> NoReturn:
        raise Untold

    __getattr__ = __eq__ = __ne__ = __bool__ = _untold
    __hash__ = object.__hash__


def value_of(node: ast.expr) -> Any:
    if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "torch":
        return getattr(torch, node.attr, Computed())
    try:
        return ast.literal_eval(node)
    except ValueError:
        return Computed()


def keywords_of(call: ast.Call, function: ast.AST) -> Keywords:
    return [
        pair for one in call.keywords for pair in ([(one.arg, one.value)] if one.arg else items_of(one.value, function))
    ]


def items_of(mapping: ast.expr, function: ast.AST) -> Keywords:
    """Every key and value that the function may put into a mapping."""
    match mapping:
        case ast.Dict(keys, values) if all(key is None or isinstance(key, ast.Constant) for key in keys):
            pairs = zip(keys, values, strict=True)
            return [pair for key, one in pairs for pair in ([(value_of(key), one)] if key else items_of(one, function))]
        case ast.Call(ast.Name("dict"), []):
            return keywords_of(mapping, function)
        case ast.IfExp(_, first, second):
            return items_of(first, function) + items_of(second, function)
        case ast.Name(name):
            return items_put_into(name, function)
    raise Untold


def items_put_into(name: str, function: ast.AST) -> Keywords:
    items: Keywords = []
    is_made_here = False
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, value) if target == name:
                items += items_of(value, function) if value else []
                is_made_here = True
            case ast.Assign([ast.Subscript(ast.Name(target), key)], value) if target == name:
                items += items_of(ast.Dict([key], [value]), function)
            case ast.Call(ast.Attribute(ast.Name(target), "update"), mappings) if target == name:
                items += [pair for one in mappings for pair in items_of(one, function)] + keywords_of(node, function)
    if not is_made_here:
        raise Untold
    return items


def misfit(operator: str, call: ast.Call, function: ast.AST) -> str | None:
    """Why the call fits no definition."""
    definition = bundled_definitions().find(spellings(f"torch_npu.{operator}"))
    if definition is None:
        return "it has no definition"
    try:
        keywords = [(name, value_of(node)) for name, node in keywords_of(call, function)]
    except Untold:
        return "the keys of its **mapping cannot be told"
    if any(isinstance(one, ast.Starred) for one in call.args):
        return "the count of its arguments cannot be told"
    parameters = definition.signature.parameters
    if unknown := sorted({name for name, _ in keywords} - set(parameters)):
        return f"the definition lacks {', '.join(unknown)}"
    for name, value in keywords or [("", None)]:  # a key of a mapping may have several values
        try:
            bound = definition.signature.bind(
                *map(value_of, call.args), **dict(keywords) | ({name: value} if name else {})
            )
        except TypeError as error:
            return str(error)
        bound.apply_defaults()
        given = {
            key: HOST.evaluate(one, {}) if type(one) is Expression else one for key, one in bound.arguments.items()
        }
        for key in definition.only_default:
            if type(given[key]) is Computed or not is_same_setting(
                given[key], HOST.evaluate(parameters[key].default, {})
            ):
                return f"{key} is not at its default"
        if refusing := [one.text for one in definition.covers if refuses(one, given)]:
            return f"it is outside `{refusing[0]}`"
    return None


def refuses(condition: Expression, given: dict[str, Any]) -> bool:
    try:
        return not HOST.evaluate(condition, given | {"dtype": Computed()})
    except Exception:  # it needs a value that only a run has
        return False


def calls_in(node: ast.AST, function: ast.AST) -> Iterator[tuple[str, ast.Call, ast.AST]]:
    """Each call of torch_npu, with its operator and the function that it stands in."""
    if isinstance(node, ast.Call) and (found := CALL.fullmatch(ast.unparse(node.func))):
        yield found[1], node, function
    for child in ast.iter_child_nodes(node):
        yield from calls_in(child, node if isinstance(node, ast.FunctionDef) else function)


def main(checkout: Path) -> None:
    sites: Counter[str] = Counter()
    left_out: Counter[str] = Counter()
    misfits = []
    for path in sorted((checkout / "vllm_ascend").rglob("*.py")):
        tree = ast.parse(path.read_bytes())
        for operator, call, function in calls_in(tree, tree):
            if kind := next((kind for kind, names in LEFT_OUT.items() if names.search(operator)), None):
                left_out[kind] += 1
                continue
            sites[operator] += 1
            if reason := misfit(operator, call, function):
                misfits.append(f"{operator}: {reason} ({path.relative_to(checkout)}:{call.lineno})")
    if not sites:
        sys.exit(f"{checkout / 'vllm_ascend'} has no call of torch_npu; give the root of a checkout of vllm-ascend")
    fitting = sites.total() - len(misfits)
    print(*sorted(misfits), *(f"Left out: {count} calls that {kind}" for kind, count in left_out.items()), sep="\n")
    print(f"{fitting} of {sites.total()} calls of {len(sites)} operators fit ({100 * fitting / sites.total():.1f} %)")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
