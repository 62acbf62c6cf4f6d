"""This module holds a case's calls of NPU operators against the schemas in the torch_npu wheel."""

import ast
from collections.abc import Iterator, Sequence
from typing import Any

from runner.check.npu_schemas import CONSTANTS, Wheel, name_in
from runner.errors import nearest, suggest
from runner.expr.allowlist import needs_npu
from runner.expr.parse import Expression, identifier
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import check_arguments, schema_of


class Mismatch(Exception):
    """This is a call that torch_npu would refuse before any kernel ran."""


class Unchecked(Exception):
    """The wheel cannot tell whether a call is right, for the reason given."""


def is_constant(symbol: str) -> bool:
    return symbol.startswith("torch_npu.") and name_in(symbol) in CONSTANTS


def overloads_of(symbol: str, wheel: Wheel) -> list[Any]:
    name, _, overload = name_in(symbol).partition(".")
    packet = getattr(torch.ops.npu, name, None) if name.isidentifier() else None
    if not hasattr(packet, "overloads"):
        if name in wheel.names:
            raise Unchecked(f"this version of torch cannot read the schema of {name}")
        if name in wheel.atb_names and symbol.startswith("torch_npu."):
            raise Unchecked(f"{name} belongs to the ATB library, whose schemas cannot be read without it")
        if name in wheel.python_names and (not overload or symbol.startswith("torch.")):
            raise Unchecked(f"torch_npu defines {name} in Python, so it has no schema")
        known = [*wheel.names, *(CONSTANTS if symbol.startswith("torch_npu.") else ())]
        hint = suggest(name_in(symbol), [other for other in known if not other.startswith("_")])
        raise Mismatch(f"torch_npu {wheel.version} has no '{name_in(symbol)}'{hint}")
    assert packet
    names = packet.overloads()
    if overload and overload not in names:
        raise Mismatch(f"{name} has no overload '{overload}'{suggest(overload, names)}")
    return [getattr(packet, variant) for variant in ([overload] if overload else names)]


def written_mistakes(expression: Expression, wheel: Wheel, names_only: bool) -> Iterator[Mismatch | Unchecked]:
    """Yields the mistakes that the text alone shows, in every branch.

    Those are in the operator's name, in the keywords and in the count of arguments.
    """
    calls = [node for node in ast.walk(ast.parse(f"({expression.code})")) if isinstance(node, ast.Call)]
    for symbol in expression.symbols:
        if not needs_npu(symbol) or is_constant(symbol):
            continue
        try:
            overloads = overloads_of(symbol, wheel)
        except (Mismatch, Unchecked) as problem:
            yield problem
            continue
        for call in () if names_only else calls:
            spread = any(isinstance(argument, ast.Starred) for argument in call.args)
            if getattr(call.func, "id", None) == identifier(symbol) and not spread:
                keywords = [str(keyword.arg) for keyword in call.keywords]
                faults = [_faults(schema_of(overload), len(call.args), keywords) for overload in overloads]
                if all(faults):
                    fewest = min(faults, key=len)
                    yield _mismatch("; ".join(fewest), overloads, wheel)


def accepting(overloads: Sequence[Any], args: Sequence[Any], keywords: dict[str, Any], wheel: Wheel) -> Any:
    """Returns the overload that takes these values, or raises a Mismatch whose cause is torch's own error."""
    refusals = []
    for overload in overloads:
        try:
            check_arguments(overload, *args, **keywords)
        except (RuntimeError, TypeError) as error:
            refusals.append((len(_faults(schema_of(overload), len(args), list(keywords))), error))
        else:
            return overload
    closest = min(refusals, key=lambda refusal: refusal[0])[1]
    said = str(closest).splitlines()[0].rpartition("() ")[2].partition(" Declaration:")[0].rstrip(".")
    raise _mismatch(said[:1].lower() + said[1:], overloads, wheel) from closest


def _faults(schema: torch.FunctionSchema, count: int, keywords: list[str]) -> list[str]:
    names = [argument.name for argument in schema.arguments]
    positional = [argument.name for argument in schema.arguments if not argument.kwarg_only]
    given, faults = positional[:count], []
    if count > len(positional):
        rest = names[len(positional) :]
        hint = f"; '{rest[0]}' and those after it go by keyword only" if rest else ""
        faults.append(f"it takes {len(positional)} argument(s) by position, not {count}{hint}")
    free = [name for name in names if name not in given and name not in keywords]
    for keyword in keywords:
        if keyword in given:
            faults.append(f"'{keyword}' is given twice")
        elif keyword not in names:
            meant = nearest(keyword, free) or next((name for name in free if name.startswith(keyword)), None)
            faults.append(f"unknown argument '{keyword}'" + (f" (did you mean '{meant}'?)" if meant else ""))
    for argument in schema.arguments:
        if argument.name in free and not argument.has_default_value():
            optional = str(argument.type).startswith("Optional")
            faults.append(f"'{argument.name}' is missing" + (" (it has no default, so pass None)" if optional else ""))
    return faults


def _mismatch(cause: str, overloads: Sequence[Any], wheel: Wheel) -> Mismatch:
    lines = [
        wheel.signatures.get(overload.name().removeprefix("npu::"), str(schema_of(overload))) for overload in overloads
    ]
    return Mismatch("\n    ".join([f"{schema_of(overloads[0]).name.removeprefix('npu::')}: {cause}", *lines]))
