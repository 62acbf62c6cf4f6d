"""Calls an aclnn operator: aclnnXGetWorkspaceSize, then aclnnX."""

import contextlib
import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

from runner.errors import BadInput, CaseStopped, suggest
from runner.native.context import Context
from runner.native.handles import Handles, PassedOutput
from runner.native.header import HeaderParameter
from runner.native.packages import find_operator
from runner.native.runtime import AclError, runtime
from runner.native.staging import Staging
from runner.results.warning_codes import WarningCode, case_warning
from runner.tensors.torch_bridge import torch


def bind(
    name: str, parameters: Sequence[HeaderParameter], values: Sequence[Any], keywords: Mapping[str, Any]
) -> list[Any]:
    """Returns a value for each parameter. A pointer whose name ends in Optional may be left out, and is then null."""
    names = [parameter.name for parameter in parameters]
    takes = f"aclnn{name} takes ({', '.join(f'{parameter.type} {parameter.name}' for parameter in parameters)})"
    if len(values) > len(names):
        raise BadInput(f"{len(values)} arguments are too many: {takes}")
    given = dict(zip(names, values, strict=False))
    for keyword, value in keywords.items():
        if keyword not in names:
            raise BadInput(f"aclnn{name} has no parameter '{keyword}'{suggest(keyword, names)}")
        if keyword in given:
            raise BadInput(f"'{keyword}' is given twice: {takes}")
        given[keyword] = value
    for parameter in parameters:
        if parameter.name not in given and not (parameter.name.endswith("Optional") and parameter.type.endswith("*")):
            raise BadInput(f"'{parameter.name}' is missing: {takes}")
    return [given.get(name) for name in names]


class AclnnOperator:
    """Calls an operator of CANN or of a custom package on tensors that are on the host or on torch_npu's card."""

    def __init__(self, name: str, context: Context) -> None:
        self.name, self.context = name, context
        self.runtime = runtime()
        self.entry = find_operator(name)
        context.libraries[str(self.entry.library)] = None
        for reason in self.entry.passed_over:
            context.warnings.append(case_warning(WarningCode.PACKAGE_SKIPPED, f"{reason}; {self.entry.library} ran"))

    def __call__(self, /, *values: Any, **keywords: Any) -> None:
        bound = bind(self.name, self.entry.parameters, values, keywords)
        with contextlib.ExitStack() as stack:
            stream = self._ready_stream(stack)
            staging = stack.enter_context(contextlib.closing(Staging(self.runtime, self.context)))
            handles = stack.enter_context(contextlib.closing(Handles(self.runtime, staging, self.context)))
            arguments = []
            for parameter, value in zip(self.entry.parameters, bound, strict=True):
                try:
                    arguments.append(handles.argument(parameter.type, value))
                except BadInput as error:
                    raise BadInput(f"aclnn{self.name}'s {parameter.type} {parameter.name}: {error}") from None
            try:
                self._run(arguments, staging, stream)
            except AclError:
                with contextlib.suppress(CaseStopped):  # The guards need this, if the card can still be read.
                    staging.collect()
                raise
            staging.collect()
            for output in handles.outputs:
                self._note_shape(output)

    def _ready_stream(self, stack: contextlib.ExitStack) -> ctypes.c_void_p:
        """Returns a stream on which nothing is waiting, in a context that has the case's switches."""
        device = self.context.device
        if device.kind == "cpu":
            stream = self.runtime.open_card()
            if torch.are_deterministic_algorithms_enabled():
                stack.enter_context(self.runtime.deterministic())
            return stream
        torch.zeros(1, device=device.name)  # torch_npu tells CANN of a switch only when it next runs an operator.
        device.synchronize()  # It also queues its work on a thread of its own, which a call from here would overtake.
        return self.context.stream()

    def _run(self, arguments: list[Any], staging: Staging, stream: ctypes.c_void_p) -> None:
        size, executor = ctypes.c_uint64(), ctypes.c_void_p()
        if status := self.entry.plan(*arguments, ctypes.byref(size), ctypes.byref(executor)):
            raise AclError(self.runtime.explain(f"aclnn{self.name}GetWorkspaceSize", status))
        status = self.entry.launch(ctypes.c_void_p(staging.workspace(size.value)), size, executor, stream)
        problem = self.runtime.explain(f"aclnn{self.name}", status) if status else None
        # Even after an error, some of its kernels may have started.
        status = self.runtime.function("aclrtSynchronizeStream")(stream)
        if problem or status:
            raise AclError(problem or self.runtime.explain(f"the kernel of aclnn{self.name}", status))

    def _note_shape(self, output: PassedOutput) -> None:
        """Notes an output's new shape. An operator whose result's shape depends on the data writes it to the handle."""
        if not self.runtime.has("aclGetViewShape"):
            return
        extents, rank = ctypes.POINTER(ctypes.c_int64)(), ctypes.c_uint64()
        # These few bytes are never freed: that takes C++'s delete[].
        self.runtime.call("aclGetViewShape", output.handle, ctypes.byref(extents), ctypes.byref(rank))
        shape = tuple(extents[axis] for axis in range(rank.value))
        if shape != output.shape and {shape, output.shape} != {(), (1,)}:  # CANN takes these two shapes for the same.
            self.context.shapes[output.label] = shape
