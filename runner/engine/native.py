"""Calls an op that has no torch binding. It is given its outputs, so the golden runs first to find their shapes."""

from collections.abc import Callable, Sequence
from typing import NoReturn

from runner.devices.base import Device
from runner.engine.execute import OpCall
from runner.errors import CaseStopped
from runner.imports import Import
from runner.native.operator import NativeOperator, Outputs
from runner.reference.expected import ExpectedOutputs
from runner.reference.inputs import Inputs, LazyDict
from runner.reference.outputs import result_refs
from runner.results.types import CaseDetails, Phase
from runner.spec.native import STREAM, provided_names
from runner.spec.validators import as_dtype_or_none, as_shape


class _ReadsResults(CaseStopped):
    """The golden cannot run before the op."""


def _no_result(name: str) -> NoReturn:
    raise _ReadsResults(f"it reads got.{name}")


def provided_outputs(inputs: Inputs) -> Outputs:
    """Returns the shape and dtype of each output that the op is given: those stated, or else the golden's."""
    template = inputs.case.template
    names = set(provided_names(template)) - {STREAM}
    if not names:
        return {}
    refs = [ref for ref in result_refs(inputs, 1) if ref.name in names]
    expected = {}
    if template.raises is None or template.golden:
        try:
            expectations = ExpectedOutputs(inputs, LazyDict({}, _no_result))
        except _ReadsResults:
            pass
        else:
            for problem in expectations.problems:
                if not isinstance(problem, _ReadsResults):
                    raise problem
            expected = {output.ref.name: output for output in expectations.outputs}
            refs = refs if template.results else result_refs(inputs, max(expectations.count, 1))
    outputs = {}
    for ref in refs:
        known = expected.get(ref.name)
        shape = inputs.setting(ref.output.shape, as_shape, known.golden.shape if known else None)
        if shape is None:
            said = "the golden does not say how large it is before the op has run"
            raise CaseStopped(f"give '{ref.name}' a `shape` under `outputs`: {said}")
        dtype = known.dtype if known else inputs.setting(ref.output.dtype, as_dtype_or_none) or inputs.float_dtype
        outputs[ref.name] = shape, dtype
    return outputs


class _NativeCall(OpCall):
    """Adds the guards of a native operator to those of an ordinary call."""

    operator: NativeOperator

    def guards(self) -> tuple[dict[str, str], list[str]]:
        return self.operator.guards(*super().guards())


class NativeCalls:
    """Makes each call of one case's op."""

    def __init__(self, device: Device, imports: Sequence[Import]) -> None:
        self.device, self.imports = device, imports
        # These belong to the latest call, which may have been on a slice of the batch.
        self._inputs: Inputs | None = None
        self._outputs: Outputs = {}
        self._operator: NativeOperator | None = None

    def new(self, inputs: Inputs, guarded: bool, set_phase: Callable[[Phase], None]) -> OpCall:
        template = inputs.case.template
        if inputs is not self._inputs:
            set_phase(Phase.GOLDEN)
            self._inputs, self._outputs = inputs, provided_outputs(inputs)
            set_phase(Phase.OP)
        with inputs.errors_at("the op", template.op[0][1].line):
            self._operator = NativeOperator(template, inputs.data, self._outputs, self.device, self.imports, guarded)
        return _NativeCall(inputs, self._operator, self._operator.device, guarded)

    def complete(self, details: CaseDetails) -> None:
        """Adds to a record what ran, and where."""
        if self._operator is None:
            return
        context = self._operator.context
        details["warnings"] = [*details.get("warnings", []), *context.warnings]
        if context.libraries:
            details["library"] = ", ".join(context.libraries)
        if context.device.kind != self.device.kind:
            details["device"] = context.device.name
