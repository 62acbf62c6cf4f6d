"""Holds the functions behind the names in expressions, as they are when tensors are at hand."""

import builtins
import functools
import importlib
import sys
import types
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np

from runner.dtypes import DTYPES, DType, dtype_named
from runner.errors import BadInput, suggest
from runner.expr.allowlist import GATHER
from runner.expr.evaluate import PLAIN, Steps, as_function, free_variables
from runner.expr.types import RESULT, Expression
from runner.tensors import formats, modules
from runner.tensors.array import Array, of_values, reinterpret
from runner.tensors.coerce import as_array
from runner.tensors.definitions import call_definition, dtype_of, on_every_rank
from runner.tensors.torch_bridge import to_tensor, torch, torch_dtype
from runner.tensors.torch_bridge import working_in as working_in
from runner.tensors.torch_private import is_native_function

_LARGE = 1 << 20
_FACTORIES = frozenset(
    {"arange", "linspace", "logspace", "eye", "zeros", "ones", "full", "empty", "empty_strided", "empty_permuted"}
    | {"tensor", "as_tensor", "asarray", "scalar_tensor", "tril_indices", "triu_indices", "fftfreq", "rfftfreq"}
    | {"rand", "randn", "randint", "randperm"}
    | {f"{name}_window" for name in ("bartlett", "blackman", "hamming", "hann", "kaiser")}
)


def for_torch(value: Any) -> Any:
    """Returns a matrix or let value, with torch's dtypes in place of ours where torch has them."""
    if isinstance(value, DType):
        return torch_dtype(value) if value.torch else value
    return type(value)(map(for_torch, value)) if isinstance(value, list | tuple) else value


def widened(array: Array, working: torch.dtype, device: str = "cpu") -> torch.Tensor:
    """Returns a copy with floats in the working dtype, and integers in their own."""
    dtype = array.dtype
    if dtype.torch is None:
        return torch.from_numpy(array.values()).to(device, working if dtype.inexact else torch.int8, copy=True)
    target = torch_dtype(dtype) if not dtype.inexact else working.to_complex() if dtype.is_complex else working
    if array.size < _LARGE or not dtype.inexact or device != "cpu":
        return to_tensor(array).to(device).to(target, copy=True)
    # torch asks malloc for a little more than it frees, so its large blocks seldom fit the holes that they leave.
    memory = torch.from_numpy(np.empty(array.size * target.itemsize, np.uint8))
    # Through `.data`, the tensor counts as not yet written into.
    return memory.view(target).view(array.shape).copy_(to_tensor(array)).data


def shares_memory(first: Any, second: Any) -> bool:
    """Returns whether both are tensors, or both arrays, with elements in one storage."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.may_share_memory(first, second)
    if not all(
        isinstance(side, torch.Tensor) and side.layout == torch.strided and side.numel() for side in (first, second)
    ):
        return False
    return (address := address_of(first)) is not None and address == address_of(second)


def address_of(tensor: torch.Tensor) -> int | None:
    """Returns the address of a tensor's storage, or None, since a back end need not give its tensors one."""
    try:
        return tensor.untyped_storage().data_ptr() or None
    except RuntimeError:
        return None


def _result(values: formats.Numbers, like: object) -> torch.Tensor:
    result = torch.from_numpy(np.array(values, order="C"))
    return result.to(like.device) if isinstance(like, torch.Tensor) else result


def wide(t: Any) -> torch.Tensor:
    tensor = torch.as_tensor(t)
    return tensor if tensor.is_complex() else tensor.to(torch.get_default_dtype())


def round_to(t: Any, dtype: Any, mode: str | None = None, saturate: bool = False) -> Any:
    """Rounds once, correctly, and widens the result again. The gradient passes straight through."""
    exact = as_array(t).values()
    values = formats.round_to(
        exact if np.iscomplexobj(exact) else exact.astype(float), dtype_named(dtype), mode, saturate
    )
    if isinstance(t, int | float):
        return float(values)
    result = _result(values, t)
    working = torch.get_default_dtype()
    if isinstance(t, torch.Tensor) and t.dtype in (torch.float64, torch.complex128):
        working = torch.float64
    result = result.to(working.to_complex() if result.is_complex() else working)
    if isinstance(t, torch.Tensor) and t.requires_grad:
        return result + torch.where(t.isfinite(), t - t.detach(), 0)
    return result


def encode(t: Any, dtype: Any) -> torch.Tensor:
    """Converts values to the bytes that carry them. 4-bit codes pair up along the last axis."""
    target = dtype_named(dtype)
    encoded = to_tensor(of_values(as_array(t).values(), target))
    encoded = encoded.view(torch.uint8) if target.bits == 8 else encoded
    return encoded.to(t.device) if isinstance(t, torch.Tensor) else encoded


def decode(t: Any, dtype: Any) -> torch.Tensor:
    target, array = dtype_named(dtype), as_array(t)
    if array.dtype is not target and target.bits <= 8:
        whole_bytes = (
            array.codes.view(np.uint8) if array.dtype.bits == 8 else formats.encode(array.values(), DTYPES["uint8"])
        )
        array = Array(whole_bytes, DTYPES["uint8"] if target.bits == 4 else target)
    decoded = reinterpret(array, target)
    if decoded is None:
        raise BadInput(f"a tensor of {array.dtype} does not carry {target}")
    result = widened(decoded, torch.get_default_dtype())
    return result.to(t.device) if isinstance(t, torch.Tensor) else result


def pack_int4(t: Any) -> torch.Tensor:
    """Packs eight values to an int32 along the last axis, the first in the lowest bits."""
    codes = formats.encode(as_array(t).values(), DTYPES["int4"])
    if codes.ndim == 0 or codes.shape[-1] % 8:
        raise BadInput(f"pack_int4 needs a last dimension that is a multiple of 8, not the shape {list(codes.shape)}")
    return _result(np.ascontiguousarray(formats.pack_nibbles(codes)).view(np.int32), t)


def unpack_int4(t: torch.Tensor) -> torch.Tensor:
    if t.dtype != torch.int32:
        raise BadInput(f"unpack_int4 takes int32, not {t.dtype}; for bytes use decode(t, int4)")
    nibbles = (t.unsqueeze(-1) >> torch.arange(0, 32, 4, dtype=torch.int32, device=t.device)) & 15
    return ((nibbles ^ 8) - 8).to(torch.int8).flatten(-2)


def setitem(x: Any, index: Any, value: Any) -> Any:
    x[index] = value
    return x


def _generic(name: str) -> Callable[..., Any]:
    """Returns a function that takes numbers, lists, arrays and tensors alike."""
    on_numbers = PLAIN[f"generic.{name}"]
    on_tensors, on_arrays = getattr(torch, name), getattr(np, name, on_numbers)

    def generic(first: Any, *rest: Any, **options: Any) -> Any:
        if isinstance(first, torch.Tensor):
            if name == "round" and rest:
                return torch.round(first, decimals=rest[0])
            return on_tensors(first, *rest, **options)
        return (on_arrays if isinstance(first, np.ndarray) else on_numbers)(first, *rest, **options)

    return generic


def _extreme(name: str) -> Callable[..., Any]:
    """Returns max or min.

    As in torch, a whole number after a tensor is a dimension, and other values are compared element by element.
    """
    single, pairwise = _generic(name), getattr(torch, f"{name}imum")

    def extreme(*args: Any, **options: Any) -> Any:
        items = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
        by_dimension = (
            items is args and isinstance(args[0], torch.Tensor) and (len(args) == 1 or isinstance(args[1], int))
        )
        if by_dimension or not builtins.any(isinstance(item, torch.Tensor) for item in items):
            return single(*args, **options)
        return functools.reduce(pairwise, [torch.as_tensor(item) for item in items])

    return extreme


_HELPERS = {
    **PLAIN,
    **{f"dtype.{name}": for_torch(dtype) for name, dtype in DTYPES.items()},
    **{symbol: _generic(symbol[8:]) for symbol in PLAIN if symbol.startswith("generic.") and symbol[8:] not in DTYPES},
    **{f"typed.{name}": lambda value: value for name in DTYPES},  # Only native code is told a number's type.
    **{f"generic.{kind.__name__}": kind for kind in (int, float, bool)},
    **{f"generic.{name}": _extreme(name) for name in ("max", "min")},
    **{f"helper.{f.__name__}": f for f in (wide, round_to, encode, decode, pack_int4, unpack_int4, setitem, dtype_of)},
    GATHER: on_every_rank,
    **{f"helper.{f.__name__}": f for f in (modules.module, modules.widened)},
}


def _walk(dotted: str) -> Any:
    """Follows a dotted name, without leaving the package in which it starts."""
    root, *rest = dotted.split(".")
    found: Any = sys.modules.get(root) or importlib.import_module(root)
    for name in rest:
        if not hasattr(found, name):
            public = [other for other in dir(found) if not other.startswith("_")]
            raise BadInput(f"{dotted} does not exist in the installed {root}{suggest(name, public)}")
        found = getattr(found, name)
        if isinstance(found, types.ModuleType) and not found.__name__.startswith(root):
            raise BadInput(f"{dotted} reaches the module {found.__name__}, which was not given with --import")
    if root == "torch" and rest[0].startswith("_") and not is_native_function(rest[0]):
        raise BadInput(f"{dotted} is not an operator")
    return found


class Library:
    """Evaluates checked expressions. Tensors that they create are on `device`."""

    def __init__(self, device: str = "cpu", vendor: Callable[[str], Any] = _walk) -> None:
        self.device, self.vendor = device, vendor
        self._functions: dict[tuple[tuple[str, str], ...], tuple[Callable[..., Any], tuple[str, ...]]] = {}

    def resolve(self, symbol: str) -> Any:
        if symbol in _HELPERS:
            return _HELPERS[symbol]
        if symbol.startswith("torch_npu."):
            return self.vendor(symbol)
        if symbol.startswith("module.") and (root := symbol.split(".")[1]) not in sys.modules and not find_spec(root):
            raise BadInput(f"{root} is no Python module; a C function cannot be its own golden, so add `golden`")
        found = _walk(symbol.removeprefix("module."))
        space, _, name = symbol.rpartition(".")
        is_window = space == "torch.signal.windows"
        if self.device == "cpu" or not (is_window or space in ("torch", "torch.fft")):
            return found
        device = self.device
        if name == "from_numpy":
            return lambda array: torch.from_numpy(array).to(device)
        if is_window or name in _FACTORIES:
            return lambda *args, **options: found(*args, **{"device": device, **options})
        return found

    def function(self, steps: Steps) -> tuple[Callable[..., Any], tuple[str, ...]]:
        """Returns the steps as a function, with its arguments' names. The same steps always give the same function."""
        key = tuple((name, expression.code) for name, expression in steps)
        if key not in self._functions:
            defined = {
                definition.symbol: functools.partial(call_definition, definition, self.evaluate)
                for _, step in steps
                for definition in step.definitions
            }
            function = as_function(steps, lambda symbol: defined.get(symbol) or self.resolve(symbol))
            self._functions[key] = function, free_variables(steps)
        return self._functions[key]

    def evaluate(self, expression: Expression, scope: Mapping[str, Any]) -> Any:
        function, names = self.function(((RESULT, expression),))
        return function(*[scope[name] for name in names])


HOST = Library()
