"""This module reads a task of cann-bench: `cases.yaml` or `cases.csv`, with `proto.yaml` and `golden.py` beside it."""

import math
import re
from collections.abc import Mapping
from typing import Any

from runner.convert.call import Binding, bind, call_text
from runner.convert.cann_bench.outputs import add_expectations
from runner.convert.cann_bench.task import HOOK, CannBenchTask
from runner.convert.cells import Code, as_number, as_tuple, checked, depth_of, field_of, is_real, read_cell, with_tuples
from runner.convert.choices import Choices, given_call, lacking, require_golden
from runner.convert.draft import Draft, is_name
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.tensors import Formula, Note, Tensor, TensorArgument, drawn_between, held_by, result_dtype
from runner.dtypes import DType, dtype_named
from runner.spec.validators import as_shape

MARKS = ("operator", "case_id", "input_shape", "value_range")
LITERALS = ("input_shape", "dtype", "attrs", "value_range")

_SUBMISSION = "cann_bench"  # In this module cann-bench looks for a submitted operator.
_HALF_NAN = Formula("where(bernoulli(), nan, uniform(-1, 1))")


def fill_from_text(task: CannBenchTask, cells: Mapping[str, str], draft: Draft, choices: Choices) -> None:
    fill(
        task,
        {name: read_cell(name, text) if name in LITERALS else text for name, text in cells.items()},
        draft,
        choices,
    )


def fill(task: CannBenchTask, case: Any, draft: Draft, choices: Choices) -> None:
    case = with_tuples(case)
    shapes = field_of(case, "input_shape", tuple)
    draft.operator = str(case.get("operator") or task.function or "task")
    draft.description = str(case.get("note") or "")
    function = task.function or re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", draft.operator).lower()
    names = task.input_names(len(shapes))
    attributes = _attributes(case, task, draft)
    tensors = _tensors(case, shapes, names, draft.note)
    draft.set_dtype(result_dtype(tensors, (), False, draft.note))
    codes = _add_inputs(task, names, tensors, attributes, draft)
    passed = {name: value for name, value in attributes.items() if not task.signature or name in task.signature.names}
    for name, value in passed.items():
        draft.attribute(name, value)

    def called(callee: str) -> str:
        if task.signature and (callee in (task.reference, task.oracle) or not choices.signatures(callee)):
            return Binding(callee, task.signature, task.takers(len(codes)), passed).call(draft, codes)
        binding = bind(callee, choices.signatures(callee), tensors, passed)
        if choices.signatures(callee) and not binding.signature:
            raise lacking(draft, Kind.NO_OP, f"{callee} does not take these arguments", "write out its call")
        return binding.call(draft, codes)

    advice = "give --golden, or --import golden.py" if task.has_python else "give --golden"
    op = choices.op or (f"{_SUBMISSION}.{function}" if choices.has_module(_SUBMISSION) else task.reference)
    if not op:
        cause = "a task holds no operator to test"
        fix = f"give --op or --import {_SUBMISSION}" + ", and --import golden.py for its golden" * task.has_python
        raise lacking(draft, Kind.NO_OP, cause, fix)
    if op == task.reference:
        draft.note(f"with no --op or --import {_SUBMISSION}, the op is the task's reference, run in the case's dtype")
    draft.case["op"] = given_call(draft, op, function, called)
    if golden := choices.golden or task.oracle:
        draft.case["golden"] = given_call(draft, golden, function, called)
    require_golden(draft, choices, "the task's golden.py is not named", advice)
    if task.module:
        draft.modules.append(task.module)
    add_expectations(task, draft, dict(zip(names, codes, strict=True)), passed)


def _attributes(case: Mapping[str, Any], task: CannBenchTask, draft: Draft) -> dict[str, Any]:
    """Reads the attributes as cann-bench does.

    Text that spells a number is that number, and what the function does not take is dropped.
    """
    attributes = {}
    for name, value in field_of(case, "attrs", dict, {}).items():
        if not is_name(str(name)):
            raise Unconvertible(f"attrs: '{name}' cannot be the name of an argument")
        if task.signature is None or name in task.signature.names or task.hook_takes(name):
            attributes[name] = as_number(value)
    return attributes


def _tensors(case: Mapping[str, Any], shapes: tuple[Any, ...], names: list[str], note: Note) -> list[TensorArgument]:
    dtypes = as_tuple(case.get("dtype"))
    ranges: Any = case.get("value_range")
    if isinstance(ranges, dict):
        if unknown := ranges.keys() - set(names):
            raise Unconvertible(f"value_range: there is no input called {min(map(str, unknown))}")
        ranges = tuple(ranges.get(name) for name in names)
    elif depth_of(ranges) < 2:
        ranges = (ranges,)
    return [_argument(shape, _at(dtypes, i), _at(ranges, i), note) for i, shape in enumerate(shapes)]


def _at(entries: tuple[Any, ...], position: int) -> Any:
    """Returns the entry at a position. The last entry serves for all later positions."""
    return entries[min(position, len(entries) - 1)] if entries else None


def _argument(shape: Any, dtype: Any, span: Any, note: Note) -> Any:
    if shape is None or shape == (None,):
        return None
    dtypes, spans = as_tuple(dtype), span if depth_of(span) > 1 else (span,)
    if depth_of(shape) > 1:
        return [_argument(item, _at(dtypes, i), _at(spans, i), note) for i, item in enumerate(shape)]
    found = checked("dtype", _at(dtypes, 0), dtype_named)
    return Tensor(checked("input_shape", shape, as_shape), found, _data(found, spans[0], note))


def _data(dtype: DType, span: Any, note: Note) -> dict[str, Any]:
    ends = [as_number(end) for end in as_tuple(span)]
    if all(end is None for end in ends):
        ends = [0, 1 if dtype.inexact else min(100, dtype.largest)]
    if len(ends) > 2 or not all(map(is_real, ends)):
        raise Unconvertible(f"value_range: a range is [lo, hi], not {str(span)[:60]}")
    low, high = ends[0], ends[-1]
    if dtype.inexact and (math.isnan(low) or math.isnan(high)):
        return {"values": _HALF_NAN}
    if dtype.inexact and (math.isinf(low) or math.isinf(high)):
        return {"uniform": [-1, 1], "special": [-math.inf, math.inf]}
    special: dict[str, Any] = {"special": []} if dtype.inexact else {}
    return drawn_between(dtype, *held_by(dtype, (low, high), "value_range", note)) | special


def _add_inputs(
    task: CannBenchTask, names: list[str], tensors: list[TensorArgument], attributes: dict[str, Any], draft: Draft
) -> list[Any]:
    """Adds the inputs to the draft.

    A tensor that the task's hook may replace is drawn under another name, and the hook gives the input itself.
    """
    replaced = task.replaced_by_hook(names)
    if task.has_python and not task.module:
        draft.note(f"golden.py is not named with --import, so any {HOOK} in it does not shape the inputs")
    codes = [
        draft.add_input(draft.new_name(f"drawn_{name}" if index in replaced else name, f"x{index}"), tensor)
        for index, (name, tensor) in enumerate(zip(names, tensors, strict=True))
    ]
    if not replaced:
        return codes
    assert task.module
    keywords: dict[str, Any] = {
        name: draft.attribute(name, value) for name, value in attributes.items() if task.hook_takes(name)
    }
    if task.hook_takes_tensors_in_order:
        hook = call_text(f"{task.module.root}.{HOOK}", codes, keywords)
    else:
        keywords |= dict.fromkeys(task.declared_inputs[len(names) :]) | dict(zip(names, codes, strict=True))
        hook = call_text(f"{task.module.root}.{HOOK}", (), keywords)
    for index in replaced:
        tensor = tensors[index]
        if isinstance(tensor, list):
            raise Unconvertible(f"{HOOK} may replace the list {names[index]}", Kind.UNSUPPORTED)
        if tensor:
            name = draft.new_name(names[index], f"made{index}")
            draft.inputs[name] = {"dtype": draft.inputs[codes[index]]["dtype"], "values": f"{hook}[{index}]"}
            codes[index] = Code(name)
    return codes
