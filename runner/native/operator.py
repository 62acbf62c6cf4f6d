"""Puts an op that calls native code, or that is given its outputs, behind the engine's `Operator` interface."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from runner.devices.base import Device
from runner.devices.placement import Placed
from runner.dtypes import BOOL, DTYPES, DType
from runner.errors import BadInput, CaseStopped
from runner.imports import Import
from runner.native.aclnn import AclnnOperator
from runner.native.c_function import CFunction
from runner.native.command import ExternalProgram
from runner.native.context import Context, Named, as_tensor
from runner.native.host import Host
from runner.native.program import ProgramCall
from runner.native.values import Typed
from runner.results.warning_codes import WarningCode, case_warning
from runner.shapes import Shape
from runner.spec.case import Template
from runner.spec.native import STREAM, calls_aclnn, is_program, provided_names
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.host_tensor import HostTensor, InputValues, filler, labelled
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import Library

Outputs = Mapping[str, tuple[Shape, DType]]  # This has the shape and dtype of each result that the op is given.


def c_function_of(symbol: str, imports: Sequence[Import]) -> tuple[Path, str] | None:
    """Returns the library and the function's name, if a symbol is a C function."""
    for module in imports:
        if module.is_shared_library and module.path and symbol.startswith(f"module.{module.root}."):
            return module.path, symbol.split(".", 2)[2]
    return None


def is_native(template: Template, imports: Sequence[Import]) -> bool:
    """Says whether a case's op takes a NativeOperator."""
    if provided_names(template) or calls_aclnn(template.op) or is_program(template.op):
        return True
    return any(c_function_of(symbol, imports) for _, step in template.op for symbol in step.symbols)


class NativeLibrary(Library):
    """Adds the native functions to those of a device."""

    def __init__(self, context: Context, imports: Sequence[Import]) -> None:
        super().__init__(context.device.name)
        self.context, self.imports = context, imports

    def resolve(self, symbol: str) -> Any:
        space, _, name = symbol.partition(".")
        if space == "typed":
            return functools.partial(Typed, DTYPES[name])
        if space == "aclnn":
            return _blaming_the_case(AclnnOperator(name, self.context))
        if space == "program":
            named = (
                module
                for module in self.imports
                if isinstance(module, ExternalProgram) and module.root == f"program:{name}"
            )
            program = next(named, None)
            if program is None:
                raise BadInput(f"the program '{name}' has no command; pass --program {name}=COMMAND")
            return _blaming_the_case(ProgramCall(program, self.context))
        if found := c_function_of(symbol, self.imports):
            return _blaming_the_case(CFunction(*found, self.context))
        return self.context.device.library.resolve(symbol)


def _blaming_the_case(function: Callable[..., None]) -> Callable[..., None]:
    """Makes a wrong argument stop the case. It never reaches the operator, so it must not satisfy a `raises`."""

    def call(*values: Any, **keywords: Any) -> None:
        try:
            function(*values, **keywords)
        except BadInput as error:
            raise CaseStopped(f"the op cannot be called: {error}") from None

    return call


class NativeOperator:
    """Makes one call of a case's op. Its inputs belong on `device`, and what the call shows is kept in `context`.

    Raises BadInput if a function is not found.
    """

    def __init__(
        self,
        template: Template,
        inputs: InputValues,
        outputs: Outputs,
        device: Device,
        imports: Sequence[Import],
        guarded: bool,
    ) -> None:
        steps = template.op
        if template.grad or "compile" in template.modes:  # The loader cannot always tell a C function from Python.
            raise BadInput("native code has no autograd, and torch.compile cannot take it")
        self.template, self.inputs = template, inputs
        self.device = Host(device) if is_program(steps) or (calls_aclnn(steps) and device.kind == "cpu") else device
        self.context = Context(self.device, guarded)
        if is_program(steps) and device.kind != "cpu":
            said = f"a program chooses its own device, so nothing shows that it ran on {device.name}"
            self.context.warnings.append(case_warning(WarningCode.NOT_ON_DEVICE, said))
        self._function, self._names = NativeLibrary(self.context, imports).function(steps)
        self._provided = provided_names(template)
        self.arguments = tuple(name for name in self._names if name not in self._provided)
        self.code = "\n".join(step.code for _, step in steps)
        self.calls_user_code = not is_program(steps)
        self.allocates_in_python = any(step.calls_user_code or step.allocates for _, step in steps)
        self.buffers = {name: Placed(name, _blank(*kind), self.device, guarded) for name, kind in outputs.items()}
        self._results: dict[str, torch.Tensor | None] = {}

    def __call__(self, values: Sequence[Any]) -> Any:
        scope = dict(zip(self.arguments, values, strict=True))
        self._name_tensors(scope)
        buffers = {name: placed.value for name, placed in self.buffers.items()}
        for name in self._provided:
            if name == STREAM:
                scope[name] = self.context.stream()
            else:  # Where the golden gives several results and the case names none, `out` is the list of them.
                scope[name] = buffers.get(name, list(buffers.values()))
        result = self._function(*[scope[name] for name in self._names])
        if buffers:
            names = [output.name for output in self.template.results] or list(buffers)
            self._results = {name: self._result(name) for name in names}
            return list(self._results.values())
        if result is None and not self.template.mutates and self.template.raises is None:
            raise CaseStopped("the op has nowhere to put a result; pass it `out`, or list an input under `mutates`")
        return result

    def place_of(self, error: BaseException) -> str:
        return f" ({self.template.file}:{self.template.op[0][1].line})"

    def guards(self, states: dict[str, str], evidence: list[str]) -> tuple[dict[str, str], list[str]]:
        """Adds what is known of the outputs and the card's memory to the states and evidence of the inputs' guards."""
        if states["inputs"].startswith("skipped"):  # The guards are off, or the device cannot be read.
            return states, evidence
        damage = [found for placed in self.buffers.values() for found in placed.damage(may_change=True)]
        damage += self.context.damage
        self.device.needs_restart |= bool(damage)
        damage += self._unwritten_flags()
        mine = {"unwritten": "ok"} if self.buffers else {}
        if states["bounds"] == "ok" and not all(placed.padded for placed in self.buffers.values()):
            mine["bounds"] = f"skipped: on {self.device.kind} an output can have no margin"
        broken = [guard for guard, state in states.items() if state == "broken"] + [guard for guard, _ in damage]
        states = states | mine | self.context.guards | dict.fromkeys(broken, "broken")
        return states, evidence + [text for _, text in damage]

    def _unwritten_flags(self) -> Iterator[tuple[str, str]]:
        """Finds unwritten bools.

        No byte is wrong for a bool as NaN is for a float, so they read as true and may pass.
        """
        partly_judged = [
            output.name for output in self.template.results if output.valid or output.actual or output.ignore
        ]
        for name, result in self._results.items():
            if result is None or result.dtype != torch.bool or name in partly_judged:
                continue
            if count := np.count_nonzero(as_array(result).codes.view(np.uint8) == filler(BOOL)):
                yield "unwritten", f"the op left {count} element(s) of '{name}' unwritten"

    def _name_tensors(self, scope: Mapping[str, Any]) -> None:
        for name in scope.keys() & self.inputs.keys():
            hosts = list(labelled(name, self.inputs[name]))
            values = scope[name] if isinstance(self.inputs[name], list) else [scope[name]]
            for (label, host), value in zip(hosts, values, strict=True):
                if host.form != "list":
                    self.context.named.append(
                        Named(label, as_tensor(value), host, False, name in self.template.mutates)
                    )
        for name, placed in self.buffers.items():
            self.context.named.append(Named(name, placed.value, placed.host, True, True))

    def _result(self, name: str) -> torch.Tensor | None:
        if name not in self.buffers:  # The output is ignored, and was not passed.
            return None
        buffer: torch.Tensor = self.buffers[name].value
        shape = self.context.shapes.get(name)
        if shape is None:
            return buffer
        if min(shape, default=0) < 0 or math.prod(shape) > buffer.numel():
            said = f"the op says that '{name}' has the shape {list(shape)}, which does not fit {list(buffer.shape)}"
            raise CaseStopped(said, "fail")
        return buffer.view(-1)[: math.prod(shape)].view(shape)


def _blank(shape: Shape, dtype: DType) -> HostTensor:
    """Makes an output whose every byte says that nothing has written it."""
    byte = filler(dtype) & 15 if dtype.bits == 4 else filler(dtype)
    codes = np.full(math.prod(shape) * dtype.itemsize, byte, np.uint8).view(dtype.carrier)
    return HostTensor(Array(codes.reshape(shape), dtype))
