"""This module says how a cann-bench task's results are judged: their dtypes, and which are compared and how."""

import re
from collections.abc import Mapping
from typing import Any

from runner.convert.cann_bench.task import CannBenchTask
from runner.convert.cells import Code, as_tuple
from runner.convert.draft import Draft
from runner.dtypes import DType, find_dtype

_NAMES_A_DTYPE = re.compile("dtype|(dst|out)_?type", re.IGNORECASE)


def add_expectations(
    task: CannBenchTask, draft: Draft, inputs: Mapping[str, Any], attributes: Mapping[str, Any]
) -> None:
    """Adds the outputs to the draft.

    `inputs` holds what stands for each tensor in a call, by the task's name for it.
    """
    if task.has_output_hook:
        draft.note("golden.py's get_output is not applied: the results are compared as they are")
    if task.outputs and task.has_fixed_results:
        outputs = draft.case["outputs"] = {}
        for position, declared in enumerate(task.outputs):
            name = f"out{position}" if task.outputs[1:] else "out"
            if declared.get("compare") is not False:
                outputs[name] = _compared(task, draft, name, declared, attributes)
            elif selected := _by_what_it_selects(draft, name, declared, inputs, attributes):
                outputs[name] = selected
            else:
                draft.note(f"the output {declared['name']} is not compared, as proto.yaml says")
                outputs[name] = "ignore"
    draft.note("the default standard applies; for cann-bench's own comparison, run with --standard cann-bench")
    if any(dtype.inexact for dtype in task.thresholds):
        draft.note("the precision_thresholds of floats in proto.yaml are not converted")


def _allowed(declared: Mapping[str, Any]) -> list[DType]:
    return [dtype for spelling in as_tuple(declared.get("dtype")) if (dtype := find_dtype(spelling))]


def _compared(
    task: CannBenchTask, draft: Draft, name: str, declared: Mapping[str, Any], attributes: Mapping[str, Any]
) -> dict[str, Any] | None:
    allowed = _allowed(declared)
    floats = [dtype for dtype in allowed if dtype.inexact]
    if not floats:  # An integer's threshold is how far off it may be.
        steps = [task.thresholds.get(dtype) for dtype in allowed]
        return {"standard": {"one-step": {"max_steps": steps[0]}}} if len(set(steps)) == 1 and steps[0] else None
    asked = [find_dtype(value) for key, value in attributes.items() if _NAMES_A_DTYPE.search(key)]
    if chosen := [dtype for dtype in asked if dtype in allowed]:
        return {"dtype": draft.slot(f"{name}_dtype", chosen[0])}
    if len(floats) < len(allowed):
        return None
    if draft.values.get("dtype") in floats:  # The dtype is stated, since a reference may end with a cast to it.
        return {"dtype": "dtype"}
    if floats[1:]:
        draft.note(f"the output {declared['name']} is expected in the first dtype that proto.yaml allows it")
    return {"dtype": draft.slot(f"{name}_dtype", floats[0])}


def _by_what_it_selects(
    draft: Draft, name: str, declared: Mapping[str, Any], inputs: Mapping[str, Any], attributes: Mapping[str, Any]
) -> dict[str, Any] | None:
    """Judges indices under `index_gather` by the values that they select, since tied values may come in any order."""
    rule, allowed = declared.get("index_gather"), _allowed(declared)
    if not isinstance(rule, dict) or not allowed or "golden" not in draft.case:
        return None
    source, dim, keepdim = inputs.get(str(rule.get("input"))), str(rule.get("dim_attr")), rule.get("keepdim_attr")
    if not isinstance(source, Code) or dim not in attributes:
        return None
    along = draft.attribute(dim, attributes[dim])
    restored = f".unsqueeze({along})" if keepdim and not attributes.get(str(keepdim)) else ""
    if isinstance(draft.case["golden"], str):
        draft.case["golden"] = {"result": draft.case["golden"]}
    expected = "result" if name == "out" else f"result[{name.removeprefix('out')}]"
    return {
        "dtype": max(allowed, key=lambda dtype: dtype.bits).name,
        "actual": f"{source}.gather({along}, got.{name}.long(){restored})",
        "expect": f"{source}.gather({along}, {expected}.long(){restored})",
        "judge_as": draft.inputs[source]["dtype"],
        "standard": "exact",
    }
