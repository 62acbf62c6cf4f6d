"""Finds an aclnn operator among the installed packages, in CANN's order. Importing this does not import torch."""

import hashlib
import os
import platform
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runner.devices.custom_packages import custom_folders
from runner.errors import BadInput, suggest
from runner.native.header import Declaration, HeaderParameter, declarations_in
from runner.native.symbols import file_of, find_function, open_library

# This is CANN's order for libopapi_NAME.so. A newer library than these, *, still precedes the old operators and
# libopapi.so itself.
_STOCK_ORDER = ("math", "nn", "cv", "transformer", "oam", "*", "legacy", "")


@dataclass(frozen=True)
class Package:
    """Describes a custom package of operators, or CANN's stock ones."""

    folder: Path
    libraries: tuple[Path, ...]
    includes: tuple[Path, ...]
    custom: bool

    def declarations(self) -> dict[str, Declaration]:
        return {
            name: declaration
            for folder in reversed(self.includes)
            for name, declaration in declarations_in(folder).items()
        }


@dataclass(frozen=True)
class EntryPoints:
    """Holds the two phases of an operator."""

    parameters: list[HeaderParameter]
    plan: Any  # This is aclnnXGetWorkspaceSize.
    launch: Any  # This is aclnnX.
    library: Path
    passed_over: list[str]  # These say why each custom package that came earlier could not be opened.


def cann_home() -> Path | None:
    """Returns where CANN is installed, by the variables that its set_env.sh sets."""
    if home := os.environ.get("ASCEND_HOME_PATH"):
        return Path(home).absolute()
    if operators := os.environ.get("ASCEND_OPP_PATH"):
        return Path(operators).absolute().parent
    return None


def installed_packages() -> list[Package]:
    """Returns the packages by priority, with the stock one last. Raises BadInput if a custom one is named wrongly."""
    packages = [
        Package(folder, (folder / "op_api/lib/libcust_opapi.so",), (folder / "op_api/include",), custom=True)
        for folder in custom_folders()
    ]
    if home := cann_home():
        libraries = tuple(sorted([*home.glob("lib64/libopapi_*.so"), *home.glob("lib64/libopapi.so")], key=_priority))
        includes = (home / "include/aclnnop", home / f"{platform.machine()}-linux/include/aclnnop")
        distinct = {folder.resolve(): folder for folder in includes}  # One is often a link to the other.
        packages.append(Package(home, libraries, tuple(distinct.values()), custom=False))
    return packages


def _priority(library: Path) -> tuple[int, str]:
    part = library.stem.partition("_")[2]
    return _STOCK_ORDER.index(part if part in _STOCK_ORDER else "*"), part


def packages_digest() -> str:
    """Returns a digest that changes when a package does.

    A kernel lies beside its library, so every file of a custom package counts.
    """
    try:
        packages = installed_packages()
    except BadInput as error:  # Each case that needs a package reports the error.
        return str(error)
    digest = hashlib.sha256()
    for package in packages:
        if package.custom:
            for path in sorted(path for path in package.folder.rglob("*") if path.is_file()):
                if "__pycache__" not in path.parts and os.access(path, os.R_OK):
                    digest.update(hashlib.sha256(path.read_bytes()).digest())
        else:  # The stock libraries hold gigabytes, and nobody edits them.
            sizes = [(path.name, path.stat().st_size) for path in package.libraries if path.exists()]
            digest.update(repr(sizes).encode())
    return digest.hexdigest()


def find_declaration(name: str) -> Declaration | None:
    """Finds an operator's first declaration, from the headers alone.

    It returns None if no header is installed, and raises BadInput if none of them has the operator.
    """
    known: set[str] = set()
    for package in installed_packages():
        declarations = package.declarations()
        if name in declarations:
            return declarations[name]
        known.update(declarations)
    if known:
        raise BadInput(_not_found(name, known))
    return None


def find_operator(name: str) -> EntryPoints:
    """Finds an operator's entry points.

    Raises BadInput where CANN would quietly run another operator than the one that a custom package declares.
    """
    packages = installed_packages()
    symbol = f"aclnn{name}GetWorkspaceSize"
    passed_over = []
    for package in packages:
        problem = f"its library does not export {symbol}"
        for path in package.libraries:
            try:
                library = open_library(path)
            except OSError as error:
                problem = str(error)
                # A vendor's package may hold kernels for graphs only, and then it has no such library.
                if package.custom and path.exists():
                    passed_over.append(f"the package {package.folder} was passed over: {problem}")
                continue
            plan = find_function(library, symbol)
            if plan is None:
                continue
            supplier = file_of(plan)
            if package.custom and name in package.declarations() and supplier != path.resolve():
                problem = f"{symbol} comes from {supplier}, on which its library depends"
                continue
            launch = find_function(library, f"aclnn{name}")
            if launch is None or file_of(launch) != supplier:
                raise BadInput(f"{supplier} exports {symbol}, but not aclnn{name}")
            return EntryPoints(_parameters(name, supplier, package, packages), plan, launch, supplier, passed_over)
        if name in package.declarations():
            raise BadInput(f"the package {package.folder} declares aclnn{name}, but {problem}")
    known = {other for package in packages for other in package.declarations()}
    raise BadInput("; ".join([_not_found(name, known), *passed_over]))


def _parameters(name: str, supplier: Path, found_in: Package, packages: list[Package]) -> list[HeaderParameter]:
    """Reads the parameters from the supplier's own header, as another package's operator of this name may differ."""
    owners = [package for package in packages if supplier in map(Path.resolve, package.libraries)]
    owner = owners[0] if owners else found_in
    declaration = owner.declarations().get(name)
    if declaration is None:
        raise BadInput(f"{supplier} exports aclnn{name}, but no header under {owner.includes[0]} declares it")
    return declaration.parameters()


def _not_found(name: str, known: set[str]) -> str:
    hint = suggest(name.removeprefix("aclnn"), known)
    if "did you mean" not in hint:
        hint = "; name a custom package in ASCEND_CUSTOM_OPP_PATH"
    return f"no installed package has aclnn{name}{hint}"
