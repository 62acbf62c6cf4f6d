"""Finds the ways in which a case, as it ran, tested less than it seems to."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from runner.dtypes import FP64
from runner.engine.checks.own_golden import shared_code
from runner.engine.execute import OpCall
from runner.engine.seen import SeenCall
from runner.errors import CaseStopped
from runner.reference.expected import ExpectedOutputs
from runner.results.types import CaseWarning
from runner.results.warning_codes import WarningCode, case_warning
from runner.spec.case import KERNEL, REFERENCE
from runner.tensors.host_tensor import same_bytes
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import shares_memory

# Whether these copy depends on the dtype, which is wider in the golden.
_CASTS = re.compile(r"\.(to|type_as|astype|float|double|half|bfloat16)\(|_helper__wide\(|as_tensor\(|asarray\(")


def doubts(call: OpCall, expectations: ExpectedOutputs) -> Iterator[CaseWarning]:
    if isinstance(call, SeenCall):  # The op did not run in this process, so nothing is known of how it ran.
        return
    if name := shared_code(call, expectations):
        yield case_warning(
            WarningCode.GOLDEN_IS_OP, f"the golden runs {name} too, so that code is compared with itself"
        )
    elif call.inputs.case.mode == "eager" and call.device.kind == "cpu" and not call.taken_over:
        yield from _same_precision(call, expectations)
    values: list[Any] = [*call.results, *(placed.value for placed in call.placed.values())]
    on_device = any(isinstance(value, torch.Tensor) and value.device.type != "cpu" for value in values)
    if call.inputs.case.mode == "eager" and call.device.kind != "cpu" and not on_device:
        said = f"no input and no result of the op is on {call.device.name}"
        if not call.operator.calls_user_code:  # A user's code may make its own transfers.
            raise CaseStopped(f"{said}, so it was not tested")
        yield case_warning(WarningCode.NOT_ON_DEVICE, said)
    yield from _aliases(call, expectations)


def left_alone(expectations: ExpectedOutputs) -> Iterator[tuple[str, CaseWarning]]:
    """Yields a warning for each input that the op was to change, but that came back as it was.

    If such an input passes, so would an op that skips it.
    """
    inputs, golden = expectations.inputs, expectations.golden
    for expected in () if inputs.case.variant else expectations.outputs:
        ref = expected.ref
        after = golden.got.get(ref.name) if ref.source and not ref.is_gradient else None
        if not after or not after.size or expected.valid or after.shape != expected.golden.shape:
            continue
        before = inputs.tensors[ref.label].values
        if after.shape != before.shape or not same_bytes(after.codes, before.codes):
            continue
        is_idle = np.array_equal(expected.golden.values(), before.values(), equal_nan=True)
        if not is_idle or (inputs.given and len(expectations.outputs) == 1):
            said = f"{ref.name} came back as it was: the change is too small to see, or it held the answer already"
            yield ref.name, case_warning(WarningCode.NO_CHANGE, said)


def _same_precision(call: OpCall, expectations: ExpectedOutputs) -> Iterator[CaseWarning]:
    """Warns if the golden is the very kernel that ran. A stock operator may be held to its float64 form."""
    template, constants = call.template, call.inputs.constants
    if KERNEL in constants:
        is_same = constants[KERNEL].function is constants[REFERENCE].function
    else:
        is_same = [step.code for _, step in template.golden] == [step.code for _, step in template.op]
    has_floats = any(host.dtype.inexact for host in call.inputs.tensors.values())
    for expected in expectations.outputs if is_same else ():
        is_exact = not (has_floats or expected.golden.dtype.inexact)
        if expected.ref.output.expect is None and (is_exact or expected.dtype.real in (expectations.working, FP64)):
            said = (
                f"{expected.ref.name}: the golden is this very op in the same precision, so it is compared with itself"
            )
            yield case_warning(WarningCode.GOLDEN_IS_OP, said)


def _aliases(call: OpCall, expectations: ExpectedOutputs) -> Iterator[CaseWarning]:
    if _CASTS.search(call.operator.code) and not call.operator.calls_user_code:
        return
    read = {name for step in call.template.expected_values for name in step.variables}
    for ref in (expected.ref for expected in expectations.outputs):
        if ref.source or ref.position is None or ref.output.actual:
            continue
        for label, placed in call.placed.items():
            aliased = label not in call.mutable and shares_memory(call.results[ref.position], placed.value)
            is_recorded = label.partition("[")[0] not in read  # Such an input is a result that was made elsewhere.
            if aliased and not is_recorded and not expectations.golden.gives_a_view(ref):
                said = f"{ref.name} lies in the memory of '{label}', where the golden gives a copy"
                yield case_warning(WarningCode.RESULT_ALIASES_INPUT, said)
