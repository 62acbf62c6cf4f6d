"""This module converts a row of TTK's aclnn table, whose tensors include the operator's outputs."""

import functools
import random
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from runner.convert.call import Argument, OrderedCall, call_text
from runner.convert.cells import Code, as_tuple, checked
from runner.convert.choices import ACLNN, Choices, given_call, is_aclnn, require_golden
from runner.convert.draft import Draft, is_name
from runner.convert.operator_sources import TENSOR_TYPES, aclnn_parameters
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.tensors import Tensor, TensorArgument, drawn_number, result_dtype, tensors_in
from runner.convert.ttk.row import SHARED_LITERALS, Plugin, TableRow
from runner.convert.ttk.tensors import VIEWS, entries_of, read_range, read_tensors, with_values
from runner.dtypes import dtype_named
from runner.native.header import HeaderParameter

LITERALS = (
    *(*VIEWS.names, *SHARED_LITERALS),
    *("output_tensor_indexes", "output_inplace_indexes", "scalar_dtypes", "scalar_data_ranges"),
)

_WRITTEN = re.compile(r"(?!grad_?[oO]ut|attentionOut)(\w*(Ref|Out|Output)(Optional)?|out)")


def fill(path: Path, plugin: Plugin, cells: Mapping[str, str], draft: Draft, choices: Choices) -> None:
    row = TableRow(draft, cells, LITERALS, ("dump_file_prefix",))
    draft.operator = api = row.text["api_name"].removeprefix(ACLNN)
    if not is_name(api):
        raise Unconvertible(f"api_name must be a name such as aclnnAdd, not '{row.text['api_name'][:80]}'")
    if VIEWS.shapes not in row.cells:
        raise Unconvertible("tensor_view_shapes is empty; it lists the inputs and the outputs")
    count = len(entries_of(row.cells[VIEWS.shapes], 1))
    declared = aclnn_parameters(path, api)
    names = [parameter.name for parameter in declared if parameter.type in TENSOR_TYPES] if declared else [""] * count
    if len(names) != count:
        raise Unconvertible(f"aclnn{api} takes {len(names)} tensors ({', '.join(names)}), and the row has {count}")
    written = row.indexes("output_tensor_indexes", count) or _written(api, names, draft)
    overwritten = set(row.indexes("output_inplace_indexes", count))
    overwritten |= {index for index in written if names[index].endswith("Ref") or _is_self(api, index)}
    outputs = [index for index in written if index not in overwritten]
    tensors = read_tensors(row.cells, VIEWS, outputs, draft.note, keep_order=True)
    results = [tensor.dtype for tensor in tensors_in(tensors[index] for index in outputs)]
    given = [tensor for index, tensor in enumerate(tensors) if index not in outputs]
    draft.set_dtype(result_dtype(given, results, False, draft.note))

    listed = _declared_order(row, declared, tensors) if declared else _assumed_order(row, tensors, outputs)
    passed = [(index, argument) for index, argument in listed if index not in outputs]
    call = OrderedCall(draft, [argument for _, argument in passed], ())
    buffers = iter(row.add_outputs(results, choices))
    codes = iter(call.codes)
    in_order = [_buffers(argument.value, buffers) if index in outputs else next(codes) for index, argument in listed]

    def called(function: str, golden: bool = False) -> str:
        if function == ACLNN or is_aclnn(function):
            return call_text(f"{ACLNN}.{api}" if function == ACLNN else function, in_order, {})
        return call.by_position(function, choices.signatures(function), golden)

    draft.case["op"] = given_call(draft, choices.op or ACLNN, api, called)
    if choices.golden:
        draft.case["golden"] = given_call(draft, choices.golden, api, functools.partial(called, golden=True))
    elif plugin.module and (function := plugin.function_for(ACLNN, f"{ACLNN}{api}")):
        draft.modules.append(plugin.module)
        inputs = [None if index in outputs else code for (index, _), code in zip(listed, in_order, strict=True)]
        draft.case["golden"] = call_text(f"{plugin.module.root}.{function}", inputs, {})
    require_golden(draft, choices, "an ACLNN table holds no golden", plugin.advice)
    positions = [position for position, (index, _) in enumerate(passed) if index in overwritten]
    if mutated := [name for position in positions for name in call.input_names(position)]:
        draft.case["mutates"] = mutated
    row.add_conditions()


def _is_self(api: str, index: int) -> bool:
    return api.startswith("Inplace") and index == 0


def _written(api: str, names: list[str], draft: Draft) -> list[int]:
    """Returns the tensors that TTK takes for outputs where a row does not mark them."""
    if named := [index for index, name in enumerate(names) if _WRITTEN.fullmatch(name) or _is_self(api, index)]:
        return named
    draft.note("output_tensor_indexes is empty, so the last tensor is the output")
    return [len(names) - 1] if names else []


def _buffers(output: TensorArgument, names: Iterator[str]) -> Any:
    if isinstance(output, list):
        return [_buffers(item, names) for item in output]
    return Code(next(names)) if isinstance(output, Tensor) else None


def _assumed_order(row: TableRow, tensors: list[TensorArgument], outputs: list[int]) -> list[tuple[int, Argument]]:
    """Guesses the arguments' order. Each follows its position among the row's tensors, or -1 for an attribute."""
    if len(as_tuple(row.cells.get("scalar_dtypes"))) > len(row.attributes):
        cause = "a scalar has no value in attributes, and the operator's header is not in op_api/ above the table"
        raise Unconvertible(cause, Kind.UNSUPPORTED)
    if row.attributes:
        row.draft.note("with no header in op_api/, the order is taken to be inputs, attributes, outputs; check `op`")
    listed = [(index, Argument("", tensor)) for index, tensor in enumerate(tensors)]
    attributes = [(-1, Argument(name, value)) for name, value in row.attributes.items()]
    return [pair for pair in listed if pair[0] not in outputs] + attributes + [listed[index] for index in outputs]


def _declared_order(
    row: TableRow, declared: list[HeaderParameter], tensors: list[TensorArgument]
) -> list[tuple[int, Argument]]:
    """Lists the arguments as `_assumed_order` does, but in the order that the header declares."""
    if unknown := row.attributes.keys() - {parameter.name for parameter in declared}:
        row.draft.note(f"attributes: the operator has no parameter {' or '.join(sorted(unknown))}, which is left out")
    scalars = [parameter.name for parameter in declared if parameter.type == "aclScalar*"]
    numbered, listed = iter(enumerate(tensors)), []
    for parameter in declared:
        name, index = parameter.name, -1
        if parameter.type in TENSOR_TYPES:
            index, tensor = next(numbered)
            value: Any = with_values(tensor, row.attributes.get(name), name)
        elif name in row.attributes or name.endswith("Optional"):
            value = row.attributes.get(name)
        elif name in scalars:
            value = _drawn_scalar(row, scalars.index(name))
        else:
            raise Unconvertible(f"attributes: {name} has no value")
        listed.append((index, Argument(name, value)))
    return listed


def _drawn_scalar(row: TableRow, position: int) -> float:
    dtypes = as_tuple(row.cells.get("scalar_dtypes"))
    ranges = entries_of(row.cells.get("scalar_data_ranges") or (), 1)
    spelling = _entry(dtypes, position)
    if spelling is None:
        raise Unconvertible("a scalar has neither a value in attributes nor an entry in scalar_dtypes")
    ends, _ = checked("scalar_data_ranges", _entry(ranges, position) or (), read_range)
    row.draft.note("a scalar with no value in attributes was drawn from its range, once")
    dtype, chance = checked("scalar_dtypes", spelling, dtype_named), random.Random(f"{row.draft.name} {position}")
    return drawn_number(dtype, ends, chance, "scalar_data_ranges", row.draft.note)


def _entry(entries: tuple[Any, ...], position: int) -> Any:
    """Returns the entry at a position, if there is one. A single entry serves for all positions."""
    if len(entries) == 1:
        return entries[0]
    return entries[position] if position < len(entries) else None
