"""Runs a user's Python reference as it is written, but in the golden's precision.

Every float tensor that it touches is wide, whether it was an argument, a module's weight or a closure's. Each also
remembers the dtype that it would have had, which is what the reference sees as its `dtype`. A cast to a narrow float
changes only that, and marks a step that the kernel may store. A cast to 8 bits is a quantisation, so it does round.
"""

import functools
from collections.abc import Callable
from typing import Any

from runner.dtypes import DType, dtype_named
from runner.tensors.definitions import marked_dtype, widened_from
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import was_written

Tensor = torch.Tensor
Store = Callable[[Tensor, DType], Tensor]  # gives a copy that stands for the values stored in that dtype

_CASTS = {
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
    "float": torch.float32,
    "double": torch.float64,
    "cfloat": torch.complex64,
}
_TRANSFERS = ("cuda", "npu", "xpu")


class NeedsRealDtypes(Exception):
    """The reference takes a tensor's address, and so counts on its real dtype."""


def _mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, list | tuple) and not isinstance(value, torch.Size):
        items = [_mapped(item, function) for item in value]
        return value if all(map(lambda a, b: a is b, items, value)) else type(value)(items)
    return function(value)


def _is_float(dtype: Any) -> bool:
    return isinstance(dtype, torch.dtype) and (dtype.is_floating_point or dtype.is_complex)


def dtype_as_written(tensor: Tensor) -> torch.dtype:
    """The dtype that it would have had."""
    marked = marked_dtype(tensor)
    if not (_is_float(marked) and _is_float(tensor.dtype)):
        return tensor.dtype
    real: torch.dtype = marked.to_real()
    return torch.promote_types(real, torch.complex32) if tensor.is_complex() else real


class Widening(torch.overrides.TorchFunctionMode):
    """Around one call of a reference. The arguments must be wide already, and marked by `widened_from`."""

    def __init__(self, store: Store | None) -> None:
        super().__init__()
        self._working, self._store = torch.get_default_dtype(), store
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}  # of tensors from outside, with the originals

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "__get__" and func.__self__ is Tensor.dtype:
            return dtype_as_written(args[0])
        if name == "data_ptr":
            raise NeedsRealDtypes
        operands: list[Tensor] = []
        asked: list[torch.dtype] = []

        def wide(value: Any) -> Any:
            if isinstance(value, Tensor):
                operands.append(value := self.own(value))
            elif _is_float(value) and name != "view":
                asked.append(value)
                return value if value.itemsize == 1 else self._wide_dtype(value)
            elif isinstance(value, torch.device) or (name == "to" and isinstance(value, str)):
                return torch.device("cpu")
            return value

        if name in _CASTS or name in _TRANSFERS:
            func, args, kwargs, name = Tensor.to, (args[0], _CASTS.get(name, "cpu")), {}, "to"
        elif name in ("to", "type_as") and len(args) > 1 and isinstance(args[1], Tensor):
            func, args, name = Tensor.to, (args[0], dtype_as_written(args[1])), "to"
        args = _mapped(args, wide)
        kwargs = {key: "cpu" if key == "device" else _mapped(value, wide) for key, value in kwargs.items()}
        result = self._call(func, name, args, kwargs)
        if name in ("to", "type") and asked and _is_float(args[0].dtype):
            return self._cast(args[0], result, asked[0])
        return _mapped(result, functools.partial(self._marked, asked=asked, operands=operands))

    def own(self, tensor: Tensor) -> Tensor:
        """A tensor from outside is copied when it is first used, so that nothing changes the user's."""
        if marked_dtype(tensor) is not None:
            return tensor
        if id(tensor) not in self._copies:
            copy = tensor.detach() if tensor.is_leaf else tensor
            copy = copy.to("cpu", self._wide_dtype(tensor.dtype), copy=True)
            copy = copy.requires_grad_() if tensor.requires_grad and tensor.is_leaf else copy
            self._copies[id(tensor)] = widened_from(copy, tensor.dtype), tensor
        return self._copies[id(tensor)][0]

    def result(self, value: Any) -> Any:
        """One of the reference's results. A last cast is the result's own rounding, which the judge allows anyway."""
        if not isinstance(value, Tensor):
            return value
        source = vars(value).get("_before_cast")
        if source is None or was_written(value) or was_written(source):
            return self.own(value)
        return widened_from(source.clone(), dtype_as_written(value))

    def _wide_dtype(self, dtype: torch.dtype) -> torch.dtype:
        return self._working if dtype.is_floating_point else self._working.to_complex() if dtype.is_complex else dtype

    def _call(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        """A function that reads bits, or has no wide form, gets its operands in the dtypes that it expects."""

        def narrow(value: Any) -> Any:
            return value.to(dtype_as_written(value)) if isinstance(value, Tensor) else value

        if not (name == "view" and any(isinstance(one, torch.dtype) for one in (*args, *kwargs.values()))):
            try:
                return func(*args, **kwargs)
            except (RuntimeError, TypeError):
                if name.endswith("_") or "out" in kwargs:  # it would write into a copy
                    raise
        return func(*_mapped(args, narrow), **{key: _mapped(value, narrow) for key, value in kwargs.items()})

    def _cast(self, source: Tensor, result: Tensor, dtype: torch.dtype) -> Any:
        before = dtype_as_written(source)
        if dtype is before and result.dtype is source.dtype:
            return widened_from(result, dtype)
        narrows = dtype.itemsize <= before.itemsize
        if narrows and self._store and dtype.itemsize > 1:
            result = self._store(result, dtype_named(dtype).real)
        else:
            result = result.to(self._wide_dtype(dtype), copy=True)
        if narrows:
            vars(result)["_before_cast"] = source
        return widened_from(result, dtype)

    def _marked(self, value: Any, asked: list[torch.dtype], operands: list[Tensor]) -> Any:
        """A result, with the dtype that torch would have given it: the one asked for, or its operands' widest."""
        if not isinstance(value, Tensor) or marked_dtype(value) is not None:
            return value
        if not _is_float(value.dtype) or value.dtype is not self._wide_dtype(value.dtype):
            return widened_from(value.to(self._wide_dtype(value.dtype)), value.dtype)
        floats = [one for one in operands if _is_float(one.dtype)]
        dtypes = {dtype_as_written(one).to_real() for one in [one for one in floats if one.dim()] or floats}
        widest = max(dtypes, key=lambda one: one.itemsize, default=torch.float32)
        both_halves = widest.itemsize == 2 and {torch.float16, torch.bfloat16} <= dtypes
        return widened_from(value, asked[0] if asked else torch.float32 if both_halves else widest)
