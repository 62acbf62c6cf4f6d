"""This module reads ATK's case files, each of which is a JSON list with one object for each case."""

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
from runner.convert.operator_sources import TENSOR_TYPES, aclnn_parameters
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.source import Entry, Source
from runner.convert.tensors import result_dtype, tensors_in
from runner.convert.torch_signatures import signatures_of
from runner.convert.trial import add_mutated, add_unstated, is_torch, tried
from runner.expr.allowlist import Place
from runner.native.header import HeaderParameter

# The names of these comparisons say all there is to know of them.
_STANDARDS = {"md5": "bitwise", "equal": "exact"}
_RATIOS = {"max_re_ratio": "mare", "avg_re_ratio": "mere", "root_mean_squared_ratio": "rmse"}
_GRADIENT = re.compile("Backward|Grad|_backward")
_NOT_CONVERTED = ("outputs", "method_inputs", "tensor_input")


def is_cases(data: object) -> bool:
    return isinstance(data, list) and any(isinstance(case, dict) and {"name", "inputs"} <= case.keys() for case in data)


def read(path: Path, cases: list[Any]) -> Source:
    entries, located = [], path.absolute()
    for number, case in enumerate(cases, 1):
        name = case.get("id") if isinstance(case, dict) else None
        entries.append(
            Entry(number, name if isinstance(name, int | str) else None, functools.partial(_fill, located, case))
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
        if not is_torch(function):
            return call.by_position(function, choices.signatures(function), golden)
        text, left_out, problem = _torch_call(draft, call, function, golden, is_aclnn(draft.case.get("op", "")))
        if problem and not case.get("expected_error_msg"):
            flag, kind = ("--golden", Kind.NO_GOLDEN) if golden else ("--op", Kind.NO_OP)
            raise lacking(draft, kind, f"{function} cannot take this row: {problem}", f"write out a call with {flag}")
        if left_out:
            draft.note(f"{function} goes without the arguments that it has no parameter for: {', '.join(left_out)}")
        return text

    if reference is not None and not is_function(reference):
        raise Unconvertible(f"`name` must be a dotted name such as torch.add, not '{name[:80]}'")
    default = reference or ACLNN
    is_open = choices.golden in (None, "{name}", name) and not (choices.op or reference)
    if is_open and _only_torch_can_be_called(draft, call, choices, path, api, name):
        default, draft.operator = name, f"{api}-via-torch"
        draft.note(f"an executor builds the aclnn operator's arguments, so the case tests the call of {name} instead")
    draft.case["op"] = op = given_call(draft, choices.op or default, name, called)
    function = op.partition("(")[0]
    if choices.golden:
        draft.case["golden"] = given_call(draft, choices.golden, name, functools.partial(called, golden=True))
    elif default != ACLNN and not name.endswith("_") and (function != name or call.casts):
        draft.case["golden"] = called(name, golden=True)
    add_mutated(draft, call.input_names(0) if arguments and writes_in_place(function) else call.mutated)
    add_unstated(draft)
    # Such an operator is the gradient of the function that its row is named after.
    is_gradient = bool(_GRADIENT.search(api) and not _GRADIENT.search(name))
    if "golden" not in draft.case and is_aclnn(function):
        cause = f"its golden is the Python executor '{executor}', which may do other than call {name or 'one function'}"
        require_golden(draft, choices, cause, _advice(draft, call, name, is_gradient))
    else:
        require_golden(draft, choices, "")
    _add_options(case, draft, call, bool(case.get("backward")) or (is_gradient and function == name != reference))
    draft.drop_unused_attributes()


def _advice(draft: Draft, call: OrderedCall, name: str, is_gradient: bool) -> str:
    """Names the flag that converts a row with an executor. It advises `{name}` only if torch accepts that call."""
    if is_torch(name) and is_function(name):
        if not (is_gradient or _torch_call(draft, call, name, True, True)[2]):
            return "give --golden '{name}' if it does not"
        if not _torch_call(draft, call, name, False, False)[2]:
            return "test that function itself with --op '{name}', give --golden"
    return "give --golden"


def _torch_call(
    draft: Draft, call: OrderedCall, function: str, golden: bool, needs_all: bool
) -> tuple[str, list[str], str]:
    """Returns the first call that torch accepts and the arguments that it leaves out, or else the problem too."""
    signatures = signatures_of(function)
    by_name, left_out = call.by_name(function, signatures, golden)
    ways = [(by_name, left_out), (call.by_position(function, signatures, golden), [])]
    for text, missing in sorted(ways, key=lambda way: len(way[1]))[: 1 if needs_all and left_out else 2]:
        if not (problem := tried(draft, text, Place.GOLDEN if golden else Place.OP).problem):
            return text, missing, ""
    return text, [], problem


def _only_torch_can_be_called(
    draft: Draft, call: OrderedCall, choices: Choices, path: Path, api: str, name: str
) -> bool:
    """Says whether the row mixes the function's arguments with the operator's, which an executor sorts and fills in."""
    if not (is_torch(name) and is_function(name) and is_name(api)):
        return False
    declared = aclnn_parameters(path, api)
    if _placed(call, declared) if declared else choices.is_defined(f"{ACLNN}.{api}"):
        return False
    _, left_out, problem = _torch_call(draft, call, name, False, False)
    return not problem and bool(declared or left_out)


def _aclnn_call(draft: Draft, call: OrderedCall, path: Path, api: str) -> str:
    """Writes the call of the aclnn operator. ATK lists that operator's arguments in order, less its outputs."""
    if not is_name(api):
        raise Unconvertible("`aclnn_name` names no operator; give --op", Kind.NO_OP)
    if declared := aclnn_parameters(path, api):
        return call_text(f"{ACLNN}.{api}", _as_declared(draft, call, api, declared), {})
    draft.note("with no header in op_api/, an aclnn operator is taken to have one output, last; check `op`")
    return call_text(f"{ACLNN}.{api}", call.codes if api.startswith("Inplace") else [*call.codes, Code("out")], {})


def _placed(call: OrderedCall, declared: list[HeaderParameter]) -> list[str] | None:
    """Returns the parameter of each argument and then of each output, if the row fits the header.

    The last tensors of the header are the outputs. The arguments fill the rest, by name if they have its names.
    """
    count = len(declared) - len(call.codes)
    outputs = [parameter.name for parameter in declared if parameter.type in TENSOR_TYPES][-count:] if count > 0 else []
    inputs = {parameter.name: parameter.type for parameter in declared if parameter.name not in outputs}
    names = call.names if sorted(call.names) == sorted(inputs) else list(inputs)
    fits = len(names) == len(call.codes) and all(map(_fits, call.arguments, map(inputs.get, names)))
    return [*names, *outputs] if fits else None


def _as_declared(draft: Draft, call: OrderedCall, api: str, declared: list[HeaderParameter]) -> list[Any]:
    names, count = _placed(call, declared), len(declared) - len(call.codes)
    if names is None:
        cause = f"aclnn{api} takes {', '.join(parameter.name for parameter in declared)}"
        raise lacking(draft, Kind.NO_OP, cause, "write out its call with --op")
    buffers = ["out"] if count == 1 else [f"out{index}" for index in range(count)]
    if count > 1:
        draft.case["outputs"] = buffers
        draft.note(
            "the outputs' dtypes are not stated; give each float output that lacks `dtype` its own under `outputs`"
        )
    codes = dict(zip(names, [*call.codes, *map(Code, buffers)], strict=True))
    return [codes[parameter.name] for parameter in declared]


def _fits(argument: Argument, c_type: str | None) -> bool:
    return argument.value is None or c_type == "aclScalar*" or argument.is_tensor == (c_type in TENSOR_TYPES)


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


def _add_options(case: Mapping[str, Any], draft: Draft, call: OrderedCall, backward: bool) -> None:
    draft.description = str(case.get("note") or case.get("case_name") or "")
    _add_standard(field_of(case, "standard", dict, {}).get("acc") or "default", draft)
    if backward and (is_aclnn(draft.case["op"]) or not call.differentiated):
        draft.note("the backward pass is not converted for this op: only the forward results are judged")
    elif backward:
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
