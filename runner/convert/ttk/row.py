"""One row of TTK's end-to-end table to one case."""

import functools
import keyword
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from runner.convert.torch_signatures import signatures_of
from runner.convert.ttk import tensors
from runner.convert.ttk.call import Binding, bind
from runner.convert.ttk.cells import Code, Unconvertible, as_number, as_tuple, read_cell
from runner.convert.ttk.tensors import Argument, Tensor, read_tensors
from runner.convert.ttk.tolerances import standards_of
from runner.dtypes import FP32, DType, find_dtype
from runner.results.figures import figure

HEADER_MARKS = ("testcase_name", "api_name", "tensor_view_shapes", "tensor_dtypes", "op_name", "input_shapes")
LITERAL_COLUMNS = (
    *tensors.COLUMNS,
    *("attributes", "output_tensor_indexes", "inplace_input_indexes", "precision_tolerances", "absolute_precision"),
    *("is_enabled", "soc_series"),
)
TEXT_COLUMNS = ("testcase_name", "api_name", "golden_api", "network_name", "remark", "priority")
BATCH_COLUMNS = ("batch_seed", "batch_axis", "batch_slice_info")

_DOTTED = re.compile(r"[A-Za-z]\w*(\.\w+)+", re.ASCII)
_RESERVED = ("dtype", "got", "torch", "numpy", "np", "F", "inf", "nan", "uniform", "integers", "wide", "out", "result")


class Conversion:
    """`case` is the document, and `notes` say where it departs from the row. `second` is ptol or atol."""

    def __init__(self, cells: Mapping[str, str], name: str, second: str) -> None:
        self.notes: list[str] = []
        self._text = {column: text for column, text in cells.items() if text != "None"}
        function = self._function()
        self._cells = {
            column: read_cell(column, self._text[column]) for column in LITERAL_COLUMNS if column in self._text
        }
        self._attributes = self._cells.get("attributes") or {}
        if not isinstance(self._attributes, dict) or not all(str(key).isidentifier() for key in self._attributes):
            raise Unconvertible("attributes must map names to values, as in {'dim': -1}")
        if "tensor_view_shapes" not in self._cells:
            raise Unconvertible("tensor_view_shapes is empty; write () for an op that takes no tensor")
        listed = self._indexes("output_tensor_indexes")
        self._arguments = read_tensors(self._cells, listed)
        written = {*self._indexes("inplace_input_indexes"), *listed}
        if beyond := [index for index in written if index >= len(self._arguments)]:
            raise Unconvertible(f"there is no tensor number {beyond[0]} to be an output; they count from 0")
        in_place = function.removesuffix(".default").endswith("_") or self._attributes.get("inplace") in (True, "True")
        self._outs = [] if in_place else [index for index in sorted(set(listed)) if self._arguments[index]]
        self._ins = [index for index in range(len(self._arguments)) if in_place or index not in listed]
        self._written = sorted(written | ({0} if in_place and self._arguments else set()))
        self._returns_written = in_place or bool(self._outs)

        binding = self._bind(function, self._attributes)
        self._names = self._name_arguments(binding)
        dtype = self._dtype(binding)
        outs = [self._code(index) for index in self._outs]
        self.case: dict[str, Any] = {
            "name": name,
            **self._labels(),
            "op": self._call(binding, **({"out": outs if outs[1:] else outs[0]} if outs else {})),
            **({"dtype": dtype.name} if dtype else {}),
            **({"inputs": inputs} if (inputs := dict(self._inputs(binding, dtype))) else {}),
            **self._expectation(binding),
            **self._standard(dtype, second),
            **self._conditions(),
        }

    def _function(self) -> str:
        function = self._text.get("api_name", "")
        if "op_name" in self._text and not function:
            raise Unconvertible("this is a kernel or GE case; only end-to-end rows, with an api_name, are torch calls")
        if function.startswith("aclnn"):
            raise Unconvertible(f"{function} is an ACLNN case; only end-to-end rows are torch calls")
        if function.startswith(("tf.", "tensorflow.")):
            raise Unconvertible(f"{function} is TensorFlow's; only torch calls can be converted")
        if not _DOTTED.fullmatch(function):
            raise Unconvertible(f"api_name must be a dotted name such as torch.add, not '{function[:80]}'")
        return function

    def _indexes(self, column: str) -> tuple[int, ...]:
        indexes = as_tuple(self._cells.get(column))
        if not all(isinstance(index, int) and index >= 0 for index in indexes):
            raise Unconvertible(f"{column} must list whole numbers from 0, as in (2,), not {self._text[column]}")
        return indexes

    def _bind(self, function: str, attributes: Mapping[str, Any]) -> Binding:
        binding = bind(function, [self._arguments[index] for index in self._ins], attributes)
        if binding.signature is None and attributes:
            cause = "the row fits no signature that is known" if signatures_of(function) else "no signature is known"
            self.notes.append(f"{cause} for {function}: the tensors are passed in order, and the attributes by name")
        return binding

    def _name_arguments(self, binding: Binding) -> dict[int, str]:
        names = {index: f"into{index}" if self._outs[1:] else "into" for index in self._outs}
        for index, taker in zip(self._ins, binding.takers, strict=True):
            unfit = taker.name in _RESERVED or keyword.iskeyword(taker.name) or find_dtype(taker.name)
            names[index] = f"x{index}" if unfit or taker.name.startswith("_") else taker.name
        return names

    def _members(self, index: int) -> list[tuple[str, Tensor]]:
        argument, name = self._arguments[index], self._names.get(index, "")
        if isinstance(argument, list):
            return [(f"{name}_{item}", tensor) for item, tensor in enumerate(argument) if tensor]
        return [(name, argument)] if argument else []

    def _code(self, index: int) -> Any:
        argument: Argument = self._arguments[index]
        names = (Code(name) for name, _ in self._members(index))
        return [tensor and next(names) for tensor in argument] if isinstance(argument, list) else next(names, None)

    def _call(self, binding: Binding, **more: Any) -> str:
        return binding.call([self._code(index) for index in self._ins], **more)

    def _dtype(self, binding: Binding) -> DType | None:
        """That of the float results, which TTK never states."""
        written = [tensor for index in self._written if self._returns_written for _, tensor in self._members(index)]
        asked = [find_dtype(value) for value in binding.attributes.values() if isinstance(value, Code)]
        if stated := [dtype for dtype in (*(tensor.dtype for tensor in written), *asked) if dtype and dtype.inexact]:
            return stated[0]
        floats = [tensor for index in self._ins for _, tensor in self._members(index) if tensor.dtype.inexact]
        if len({tensor.dtype for tensor in floats}) < 2:
            return floats[0].dtype if floats else None
        if binding.signature and binding.signature.promotes:
            return functools.reduce(
                _promoted, [tensor.dtype for tensor in [one for one in floats if one.shape] or floats]
            )
        self.notes.append("the inputs' dtypes differ, and float results are expected in the first; else change `dtype`")
        return floats[0].dtype

    def _inputs(self, binding: Binding, dtype: DType | None) -> Iterator[tuple[str, Any]]:
        preset = {index: binding.attributes.get(one.name) for index, one in zip(self._ins, binding.takers, strict=True)}
        for index, argument in enumerate(self._arguments):
            members, values = self._members(index), [preset.get(index)]
            if isinstance(argument, list) and isinstance(values[0], tuple):
                values = list(values[0])
            if members and len(values) not in (1, len(members)):
                raise Unconvertible(
                    f"attributes: {len(values)} values for the {len(members)} tensors of {self._names[index]}"
                )
            for (name, tensor), value in zip(members, values * len(members), strict=False):
                yield name, tensor.as_input(dtype, value, self.notes.append)

    def _expectation(self, binding: Binding) -> dict[str, Any]:
        golden = self._text.get("golden_api", binding.function)
        mutated = [name for index in self._written for name, _ in self._members(index)]
        if golden.lower() == "disable":
            raise Unconvertible("golden_api is disable, which leaves nothing to judge; name a golden")
        if not _DOTTED.fullmatch(golden):
            raise Unconvertible(f"golden_api must be a dotted name such as torch.add, not '{golden[:80]}'")
        if golden == binding.function and (golden.endswith("_") or not _widened_casts(binding.attributes)):
            if golden.startswith("torch.ops.") and not golden.startswith("torch.ops.aten."):
                self.notes.append(
                    f"{golden} has no golden_api, so it is judged against itself on the CPU; add `golden`"
                )
            return {"mutates": mutated} if mutated else {}
        taken = {taker.name for taker in binding.takers} | {"inplace"}
        reference = self._bind(golden, {name: value for name, value in self._attributes.items() if name not in taken})
        call = self._call(replace(reference, attributes=reference.attributes | _widened_casts(reference.attributes)))
        if not mutated:
            return {"golden": call}
        if not self._returns_written:
            raise Unconvertible(
                "golden_api does not say what the inputs in inplace_input_indexes should hold afterwards"
            )
        expected = {name: f"result[{item}]" if mutated[1:] else "result" for item, name in enumerate(mutated)}
        return {"golden": {"result": call}, "mutates": expected}

    def _standard(self, dtype: DType | None, second: str) -> dict[str, Any]:
        choices = standards_of(self._cells, second, dtype, self.notes.append)
        if all(choice == choices[0] for choice in choices):
            return {"standard": choices[0]} if choices else {}
        outputs = {f"out{index}": {"standard": choice} for index, choice in enumerate(choices)}
        mutated = [name for index in self._outs for name, _ in self._members(index)]
        return {"outputs": outputs | dict(zip(mutated, outputs.values(), strict=False))}

    def _labels(self) -> dict[str, Any]:
        text = self._text
        tags = [text.get("network_name"), "priority" in text and f"priority-{figure(as_number(text['priority']))}"]
        labels = {"description": text.get("remark"), "tags": [tag for tag in tags if tag]}
        return {key: value for key, value in labels.items() if value}

    def _conditions(self) -> dict[str, Any]:
        enabled, chips = self._cells.get("is_enabled", True), as_tuple(self._cells.get("soc_series"))
        if enabled not in (True, False):
            raise Unconvertible(f"is_enabled must be True or False, not {self._text['is_enabled']}")
        if not all(isinstance(chip, str) and re.fullmatch(r"-?\w+", chip) for chip in chips):
            raise Unconvertible("soc_series must list chips, as in ('Ascend910B', '-Ascend310P')")
        skips = [] if enabled else ["is_enabled is False"]
        excluded = [chip[1:] for chip in chips if chip.startswith("-")]
        excuses = [*skips, *({"reason": f"not for {chip}", "when": f"soc.startswith('{chip}')"} for chip in excluded)]
        wanted = [chip for chip in chips if not chip.startswith("-")]
        return {
            **({"requires": {"soc": wanted}} if wanted else {}),
            **({"skip": excuses if excuses[1:] else excuses[0]} if excuses else {}),
        }


def _widened_casts(attributes: Mapping[str, Any]) -> dict[str, Code]:
    """A golden that cast as the op does would be no more precise than the op."""
    asked = {name: find_dtype(value) for name, value in attributes.items() if isinstance(value, Code)}
    floats = {name: dtype for name, dtype in asked.items() if dtype and dtype.inexact}
    return {name: Code("complex128" if dtype.is_complex else "fp64") for name, dtype in floats.items()}


def _promoted(first: DType, second: DType) -> DType:
    """As torch promotes two float or complex dtypes."""
    a, b = first.real, second.real
    real = a if a is b or a.bits > b.bits else b if b.bits > a.bits else FP32
    return (find_dtype(f"complex{2 * real.bits}") or real) if first.is_complex or second.is_complex else real
