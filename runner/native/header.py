"""Reads the parameters of aclnn operators from their C headers. Importing this does not import torch."""

import ctypes
import functools
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runner.errors import BadInput
from runner.text import decode, one_line

NUMBERS: dict[str, Any] = {
    **{f"{sign}int{bits}_t": getattr(ctypes, f"c_{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "int": ctypes.c_int,
    "unsigned": ctypes.c_uint,
    "unsigned int": ctypes.c_uint,
    "long": ctypes.c_long,
    "long long": ctypes.c_longlong,
    "size_t": ctypes.c_size_t,
    "bool": ctypes.c_bool,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}
HANDLES = ("Tensor", "Scalar", "IntArray", "FloatArray", "BoolArray", "TensorList", "ScalarList")
_TYPES = {*NUMBERS, *(f"acl{kind}*" for kind in HANDLES), "char*", "aclDataType", "aclFormat"}
_LAST_TWO = ["uint64_t*", "aclOpExecutor**"]

_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_DECLARATION = re.compile(r"\baclnn(\w+)GetWorkspaceSize\s*\(([^;{]*)\)\s*[;{]")


@dataclass(frozen=True)
class HeaderParameter:
    """Describes one parameter. Its type is spelt with no `const` and no space before a `*`."""

    type: str
    name: str


@dataclass(frozen=True)
class Declaration:
    """Holds the first phase of an operator, as a header declares it."""

    name: str  # The name lacks the prefix `aclnn`.
    header: Path
    text: str  # This is the text between the brackets.
    rival: Path | None = None  # This other header of its package gives it other types.

    @property
    def types(self) -> list[str]:
        return [_parameter(text, 0).type for text in self.text.split(",")]

    def parameters(self) -> list[HeaderParameter]:
        """Returns all but the workspace's size and the executor. Raises BadInput for a type that cannot be passed."""
        where = f"{self.header}: aclnn{self.name}GetWorkspaceSize"
        if self.rival:
            raise BadInput(f"{where} has other parameters in {self.rival}; remove the header that is out of date")
        if "#" in self.text:
            raise BadInput(f"{where} has parameters that depend on the preprocessor")
        parameters = [_parameter(text, number) for number, text in enumerate(self.text.split(","), 1)]
        if [parameter.type for parameter in parameters[-2:]] != _LAST_TWO:
            raise BadInput(f"{where} does not end in {' and '.join(_LAST_TWO)}")
        for parameter in parameters[:-2]:
            if parameter.type not in _TYPES:
                said = f"the type {one_line(parameter.type)}, which a case cannot pass"
                raise BadInput(f"{where}: the parameter '{parameter.name}' has {said}")
        return parameters[:-2]


def _parameter(text: str, number: int) -> HeaderParameter:
    declared = text.partition("=")[0]  # Any default is dropped.
    words = [word for word in re.findall(r"[\w:]+|\S", declared) if word not in ("const", "struct", "enum")]
    name = f"argument{number}"
    if len(words) > 1 and words[-1].isidentifier() and " ".join(words) not in NUMBERS:
        name = words.pop()
    return HeaderParameter(" ".join(words).replace(" *", "*").removeprefix("std::"), name)


def read_header(path: Path) -> list[Declaration]:
    text = _COMMENT.sub(" ", decode(path.read_bytes(), errors="replace"))
    return [Declaration(name, path, inside) for name, inside in _DECLARATION.findall(text)]


@functools.cache
def declarations_in(folder: Path) -> dict[str, Declaration]:
    """Returns the declarations of every header under a folder, by name."""
    found: dict[str, Declaration] = {}
    for path in sorted(folder.rglob("*.h")):
        for declaration in read_header(path) if path.is_file() else ():
            first = found.setdefault(declaration.name, declaration)
            if first is not declaration and first.types != declaration.types:
                found[first.name] = replace(first, rival=path)
    return found
