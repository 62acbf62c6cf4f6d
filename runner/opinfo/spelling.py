"""Spells one sample's call as an expression of a case.

Most entries of OpInfo are a function of torch's. The others wrap one, and are spelt as the torch calls that they make.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from runner.dtypes import find_dtype
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import OPERATORS, operator_name

FLOAT = "<float>"  # This stands for a float dtype that follows the case's, and that the golden widens.
_PLACING = ("device", "requires_grad", "layout", "pin_memory")  # The engine decides these.


class Unusable(Exception):
    """A sample cannot be a case."""


class Spelling(torch.overrides.TorchFunctionMode):
    """Spells a sample, or raises Unusable. `inputs` are the sample's tensors by name, and `text` is the call."""

    def __init__(self, info: Any, sample: Any) -> None:
        super().__init__()
        self.inputs: dict[str, torch.Tensor] = {}
        # The key is a value's identity, so the value is kept alive here beside its text.
        self._made: dict[int, tuple[Any, str]] = {}
        args = sample.input, *sample.args
        named: Any = torch
        for name in info.name.split("."):
            named = getattr(named, name, None)
        if info.op is named and not info.name.startswith(("_", "torch.")):
            self.text = self._call(f"torch.{info.name}", args, sample.kwargs)
        else:
            self._last: tuple[Any, str] = None, ""
            with self:
                result = info.op(*args, **sample.kwargs)
            self.text = self._last[1] if self._last[0] is result else self._value(result)
        self.inputs = {name: tensor for name, tensor in self.inputs.items() if _mentions(self.text, name)}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        text = self._call(_name_of(func), args, kwargs or {})
        result = func(*args, **(kwargs or {}))
        self._last = result, text
        parts = enumerate(result) if isinstance(result, tuple | list) else ()
        for value, spelt in [(result, text), *((item, f"{text}[{at}]") for at, item in parts)]:
            if isinstance(value, torch.Tensor):
                self._made[id(value)] = value, spelt
        return result

    def _call(self, name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        words = [self._value(value) for value in args]
        words += [f"{key}={self._value(value)}" for key, value in kwargs.items() if key not in _PLACING]
        if not name.startswith("torch.Tensor."):
            return f"{name}({', '.join(words)})"
        method, (owner, *rest) = name.removeprefix("torch.Tensor."), words
        if method == "__getitem__":
            return f"{owner}[{rest[0]}]"
        return f"{owner}.{method.removesuffix('.__get__')}" + ("" if "." in method else f"({', '.join(rest)})")

    def _value(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            if id(value) not in self._made:
                self.inputs[name := f"x{len(self.inputs)}"] = value
                self._made[id(value)] = value, name
            return self._made[id(value)][1]
        if isinstance(value, list):
            return f"[{', '.join(map(self._value, value))}]"
        if isinstance(value, tuple):
            return f"({', '.join(map(self._value, value))}{',' * (len(value) == 1)})"
        if isinstance(value, slice):
            return f"slice{self._value((value.start, value.stop, value.step))}"
        if isinstance(value, torch.dtype):
            return FLOAT if value.is_floating_point else str(find_dtype(value))
        if isinstance(value, np.generic):
            return repr(value.item())
        if value is ...:
            return "..."
        if isinstance(value, int | float | complex | str | torch.memory_format | None):
            return repr(value)
        raise Unusable(f"a case cannot hold a {type(value).__name__}")


def _name_of(function: Any) -> str:
    """Returns the name under which a case can call a function."""
    if isinstance(function, OPERATORS):
        return f"torch.{operator_name(function).removeprefix('aten::')}"
    name = (torch.overrides.resolve_name(function) or "").replace("torch.functional.", "torch.")
    if not name or name.startswith("torch._"):
        name = f"torch.{function.__name__}"
    return f"torch.Tensor.{function.__name__}" if re.fullmatch(r"torch\.\w+_", name) else name


def _mentions(text: str, name: str) -> bool:
    return re.search(rf"\b{name}\b", text) is not None
