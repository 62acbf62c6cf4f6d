"""This module reads flashinfer-bench's definitions, each with the lines of its file of workloads."""

import ast
import contextlib
import functools
import glob
import json
import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from runner.convert.cells import checked, field_of
from runner.convert.choices import Choices, given_call, is_function, lacking
from runner.convert.csv_reader import as_text
from runner.convert.draft import Draft
from runner.convert.generated import add_candidate, note_size
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.source import Entry, Source
from runner.convert.tensors import Tensor
from runner.dtypes import DType, dtype_named
from runner.errors import BadInput
from runner.imports import Import, module_name
from runner.spec.validators import as_shape


def is_definition(data: object) -> bool:
    return isinstance(data, dict) and {"axes", "inputs", "outputs", "reference"} <= data.keys()


def read(path: Path, definition: dict[str, Any]) -> Source:
    """Reads the workloads from NAME.jsonl, beside the definition or anywhere under the data set's `workloads`."""
    root = next((folder.parent for folder in path.absolute().parents if folder.name == "definitions"), path.parent)
    name = f"{path.stem}.jsonl"
    found = [path.with_name(name), *sorted((root / "workloads").rglob(glob.escape(name)))]
    workloads = next((file for file in found if file.is_file()), None)
    if workloads is None:
        return Source(path, [Entry(1, path.stem, functools.partial(_fill, path, definition, root, None))])
    try:
        lines = as_text(workloads.read_bytes(), workloads, None).split("\n")
    except OSError as error:
        raise BadInput(f"{workloads}: {error.strerror or error}") from None
    fills = {at: functools.partial(_fill, path, definition, root, line) for at, line in enumerate(lines, 1)}
    return Source(workloads, [Entry(at, at, fill) for at, fill in fills.items() if lines[at - 1].strip()])


def _fill(path: Path, definition: dict[str, Any], root: Path, line: str | None, draft: Draft, choices: Choices) -> None:
    draft.operator, draft.description = path.stem, field_of(definition, "description", str, "")
    if definition.get("op_type") == "sampling":
        raise Unconvertible("a sampler has no one right result; write a case with `follows`", Kind.UNSUPPORTED)
    workload = _workload(line, definition)
    axes = _axes(definition, workload, line is not None)
    inputs, outputs = (field_of(definition, key, dict) for key in ("inputs", "outputs"))
    described = field_of(workload, "inputs", dict, {})
    if unknown := described.keys() - inputs.keys():
        raise Unconvertible(f"the definition has no input called {min(unknown)}")
    kinds = {name: field_of(described.get(name, {"type": "random"}), "type", str) for name in inputs}
    tensors = [spec for spec in (*inputs.values(), *outputs.values()) if _axes_of(spec, axes)]
    free = _free_axes(definition, axes, kinds)
    axes, largest = _scaled_down(axes, free, tensors, choices.elements)
    note_size(draft, largest, choices.elements)

    names = {axis: draft.attribute(axis, size).strip("\0") for axis, size in axes.items()}
    draft.case["let"] = {name: draft.attributes[name] for name in names.values()}
    draft.case["where"] = [f"{names[axis]} == {draft.attributes[names[axis]]}" for axis in _constant_axes(definition)]
    floats = [dtype for dtype in map(_dtype, tensors) if dtype.inexact and dtype.bits >= 16]
    draft.set_dtype(floats[0] if floats else None)
    passed = []
    for name, spec in inputs.items():
        if kinds[name] == "scalar":
            passed.append(draft.attribute(name, field_of(described[name], "value", int | float)))  # type: ignore[arg-type]
            continue
        source = _source(name, kinds[name], described.get(name), _dtype(spec), root, choices)
        passed.append(draft.add_input(draft.new_name(name), Tensor((), _dtype(spec), source)))
        del draft.values[draft.inputs[passed[-1]]["shape"].strip("\0")]
        draft.inputs[passed[-1]]["shape"] = [names[axis] for axis in _axes_of(spec, axes)]
        draft.inputs[passed[-1]] |= {"as": "list"} if spec.get("shape") is None else {}
    draft.case["second_call"] = [name for name, keys in draft.inputs.items() if "file" not in keys]
    results = {draft.new_name(name): spec for name, spec in outputs.items()}
    draft.case["outputs"] = {name: {"dtype": _dtype(spec).name} for name, spec in results.items()}

    def called(function: str) -> str:
        return f"{function}({', '.join(passed)})"

    if not choices.op:
        raise lacking(draft, Kind.NO_OP, "a definition holds no kernel to test", "give --op, as in solution.run")
    op = choices.op.replace("{name}", module_name(path)).strip()
    add_candidate(draft, choices, op)
    draft.case["op"] = given_call(draft, op, "", called)
    signatures = replace(choices, imports=tuple(draft.modules)).signatures(op) if is_function(op) else ()
    required = [parameter for parameter in signatures[0].parameters if not parameter.optional] if signatures else []
    if draft.modules and len(required) == len(inputs) + len(outputs):  # The kernel is given its outputs to write into.
        buffers = {draft.new_name(f"{name}_buffer"): spec for name, spec in results.items()}
        steps = {
            name: f"torch.empty([{', '.join(names[axis] for axis in _axes_of(spec, axes))}], dtype={_dtype(spec)})"
            for name, spec in buffers.items()
        }
        steps[draft.new_name("call")] = f"{op}({', '.join([*passed, *buffers])})"
        draft.case["op"] = steps | {"result": f"({', '.join(buffers)},)"}
    elif is_function(op) and not signatures:
        draft.note(f"{op} was not found, so it is taken to return its outputs; name its file with --import")
    reference = choices.golden or f"widened({_add_reference(path, definition, draft, choices)}.run)"
    draft.case["golden"] = given_call(draft, reference, path.stem, called) if choices.golden else called(reference)


def _workload(line: str | None, definition: Mapping[str, Any]) -> dict[str, Any]:
    try:
        trace = {"workload": {}} if line is None else json.loads(line)
    except (ValueError, RecursionError) as error:
        raise Unconvertible(f"not valid JSON: {error}") from None
    workload = field_of(trace, "workload", dict)
    if trace.get("definition") not in (None, definition.get("name")):
        raise Unconvertible(f"this is a workload of {trace['definition']}, not of {definition.get('name')}")
    return workload


def _constant_axes(definition: Mapping[str, Any]) -> list[str]:
    return [name for name, axis in field_of(definition, "axes", dict).items() if field_of(axis, "type", str) == "const"]


def _axes(definition: Mapping[str, Any], workload: Mapping[str, Any], has_file: bool) -> dict[str, int]:
    given = field_of(workload, "axes", dict, {})
    given |= {name: definition["axes"][name].get("value") for name in _constant_axes(definition)}
    if missing := [name for name in definition["axes"] if name not in given]:
        fix = "" if has_file else "; put its workloads in a .jsonl file of its name, beside it or under workloads/"
        raise Unconvertible(f"no workload gives a value to the axis {missing[0]}{fix}")
    return {name: checked(f"the axis {name}", [given[name]], as_shape)[0] for name in definition["axes"]}


def _axes_of(spec: Any, axes: Mapping[str, int]) -> list[str]:
    shape = list(map(str, field_of(spec, "shape", list, [])))
    if unknown := [name for name in shape if name not in axes]:
        raise Unconvertible(f"a shape names the axis {unknown[0]}, which the definition does not have")
    return shape


def _dtype(spec: Any) -> DType:
    dtype: DType = checked("dtype", field_of(spec, "dtype", str), dtype_named)
    if dtype.torch is None:
        raise Unconvertible(f"the reference cannot be given {dtype}", Kind.UNSUPPORTED)
    return dtype


def _free_axes(definition: Mapping[str, Any], axes: Mapping[str, int], kinds: Mapping[str, str]) -> list[str]:
    """Returns the axes that may be scaled down. With a stored input none may, as it could index any axis."""
    bound = {*_constant_axes(definition), *re.findall(r"\w+", str(definition.get("constraints")))}
    return [] if "safetensors" in kinds.values() else [name for name in axes if name not in bound]


def _scaled_down(
    axes: dict[str, int], free: list[str], tensors: list[Any], elements: int | None
) -> tuple[dict[str, int], int]:
    """Halves the free axes of each tensor that is too large. Gives the axes, and the largest tensor's elements."""
    axes, shapes = dict(axes), [_axes_of(spec, axes) for spec in tensors]

    def size(shape: list[str]) -> int:
        return math.prod(axes[name] for name in shape)

    for shape in shapes if elements else ():
        while size(shape) > (elements or 0) and (long := [name for name in shape if name in free and axes[name] >= 8]):
            longest = max(long, key=axes.__getitem__)
            axes[longest] = axes[longest] // 2 | axes[longest] % 2
    return axes, max(map(size, shapes), default=0)


def _source(name: str, kind: str, given: Any, dtype: DType, root: Path, choices: Choices) -> dict[str, Any]:
    """Gives the keys from which an input gets its values, with flashinfer-bench's own ranges for integers."""
    if kind == "safetensors":
        file = root / field_of(given, "path", str)
        if not file.is_file():
            raise Unconvertible(f"the file of the input {name} is missing; fetch the data set's blobs")
        return {"file": f"{choices.relative(file)}:{field_of(given, 'tensor_key', str)}"}
    if kind != "random":
        raise Unconvertible(f"the input {name} has the unknown type {kind}", Kind.UNSUPPORTED)
    return {} if dtype.inexact else {"integers": [max(int(dtype.lowest), -1024), min(int(dtype.largest), 1023)]}


def _add_reference(path: Path, definition: Mapping[str, Any], draft: Draft, choices: Choices) -> str:
    """A case runs only code that --import names, so the reference goes into a file beside it. Gives its name."""
    code, name = field_of(definition, "reference", str), f"{module_name(path)}_reference"
    if not _defines_run(code):
        raise Unconvertible("`reference` is not Python that defines run", Kind.NO_GOLDEN)
    file = choices.folder / f"{name}.py"
    draft.files[file] = code.rstrip("\n") + "\n"
    draft.modules.append(Import(str(file), name, file.absolute(), local=True))
    return name


@functools.lru_cache(maxsize=4)
def _defines_run(code: str) -> bool:
    with contextlib.suppress(SyntaxError, ValueError, RecursionError):
        return any(isinstance(node, ast.FunctionDef) and node.name == "run" for node in ast.parse(code).body)
    return False
