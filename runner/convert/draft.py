"""A draft keeps a row's values apart from its form, so that rows of one form can share a template."""

import functools
import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from runner.convert.cells import Code, as_code
from runner.convert.tensors import Formula, Tensor
from runner.dtypes import DType, find_dtype
from runner.imports import Import

# This marks where a value stands in a draft's text. Users' own text gets there only through repr(), which spells out a
# NUL.
SLOT = re.compile("\0(\\w+)\0")

# The loader, a template's table or the expressions written here have a use for these names.
_RESERVED = frozenset(
    {"dtype", "seed", "case", "tags", "got", "out", "result", "golden", "aclnn", "torch", "numpy", "np", "F"}
    | {"inf", "nan", "true", "false", "null", "uniform", "integers", "normal", "bernoulli", "wide", "where", "slice"}
)
_PAIRS = {"uniform": ("low", "high"), "integers": ("low", "high"), "normal": ("mean", "std")}


def is_name(text: str) -> bool:
    return text.isascii() and text.isidentifier() and not keyword.iskeyword(text)


@functools.lru_cache(maxsize=4096)
def _usable(wanted: str, otherwise: str | None) -> str:
    if is_name(wanted) and not (wanted.startswith("_") or wanted in _RESERVED or find_dtype(wanted)):
        return wanted
    name = otherwise or f"{wanted.lstrip('_')}_"
    return name if is_name(name) and not name.startswith("_") else "value"


@functools.lru_cache(maxsize=4096)
def _slot(name: str) -> Code:
    return Code(f"\0{name}\0")


class Draft:
    """A draft is one row on its way to being a case.

    `case` is the document less its labels, with a slot for each of `values`. `notes` say where it departs from the row.
    """

    def __init__(self, name: str | int, number: int) -> None:
        self.name = name  # This is the row's own name, or its number within its file.
        self.number = number  # This is the number of its line or item.
        self.operator = ""  # This names a template of several rows.
        self.fewest_in_table = 2  # This many rows of its form, or more, share a template.
        self.description = ""
        self.tags: list[str] = []
        self.case: dict[str, Any] = {}
        self.values: dict[str, Any] = {}
        self.notes: list[str] = []
        self.modules: list[Import] = []  # Its run needs these, beside those on the command line.
        self.files: dict[Path, str] = {}  # The import is to write these modules, with this text.
        self.attributes: dict[str, Code] = {}  # The key is the name by which a user's expression calls the attribute.
        self.tensors: dict[str, Any] = {}  # Each input has its Tensor, or a list of them.
        self.trials: dict[Any, Any] = {}  # This holds what each call that was tried showed.
        self._taken: set[str] = set()

    @property
    def inputs(self) -> dict[str, Any]:
        inputs: dict[str, Any] = self.case.setdefault("inputs", {})
        return inputs

    def note(self, text: str) -> None:
        self.notes.append(text)

    def new_name(self, wanted: str, otherwise: str | None = None) -> str:
        """Takes the wanted name if an expression can use it, or else the other, or the same with an underscore."""
        name = _usable(wanted, otherwise)
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def slot(self, wanted: str, value: Any) -> Code:
        name = self.new_name(wanted)
        self.values[name] = value
        return _slot(name)

    def attribute(self, wanted: str, value: Any) -> Code:
        """Returns the slot of an argument that is no tensor. Asking again for the same one gives the same slot."""
        spelt = as_code(value)
        for name in (wanted, f"{wanted}_"):
            if name in self.attributes and as_code(self.values[name]) == spelt:
                return self.attributes[name]
        slot = self.slot(wanted, value)
        self.attributes[slot.strip("\0")] = slot
        return slot

    def drop_unused_attributes(self) -> None:
        """Drops each attribute that is never passed, so that a template has no column for it."""
        used = repr(self.case)
        for name, slot in self.attributes.items():
            if repr(str(slot))[1:-1] not in used:
                del self.values[name]

    def set_dtype(self, dtype: DType | None) -> None:
        if dtype:
            self.values = {"dtype": dtype} | self.values
            self.case["dtype"] = _slot("dtype")

    def set_outputs(self, dtypes: Sequence[DType]) -> list[str]:
        """States the dtype of each result, and gives their names."""
        names = ["out"] if len(dtypes) == 1 else [f"out{index}" for index in range(len(dtypes))]
        for name, dtype in zip(names, dtypes, strict=True):
            self.case.setdefault("outputs", {})[name] = {"dtype": self.slot(f"{name}_dtype", dtype)}
        return names

    def add_input(self, name: str, argument: Any, as_one: bool = True) -> Any:
        """Adds a tensor or a list of them, under a name from `new_name`, and gives what stands for it in a call.

        With `as_one`, a list of tensors that are drawn alike is one input, so that its length is only a value.
        """
        if not isinstance(argument, Tensor | list):
            # This is an absent tensor, or a plain value among the tensors of a list.
            return argument
        if isinstance(argument, Tensor):
            self.inputs[name] = _described(argument, lambda part, value: self.slot(f"{name}_{part}", value))
        elif as_one and _alike(argument):
            self.inputs[name] = self._list(name, argument)
        else:
            return [self.add_input(self.new_name(f"{name}_{index}"), item) for index, item in enumerate(argument)]
        self.tensors[name] = argument
        return Code(name)

    def _list(self, name: str, tensors: list[Tensor]) -> dict[str, Any]:
        columns: dict[str, list[Any]] = {}
        for tensor in tensors:
            _described(tensor, lambda part, value: columns.setdefault(part, []).append(value))
        each: dict[str, Code] = {}

        def place(part: str, value: Any) -> Code:
            if part != "shape" and all(repr(other) == repr(value) for other in columns[part]):
                return self.slot(f"{name}_{part}", value)
            item = f"each_{part}"
            each[item] = self.slot(f"{name}_{part}s", columns[part])
            return Code(item)

        return {"for": each, **_described(tensors[0], place)}


def _described(tensor: Tensor, place: Callable[[str, Any], Any]) -> dict[str, Any]:
    """Returns an input's keys. `place` is given each value, with a word for it, and says what to write there."""
    keys = {"shape": place("shape", tensor.shape), "dtype": place("dtype", tensor.dtype)}
    for key, value in tensor.data.items():
        if isinstance(value, Formula):
            keys[key] = value.text.format_map({part: place(part, number) for part, number in value.numbers.items()})
        elif key == "file":
            keys[key] = value
        elif key in _PAIRS:
            keys[key] = [place(part, number) for part, number in zip(_PAIRS[key], value, strict=True)]
        else:
            keys[key] = place(key, value)
    return keys | tensor.placement


def _alike(tensors: Sequence[Tensor | None]) -> bool:
    def form(tensor: Tensor) -> Mapping[str, Any]:
        return _described(tensor, lambda part, _: part)

    forms = [form(tensor) if isinstance(tensor, Tensor) else None for tensor in tensors]
    return bool(forms and forms[0]) and all(other == forms[0] for other in forms)
