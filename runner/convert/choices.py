"""This module holds what the command line adds to an import, and enters its `--op` and `--golden` in a draft."""

import functools
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from runner.convert.call import Binding, bind
from runner.convert.draft import Draft
from runner.convert.python_files import read_python
from runner.convert.refusal import Kind, Unconvertible
from runner.convert.torch_signatures import Signature, signatures_of
from runner.convert.trial import is_torch
from runner.expr.allowlist import spellings
from runner.imports import Import, find_import
from runner.load.definitions import definitions_near
from runner.load.options import LoadOptions
from runner.load.standards import Catalogue

ACLNN = "aclnn"

_FUNCTION = re.compile(r"[A-Za-z]\w*(\.\w+)*", re.ASCII)
_WORD = re.compile(r"(?<![\w.])[A-Za-z]\w*", re.ASCII)


@dataclass(frozen=True)
class Choices:
    """These choices are what the command line adds to an import."""

    op: str | None = None
    golden: str | None = None
    imports: tuple[Import, ...] = ()
    every_golden: bool = False  # If this is true, --import names the Python golden beside each source.
    second_tolerance: str = "ptol"  # This says what the second number of one of TTK's pairs is.
    elements: int | None = None  # A tensor of a generated kernel's case should have no more elements than this.
    folder: Path = field(default_factory=Path)  # The YAML will lie here.
    options: LoadOptions = field(default_factory=LoadOptions)
    catalogue: Catalogue = field(default_factory=Catalogue)
    _bindings: dict[tuple[Any, ...], Binding] = field(default_factory=dict, init=False)

    def is_defined(self, function: str) -> bool:
        """Says whether a definition gives the function a golden."""
        return bool(definitions_near(self.folder.absolute(), self.catalogue, self.options).find(spellings(function)))

    def named(self, path: Path) -> Import | None:
        """Returns a Python golden as a module, if --import names it."""
        for module in self.imports:
            if module.path and os.path.realpath(path) == str(module.path):
                return module
        return find_import(os.path.relpath(path)) if self.every_golden and path.is_file() else None

    def has_module(self, root: str) -> bool:
        return any(module.root == root for module in self.imports)

    def relative(self, path: Path) -> str:
        """Returns a data file's path as a case must write it."""
        return os.path.relpath(os.path.realpath(path), os.path.realpath(self.folder))

    def signatures(self, function: str) -> tuple[Signature, ...]:
        """Returns the overloads of one of torch's functions, or the signature of one in an imported module."""
        return signatures_of(function) or _own_signature(function, self.imports)

    def binding(self, function: str, tensors: Sequence[Any], attributes: Mapping[str, Any]) -> Binding:
        """Returns how a function takes a row's arguments, which is the same for all rows with such arguments."""
        key = function, tuple(map(type, tensors)), repr(attributes)
        if key not in self._bindings:
            self._bindings[key] = bind(function, self.signatures(function), tensors, attributes)
        return self._bindings[key]


@functools.lru_cache(maxsize=256)
def _own_signature(function: str, imports: tuple[Import, ...]) -> tuple[Signature, ...]:
    root, *inner = function.split(".")
    for module in imports:
        if module.root == root and module.path and inner:
            path = module.path.joinpath(*inner[:-1])
            for file in (path, path.with_suffix(".py"), path / "__init__.py"):
                if file.suffix == ".py" and file.is_file():
                    found = read_python(file).signatures.get(inner[-1])
                    return (found,) if found else ()
    return ()


def is_function(text: str) -> bool:
    """Says whether the text is only a function's name, which is then called with a row's arguments."""
    return bool(_FUNCTION.fullmatch(text))


def is_aclnn(op: str) -> bool:
    return op.startswith(f"{ACLNN}.")


def given_call(draft: Draft, given: str, name: str, call: Callable[[str], str]) -> str:
    """Returns the text of --op or --golden for this row.

    `name` is the row's operator, and `call` writes the call of a function.
    """
    text = given.replace("{name}", name).strip()
    if is_function(text) and text not in draft.inputs:
        return call(text)
    for word in _WORD.findall(text):
        if word in draft.attributes:
            draft.case.setdefault("let", {})[word] = draft.attributes[word]
    return text


def lacking(draft: Draft, kind: Kind, cause: str, fix: str) -> Unconvertible:
    """Makes the refusal of a row with no op or no golden. It lists the names that the user's expression may use."""
    names = ", ".join([*draft.inputs, *draft.attributes]) or "none"
    return Unconvertible(f"{cause}; {fix} (the row's arguments: {names})", kind)


def require_golden(draft: Draft, choices: Choices, cause: str, fix: str = "give --golden") -> None:
    """Refuses a draft with no golden whose op cannot be its own, and notes a custom op that is its own."""
    function = draft.case["op"].partition("(")[0]
    is_custom = function.startswith("torch.") and not is_torch(function)
    is_custom = is_custom or choices.has_module(function.partition(".")[0])
    if "golden" in draft.case or not (is_custom or is_aclnn(function)) or choices.is_defined(function):
        return
    if is_aclnn(function):
        raise lacking(draft, Kind.NO_GOLDEN, cause, f"{fix}, or define {function} in goldens/")
    draft.note(f"{function} has no golden, so it is judged against itself on the CPU; {fix}")
