"""This module finds and loads a user's own modules, named with --import. Finding them runs none of their code."""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from runner.errors import BadInput, describe, origin


@dataclass(frozen=True)
class Import:
    """An import is code of the user's that cases may call."""

    flag: ClassVar[str] = "--import"  # The command line names it with this flag.

    given: str
    module: str  # This is the module's dotted name.
    path: Path | None  # This is its file or package, where that is known.
    local: bool = False  # It was found by its path or in the current folder, not among the installed packages.

    @property
    def root(self) -> str:
        return self.module.partition(".")[0]

    @property
    def is_shared_library(self) -> bool:
        """This is true of a .so file that is no Python module, or a link to one with a version such as libadd.so.1."""
        if not (self.local and self.path and ".so" in self.path.suffixes):
            return False
        return not self.path.name.endswith(importlib.machinery.EXTENSION_SUFFIXES[0])

    def files(self) -> list[Path]:
        if self.path is None or not self.path.is_dir():
            return _with_neighbours(self.path) if self.path else []
        if not self.local:
            return sorted(self.path.glob("__init__.*"))
        return sorted(path for path in self.path.rglob("*") if path.is_file() and "__pycache__" not in path.parts)

    def digest(self) -> str:
        return hashlib.sha256(b"".join(hashlib.sha256(path.read_bytes()).digest() for path in self.files())).hexdigest()

    def load(self) -> None:
        """Call this only once torch has been imported."""
        try:
            if self.local and self.path:
                self._load_local(self.path)
            else:
                importlib.import_module(self.module)
        except (Exception, SystemExit) as error:
            raise BadInput(f"--import {self.given}: {describe(error)} (at {origin(error)})") from None

    def _load_local(self, path: Path) -> None:
        if self.is_shared_library:
            sys.modules["torch"].ops.load_library(str(path))
            return
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))  # Its neighbours need this. It goes last, so that they hide nothing.
        source = path / "__init__.py" if path.is_dir() else path
        loaded = sys.modules.get(self.root)
        if loaded and source.exists() and not source.samefile(getattr(loaded, "__file__", None) or os.devnull):
            raise ImportError(f"another module is already called '{self.root}'; rename the file")
        if not loaded and (spec := importlib.util.spec_from_file_location(self.root, source)) and source.exists():
            sys.modules[self.root] = module = importlib.util.module_from_spec(spec)
            assert spec.loader
            spec.loader.exec_module(module)
        importlib.import_module(self.module)


def _with_neighbours(path: Path) -> list[Path]:
    """Returns a file, and the files beside it that it imports."""
    files = [path]
    for file in files:
        lines = (
            re.findall(rb"^\s*(?:from|import)\s(.*)", file.read_bytes(), re.MULTILINE) if file.suffix == ".py" else []
        )
        names = dict.fromkeys(re.findall(r"\w+", b" ".join(lines).decode(errors="ignore")))
        files += [found for name in names if (found := path.with_name(f"{name}.py")).is_file() and found not in files]
    return files


def module_name(path: Path) -> str:
    """Returns the name by which a case calls a file. That of 19_ReLU.py is file_19_ReLU."""
    stem = path.name.partition(".")[0]
    if stem.isidentifier() or ".so" in path.suffixes:
        return stem
    name = re.sub(r"\W", "_", stem)
    return name if name.isidentifier() else f"file_{name}"


def find_import(given: str | Import) -> Import:
    if isinstance(given, Import):
        return given
    path = Path(given)
    if given.endswith((".py", ".so")) or os.sep in given:
        if not path.exists():
            raise BadInput(f"--import {given}: no such file")
        return Import(given, module_name(path.resolve()), path.resolve(), local=True)
    root = given.partition(".")[0]
    if not all(part.isidentifier() for part in given.split(".")):
        raise BadInput(f"--import {given}: give a module's name, or a file that ends in .py or .so")
    for nearby in (Path(f"{root}.py"), Path(root, "__init__.py")):
        if nearby.is_file():
            return Import(given, given, (nearby if nearby.stem == root else nearby.parent).resolve(), local=True)
    spec = importlib.util.find_spec(root)
    if spec is None:
        if Path(root).is_dir():
            return Import(given, given, Path(root).resolve(), local=True)
        raise BadInput(f"--import {given}: no such module is installed or in this folder")
    origin = Path(spec.origin) if spec.origin and spec.has_location else None
    return Import(given, given, origin.parent if origin and spec.submodule_search_locations else origin)
