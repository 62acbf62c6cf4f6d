"""This module reads operators' parameters from the files of the installed torch and torch_npu, without an import."""

import ast
import functools
import importlib.util
import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

_ENTRY = re.compile(
    r"^ *- func: ['\"]?(?:\w+::)?(\w+)(?:\.(\w+))?\((.*?)\) -> (.*)\n((?:(?! *- func:).*\n)*)", re.MULTILINE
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
class SignatureParameter:
    """This is one parameter of a function."""

    name: str
    kind: str  # This is its type, as a schema or an annotation spells it.
    optional: bool = False
    keyword_only: bool = False

    @functools.cached_property
    def is_tensor(self) -> bool:
        return "Tensor" in self.kind and "Callable" not in self.kind

    @functools.cached_property
    def is_list(self) -> bool:
        return bool(re.search(r"\[\d*\]|[Ll]ist|Sequence|tuple", self.kind))

    @functools.cached_property
    def takes_none(self) -> bool:
        return self.kind.endswith("?") or bool(re.search("None|Optional", self.kind))


@dataclass(frozen=True)
class Signature:
    """A signature describes one overload of a function."""

    parameters: tuple[SignatureParameter, ...]
    promotes: bool = False  # It works element by element, so its result has the widest of its inputs' dtypes.
    takes_any_keyword: bool = False
    gives_one: bool = False  # Its result is known to be a single tensor.

    @functools.cached_property
    def names(self) -> set[str]:
        return {parameter.name for parameter in self.parameters}


@functools.cache
def signatures_of(function: str) -> tuple[Signature, ...]:
    """Returns the function's overloads, less those that take `out`, or none if the function is not known."""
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
    return tuple(found if "ops" in space or "npu" in space else [_in_python(signature, space) for signature in found])


def _in_python(signature: Signature, space: str) -> Signature:
    """Returns a schema's signature as Python has it: `self` is called `input`, and a method takes it first."""
    parameters = list(signature.parameters)
    if space == "torch.Tensor":
        parameters.sort(key=lambda parameter: parameter.name != "self")
    renamed = (
        replace(parameter, name="input") if parameter.name == "self" and parameter.is_tensor else parameter
        for parameter in parameters
    )
    return replace(signature, parameters=tuple(renamed))


def _shipped(package: str, name: str) -> str:
    spec = importlib.util.find_spec(package)
    paths = [Path(folder) / name for folder in (spec and spec.submodule_search_locations) or ()]
    return next((path.read_text("utf-8") for path in paths if path.is_file()), "")


@functools.cache
def _schemas(library: str) -> dict[str, dict[str, Signature]]:
    found: dict[str, dict[str, Signature]] = defaultdict(dict)
    for name, overload, listed, result, about in _ENTRY.findall(_shipped(*_SCHEMAS[library]) + "\n"):
        parameters = schema_parameters(listed)
        writes_out = library == "torch" and any(
            parameter.keyword_only and "!" in parameter.kind for parameter in parameters
        )
        if not writes_out:
            promotes = bool(re.search("tags:.*pointwise", about))
            found[name][overload] = Signature(parameters, promotes, gives_one=not result.startswith("("))
    return found


def schema_parameters(listed: str) -> tuple[SignatureParameter, ...]:
    """Reads the parameters between the brackets of a schema in torch's notation."""
    parameters, keyword_only = [], False
    for star, kind, name, default in _PARAMETER.findall(listed):
        keyword_only |= bool(star)
        if not star:
            parameters.append(SignatureParameter(name, kind, bool(default), keyword_only))
    return tuple(parameters)


@functools.cache
def _python_functions(module: str) -> dict[str, Signature]:
    found = {}
    for node in ast.parse(_shipped("torch", module)).body:
        if isinstance(node, ast.FunctionDef) and not node.args.vararg:
            parameters = [parameter for parameter in signature_of_def(node).parameters if parameter.name != "out"]
            if parameters and not parameters[0].kind:
                parameters[0] = replace(parameters[0], kind="Tensor")
            gives_one = isinstance(node.returns, ast.Name) and node.returns.id == "Tensor"
            found[node.name] = Signature(tuple(parameters), gives_one=gives_one)
    return found


def signature_of_def(node: ast.FunctionDef) -> Signature:
    """Reads a Python function's signature.

    A parameter with no annotation has the type of its default if that is a plain value, and otherwise no type.
    """

    def parameter(argument: ast.arg, default: ast.expr | None, keyword_only: bool) -> SignatureParameter:
        kind = ""
        if argument.annotation:
            kind = ast.unparse(argument.annotation)
        elif isinstance(default, ast.Constant) and default.value is not None:
            kind = type(default.value).__name__
        return SignatureParameter(argument.arg, kind, default is not None, keyword_only)

    given = node.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [*[None] * (len(positional) - len(given.defaults)), *given.defaults]
    parameters = [parameter(*pair, False) for pair in zip(positional, defaults, strict=True)]
    parameters += [parameter(*pair, True) for pair in zip(given.kwonlyargs, given.kw_defaults, strict=True)]
    return Signature(tuple(parameters), takes_any_keyword=given.kwarg is not None)
