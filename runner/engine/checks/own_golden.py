"""Finds out whether a golden runs the code under test, so that any formula would pass.

The two may share a helper, and one function may hold both a fast path and a plain one. So what counts is the lines
that did the work. Only where those cannot be seen, as in compiled or native code, do the functions' names decide.
"""

import contextlib
import ctypes
import dis
import functools
import inspect
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from runner.engine.execute import OpCall
from runner.errors import BadInput
from runner.expr.types import Expression
from runner.reference.expected import ExpectedOutputs
from runner.reference.inputs import Inputs
from runner.spec.case import KERNEL, REFERENCE
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import HOST
from runner.tensors.torch_private import OPERATORS, operator_name, uncompiled
from runner.tensors.trail import WRAPPING, Trail, is_users

_USERS = "module.", "torch.ops."
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_OPERATIONS = frozenset(code for name, code in dis.opmap.items() if name.startswith(("BINARY", "UNARY", "COMPARE")))


def shared_code(call: OpCall, expectations: ExpectedOutputs) -> str | None:
    """Returns the name of the function under test that the golden runs too, if there is one."""
    ours, theirs = call.trail or Trail(), expectations.golden.trail or Trail()
    tested, trusted = (set[Any]().union(*trail.lines.values()) for trail in (ours, theirs))
    for name, lines in ours.lines.items():
        if lines <= trusted or (lines & trusted and trusted <= tested and not theirs.works_itself):
            return name
    template, on_cpu = call.template, call.device.kind == "cpu"
    goldens = [uncompiled(named) for named in _named(call.inputs, template.expected_values)]
    calls = {
        symbol
        for _, step in template.op
        for symbol in step.symbols
        if symbol.startswith(_USERS) and ".aten." not in symbol
    }
    for spec in template.inputs:  # An input that only the golden reads may be the op's own result.
        if spec.values and spec.name not in call.operator.arguments and (same := calls & set(spec.values.symbols)):
            return min(same).rpartition(".")[2]
    for function in _named(call.inputs, (step for _, step in template.op)):
        plain = uncompiled(function)
        code = getattr(plain, "__code__", None)
        is_hidden = plain is not function or not code or not ours.lines or id(code) not in ours.functions
        if is_hidden and _is_under_test(plain, on_cpu) and (plain in goldens or id(code) in theirs.functions):
            return str(getattr(plain, "__name__", plain))
    return None


def _named(inputs: Inputs, steps: Iterable[Expression]) -> Iterator[Any]:
    """Yields the functions that the steps call, and the compiled or native functions that those name in turn."""
    for step in steps:
        functions = [inputs.constants[name].function for name in step.variables if name in (KERNEL, REFERENCE)]
        for symbol in step.symbols:
            with contextlib.suppress(BadInput):  # A C function cannot be resolved here.
                functions += [HOST.resolve(symbol)] if symbol.startswith(_USERS) else []
        for function in map(_unbound, functions):
            yield function
            if isinstance(function, FunctionType) and is_users(function.__code__.co_filename):
                inner = _names_in(function)
                yield from (
                    callee
                    for callee in inner
                    if uncompiled(callee) is not callee or not isinstance(callee, FunctionType)
                )
                yield from _wrapped_by(function, inner)


def _wrapped_by(function: FunctionType, inner: list[Any]) -> list[Any]:
    """Returns the user's function to which `function` only hands its arguments, as tensors or arrays, if it does."""
    code = function.__code__
    own = [callee for callee in inner if isinstance(callee, FunctionType) and is_users(callee.__code__.co_filename)]
    names = {name for name in code.co_names if not isinstance(function.__globals__.get(name), ModuleType)}
    has_operators = not _OPERATIONS.isdisjoint(code.co_code[::2])
    others = names - WRAPPING - {"numpy", "from_numpy", "tensor", "asarray", *(callee.__name__ for callee in own)}
    is_bare = set(code.co_consts) <= {None, function.__doc__} and not (has_operators or others)
    return own if is_bare and len(own) == 1 else []


def _unbound(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    if isinstance(function, torch.nn.Module) and uncompiled(function) is function:
        return type(function).forward
    return getattr(function, "__func__", function)


def _names_in(function: FunctionType) -> list[Any]:
    """Finds what a function with no branch calls, by the names of its globals and of their modules' attributes."""
    code = function.__code__
    if not _JUMPS.isdisjoint(code.co_code[::2]):
        return []
    found = [function.__globals__.get(name) for name in code.co_names]
    with contextlib.suppress(ValueError):  # A cell that is still empty raises.
        found += [cell.cell_contents for cell in function.__closure__ or ()]
    found += [
        vars(owner).get(name)
        for owner in found
        if isinstance(owner, ModuleType | ctypes.CDLL)
        for name in code.co_names
    ]
    return [value for value in found if callable(value) and not isinstance(value, type | torch.nn.Module)]


def _is_under_test(function: Any, on_cpu: bool) -> bool:
    """Says whether a function counts as code under test.

    Torch's own functions do not, since each has a float64 form. Nor does an operator's CPU kernel when a device's
    kernel is tested.
    """
    if isinstance(function, OPERATORS):
        return on_cpu and not operator_name(function).startswith(("aten::", "prims::"))
    if code := getattr(function, "__code__", None):
        return is_users(code.co_filename)
    owner = getattr(function, "__module__", None) or type(function).__module__
    is_stock = owner.partition(".")[0] in {"torch", "numpy", "scipy", *sys.stdlib_module_names} - {"ctypes"}
    return not is_stock and (inspect.isbuiltin(function) or owner == "ctypes")
