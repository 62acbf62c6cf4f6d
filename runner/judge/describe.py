"""This module writes what a case's record says about the case itself: its op, its lets and its inputs."""

import ast
import contextlib
import functools
import re
from collections.abc import Mapping
from typing import Any

from runner.dtypes import dtype_named
from runner.errors import BadInput
from runner.expr.evaluate import evaluate_plain, is_plain
from runner.expr.parse import Expression, identifier
from runner.results.types import CaseDetails, InputRecord
from runner.spec.case import LAYOUTS, RESULT, Case, Input, Template
from runner.spec.validators import as_layout
from runner.tensors.host_tensor import HostTensor
from runner.text import one_line

_MOST_ITEMS = 64  # A longer list is cut short, as text.


def describe_case(case: Case, tensors: Mapping[str, HostTensor] | None) -> CaseDetails:
    """Returns the record's fields that describe the case. `tensors` are its inputs, if they were drawn."""
    template = case.template
    if tensors is None:
        inputs = {spec.name: _declared(spec, case) for spec in template.inputs}
    else:
        inputs = {name: _drawn(host) for name, host in tensors.items()}
    optional: CaseDetails = {"mapped": template.mapped} if template.mapped else {}
    if case.ranks:
        optional["ranks"] = case.ranks
    if template.sample_of:
        optional["sample_of"] = template.sample_of
    if variant := case.variant:
        optional |= {"variant": variant.words, "group": variant.group, "base": variant.base, "repeat": template.repeat}
        optional |= {"order": variant.order} if variant.order else {}
    return optional | {
        "description": str(template.data.get("description") or ""),
        "op": template.sample_of or operator_of(template),
        "call": "\n".join(step.text if name == RESULT else f"{name}: {step.text}" for name, step in template.op),
        "dtype": _dtype_used(case, inputs),
        "tags": list(template.tags),
        "values": {name: _as_json(case.values[name]) for name, _ in template.lets if name in case.values},
        "inputs": inputs,
    }


def _dtype_used(case: Case, inputs: Mapping[str, InputRecord]) -> str:
    """Returns the case's dtype if it is stated or an input has it, or else the first float input's, or the first's."""
    own, used = str(case.values["dtype"]), [tensor["dtype"] for tensor in inputs.values() if "dtype" in tensor]
    if own in used or "dtype" in case.template.data:
        return own
    return next(iter([name for name in used if dtype_named(name).inexact] or used), own)


@functools.lru_cache(maxsize=64)
def operator_of(template: Template) -> str:
    """Returns a short name by which reports group cases: the one function that the op is about, or the template's."""
    trees = [ast.parse(step.code, mode="eval").body for _, step in template.op]
    symbols = {identifier(symbol): symbol for _, step in template.op for symbol in step.symbols}
    names = [
        node.func.id
        for tree in trees
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
    ]
    called = {symbols[name] for name in names if name in symbols}
    own = {
        symbol for symbol in called if symbol.startswith(("module.", "torch_npu.", "torch.ops.", "aclnn.", "program."))
    }
    if not own and len(trees) == 1 and isinstance(call := trees[0], ast.Call):
        inputs = {spec.name for spec in template.inputs}
        inside = [node for node in ast.walk(call) if node is not call and isinstance(node, ast.Call | ast.BinOp)]
        if not any(isinstance(node, ast.Name) and node.id in inputs for work in inside for node in ast.walk(work)):
            method = f"torch.{call.func.attr}" if isinstance(call.func, ast.Attribute) else ""
            own = {symbols.get(ast.unparse(call.func), method)} - {"", "torch.to"}
    if len(own) != 1:
        return template.name
    return re.sub(r"^(module|generic|helper|torch_npu|torch\.nn\.functional|torch\.ops|torch)\.", "", own.pop())


def _as_json(value: object) -> object:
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
    """Describes an input as far as the case's file does without torch."""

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
