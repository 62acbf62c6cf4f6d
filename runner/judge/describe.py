"""What a case's record says about the case itself: its op, its lets and its inputs."""

import contextlib
import functools
import re
from collections.abc import Mapping
from typing import Any

from runner.dtypes import dtype_named
from runner.errors import BadInput
from runner.expr.evaluate import evaluate_plain, is_plain
from runner.expr.parse import Expression
from runner.results.types import CaseDetails, InputRecord
from runner.spec.case import LAYOUTS, RESULT, Case, Input, Template
from runner.spec.validators import as_layout
from runner.tensors.host_tensor import HostTensor
from runner.text import one_line

_MOST_ITEMS = 64  # a longer list is cut short, as text


def describe_case(case: Case, tensors: Mapping[str, HostTensor] | None) -> CaseDetails:
    """`tensors` are the inputs, if they were drawn."""
    template = case.template
    if tensors is None:
        inputs = {spec.name: _declared(spec, case) for spec in template.inputs}
    else:
        inputs = {name: _drawn(host) for name, host in tensors.items()}
    mapped: CaseDetails = {"mapped": template.mapped} if template.mapped else {}
    return mapped | {
        "description": str(template.data.get("description") or ""),
        "op": operator_of(template),
        "call": "\n".join(step.text if name == RESULT else f"{name}: {step.text}" for name, step in template.op),
        "dtype": str(case.values["dtype"]),
        "tags": list(template.tags),
        "values": {name: _as_json(case.values[name]) for name, _ in template.lets if name in case.values},
        "inputs": inputs,
    }


@functools.lru_cache(maxsize=64)
def operator_of(template: Template) -> str:
    """A short name by which reports group cases: the one function that the op is about, else the template's name."""
    called = [
        symbol
        for _, step in template.op
        for symbol in step.symbols
        if not symbol.startswith(("dtype.", "math.", "helper.", "typed."))
        and f"{symbol.replace('.', '__')}(" in step.code
    ]
    own = [
        symbol for symbol in called if symbol.startswith(("module.", "torch_npu.", "torch.ops.", "aclnn.", "program."))
    ]
    if len(set(own or called)) != 1:
        return template.name
    return re.sub(r"^(module|generic|torch_npu|torch\.nn\.functional|torch\.ops|torch)\.", "", (own or called)[0])


def _as_json(value: Any) -> Any:
    if isinstance(value, list | tuple) and len(value) <= _MOST_ITEMS:
        return [_as_json(item) for item in value]
    return value if isinstance(value, int | float | None) else one_line(value)


def _drawn(host: HostTensor) -> InputRecord:
    return {"shape": list(host.values.shape), "dtype": host.dtype.name, "layout": _layout(host)}


def _layout(host: HostTensor) -> str | dict[str, Any]:
    view = host.view
    if view is None:
        return "contiguous"
    for name in LAYOUTS:
        with contextlib.suppress(BadInput):
            if as_layout(name, view.shape) == (view.strides, view.offset):
                return name
    return {"strides": list(view.strides), "offset": view.offset}


def _declared(spec: Input, case: Case) -> InputRecord:
    """As much as the case's file says without torch."""

    def known(expression: Expression | None) -> Any:
        return evaluate_plain(expression, case.values) if expression and is_plain(expression, case.values) else None

    record: InputRecord = {}
    if (shape := known(spec.shape)) is not None:
        record["shape"] = list(shape)
    if dtype := known(spec.dtype):
        record["dtype"] = dtype_named(dtype).name
    elif not (spec.dtype or spec.file):
        record["dtype"] = str(case.values["dtype"])
    layout = known(spec.layout) if spec.layout else "contiguous"
    if isinstance(layout, str):
        record["layout"] = layout
    elif layout is not None and shape is not None:
        strides, offset = as_layout(layout, shape)
        record["layout"] = {"strides": list(strides), "offset": offset}
    return record
