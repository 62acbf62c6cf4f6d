"""Computes the baseline, a second opinion that some standards read. Nothing is computed until one does."""

import ast
import contextlib
import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.devices.base import CPU, Device
from runner.dtypes import BF16, FP16, FP32, DType
from runner.engine.execute import OpCall
from runner.engine.operator import TorchOperator
from runner.errors import BadInput, CaseStopped
from runner.expr.evaluate import Steps
from runner.expr.parse import identifier
from runner.measure.evidence import Baseline, UnusableBaseline
from runner.reference.actual import compared
from runner.reference.expected import Expected, ExpectedOutputs
from runner.reference.golden import Golden
from runner.reference.outputs import result_refs
from runner.tensors.array import Array
from runner.tensors.coerce import as_array
from runner.tensors.host_tensor import HostTensor, same_bytes
from runner.tensors.torch_bridge import from_tensor, to_tensor, torch, torch_dtype
from runner.tensors.torch_functions import round_to, widened

_PRODUCTS = frozenset({"mm", "bmm", "mv", "einsum", "linear", "tensordot"})  # All of these end in the same kernel.


@dataclass(frozen=True)
class Stored:
    """Holds the results of another run, by name, for use as the baseline."""

    results: Mapping[str, Array | None]
    same_kernel: bool  # This is true if its op and its environment suggest the same kernel.


class Baselines:
    """Gives the baseline of each output of a case. The baseline runs only once for all of them."""

    def __init__(self, expectations: ExpectedOutputs, device: Device, stored: Stored | None = None) -> None:
        self.expectations, self.device, self.stored = expectations, device, stored
        self.inputs, self.template = expectations.inputs, expectations.template
        self.spec = self.template.baseline
        self._by_position: list[Array | None] = []
        self.may_be_the_op = True  # This is false where results are made up, as in an audit.
        self.place = device if self.spec.on_device else CPU

    def of(self, expectation: Expected, actual: Array, dtype: DType) -> Baseline:
        try:
            source = self._source
            if isinstance(source, CaseStopped):
                raise source
            values = source(expectation)
        except (CaseStopped, BadInput) as stop:
            raise UnusableBaseline(f"the baseline could not be computed: {stop}") from None
        if values.shape != expectation.golden.shape:
            raise UnusableBaseline(
                f"the baseline has the shape {list(values.shape)}, not {list(expectation.golden.shape)}"
            )
        if values.dtype is FP32 and dtype in (FP16, BF16) and expectation.judge_as in (None, dtype):
            values = from_tensor(to_tensor(values).to(torch_dtype(dtype)))
        in_float32 = self.spec.kind == "fp32" and not (
            self.stored or self.spec.rounded_steps or expectation.ref.is_gradient
        )
        eps = FP32.eps if in_float32 else max(self.inputs.float_dtype.eps, FP32.eps)
        return Baseline(values, eps, self.may_be_the_op and self._is_same_kernel(values, actual))

    @functools.cached_property
    def _source(self) -> Callable[[Expected], Array] | CaseStopped:
        try:
            if self.stored or self.spec.kind in ("eager", "op"):
                results = self.stored.results if self.stored else self._call(self.spec.op or self.template.op)
                return functools.partial(self._among, results)
            golden = self._golden()
        except CaseStopped as stop:
            return stop
        return lambda expectation: as_array(golden.expected(expectation.ref))

    def _among(self, results: Mapping[str, Array | None], expectation: Expected) -> Array:
        ref = expectation.ref
        raw = results.get(ref.name)
        if raw and ref.source and ref.position is not None and ref.position < len(self._by_position):
            untouched = self.inputs.tensors[ref.label].has_values_of(
                HostTensor(raw)
            )  # An op that is not in place leaves its input untouched, and returns the values instead.
            raw = self._by_position[ref.position] if untouched else raw
        if raw is None:
            lacks = "the dumps given with --baseline hold nothing" if self.stored else "it gives nothing"
            raise CaseStopped(f"{lacks} for '{expectation.ref.name}'")
        if expectation.ref.output.actual or (expectation.dtype.torch is None and not raw.dtype.inexact):
            return compared(self.expectations, expectation, results)[0]
        return raw

    def _call(self, steps: Steps) -> dict[str, Array | None]:
        call = OpCall(self.inputs, TorchOperator(self.inputs, steps, self.place), self.place, guarded=False)
        call.forward()
        refs = result_refs(self.inputs, len(call.results))
        results = {ref.name: call.to_host(value) for ref, value in zip(refs, call.results, strict=False)}
        self._by_position = list(results.values())
        results |= call.mutated()
        if upstreams := self.expectations.upstreams_by_position:
            results |= call.backward(upstreams)
        return results

    def _golden(self) -> Golden:
        def native(_: str, host: HostTensor) -> torch.Tensor:
            own = to_tensor(host.values) if host.dtype.torch else widened(host.values, torch.float32)
            return own.to(self.place.name, copy=True)

        got, upstreams = self.expectations.golden.got, self.expectations.upstreams
        held: dict[int, DType] = {}  # A kernel's backward pass starts from its rounded results.

        def saved(tensor: torch.Tensor) -> Any:
            dtype = held.get(tensor.data_ptr()) if tensor.is_floating_point() else None
            return round_to(tensor.detach(), dtype).to(tensor.dtype) if dtype else tensor

        widens = self.spec.kind == "fp32"
        hooks = torch.autograd.graph.saved_tensors_hooks(lambda tensor: tensor.detach(), saved)
        with self.place.running("baseline"), hooks if upstreams and widens else contextlib.nullcontext():
            golden = Golden(
                self.inputs, got, torch.float32, None if widens else native, self._held, self.place.library, _stored
            )
            for ref, host in upstreams.items():
                if getattr(result := golden.expected(ref), "requires_grad", False) and host.dtype.bits < 32:
                    held[result.data_ptr()] = host.dtype
            if upstreams:
                golden.backward(upstreams)
        return golden

    def _held(self, name: str, value: Any) -> Any:
        """Rounds a step, and its gradient, to the case's dtype if a sound kernel may hold it in that dtype."""
        if name not in self.spec.rounded_steps:
            return value
        if isinstance(value, list | tuple):
            return [self._held(name, item) for item in value]
        return _stored(value, self.inputs.float_dtype)

    def _is_same_kernel(self, values: Array, actual: Array) -> bool:
        """Says whether the baseline is the kernel under test.

        It is if it makes the same calls in the same precision. Equal bits only confirm that. By themselves they prove
        nothing.
        """

        def identical() -> bool:
            return values.dtype is actual.dtype and same_bytes(np.asarray(values.codes), np.asarray(actual.codes))

        if self.stored:
            return self.stored.same_kernel and identical()
        kind, op = self.spec.kind, self.template.op
        if self.place.kind != self.device.kind or self.inputs.case.mode != "eager":
            return False
        floats = {host.dtype.real for host in self.inputs.tensors.values() if host.dtype.inexact}
        if kind == "fp32" and not (floats <= {FP32} and actual.dtype.real is FP32):
            return False
        steps = op if kind == "eager" else self.spec.op or self.template.golden
        if [step.code for _, step in steps] == [step.code for _, step in op]:
            return True
        return _vocabulary(steps) == _vocabulary(op) and identical()


def _stored(value: Any, dtype: DType) -> Any:
    rounded = round_to(value, dtype)
    if getattr(rounded, "requires_grad", False):
        rounded.register_hook(lambda gradient: round_to(gradient, dtype).to(gradient.dtype))
    return rounded


def _vocabulary(steps: Steps) -> set[str]:
    """Returns the functions and operators that the steps use, however torch's own functions are spelt."""
    own = {identifier(symbol) for _, step in steps if step.calls_user_code for symbol in step.symbols}
    words = set()
    for node in (node for _, step in steps for node in ast.walk(ast.parse(step.code))):
        if isinstance(node, ast.Call):
            name = ast.unparse(node.func)
            words.add(name if name in own else re.split(r"\.|__", name)[-1])
        elif isinstance(node, ast.BinOp):
            words.add({ast.MatMult: "matmul", ast.Mult: "mul"}.get(type(node.op), type(node.op).__name__.lower()))
    return {"matmul" if word in _PRODUCTS else word for word in words}
