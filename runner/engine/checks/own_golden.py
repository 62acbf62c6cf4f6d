"""Whether a golden runs the code under test, so that any formula would pass.

The two may share a helper, and one function may hold both a fast path and a plain one. So what counts is the lines
that did the work. Only where those cannot be seen, as in compiled or native code, do the functions' names decide.
"""

import contextlib
import dis
import functools
import inspect
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType, ModuleType
from typing import Any

from runner.engine.execute import Call
from runner.errors import BadInput
from runner.expr.types import Expression
from runner.reference.expected import ExpectedOutputs
from runner.reference.inputs import Inputs
from runner.spec.case import KERNEL, REFERENCE
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import HOST
from runner.tensors.torch_private import OPERATORS, operator_name, uncompiled
from runner.tensors.trail import Trail, is_users

_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)


def shared_code(call: Call, expectations: ExpectedOutputs) -> str | None:
    """The name of the function under test that the golden runs too, if there is one."""
    ours, theirs = call.trail or Trail(), expectations.golden.trail
    if theirs is None:
        return None
    tested, trusted = (set[Any]().union(*trail.lines.values()) for trail in (ours, theirs))
    for name, lines in ours.lines.items():
        if lines <= trusted or (lines & trusted and trusted <= tested and not theirs.works_itself):
            return name
    template, on_cpu = call.template, call.device.kind == "cpu"
    goldens = [uncompiled(one) for one in _named(call.inputs, template.expected_values)]
    for function in _named(call.inputs, (step for _, step in template.op)):
        plain = uncompiled(function)
        code = getattr(plain, "__code__", None)
        is_hidden = plain is not function or not code or not ours.lines
        if is_hidden and _is_under_test(plain, on_cpu) and (plain in goldens or id(code) in theirs.functions):
            return str(getattr(plain, "__name__", plain))
    return None


def _named(inputs: Inputs, steps: Iterable[Expression]) -> Iterator[Any]:
    """The functions that some steps call, and the compiled or native ones that those name in turn."""
    for step in steps:
        functions = [inputs.constants[name].function for name in step.variables if name in (KERNEL, REFERENCE)]
        for symbol in step.symbols:
            with contextlib.suppress(BadInput):  # a C function
                functions += [HOST.resolve(symbol)] if symbol.startswith(("module.", "torch.ops.")) else []
        for function in map(_unbound, functions):
            yield function
            if isinstance(function, FunctionType) and is_users(function.__code__.co_filename):
                inner = _names_in(function)
                yield from (one for one in inner if uncompiled(one) is not one or not isinstance(one, FunctionType))


def _unbound(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    if isinstance(function, torch.nn.Module) and uncompiled(function) is function:
        return type(function).forward
    return getattr(function, "__func__", function)


def _names_in(function: FunctionType) -> list[Any]:
    """What a function with no branch calls, by the names of its globals and of their modules' attributes."""
    code = function.__code__
    if any(one in _JUMPS for one in code.co_code[::2]):
        return []
    found = [function.__globals__.get(name) for name in code.co_names]
    with contextlib.suppress(ValueError):  # a cell that is still empty
        found += [cell.cell_contents for cell in function.__closure__ or ()]
    found += [vars(one).get(name) for one in found if isinstance(one, ModuleType) for name in code.co_names]
    return [one for one in found if callable(one) and not isinstance(one, type | torch.nn.Module)]


def _is_under_test(function: Any, on_cpu: bool) -> bool:
    """Torch's own functions are not: each has a float64 form. Nor is an operator's CPU kernel, beside a device's."""
    if isinstance(function, OPERATORS):
        return on_cpu and not operator_name(function).startswith(("aten::", "prims::"))
    if code := getattr(function, "__code__", None):
        return is_users(code.co_filename)
    owner = getattr(function, "__module__", None) or type(function).__module__
    is_stock = owner.partition(".")[0] in {"torch", "numpy", "scipy", *sys.stdlib_module_names} - {"ctypes"}
    return not is_stock and (inspect.isbuiltin(function) or owner == "ctypes")
