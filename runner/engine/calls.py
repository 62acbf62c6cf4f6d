"""Makes every call of one case's op, and collects what the guards find."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from runner.devices.base import Device
from runner.engine.execute import OpCall
from runner.engine.native import NativeCalls
from runner.engine.operator import Compile, TorchOperator
from runner.engine.seen import Seen, SeenCall
from runner.errors import CaseStopped
from runner.imports import Import
from runner.native.operator import is_native
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.golden import Golden
from runner.reference.inputs import Inputs
from runner.reference.outputs import is_ignored, result_refs
from runner.results.types import Finding, Phase
from runner.spec.validators import as_dtype_or_none
from runner.tensors.array import Array, of_values
from runner.tensors.definitions import NotCovered
from runner.tensors.host_tensor import holds_filler, other_filler
from runner.tensors.modules import KeptModules
from runner.tensors.torch_bridge import torch

Results = dict[str, Array | None]


class Calls:
    """Calls the op on fresh copies of its inputs. `got` holds the outputs of the first call, which are judged."""

    def __init__(
        self,
        inputs: Inputs,
        device: Device,
        guarded: bool,
        compile: Compile | None,
        set_phase: Callable[[Phase], None],
        imports: Sequence[Import],
        seen: Seen | None = None,
    ) -> None:
        self.inputs, self.device, self.compile, self.set_phase = inputs, device, compile, set_phase
        self.template = inputs.case.template
        self.native = NativeCalls(device, imports) if is_native(self.template, imports) else None
        self.guarded, self.seen = guarded and self.template.guards and not seen, seen
        self.got: Results = {}
        self.taken_over: set[str] = set()
        self.guards: dict[str, str] = {}
        self.findings: list[Finding] = []
        self.modules = KeptModules()

    def new(self, inputs: Inputs) -> OpCall:
        """Prepares a call by placing its inputs on the device, but does not make it."""
        if self.native:
            return self.native.new(inputs, self.guarded, self.set_phase)
        return OpCall(
            inputs, TorchOperator(inputs, inputs.case.template.op, self.device, self.compile), self.device, self.guarded
        )

    @contextlib.contextmanager
    def calling(self, inputs: Inputs | None = None, reseed: bool = True) -> Iterator[OpCall]:
        """Makes a call of the op, and reads its guards when the block ends, even after an error."""
        self.set_phase(Phase.OP)
        inputs = inputs or self.inputs
        call = SeenCall(inputs, self.device, self.seen) if self.seen else self.new(inputs)
        try:
            with self.modules.in_use():
                with self.device.around_call(inputs, reseed):
                    call.forward(reseed)
                yield call
        finally:
            self.taken_over |= call.taken_over
            states, evidence = call.guards()
            self.guards = states | {guard: state for guard, state in self.guards.items() if state == "broken"}
            self.findings += [Finding("fail", text) for text in evidence]

    def again(
        self, inputs: Inputs | None = None, reseed: bool = True, backward: ExpectedOutputs | None = None
    ) -> Results:
        """Calls the op again and returns its outputs.

        If `backward` is given, the gradients are computed too, from its upstream gradients.
        """
        with self.calling(inputs, reseed) as call:
            upstreams = backward and backward.upstreams_by_position
            return self.results(call) | (call.backward(upstreams) if upstreams else {})

    def results(self, call: OpCall) -> Results:
        """Returns a call's results and mutated inputs, on the host and by name."""
        refs = result_refs(self.inputs, len(call.results))
        if len(refs) != len(call.results):
            self._check_covered()
            names = ", ".join(ref.name for ref in refs)
            raise CaseStopped(
                f"the op gave {len(call.results)} result(s), but the case names {len(refs)}: {names}", "fail"
            )
        results: Results = {}
        for ref, value in zip(refs, call.results, strict=True):
            try:
                results[ref.name] = call.to_host(value)
                if type(value) is float:  # A Python number has no dtype of its own to check.
                    dtype = self.inputs.setting(ref.output.dtype, as_dtype_or_none) or self.inputs.float_dtype.real
                    results[ref.name] = of_values(np.array(value), dtype)
            except CaseStopped:
                if not is_ignored(ref, self.inputs):
                    raise
        return results | call.mutated()

    def count_unwritten(self, expectations: ExpectedOutputs, expected: Expected) -> int:
        """Counts the elements of an output that the op never wrote.

        A computed NaN may have the filler's bits, so the op is called again on memory filled in another way.
        """
        result = self.got.get(expected.ref.name)
        if not self.guarded or result is None or result.shape != expected.golden.shape:
            return 0
        marked = holds_filler(result)
        if expected.valid:
            marked &= expected.valid.codes.reshape(-1)
        if not marked.any():
            return 0
        with contextlib.suppress(CaseStopped), other_filler():
            second = self.again(backward=expectations if expected.ref.is_gradient else None).get(expected.ref.name)
            if second and second.shape == result.shape and (count := np.count_nonzero(marked & holds_filler(second))):
                self.guards["unwritten"] = "broken"
                return int(count)
        return 0

    def _check_covered(self) -> None:
        """Raises if a definition does not cover the call, since the op may then rightly give other results."""
        try:
            if any(step.definitions for _, step in self.template.golden):
                Golden(self.inputs, {}, torch.float64)
        except CaseStopped as stop:
            if isinstance(stop.__cause__, NotCovered):
                raise
