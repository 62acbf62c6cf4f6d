"""Runs a user's Python reference as it is written, but in the golden's precision.

Every float tensor that it touches is wide, whether it was an argument, a module's weight or a closure's. Each also
remembers the dtype that it would have had, which is what the reference sees as its `dtype`. A cast to a narrow float
changes only that, and marks a step that the kernel may store. A cast to 8 bits is a quantisation, so it does round.
"""

import contextlib
import dis
import functools
import operator
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from runner.dtypes import DType, dtype_named
from runner.expr.evaluate import STEP_FILE
from runner.tensors.definitions import current_caller, marked_dtype, widened_from
from runner.tensors.torch_bridge import tensors_in, torch
from runner.tensors.torch_functions import working_in
from runner.tensors.torch_private import (
    is_wrapped,
    tree_flatten,
    tree_map,
    unwatched,
    was_written,
    without_function_modes,
)
from runner.tensors.trail import is_users

Tensor = torch.Tensor
Store = Callable[[Tensor, DType], Tensor]  # It gives a copy that stands for the values stored in that dtype.

_CASTS = {
    "half": torch.float16,
    "bfloat16": torch.bfloat16,
    "float": torch.float32,
    "double": torch.float64,
    "cfloat": torch.complex64,
}
_SEQUENCES = (list, tuple)
_TRANSFERS = ("cuda", "npu", "xpu")
# What these give depends on the dtype itself, so they see the one that is written.
_OF_THE_DTYPE = {"rand", "randn", "rand_like", "randn_like", "nextafter", "element_size", "isinf", "isfinite"}


class NeedsRealDtypes(Exception):
    """The reference takes a tensor's address, and so counts on its real dtype."""


def _mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, _SEQUENCES) and type(value) is not torch.Size:
        items = [_mapped(item, function) if isinstance(item, _SEQUENCES) else function(item) for item in value]
        return value if all(map(operator.is_, items, value)) else type(value)(items)
    return function(value)


def _is_float(dtype: object) -> bool:
    return isinstance(dtype, torch.dtype) and (dtype.is_floating_point or dtype.is_complex)


def dtype_as_written(tensor: Tensor) -> torch.dtype:
    """Returns the dtype that a tensor would have had without widening."""
    return _written(marked_dtype(tensor), tensor.dtype)


@functools.cache
def _written(marked: Any, held: torch.dtype) -> torch.dtype:
    if not (_is_float(marked) and _is_float(held)):
        return held
    real: torch.dtype = marked.to_real()
    return torch.promote_types(real, torch.complex32) if held.is_complex else real


@functools.lru_cache(maxsize=1024)
def _widest(*operands: tuple[Any, torch.dtype, bool]) -> torch.dtype:
    """Returns the float dtype that torch gives a result, from each operand's mark, dtype and whether it has an axis."""
    floats = [(_written(marked, held), has_axes) for marked, held, has_axes in operands if _is_float(held)]
    dtypes = {dtype.to_real() for dtype, _ in [pair for pair in floats if pair[1]] or floats}
    widest = max(dtypes, key=lambda dtype: dtype.itemsize, default=torch.float32)
    return torch.float32 if widest.itemsize == 2 and {torch.float16, torch.bfloat16} <= dtypes else widest


def holds(original: Tensor, copy: Tensor) -> bool:
    """Returns whether a tensor has the values of its wide copy. One that is not dense is taken to have them."""
    if is_wrapped(original) or is_wrapped(copy) or copy.is_quantized or copy.is_nested or copy.layout != torch.strided:
        return True
    now, copy = original.detach().to(copy), copy.detach()
    return now.shape == copy.shape and (torch.equal(now, copy) or torch.allclose(now, copy, 0, 0, equal_nan=True))


def _as_written(func: Any, args: Any, kwargs: Any, device: torch.device | None = None) -> Any:
    def narrow(value: Any) -> Any:
        return value.to(device, dtype_as_written(value)) if isinstance(value, Tensor) else value

    return func(*_mapped(args, narrow), **{key: _mapped(value, narrow) for key, value in kwargs.items()})


def _is_caching() -> bool:
    """Returns whether a function that is running is memoised, or stores into a global."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_back and (code := frame.f_code).co_filename != STEP_FILE:
        if is_users(code.co_filename):
            near, calls = frame.f_back.f_locals, {dis.opname[opcode] for opcode in code.co_code[::2]}
            scopes = frame.f_globals, near, vars(type(frame.f_locals.get("self")))
            if "STORE_GLOBAL" in calls or any(hasattr(scope.get(code.co_name), "cache_info") for scope in scopes):
                return True
            if "STORE_SUBSCR" in calls and any(isinstance(frame.f_globals.get(name), dict) for name in code.co_names):
                return True
        frame = frame.f_back
    return False


class Widening(torch.overrides.TorchFunctionMode):
    """Widens torch's calls in one call of a reference.

    The arguments must be wide already, and marked by `widened_from`.
    """

    def __init__(self, store: Store | None, device: str = "cpu") -> None:
        super().__init__()
        self._device = torch.device(device)  # The reference would have run here.
        self._kind = self._device.type
        self._kept: dict[int, Tensor] = {}  # These constants may outlive the call.
        self._working, self._store = torch.get_default_dtype(), store
        # These are the copies of tensors from outside, each with its original.
        self._copies: dict[int, tuple[Tensor, Tensor]] = {}

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        if name == "__get__" and func.__self__ is Tensor.dtype:
            return dtype_as_written(args[0])
        if name == "data_ptr":
            raise NeedsRealDtypes
        if self._is_for_a_cache(tensors_in((*args, *kwargs.values()))):
            with working_in(torch.float32):
                return _mapped(func(*args, **kwargs), self._keep)
        if name in _OF_THE_DTYPE or (name == "type" and len(args) == 1 and not kwargs):
            args, kwargs = _mapped(args, self._owned), kwargs | ({"device": "cpu"} if "device" in kwargs else {})
            with working_in(torch.float32):
                return _mapped(_as_written(func, args, kwargs), functools.partial(self._marked, [], []))
        if name == "nan_to_num" and len(args) < 3 and _is_float(args[0].dtype):
            limits = torch.finfo(dtype_as_written(args[0]))
            kwargs = {"posinf": limits.max, "neginf": limits.min} | kwargs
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
        elif name == "type" and len(args) > 1 and isinstance(args[1], str):
            args = args[0], torch.empty(0).type(args[1]).dtype
        args = _mapped(args, wide)
        kwargs = kwargs and {key: "cpu" if key == "device" else _mapped(value, wide) for key, value in kwargs.items()}
        result = self._call(func, name, args, kwargs)
        if name in ("to", "type") and asked and _is_float(args[0].dtype):
            return self._cast(args[0], result, asked[0])
        if torch.is_autocast_enabled(self._kind) and torch.is_tensor(result) and marked_dtype(result) is None:
            asked = asked or self._under_autocast(func, args, kwargs)
        return _mapped(result, functools.partial(self._marked, asked, operands))

    def _under_autocast(self, func: Any, args: Any, kwargs: Any) -> list[torch.dtype]:
        """Returns the dtype that autocast would give a call's result.

        Autocast leaves float64 alone, so only a call in the written dtypes shows which dtype it would choose.
        """
        with unwatched(), torch.no_grad(), torch.random.fork_rng([]):
            return [_as_written(func, args, kwargs, self._device).dtype]

    def _is_for_a_cache(self, operands: list[Tensor]) -> bool:
        """Returns whether a call helps to make a table that the reference keeps.

        A table that the reference keeps must be made as it is written, since the user's code gets it later.
        """
        return all(id(t) in self._kept and id(t) not in self._copies for t in operands) and _is_caching()

    def _keep(self, value: Any) -> Any:
        return self._kept.setdefault(id(value), value) if isinstance(value, Tensor) else value

    def _owned(self, value: Any) -> Any:
        return self.own(value) if isinstance(value, Tensor) else value

    def wrote_into(self, outside: Any) -> bool:
        return id(outside) in self._copies and not holds(outside, self._copies[id(outside)][0])

    def only_read(self) -> list[tuple[Tensor, Tensor]]:
        """Returns the tensors from outside that the reference left as they were, each with its copy."""
        return [(original, copy) for copy, original in self._copies.values() if holds(original, copy)]

    def cover_backward(self, results: list[Any]) -> None:
        """Widens each backward pass that is written in Python too."""
        waiting, seen = [getattr(result, "grad_fn", None) for result in results], set()
        entered = contextlib.ExitStack()

        def enter(upstream: Any) -> None:
            entered.enter_context(self)

        while waiting:
            if (node := waiting.pop()) is not None and node not in seen:
                seen.add(node)
                waiting += [other for other, _ in node.next_functions]
                if isinstance(node, torch.autograd.function.BackwardCFunction):
                    node.register_prehook(enter)
                    node.register_hook(lambda *_: entered.close())

    def own(self, tensor: Tensor) -> Tensor:
        """Returns the wide form of a tensor.

        One from outside is copied on first use, so that nothing changes the user's.
        """
        if marked_dtype(tensor) is not None:
            return tensor
        if id(tensor) not in self._copies:
            copy = tensor.detach() if tensor.is_leaf else tensor
            copy = copy.to("cpu", self._wide_dtype(tensor.dtype), copy=True)
            copy = copy.requires_grad_() if tensor.requires_grad and tensor.is_leaf else copy
            self._copies[id(tensor)] = widened_from(copy, tensor.dtype), tensor
        return self._copies[id(tensor)][0]

    def result(self, value: Any) -> Any:
        """Returns a result of the reference without its last cast.

        That cast is the result's own rounding, which the judge allows anyway.
        """
        if not isinstance(value, Tensor):
            return value
        source = vars(value).get("_before_cast")
        if source is None or was_written(value) or was_written(source) or value.requires_grad > source.requires_grad:
            return self.own(value)
        return widened_from(source.clone(), dtype_as_written(value))

    def _wide_dtype(self, dtype: torch.dtype) -> torch.dtype:
        return self._working if dtype.is_floating_point else self._working.to_complex() if dtype.is_complex else dtype

    def _call(self, func: Any, name: str, args: Any, kwargs: Any) -> Any:
        """Makes a call. A function that reads bits, or has no wide form, gets its operands in their written dtypes."""
        if not (name == "view" and any(isinstance(argument, torch.dtype) for argument in (*args, *kwargs.values()))):
            try:
                return func(*args, **kwargs)
            except (RuntimeError, TypeError):
                if name.endswith("_") or "out" in kwargs:  # A second try would write into a copy.
                    raise
        return _as_written(func, args, kwargs)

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

    def _marked(self, asked: list[torch.dtype], operands: list[Tensor], value: Any) -> Any:
        """Marks a result with the dtype that torch would have given it: the one asked for, or its operands' widest."""
        if not isinstance(value, Tensor) or marked_dtype(value) is not None:
            return value
        with without_function_modes():  # Other modes would be called even to read an attribute.
            if (held := value.dtype) is self._working or (_is_float(held) and held is self._wide_dtype(held)):
                written = asked[0] if asked else _widest(*[(marked_dtype(t), t.dtype, t.dim() > 0) for t in operands])
                return widened_from(value, written)
        return widened_from(value.to(self._wide_dtype(held)), held)


def run_widened(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a user's function from a golden's expression."""
    with Widening(current_caller().store) as widening:
        result = function(*args, **kwargs)
    result = tree_map(widening.result, result)
    widening.cover_backward(tree_flatten(result)[0])
    return result
