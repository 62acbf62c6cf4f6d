"""This module converts a row of TTK's kernel or GE table.

Such a row names a CANN operator, which has no call, so the user gives `op`.
"""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.convert.call import call_text, names_in
from runner.convert.cells import Code, as_tuple, checked, depth_of
from runner.convert.choices import Choices, given_call, is_aclnn, lacking, require_golden
from runner.convert.draft import Draft, is_name
from runner.convert.operator_sources import kernel_inputs
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.tensors import Tensor, TensorArgument, result_dtype, tensors_in
from runner.convert.ttk.row import SHARED_LITERALS, Plugin, TableRow
from runner.convert.ttk.tensors import Columns, entries_of, read_tensors, with_values
from runner.dtypes import DType, dtype_named

_INPUTS = Columns("input_shapes", "input_dtypes", "input_formats", "input_data_ranges", logical="input_ori_shapes")
_OLDER_NAMES = {
    "stc_inputs": "input_shapes",
    "stc_input_dtypes": "input_dtypes",
    "stc_input_formats": "input_formats",
    "stc_ori_inputs": "input_ori_shapes",
    "stc_input_as_list_distribution": "input_as_list_distribution",
    "manual_input_data_binaries": "manual_input_binaries",
}
_OLDER_ATTRIBUTES = ("other_compilation_params", "other_runtime_params")
LITERALS = (
    *(*_INPUTS.names, *SHARED_LITERALS, *_OLDER_ATTRIBUTES, *_OLDER_NAMES),
    *("output_dtypes", "output_inplace_indexes", "input_as_list_distribution", "manual_input_binaries"),
)
# The golden gives each result's shape, results come back row-major, and nothing is compiled ahead.
UNUSED = frozenset(
    {"output_shapes", "output_ori_shapes", "output_formats", "output_ori_formats", "output_shape_unknown_indexes"}
    | {"input_ori_formats", "dump_file_prefix", "stc_outputs", "stc_ori_outputs", "stc_input_ori_formats"}
    | {"dyn_inputs", "dyn_ori_inputs", "dyn_outputs", "dyn_ori_outputs", "dyn_input_dtypes", "dyn_input_formats"}
    | {"dyn_input_ori_formats", "dyn_input_ranges", "dyn_output_ranges", "dyn_input_as_list_distribution"}
)
# TTK tells a Python golden these things about the row, beside its attributes.
_CONTEXT = (
    *("input_dtypes", "input_formats", "input_ori_formats", "input_ori_shapes"),
    *("output_dtypes", "output_formats", "output_ori_formats", "output_ori_shapes", "output_shapes"),
)


def fill(path: Path, plugin: Plugin, cells: Mapping[str, str], draft: Draft, choices: Choices) -> None:
    row = TableRow(draft, {_OLDER_NAMES.get(column, column): cell for column, cell in cells.items()}, LITERALS, UNUSED)
    draft.operator = operator = row.text.get("op_name", "")
    if not is_name(operator):
        raise Unconvertible(f"op_name must be a name such as add, not '{operator[:80]}'")
    if not {_INPUTS.shapes, _INPUTS.dtypes} <= row.cells.keys():
        raise Unconvertible("a kernel or GE row needs input_shapes and input_dtypes; write () for no tensor")
    for column in filter(row.cells.__contains__, _OLDER_ATTRIBUTES):
        row.attributes |= row.mapping(column)
    reference = None if choices.golden else plugin.function_for("kernel", operator)
    names = kernel_inputs(path, operator)
    if reference and not names:
        names = [
            parameter.name for parameter in plugin.file.signatures[reference].parameters if not parameter.keyword_only
        ]
    tensors = _with_files(row, path, _in_lists(row, _read_inputs(row)), choices)
    names = [names[index] if index < len(names) else f"x{index}" for index in range(len(tensors))]
    tensors = [
        _holding(tensor, row.attributes.pop(name, None), name) for name, tensor in zip(names, tensors, strict=True)
    ]
    results = _output_dtypes(row.cells.get("output_dtypes"))
    draft.set_dtype(result_dtype(tensors, results, False, draft.note))
    codes = [
        draft.add_input(draft.new_name(name, f"x{index}"), tensor)
        for index, (name, tensor) in enumerate(zip(names, tensors, strict=True))
    ]
    for name, value in row.attributes.items():
        draft.attribute(name, value)

    def called(function: str) -> str:
        if is_aclnn(function):
            raise lacking(draft, Kind.NO_OP, f"{function} orders its arguments its own way", "write out its call")
        binding = choices.binding(function, tensors, row.attributes)
        if not binding.signature and choices.signatures(function):
            raise lacking(draft, Kind.NO_OP, f"{function} does not take these arguments", "write out its call")
        return binding.call(draft, codes)

    if not choices.op:
        raise lacking(draft, Kind.NO_OP, f"a kernel or GE row does not say how to call {operator}", "give --op")
    draft.case["op"] = given_call(draft, choices.op, operator, called)
    if choices.golden:
        draft.case["golden"] = given_call(draft, choices.golden, operator, called)
    elif reference:
        draft.case["golden"] = _python_golden(row, plugin, reference, tensors, codes)
    require_golden(draft, choices, "the table holds no golden", plugin.advice)
    owners = [
        index
        for index, argument in enumerate(tensors)
        for _ in (argument if isinstance(argument, list) else [argument])
    ]
    overwritten = dict.fromkeys(owners[index] for index in row.indexes("output_inplace_indexes", len(owners)))
    if mutated := [name for index in overwritten for name in names_in(codes[index])]:
        draft.case["mutates"] = mutated
    row.add_outputs(results, choices)
    row.add_conditions()


def _read_inputs(row: TableRow) -> list[TensorArgument]:
    """Reads the inputs. Rows often give no range for their last inputs, whose values are among the attributes."""
    shapes, ranges = entries_of(row.cells[_INPUTS.shapes], 1), entries_of(row.cells.get(_INPUTS.ranges), 1)
    if 1 < len(ranges) < len(shapes):
        row.draft.note("input_data_ranges is short, so the last inputs take the default range")
        row.cells[_INPUTS.ranges] = ranges + (None,) * (len(shapes) - len(ranges))
    return read_tensors(row.cells, _INPUTS, (), row.draft.note)


def _output_dtypes(cell: Any) -> list[DType]:
    """Returns a dtype for each result. The members of a list count one by one."""
    if depth_of(cell) > 1:
        return [dtype for item in cell for dtype in _output_dtypes(item)]
    return [checked("output_dtypes", name, dtype_named) for name in as_tuple(cell) if name is not None]


def _in_lists(row: TableRow, tensors: list[TensorArgument]) -> list[TensorArgument]:
    """Groups an older table's flat tensors into lists, by the length of each. A lone tensor has the length 0."""
    lengths = as_tuple(row.cells.get("input_as_list_distribution"))
    if not all(isinstance(length, int) and 0 <= length <= len(tensors) for length in lengths):
        raise Unconvertible("input_as_list_distribution must list the lengths of the lists of tensors")
    arguments: list[TensorArgument] = []
    for length in lengths:
        members, tensors = tensors[: length or 1], tensors[length or 1 :]
        arguments += [list(tensors_in(members))] if length else members
    return arguments + tensors


def _with_files(row: TableRow, table: Path, tensors: list[TensorArgument], choices: Choices) -> list[TensorArgument]:
    files = as_tuple(row.cells.get("manual_input_binaries") or None)
    if not files:
        return tensors
    if len(files) != len(tensors) or not all(file is None or isinstance(file, str) for file in files):
        raise Unconvertible("manual_input_binaries must give a path, or None, for each input")
    found = []
    for tensor, file in zip(tensors, files, strict=True):
        if file:
            if not isinstance(tensor, Tensor):
                raise Unconvertible("manual_input_binaries: a list cannot come from a file", Kind.UNSUPPORTED)
            if not os.path.isfile(table.parent / file):
                raise Unconvertible(f"manual_input_binaries: there is no file '{file}' beside the table")
            tensor = replace(tensor, data={"file": choices.relative(table.parent / file)})
        found.append(tensor)
    return found


def _holding(tensor: TensorArgument, values: Any, name: str) -> TensorArgument:
    if isinstance(tensor, Tensor) and depth_of(values) == 1 and len(values) not in (1, math.prod(tensor.shape)):
        raise Unconvertible(f"attributes: {name} has {len(values)} values for the shape {list(tensor.shape)}")
    return with_values(tensor, values, name)


def _python_golden(
    row: TableRow, plugin: Plugin, function: str, tensors: list[TensorArgument], codes: list[Any]
) -> str:
    """Writes the call of a Python golden.

    It takes NumPy arrays, the attributes, and those facts about the row that its file mentions.
    """
    assert plugin.module
    if any(tensor.placement for tensor in tensors_in(tensors)):
        cause = f"{function} takes its inputs in the device's own format"
        raise lacking(row.draft, Kind.NO_GOLDEN, cause, "give --golden")
    row.draft.modules.append(plugin.module)
    keywords = {name: row.draft.attribute(name, value) for name, value in row.attributes.items()}
    if plugin.file.signatures[function].takes_any_keyword:
        facts = [name for name in _CONTEXT if name in plugin.file.texts and name in row.text]
        keywords |= {name: row.draft.slot(name, row.literal(name)) for name in facts}
    arrays = [_as_arrays(tensor, code) for tensor, code in zip(tensors, codes, strict=True)]
    return call_text(f"{plugin.module.root}.{function}", arrays, keywords)


def _as_arrays(tensor: TensorArgument, code: Any) -> Any:
    if isinstance(code, list):
        return [item and Code(f"np.asarray({item})") for item in code]
    if isinstance(tensor, list):
        return Code(f"[np.asarray(item) for item in {code}]")
    return code and Code(f"np.asarray({code})")
