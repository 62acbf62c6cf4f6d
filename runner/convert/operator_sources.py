"""This module reads what a CANN operator's sources, in the folder above its tests, say of its parameters.

Answers are kept by the path of the file of cases, which must be absolute.
"""

import functools
import re
from pathlib import Path

from runner.convert.refusal import Kind, Unconvertible
from runner.errors import BadInput
from runner.native.header import HeaderParameter, declarations_in
from runner.text import decode

TENSOR_TYPES = ("aclTensor*", "aclTensorList*")

_LEVELS = 5  # This goes as far up as OPERATOR/tests/st/NAME/FILE needs, and one level more.
_INPUT = re.compile(r'\bInput\(\s*"(\w+)"')


def _above(cases: Path, folder: str) -> list[Path]:
    return [parent / folder for parent in cases.parents[:_LEVELS] if (parent / folder).is_dir()]


@functools.lru_cache(maxsize=256)
def aclnn_parameters(cases: Path, api: str) -> list[HeaderParameter] | None:
    """Returns the parameters that the operator's header declares, if the header is there."""
    for folder in (*_above(cases, "op_api"), *_above(cases, "op_host")):
        if declaration := declarations_in(folder).get(api):
            try:
                return declaration.parameters()
            except BadInput as error:
                raise Unconvertible(str(error), Kind.UNSUPPORTED) from None
    return None


@functools.lru_cache(maxsize=256)
def kernel_inputs(cases: Path, operator: str) -> list[str]:
    """Returns the names that the operator's definition gives its inputs, if the definition is there."""
    for folder in _above(cases, "op_host"):
        if (path := folder / f"{operator}_def.cpp").is_file():
            return list(dict.fromkeys(_INPUT.findall(decode(path.read_bytes(), errors="replace"))))
    return []
