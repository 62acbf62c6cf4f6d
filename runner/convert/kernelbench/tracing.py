"""This module watches a task make its tensors, so that a case's expressions can say the same."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from runner.convert.kernelbench.sizes import text_of
from runner.convert.refusal import Kind, Unconvertible
from runner.dtypes import dtype_named
from runner.tensors.torch_bridge import tensors_in, torch

DRAW = re.compile("\1(\\d+)\1")  # This stands for a draw in an expression, until the draws have names.

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "truediv": "/", "floordiv": "//", "pow": "**", "mod": "%"}
_SIGNS |= {"matmul": "@", "gt": ">", "ge": ">=", "lt": "<", "le": "<=", "eq": "==", "ne": "!=", "and": "&", "or": "|"}
_FACTORIES = ("empty", "zeros", "ones", "full", "rand", "randn", "randint")
_TRANSFERS = ("cuda", "npu", "xpu", "cpu", "contiguous", "clone", "detach", "requires_grad_")


def code_of(value: object) -> str:
    """Gives the expression for a value that holds no tensor."""
    if isinstance(value, list):
        return f"[{', '.join(map(code_of, value))}]"
    if isinstance(value, tuple):
        return f"({', '.join(map(code_of, value))}{',' * (len(value) == 1)})"
    if isinstance(value, torch.dtype):
        return dtype_named(value).name
    if value is None or isinstance(value, bool | float | str | _Text):
        return repr(value)
    if isinstance(value, int):
        return text_of(value)
    if isinstance(value, slice):
        return f"slice{code_of((value.start, value.stop, value.step))}"
    raise Unconvertible(f"a case cannot spell an argument of the type {type(value).__name__}", Kind.UNSUPPORTED)


@dataclass(frozen=True)
class _Text:
    """This stands for a tensor among the arguments of a call."""

    text: str

    def __repr__(self) -> str:
        return self.text


class Shapes(torch.overrides.TorchFunctionMode):
    """This mode notes the named sizes with which each tensor is made."""

    def __init__(self) -> None:
        super().__init__()
        self._asked: dict[Any, Sequence[int]] = {}  # The key is an address and a shape, or a shape alone.

    def of(self, tensor: torch.Tensor) -> list[int]:
        """Returns a tensor's named sizes. A computed tensor gets those of the last one that was made in its shape."""
        return list(self._asked.get((tensor.data_ptr(), tensor.shape), self._asked.get(tensor.shape, tensor.shape)))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") in _FACTORIES:
            for asked in (args, *args, (kwargs or {}).get("size")):
                if isinstance(asked, list | tuple) and tuple(asked) == result.shape and type(asked) is not torch.Size:
                    self._asked[result.data_ptr(), result.shape] = self._asked[result.shape] = asked
        return result


@dataclass
class Draw:
    """A draw is one call of a random function."""

    tensor: torch.Tensor
    shape: list[int]
    key: str  # This is the input's key: `normal`, `uniform`, `integers` or `values`.
    value: Any
    is_plain: bool = False  # A plain draw comes from `rand`, and the task does nothing to give it a range.


class Drawing(Shapes):
    """This mode wraps `get_inputs`, and runs it on `device`. Draws at the positions in `signed` come out normal."""

    def __init__(self, device: str, signed: Collection[int] = ()) -> None:
        super().__init__()
        self.draws: list[Draw] = []
        self._device, self._signed = device, signed
        # This holds each tensor's expression, by the tensor's identity.
        self._made: dict[int, tuple[str, torch.Tensor]] = {}

    def expression(self, tensor: torch.Tensor) -> str:
        if id(tensor) not in self._made:
            raise Unconvertible("get_inputs uses a tensor that it does not make with torch", Kind.UNSUPPORTED)
        return self._made[id(tensor)][0]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), dict(kwargs or {})
        for key in ("device", "requires_grad", "generator"):
            kwargs.pop(key, None)
        if name == "to":
            args = tuple(value for value in args if not isinstance(value, str | torch.device))
        if name in _TRANSFERS or (name == "to" and not args[1:] and not kwargs):
            return args[0]
        is_signed = name == "rand" and len(self.draws) in self._signed
        with torch.device(self._device):
            result = super().__torch_function__(torch.randn if is_signed else func, types, args, kwargs)
        if drawn := _distribution(name, args, kwargs):
            self._made[id(result)] = f"\1{len(self.draws)}\1", result
            self.draws.append(Draw(result, self.of(result), *drawn, is_plain=name == "rand" and result.ndim > 0))
        elif name == "__setitem__" or (name.endswith("_") and not name.endswith("__")):
            raise Unconvertible(f"get_inputs changes a tensor in place, with {name}", Kind.UNSUPPORTED)
        elif isinstance(result, torch.Tensor):
            self._made[id(result)] = self._call(func, name, args, kwargs), result
        return result

    def _call(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> str:
        def spelt(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return (list if isinstance(value, list) else tuple)(map(spelt, value))
            return _Text(self.expression(value)) if isinstance(value, torch.Tensor) else value

        words = [code_of(spelt(value)) for value in args]
        bare = name.strip("_")
        is_swapped = bare not in _SIGNS and name.startswith("__r")
        if (sign := _SIGNS.get(bare[is_swapped:])) and len(args) == 2 and not kwargs:
            if any(isinstance(value, int | float) for value in args):
                for draw in self.draws:
                    draw.is_plain &= not any(draw.tensor is tensor for tensor in tensors_in(args))
            return f"({f' {sign} '.join(words[::-1] if is_swapped else words)})"
        if name == "__getitem__":
            return f"{words[0]}[{words[1]}]"
        words += [f"{key}={code_of(spelt(value))}" for key, value in kwargs.items()]
        dotted = torch.overrides.resolve_name(func) or name
        if not dotted.startswith("torch.Tensor."):
            return f"{dotted}({', '.join(words)})"
        method = f"{words[0]}.{dotted.split('.')[2]}"
        return method if name == "__get__" else f"{method}({', '.join(words[1:])})"


def _distribution(name: str, args: Any, kwargs: dict[str, Any]) -> tuple[str, Any] | None:
    """Gives the key and the value with which an input draws as this call does, if it is a draw."""
    numbers = [value for value in args if isinstance(value, int | float)]
    if name in ("rand", "rand_like", "randn", "randn_like"):
        return "normal" if name.startswith("randn") else "uniform", [0, 1]
    if name in ("uniform_", "normal_"):
        keys = ("from", "to") if name == "uniform_" else ("mean", "std")
        return name[:-1], [kwargs.get(key, [*numbers, *[0, 1][len(numbers) :]][at]) for at, key in enumerate(keys)]
    if name in ("randint", "randint_like"):
        ends = [0, *numbers, *(kwargs[key] for key in ("low", "high") if key in kwargs)]
        return "integers", [ends[-2], ends[-1] - 1]
    if name == "randperm":
        return "values", f"distinct(0, {text_of(args[0] - 1)})"
    return None


class Elements(torch.overrides.TorchFunctionMode):
    """This mode notes the shape of every result."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes: list[Sequence[int]] = []

    @property
    def largest(self) -> int:
        return max(map(math.prod, self.shapes), default=0)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        self.shapes += [tensor.shape for tensor in tensors_in(result)]
        return result
