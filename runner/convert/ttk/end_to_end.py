"""This module converts a row of TTK's end-to-end table, which is a call of a torch function or of a wrapper."""

import re
from collections.abc import Mapping
from typing import Any

from runner.convert.call import Binding, bind_fewer, names_in, writes_in_place
from runner.convert.choices import Choices, given_call, is_function, require_golden
from runner.convert.draft import Draft
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.tensors import result_dtype, tensors_in
from runner.convert.trial import add_unstated
from runner.convert.ttk.row import SHARED_LITERALS, TableRow
from runner.convert.ttk.tensors import VIEWS, entries_of, read_tensors, with_values
from runner.dtypes import DType

LITERALS = (*VIEWS.names, *SHARED_LITERALS, "output_tensor_indexes", "inplace_input_indexes")

_DOTTED = re.compile(r"[A-Za-z]\w*(\.\w+)+", re.ASCII)
_CONTENTS = "_values"  # This ends the name of an attribute that holds a tensor's contents.
_FEWEST_IN_TABLE = 5  # These tables are short and written by hand, and a row's name is worth keeping as its id.


def fill(cells: Mapping[str, str], draft: Draft, choices: Choices) -> None:
    _Conversion(cells, draft, choices).fill()


def _function(cells: Mapping[str, str]) -> str:
    function = cells.get("api_name", "")
    if function.startswith(("tf.", "tensorflow.")):
        raise Unconvertible(f"{function} is TensorFlow's; only torch calls can be converted", Kind.UNSUPPORTED)
    if not _DOTTED.fullmatch(function):
        raise Unconvertible(f"api_name must be a dotted name such as torch.add, not '{function[:80]}'")
    return function


class _Conversion:
    """This fills a draft from one row."""

    def __init__(self, cells: Mapping[str, str], draft: Draft, choices: Choices) -> None:
        self.draft, self.choices = draft, choices
        self.api = self.function = _function(cells)
        if choices.op and is_function(named := choices.op.replace("{name}", self.api)):
            self.function = named
        self.row = row = TableRow(draft, cells, LITERALS)
        if VIEWS.shapes not in row.cells:
            raise Unconvertible("tensor_view_shapes is empty; write () for an op that takes no tensor")
        count = len(entries_of(row.cells[VIEWS.shapes], 1))
        listed = row.indexes("output_tensor_indexes", count)
        self.arguments = read_tensors(row.cells, VIEWS, listed, draft.note)
        in_place = writes_in_place(self.function) or row.attributes.get("inplace") in (True, "True")
        self.outs = [] if in_place else [index for index in listed if self.arguments[index]]
        self.ins = [index for index in range(count) if in_place or index not in listed]
        first = [0] if in_place and count else []
        self.written = sorted({*row.indexes("inplace_input_indexes", count), *listed, *first})
        self.returns_written = in_place or bool(self.outs)
        self.codes: dict[int, Any] = {}
        self.contents: dict[str, Any] = {}  # This holds tensors' contents, by the parameter that takes each.

    def fill(self) -> None:
        draft, case = self.draft, self.draft.case
        binding = self._bind_op()
        draft.operator, draft.fewest_in_table = self.api, _FEWEST_IN_TABLE
        dtype = self._dtype(binding)
        draft.set_dtype(dtype)
        self._add_inputs(binding)
        outs = [self.codes[index] for index in self.outs]
        case["op"] = self._call(binding, **({"out": outs if outs[1:] else outs[0]} if outs else {}))
        if self.choices.op:
            case["op"] = given_call(draft, self.choices.op, self.api, lambda _: case["op"])
        self._add_golden(binding)
        if not self.returns_written:
            add_unstated(draft)
        if standards := self.row.standards(self.choices, [dtype]):
            outputs = {f"out{index}": {"standard": choice} for index, choice in enumerate(standards)}
            case["outputs"] = outputs | dict(zip(self._names(self.outs), outputs.values(), strict=False))
        self.row.add_conditions()

    def _bind_op(self) -> Binding:
        """Binds the op's arguments.

        An attribute NAME_values that is no parameter of the op holds the contents of the tensor NAME.
        """
        signatures = self.choices.signatures(self.function)
        tensors, attributes = [self.arguments[index] for index in self.ins], self.row.attributes
        contents = [
            name
            for name in attributes
            if name.endswith(_CONTENTS) and not any(name in signature.names for signature in signatures)
        ]
        others = {name: value for name, value in attributes.items() if name not in contents}
        binding = self.choices.binding(self.function, tensors, others)
        if contents and not binding.signature:
            raise Unconvertible(
                f"{contents[0]} holds a tensor's contents, but which tensor is {contents[0].removesuffix(_CONTENTS)} "
                f"is not known without the signature of {self.function}; name its file with --import",
                Kind.NO_OP,
            )
        takers = {taker.name for taker in binding.takers}
        for name in contents:
            if name.removesuffix(_CONTENTS) in takers:
                self.contents[name.removesuffix(_CONTENTS)] = attributes.pop(name)
        if len(attributes) > len(others):
            binding = self.choices.binding(self.function, tensors, attributes)
        self._note_unknown(binding)
        return binding

    def _note_unknown(self, binding: Binding) -> None:
        if binding.signature is None and binding.attributes:
            known = self.choices.signatures(binding.function)
            cause = "the row fits no signature that is known" if known else "no signature is known"
            self.draft.note(
                f"{cause} for {binding.function}: the tensors are passed in order, and the attributes by name"
            )

    def _dtype(self, binding: Binding) -> DType | None:
        """Returns the dtype of the float results, which TTK never states."""
        written = tensors_in(self.arguments[index] for index in self.written if self.returns_written)
        stated = [*(tensor.dtype for tensor in written), *binding.attributes.values()]
        return result_dtype([self.arguments[index] for index in self.ins], stated, binding.promotes, self.draft.note)

    def _add_inputs(self, binding: Binding) -> None:
        takers = dict(zip(self.ins, binding.takers, strict=True))
        for index, argument in enumerate(self.arguments):
            if index in takers:
                name = self.draft.new_name(takers[index].name, f"x{index}")
                argument = with_values(argument, (binding.attributes | self.contents).get(takers[index].name), name)
            else:
                name = self.draft.new_name(f"into{index}" if self.outs[1:] else "into")
            self.codes[index] = self.draft.add_input(name, argument, as_one=False)

    def _names(self, indexes: list[int]) -> list[str]:
        """Returns the names of the inputs that stand for these arguments."""
        return [name for index in indexes for name in names_in(self.codes[index])]

    def _call(self, binding: Binding, **more: Any) -> str:
        return binding.call(self.draft, [self.codes[index] for index in self.ins], **more)

    def _add_golden(self, binding: Binding) -> None:
        case, mutated = self.draft.case, self._names(self.written)
        call = self._golden_call(binding)
        if call is None:
            if mutated:
                case["mutates"] = mutated
            require_golden(self.draft, self.choices, "it has no golden_api", "add `golden`")
        elif not mutated:
            case["golden"] = call
        elif self.returns_written:
            case["golden"] = {"result": call}
            case["mutates"] = {name: f"result[{i}]" if mutated[1:] else "result" for i, name in enumerate(mutated)}
        else:
            raise Unconvertible(
                "golden_api does not say what the inputs in inplace_input_indexes should hold afterwards",
                Kind.NO_GOLDEN,
            )

    def _golden_call(self, binding: Binding) -> str | None:
        """Returns the golden's call, or None where the op is its own golden."""
        if self.choices.golden:
            return given_call(self.draft, self.choices.golden, self.api, lambda named: self._reference(named, binding))
        golden = self.row.text.get("golden_api", self.api)
        if golden.lower() == "disable":
            raise Unconvertible("golden_api is disable, which leaves nothing to judge; name a golden", Kind.NO_GOLDEN)
        if not _DOTTED.fullmatch(golden):
            raise Unconvertible(f"golden_api must be a dotted name such as torch.add, not '{golden[:80]}'")
        is_the_op = golden == self.api and not self.choices.op
        if is_the_op and (golden.endswith("_") or binding.as_golden() == binding):
            return None
        return self._reference(golden, binding)

    def _reference(self, function: str, op: Binding) -> str:
        """Writes a call of another function with the op's tensors, and with those of its attributes that it takes."""
        taken = {taker.name for taker in op.takers} | {"inplace"}
        attributes = {name: value for name, value in self.row.attributes.items() if name not in taken}
        tensors = [self.arguments[index] for index in self.ins]
        reference = bind_fewer(function, self.choices.signatures(function), tensors, attributes)
        self._note_unknown(reference)
        if dropped := [name for name in attributes if name not in reference.attributes]:
            self.draft.note(f"{function} has no parameter {' or '.join(dropped)}, so the golden goes without")
        return self._call(reference.as_golden())
