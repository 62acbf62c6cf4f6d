"""Warnings that a case, as it ran, tested less than it seems to."""

import re
from collections.abc import Iterator
from typing import Any

from runner.engine.execute import Call
from runner.errors import CaseStopped
from runner.reference.expected import ExpectedOutputs
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import shares_memory

# Whether these copy depends on the dtype, which is wider in the golden.
_CASTS = re.compile(r"\.(to|type_as|astype|float|double|half|bfloat16)\(|_helper__wide\(|as_tensor\(|asarray\(")


def doubts(call: Call, expectations: ExpectedOutputs) -> Iterator[tuple[str, str]]:
    """Each a code and a sentence."""
    if call.inputs.case.mode == "eager":
        yield from _own_golden(call, expectations)
        values: list[Any] = [*call.results, *(placed.value for placed in call.placed.values())]
        on_device = any(isinstance(value, torch.Tensor) and value.device.type != "cpu" for value in values)
        if call.device.kind != "cpu" and not on_device:
            said = f"no input and no result of the op is on {call.device.name}"
            if not call.operator.calls_user_code:  # which may make its own transfers
                raise CaseStopped(f"{said}, so it was not tested")
            yield "not-on-device", said
    yield from _aliases(call, expectations)


def _own_golden(call: Call, expectations: ExpectedOutputs) -> Iterator[tuple[str, str]]:
    template, on_cpu = call.template, call.device.kind == "cpu"
    kernels = [
        symbol.removeprefix("module.")
        for _, step in template.golden
        for symbol in step.symbols
        if symbol.startswith("module.") or (on_cpu and re.match(r"torch\.ops\.(?!aten\.|prims\.)", symbol))
    ]
    same_text = [step.code for _, step in template.golden] == [step.code for _, step in template.op]
    for one in expectations.outputs:
        if kernels and same_text and one.ref.output.expect is None:
            yield (
                "golden-is-op",
                f"{one.ref.name}: {kernels[0]} is its own golden, so any formula would pass; write one",
            )
        elif on_cpu and expectations.is_the_op_itself(one):
            yield "golden-is-op", f"{one.ref.name}: the golden is this very op in the same precision; write a `golden`"


def _aliases(call: Call, expectations: ExpectedOutputs) -> Iterator[tuple[str, str]]:
    if _CASTS.search(call.operator.code) and not call.operator.calls_user_code:
        return
    for ref in (one.ref for one in expectations.outputs):
        if ref.source or ref.position is None or ref.output.actual:
            continue
        for label, placed in call.placed.items():
            aliased = label not in call.mutable and shares_memory(call.results[ref.position], placed.value)
            if aliased and not expectations.golden.gives_a_view(ref):
                yield (
                    "result-aliases-input",
                    f"{ref.name} lies in the memory of '{label}', where the golden gives a copy",
                )
