"""ATK's case files: a JSON list with one object for each case."""

import functools
import math
import random
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner.convert.atk.values import LEFT_OUT, read_value
from runner.convert.call import Argument, OrderedCall, call_text, writes_in_place
from runner.convert.cells import Code, field_of
from runner.convert.choices import ACLNN, Choices, given_call, is_aclnn, is_function, lacking, require_golden
from runner.convert.draft import Draft, is_name
from runner.convert.operator_sources import aclnn_parameters
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.source import Entry, Source
from runner.convert.tensors import result_dtype, tensors_in

# The comparisons whose names say all there is to know of them.
_STANDARDS = {"md5": "bitwise", "equal": "exact"}
_RATIOS = {"max_re_ratio": "mare", "avg_re_ratio": "mere", "root_mean_squared_ratio": "rmse"}
_NOT_CONVERTED = ("outputs", "method_inputs", "tensor_input")


def is_cases(data: Any) -> bool:
    return isinstance(data, list) and any(isinstance(case, dict) and {"name", "inputs"} <= case.keys() for case in data)


def read(path: Path, cases: list[Any]) -> Source:
    entries = []
    for number, case in enumerate(cases, 1):
        name = case.get("id") if isinstance(case, dict) else None
        entries.append(
            Entry(number, name if isinstance(name, int | str) else None, functools.partial(_fill, path, case))
        )
    return Source(path, entries, "item")


def _fill(path: Path, case: Any, draft: Draft, choices: Choices) -> None:
    name, executor = field_of(case, "name", str, ""), field_of(case, "api_type", str, "function")
    api = field_of(case, "aclnn_name", str, "").removeprefix(ACLNN)
    draft.operator = api or name
    reference = name if executor == "function" else None
    arguments = _arguments(field_of(case, "inputs", list), random.Random(f"{name} {draft.name}"), draft)
    call = OrderedCall(draft, arguments, choices.signatures(name))
    promotes = bool(call.signature and call.signature.promotes)
    draft.set_dtype(result_dtype(call.values, call.values, promotes, draft.note))

    def called(function: str, golden: bool = False) -> str:
        if function == ACLNN or is_aclnn(function):
            return _aclnn_call(draft, call, path, api if function == ACLNN else function.partition(".")[2])
        if function == reference:
            return call.as_listed(function, golden)
        return call.by_position(function, choices.signatures(function), golden)

    if reference is not None and not is_function(reference):
        raise Unconvertible(f"`name` must be a dotted name such as torch.add, not '{name[:80]}'")
    draft.case["op"] = op = given_call(draft, choices.op or reference or ACLNN, name, called)
    function = op.partition("(")[0]
    if choices.golden:
        draft.case["golden"] = given_call(draft, choices.golden, name, functools.partial(called, golden=True))
    elif reference and not reference.endswith("_") and (function != reference or call.casts):
        draft.case["golden"] = called(reference, golden=True)
    if mutated := call.input_names(0) if arguments and writes_in_place(function) else call.mutated:
        draft.case["mutates"] = mutated
    cause = f"its golden is the Python executor '{executor}', which may do other than call {name or 'one function'}"
    require_golden(draft, choices, cause)
    _add_options(case, draft, call)


def _aclnn_call(draft: Draft, call: OrderedCall, path: Path, api: str) -> str:
    """ATK lists the operator's arguments in order, less its outputs."""
    if not is_name(api):
        raise Unconvertible("`aclnn_name` names no operator; give --op", Kind.NO_OP)
    declared = aclnn_parameters(path, api)
    if declared is None:
        count = 0 if api.startswith("Inplace") else 1
        draft.note("with no header in op_api/, an aclnn operator is taken to have one output, last; check `op`")
    else:
        count = len(declared) - len(call.codes)
        if count < 0 or any(parameter.type != "aclTensor*" for parameter in declared[len(call.codes) :]):
            cause = f"aclnn{api} takes {', '.join(parameter.name for parameter in declared)}"
            raise lacking(draft, Kind.NO_OP, cause, "write out its call with --op")
    outputs = ["out"] if count == 1 else [f"out{index}" for index in range(count)]
    if count > 1:
        draft.case["outputs"] = outputs
    return call_text(f"{ACLNN}.{api}", [*call.codes, *map(Code, outputs)], {})


def _arguments(inputs: list[Any], chance: random.Random, draft: Draft) -> list[Argument]:
    arguments = []
    for item in inputs:
        members = item if isinstance(item, list) else [item]
        name = field_of(members[0], "name", str, "") if members else ""
        if name and not name.isidentifier():
            raise Unconvertible(f"'{name[:40]}' cannot be the name of an argument")
        if members and members[0].get("dtype") == "non_param":
            draft.note(f"'{name}' is for ATK itself (non_param), and is not passed to the op")
            continue
        values = [read_value(member, chance, draft.note) for member in members]
        if LEFT_OUT in values:
            if not name:
                raise Unconvertible("an argument with no name is left at its default", Kind.UNSUPPORTED)
            continue
        if not isinstance(item, list) or values == [None]:
            value = values[0]
        else:
            value = values if any(tensors_in(values)) else tuple(values)
        has_gradient = any(member.get("backward") for member in members)
        arguments.append(Argument(name, value, bool(name), has_gradient))
    return arguments


def _add_options(case: Mapping[str, Any], draft: Draft, call: OrderedCall) -> None:
    draft.description = str(case.get("note") or case.get("case_name") or "")
    _add_standard(field_of(case, "standard", dict, {}).get("acc") or "default", draft)
    if case.get("backward") and (is_aclnn(draft.case["op"]) or "mutates" in draft.case):
        draft.note("`backward` is not converted for this op: only the forward results are judged")
    elif case.get("backward") and call.differentiated:
        draft.case["grad"] = call.differentiated
    if message := field_of(case, "expected_error_msg", str, ""):
        draft.case["raises"] = re.escape(message).replace("\0", r"\x00")
    for key in _NOT_CONVERTED:
        if case.get(key) is not None:
            draft.note(f"`{key}` is not converted")


def _add_standard(accuracy: Any, draft: Draft) -> None:
    name, options = accuracy, None
    if isinstance(accuracy, dict) and len(accuracy) == 1:
        [(name, options)] = accuracy.items()
    options = options if isinstance(options, dict) else {}
    ratios = {ours: options[theirs] for theirs, ours in _RATIOS.items() if theirs in options}
    if ratios and all(isinstance(ratio, int | float) and 0 < ratio < math.inf for ratio in ratios.values()):
        draft.case["standard"] = {"benchmark": ratios}
    elif str(name) in _STANDARDS:
        draft.case["standard"] = _STANDARDS[name]
    elif name != "default":
        draft.note(f"ATK's comparison '{name}' has no published formula, so the default standard applies")
