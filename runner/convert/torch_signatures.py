"""The parameters of operators, read from the files that the installed torch and torch_npu ship, without an import."""

import ast
import functools
import importlib.util
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

_ENTRY = re.compile(
    r"^ *- func: ['\"]?(?:\w+::)?(\w+)(?:\.(\w+))?\((.*?)\) -> .*\n((?:(?! *- func:).*\n)*)", re.MULTILINE
)
_PARAMETER = re.compile(r"(\*)|([A-Za-z]+(?:\([^)]*\))?\S*) (\w+)(=(?:\[[^]]*\]|[^,]*))?")
_SCHEMAS = {
    "torch": ("torchgen", "packaged/ATen/native/native_functions.yaml"),
    "torch_npu": ("torch_npu", "csrc/aten/npu_native_functions_by_codegen.yaml"),
}
_PYTHON = {"torch": "functional.py", "torch.nn.functional": "nn/functional.py"}
_PREFIXES = {
    **dict.fromkeys(
        ("torch", "torch.Tensor", "torch.nn.functional", "torch.ops.aten", "torch_npu", "torch.ops.npu"), ""
    ),
    **{f"torch.{space}": f"{space}_" for space in ("linalg", "special", "fft")},
}


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: str  # its type, as a schema or an annotation spells it
    optional: bool = False
    keyword_only: bool = False

    @property
    def is_tensor(self) -> bool:
        return "Tensor" in self.kind and "Callable" not in self.kind

    @property
    def is_list(self) -> bool:
        return bool(re.search(r"\[\d*\]|[Ll]ist|Sequence|tuple", self.kind))


@dataclass(frozen=True)
class Signature:
    parameters: tuple[Parameter, ...]
    promotes: bool = False  # works element by element, so its result has the widest of its inputs' dtypes


@functools.cache
def signatures_of(function: str) -> tuple[Signature, ...]:
    """Its overloads, less those that take `out`; none if it is not known."""
    space, _, name = function.rpartition(".")
    overload = None
    if space.startswith("torch.ops.") and space.count(".") == 3:
        overload = name.replace("default", "")
        space, _, name = space.rpartition(".")
    if space in _PYTHON and (written := _python_functions(_PYTHON[space]).get(name)):
        return (written,)
    if space not in _PREFIXES:
        return ()
    overloads = _schemas("torch_npu" if "npu" in space else "torch").get(_PREFIXES[space] + name, {})
    found = [signature for label, signature in overloads.items() if overload in (None, label)]
    return tuple(found if "ops" in space or "npu" in space else [_in_python(one, space) for one in found])


def _in_python(signature: Signature, space: str) -> Signature:
    """There `self` is called `input`, and a method takes it first."""
    parameters = list(signature.parameters)
    if space == "torch.Tensor":
        parameters.sort(key=lambda parameter: parameter.name != "self")
    renamed = (replace(one, name="input") if one.name == "self" and one.is_tensor else one for one in parameters)
    return replace(signature, parameters=tuple(renamed))


def _shipped(package: str, name: str) -> str:
    spec = importlib.util.find_spec(package)
    paths = [Path(folder) / name for folder in (spec and spec.submodule_search_locations) or ()]
    return next((path.read_text("utf-8") for path in paths if path.is_file()), "")


@functools.cache
def _schemas(library: str) -> dict[str, dict[str, Signature]]:
    found: dict[str, dict[str, Signature]] = defaultdict(dict)
    for name, overload, listed, about in _ENTRY.findall(_shipped(*_SCHEMAS[library]) + "\n"):
        parameters, keyword_only, writes_out = [], False, False
        for star, kind, parameter, default in _PARAMETER.findall(listed):
            keyword_only |= bool(star)
            writes_out |= keyword_only and "!" in kind and library == "torch"
            if not star:
                parameters.append(Parameter(parameter, kind, bool(default), keyword_only))
        if not writes_out:
            found[name][overload] = Signature(tuple(parameters), bool(re.search("tags:.*pointwise", about)))
    return found


@functools.cache
def _python_functions(module: str) -> dict[str, Signature]:
    found = {}
    for node in ast.parse(_shipped("torch", module)).body:
        if isinstance(node, ast.FunctionDef) and not node.args.vararg:
            required = len(node.args.args) - len(node.args.defaults)
            parameters = [Parameter(arg.arg, _kind(arg, i), i >= required) for i, arg in enumerate(node.args.args)]
            parameters += [Parameter(arg.arg, _kind(arg, -1), True, True) for arg in node.args.kwonlyargs]
            found[node.name] = Signature(tuple(parameter for parameter in parameters if parameter.name != "out"))
    return found


def _kind(argument: ast.arg, position: int) -> str:
    return ast.unparse(argument.annotation) if argument.annotation else "Tensor" if position == 0 else ""
