"""Finds what an op wrongly keeps between calls, by calling it first on other inputs in the same memory."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from runner.devices.placement import PAD, InputMemory
from runner.engine.calls import Calls
from runner.engine.checks.invariance import identical
from runner.engine.checks.sizes import resized
from runner.engine.checks.variants import leave_out_if_refused, unfair_if_it_stops
from runner.engine.execute import OpRaised
from runner.reference.inputs import Inputs
from runner.results.types import Finding
from runner.shapes import Shape
from runner.tensors.array import Array
from runner.tensors.host_tensor import HostTensor, each, items_of
from runner.tensors.torch_bridge import torch


@contextlib.contextmanager
def after_an_earlier_call(calls: Calls) -> Iterator[None]:
    """Wraps the call that is judged, and makes an earlier call first if the variant asks for that."""
    inputs, variant = calls.inputs, calls.inputs.case.variant
    if variant is None or variant.earlier is None:
        yield
        return
    earlier = _earlier(inputs)
    memory = {}
    for label in inputs.tensors.keys() & earlier.tensors.keys():
        hosts = inputs.tensors[label], earlier.tensors[label]
        memory[label] = InputMemory(2 * PAD + max(host.layout.span for host in hosts) * max(hosts[0].dtype.itemsize, 1))
    earlier.memory, inputs.memory = dict(memory), dict(memory)
    try:
        with calls.calling(earlier) as call:
            own = [result for result in call.results if _is_apart(result, list(memory.values()))]
            before = [(array := call.to_host(result)) and Array(np.array(array.codes), array.dtype) for result in own]
    except OpRaised as raised:
        leave_out_if_refused(raised)
        raise
    yield
    if not all(identical(then, call.to_host(result), None) for then, result in zip(before, own, strict=True)):
        calls.findings.append(Finding("fail", "the second call changed a result that the first one had returned"))


def _earlier(inputs: Inputs) -> Inputs:
    """Draws the inputs of the earlier call.

    Floats that cannot be drawn again are reversed, which keeps their range and any symmetry.
    """
    case, variant = inputs.case, inputs.case.variant
    assert variant
    case = replace(case, variant=replace(variant, salt=f"{variant.salt} earlier"))
    calls_for = inputs.given or None
    with unfair_if_it_stops():
        moves = variant.earlier
        earlier = resized(case, moves, inputs.seed, calls_for) if moves else Inputs(case, inputs.seed, given=calls_for)

    def reverse(host: HostTensor) -> HostTensor:
        codes = np.array(np.flip(host.values.dense()), order="C")
        return replace(host, values=Array(codes, host.dtype)) if host.dtype.inexact else host

    def shapes(of: Inputs, name: str) -> list[Shape]:
        return [host.values.shape for host in items_of(of.data[name])]

    for spec in case.template.inputs:
        is_kept = case.template.second_call and spec.name not in case.template.second_call
        if is_kept and shapes(earlier, spec.name) == shapes(inputs, spec.name):
            earlier.replace_input(spec.name, inputs.data[spec.name])
        elif spec.file or spec.name in inputs.given:
            earlier.replace_input(spec.name, each(earlier.data[spec.name], reverse))
    return earlier


def _is_apart(result: Any, memory: list[InputMemory]) -> bool:
    """Says whether a result is a tensor outside the inputs' memory, which the next call's values must change."""
    if isinstance(result, np.ndarray):
        return not any(block.holds(result.ctypes.data) for block in memory)
    is_dense = isinstance(result, torch.Tensor) and result.layout == torch.strided
    return is_dense and not any(block.holds(result.data_ptr()) for block in memory)
