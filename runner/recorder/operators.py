"""Reads from the dispatcher whether an operator computes, what it overwrites, and whether it has a golden."""

import functools
import keyword
import re
import sys
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple

import torch

from runner.recorder.origin import TORCH_FOLDER, shown
from runner.tensors.torch_private import custom_op_named, has_kernel, registrations_of, schema_of

# These allocate, give a view or a number, or change only a format, though their schemas do not show it.
_NO_WORK = re.compile(
    r"(profiler|prim|inductor)::|aten::((new_)?empty|_unsafe_view|unsafe_(split|chunk)|_local_scalar_dense|record_stream"
    r"|resize_|set_$|_pin_memory|_efficientzerotensor)|npu::_?npu_format_cast"
)
_COLLECTIVE = re.compile(r"\w*(c10d|symm_mem)\w*::")
_OF_ONE_LIBRARY = re.compile(r"aten::_?(mkldnn|cudnn|miopen)_")  # These have no float64 kernels.
_OVERWRITES_SELF = ("aten::copy_", "aten::fill_", "aten::zero_")
_DROPOUT_RATES = ("dropout_p", "dropout")
_COMPOSITES = ("CompositeImplicitAutograd", "CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")


class Parameter(NamedTuple):
    """Stands for a schema's parameter, in a function or a region that has no schema."""

    name: str
    kwarg_only: bool = False
    is_starred: bool = False


@dataclass(frozen=True, eq=False)
class Operator:
    """Describes one overload of an operator. Its `parameters` are those of its schema."""

    function: Any
    name: str  # An example is aten.add.
    symbol: str  # A case calls it by this symbol, such as torch.ops.aten.add.Tensor.
    parameters: tuple[Any, ...]
    computes: bool = True
    is_opened: bool = False  # It arrives whole under inference_mode, and what it calls makes the better case.
    is_collective: bool = False
    written: frozenset[str] = frozenset()  # It writes into these parameters.
    unread: frozenset[str] = frozenset()  # The old values of these written parameters do not matter.

    @property
    def short_name(self) -> str:
        return self.name.partition(".")[2].removesuffix(".apply").rpartition(".")[2]

    @functools.cached_property
    def is_stock(self) -> bool:
        return self.name.startswith(("aten.", "prims."))

    @functools.cached_property
    def allocates(self) -> bool:
        """Says whether the operator gives memory that holds nothing yet."""
        return self.name.startswith(("aten.empty", "aten.new_empty"))

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Returns the given arguments by name."""
        return {parameter.name: value for parameter, value in zip(self.parameters, args, strict=False)} | kwargs

    def value_of(self, name: str, given: dict[str, Any]) -> Any:
        """Returns an argument, or else the schema's default, or None if there is no such parameter."""
        default = next((parameter.default_value for parameter in self.parameters if parameter.name == name), None)
        return given.get(name, default)

    def overwritten(self, given: dict[str, Any]) -> frozenset[str]:
        """Returns the parameters that a call overwrites, with batch norm's statistics, which its schemas omit."""
        trains = given.get("training") or given.get("use_input_stats")
        if trains and self.name.startswith("aten.") and "backward" not in self.name:
            return self.written | {"running_mean", "running_var"}
        return self.written

    def is_transfer(self, given: dict[str, Any]) -> bool:
        """Says whether a call makes a copy on another kind of device, as every case does with its inputs."""
        target = given.get("device") if self.name == "aten._to_copy" else None
        return target is not None and target.type != given["self"].device.type

    def is_random(self, given: dict[str, Any]) -> bool:
        """Says whether a call is random. Attention and dropout are tagged so even if their arguments turn that off."""
        if torch.Tag.nondeterministic_seeded not in self.function.tags:
            return False
        rates = (*_DROPOUT_RATES, "p") if "dropout" in self.name else _DROPOUT_RATES
        off = any(self.value_of(name, given) == 0 for name in rates)
        return not off and self.value_of("train", given) is not False and self.value_of("training", given) is not False

    def is_its_own_golden(self, device: str) -> bool:
        """Says whether its CPU kernel, in float64, is a second opinion on a call on this kind of device."""
        if _OF_ONE_LIBRARY.match(self.function.name()):
            return False
        if self.function.namespace in ("aten", "prims"):
            return any(map(self._has_kernel, ("CPU", *_COMPOSITES)))
        return device != "cpu" and self._has_kernel("CPU")

    def _has_kernel(self, key: str) -> bool:
        return bool(has_kernel(self.function.name(), key))

    def definition(self) -> list[str]:
        """Returns the lines of the definition that a user would write, without its formula."""
        words = []
        for parameter in self.parameters:
            if parameter.kwarg_only and "*" not in words:
                words.append("*")
            default = f"={parameter.default_value!r}" if parameter.has_default_value() else ""
            words.append(variable_name(parameter.name) + default)
        lines = [f"define: {self.symbol}({', '.join(words)})"]
        if not self.written:
            return [*lines, "golden: FORMULA"]
        names = [variable_name(parameter.name) for parameter in self.parameters if parameter.name in self.written]
        return [*lines, "golden:", *(f"  {name}: FORMULA" for name in names), f"mutates: [{', '.join(names)}]"]

    def imports(self, start: str) -> list[str]:
        """Returns what `--import` needs so that a worker has the same kernels for the operator as this process."""
        name = self.function.name()
        files = set(re.findall(r"registered at (.+\.py):\d+", registrations_of(name)))
        declared = custom_op_named(name)
        for function in (declared._init_fn,) if declared else ():
            files.add(getattr(sys.modules.get(function.__module__), "__file__", ""))
        files = {file for file in files if not file.startswith(TORCH_FOLDER)}
        found = []
        for module_name, module in list(sys.modules.items()) if files else ():
            file = str(getattr(module, "__dict__", {}).get("__file__"))
            if file in files and module_name.partition(".")[0] != "torch_npu":
                found.append(import_flag(module, start))
        if self.function.namespace not in ("aten", "prims", "npu") and not found:
            found = [shown(library, start) for library in torch.ops.loaded_libraries]
        return found


def import_flag(module: ModuleType, start: str) -> str:
    """Names a module for `--import`: by its name if it is installed or in a package, and otherwise by its file."""
    file = str(getattr(module, "__file__", None) or module.__name__)
    by_name = module.__name__ != "__main__" and (module.__package__ or "-packages" in file)
    return module.__name__ if by_name else shown(file, start)


@functools.cache
def operator_of(function: Any) -> Operator:
    schema = schema_of(function)
    name = schema.name.replace("::", ".")
    symbol = f"torch.ops.{name}.{schema.overload_name}".removesuffix(".")
    if function.namespace == "npu" and hasattr(sys.modules.get("torch_npu"), name[4:]) and not schema.overload_name:
        symbol = f"torch_npu.{name[4:]}"
    parameters = tuple(schema.arguments)
    written = frozenset(
        parameter.name for parameter in parameters if parameter.alias_info and parameter.alias_info.is_write
    )
    unread = frozenset(parameter.name for parameter in parameters if parameter.is_out)
    if schema.name in _OVERWRITES_SELF:
        unread |= {"self"}
    is_view = function.is_view or torch.Tag.inplace_view in function.tags
    gives_tensors = bool(written) or any("Tensor" in str(result.type) for result in schema.returns)
    computes = gives_tensors and not is_view and not _NO_WORK.match(schema.name)
    is_opened = name in ("aten.to", "aten.argsort") and function._can_decompose()
    is_collective = bool(_COLLECTIVE.match(schema.name))
    return Operator(function, name, symbol, parameters, computes, is_opened, is_collective, written, unread)


def variable_name(parameter: str) -> str:
    """Turns a parameter's name into a name that an expression may use."""
    name = parameter.lstrip("_") or "argument"
    return f"{name}_" if keyword.iskeyword(name) else name
