"""This module reads the schemas and meta kernels of an installed torch_npu from its files, so no CANN is needed.

Loading them takes the name `torch_npu` and the `npu` operators for good: the process can run no real case afterwards.
"""

import contextlib
import functools
import importlib.machinery
import importlib.util
import re
import runpy
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from runner.devices.base import is_installed
from runner.errors import Unavailable, describe
from runner.expr.allowlist import needs_npu
from runner.native.handles import DTYPE_CODES
from runner.spec.case import FORMATS
from runner.tensors.torch_bridge import torch

_SCHEMAS = "csrc/aten/npu_native_functions_by_codegen.yaml"
_METAS = "op_plugin/meta/_meta_registrations.py"
_ATB = "op_plugin/atb/_atb_ops.py"  # This file names the ATB library's operators, whose schemas only a binary holds.

# These are torch_npu's own dtypes, which live in its binary.
_DTYPES = {name: 256 + code for name, code in DTYPE_CODES.items()}
CONSTANTS = _DTYPES | {f"Format.{name}": code for name, code in FORMATS.items()}
CHIPS = {"Ascend910B": 220, "Ascend910_93": 250, "Ascend950": 260}

_SEVERAL_OUTS = re.compile(r"(?P<outs>(, Tensor\(\w!\) \w+){2,})\) -> .*")
_ASSIGNED = re.compile(r"^\s*torch_npu\.(\w+) = ", re.MULTILINE)
_DEFINED = re.compile(r"""\.define\(\s*["'](\w+)""")
_LISTED = re.compile(r"""^\s+["'](\w+)["'],$""", re.MULTILINE)
_EXPORTED = re.compile(r"^(?:__all__ \+?= |from \S+ import |def )(\[[^\]]*|\([^)]*|[\w, ]*)", re.MULTILINE)


class _Anything:
    """This stands in for an enum of torch_npu, and has every attribute."""

    def __getattr__(self, name: str) -> str:
        return name


class Wheel:
    """This is the installed torch_npu. Making one raises Unavailable, with the reason, if it has no schemas to read."""

    def __init__(self) -> None:
        spec = importlib.util.find_spec("torch_npu")
        if spec is None or not spec.origin:
            advice = (
                "without CANN, `pip install --no-deps --target DIR torch-npu` and set PYTHONPATH=DIR for this check"
            )
            raise Unavailable(f"torch_npu is not installed; {advice}")
        self.folder = Path(spec.origin).parent
        schemas = listed_schemas(self.folder)
        self.signatures = {schema.partition("(")[0]: schema for schema in schemas}
        self.names = frozenset(name.partition(".")[0] for name in self.signatures)
        self.chip = CHIPS["Ascend910B"]  # The meta kernels take this for the chip that they run on.
        self.flaw = ""  # This says why some meta kernels are missing.
        if "torch_npu" not in sys.modules:  # Otherwise a module given with --import has loaded the real ones.
            self._define(schemas)
            self._load_metas()

    @functools.cached_property
    def version(self) -> str:
        found = re.search(r"""__version__ = ["'](.+)["']""", _text(self.folder / "version.py"))
        return found[1] if found else "of an unknown version"

    @functools.cached_property
    def python_names(self) -> frozenset[str]:
        """These are the names that torch_npu defines in Python, with no entry in the list of schemas."""
        names = set(re.findall(r"\w+", " ".join(_EXPORTED.findall(_text(self.folder / "__init__.py")))))
        for text in map(_text, self.folder.rglob("*.py")):
            names.update(_ASSIGNED.findall(text), _DEFINED.findall(text) if 'Library("npu"' in text else ())
        return frozenset(names)

    @functools.cached_property
    def atb_names(self) -> frozenset[str]:
        return frozenset(_LISTED.findall(_text(self.folder / _ATB)))

    def lacks(self, functions: Iterable[str]) -> str | None:
        """Returns the reason why a run would skip a case that needs these functions, if there is one."""
        for symbol in filter(needs_npu, functions):
            name = name_in(symbol)
            if not is_installed(f"torch.ops.npu.{name}") and name not in self.atb_names | self.python_names:
                return f"needs {symbol}, which torch_npu {self.version} lacks"
        return None

    def _define(self, schemas: list[str]) -> None:
        self._library = torch.library.Library("npu", "FRAGMENT")
        for schema in schemas:
            with contextlib.suppress(RuntimeError):
                # If this torch cannot read a schema, a call to it is reported as not checked.
                self._library.define(schema)

    def _load_metas(self) -> None:
        modules: dict[str, dict[str, Any]] = {
            "torch_npu": _DTYPES,
            "torch_npu.utils": {},
            "torch_npu.utils._error_code": {"ErrCode": _Anything(), "ops_error": lambda _: ""},
            "torch_npu.npu": {},
            "torch_npu.npu.utils": {"get_cann_version": lambda *_: "9.9.9", "_is_gte_cann_version": lambda *_: True},
            "torch_npu.npu._backends": {"get_soc_version": lambda: self.chip},
        }
        for name, members in modules.items():
            sys.modules[name] = module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None))
            vars(module).update(members)
            parent, _, child = name.rpartition(".")
            if parent:
                setattr(sys.modules[parent], child, module)
        try:
            self._metas = runpy.run_path(str(self.folder / _METAS))  # Its libraries last only while they are held.
        except Exception as error:
            self.flaw = f"its meta kernels did not load: {describe(error, 300)}"


def name_in(symbol: str) -> str:
    """Returns the operator's name, without either spelling of the namespace."""
    return symbol.removeprefix("torch_npu.").removeprefix("torch.ops.npu.")


def listed_schemas(package: Path) -> list[str]:
    """Returns the schemas of the torch_npu package in a folder, or raises Unavailable if it has no list of them."""
    try:
        table = yaml.load((package / _SCHEMAS).read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        return [_as_registered(entry["func"]) for entry in table["custom"]]
    except (OSError, yaml.YAMLError, KeyError, TypeError) as error:
        raise Unavailable(f"the torch_npu in {package} has no list of schemas: {describe(error)}") from None


def _as_registered(schema: str) -> str:
    """Rewrites a listed schema as the wheel's binary has it: `self` is `input`, and several outs are one list."""
    schema = re.sub(r"\bself(?=[,)])", "input", schema)
    found = _SEVERAL_OUTS.search(schema)
    if found and "*" in schema:  # An out goes by keyword only.
        results = ", ".join(["Tensor"] * found["outs"].count("!"))
        return f"{schema[: found.start()]}, Tensor[] out) -> ({results})"
    return schema


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
