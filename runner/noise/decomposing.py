"""Watches a golden's aten calls, and spells each as plain steps. Autograd runs above it, so gradients are seen too.

A plain step is a call that has a noise rule, or that cannot be decomposed any further. The tracer and the recorder both
build on this module, so neither has to know of calls in place, of `out=` or of composite operators.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

from torch.nn.attention import SDPBackend, sdpa_kernel

from runner.dtypes import DType
from runner.noise import pointwise
from runner.noise.across_ranks import Owners
from runner.noise.arithmetic import Arithmetic, Tensor
from runner.noise.call import Rule, parameters_of
from runner.noise.decompositions import DECOMPOSITIONS, aten
from runner.noise.rules import RULES
from runner.tensors.torch_bridge import tensors_in, torch
from runner.tensors.torch_private import DispatchMode, Overload, decomposition_of, operator_name, schema_of, unwatched

NUMBERS = frozenset({"item", "__float__", "__complex__"})  # A single value leaves torch by these methods.
_WHOLE_TENSORS = frozenset({"numpy", "__array__", "tolist", "data_ptr", "__dlpack__"})


@functools.cache
def _about(function: Overload) -> tuple[str, bool, bool]:
    """Returns an operator's name, whether it gives a view of its operand, and whether it overwrites that."""
    name = operator_name(function).removeprefix("aten::")
    is_view = function.is_view or torch.Tag.inplace_view in function.tags or name in ("_unsafe_view", "unsafe_split")
    in_place = name.endswith("_") and not name.endswith("__") and schema_of(function).is_mutable
    return name, is_view or name in ("_local_scalar_dense", "resize_", "set_"), in_place


_theirs = functools.cache(decomposition_of)


@functools.cache
def _unstated_constants(function: Overload, given: int) -> dict[str, float]:
    """Returns the float defaults that a call left out.

    The dispatcher drops an argument that equals its default, such as a slope of 0.01, but a kernel rounds that too.
    """
    return {name: default for name, default in list(parameters_of(function).items())[given:] if type(default) is float}


def _for_each(function: Callable[..., Tensor], *args: Any, **kwargs: Any) -> list[Tensor]:
    columns = [arg if isinstance(arg, list | tuple) else [arg] * len(args[0]) for arg in args]
    if function in (aten.addcmul, aten.addcdiv) and len(columns) == 4:
        return [function(*row, value=value) for *row, value in zip(*columns, strict=True)]
    return [function(*row, **kwargs) for row in zip(*columns, strict=True)]


class Decomposing(DispatchMode):
    """Watches one run of a golden. A subclass sees only views, copies into a tensor, and calls that change nothing."""

    decompositions: ClassVar[Mapping[str, Callable[..., Any]]] = DECOMPOSITIONS

    def __init__(self, arithmetic: Arithmetic) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.arithmetic = arithmetic
        self.place = ""  # This names the golden's step that is running, in words.
        self.inside = ""  # This names the call that is being decomposed.
        self.owners = Owners() if arithmetic.travels else None

    def add_input(self, t: Tensor, dtype: DType, untraced: str = "") -> None:
        """Notes an input, which the kernel gets in the format `dtype`."""
        raise NotImplementedError

    def store(self, t: Tensor, dtype: DType) -> None:
        """Notes that the kernel keeps these values in a narrower format."""
        raise NotImplementedError

    def note_exit(self, t: Tensor, how: str) -> None:
        """Notes that values leave torch by the method `how`."""
        raise NotImplementedError

    def outside(self, name: str, function: Callable[..., Any], rule: Rule, *args: Any, **kwargs: Any) -> Any:
        """Calls one of our own functions that work in NumPy."""
        raise NotImplementedError

    def name_steps(self, name: str, value: Any = None) -> None:
        """Notes that the calls since the last name belong to the golden's step of this name, if it has one."""

    def view(self, name: str, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def copy(self, target: Tensor, source: Tensor) -> Tensor:
        raise NotImplementedError

    def computed(
        self, name: str, rule: Rule | None, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
    ) -> None:
        raise NotImplementedError

    def added_across_ranks(self, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any], result: Tensor) -> None:
        """Takes the place of `computed` for an addition that may run in the dtype that travels."""
        raise NotImplementedError

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with sdpa_kernel(SDPBackend.MATH), _Exits(self), self:
            yield

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, is_view, in_place = _about(func)
        if func.is_view and (composite := _theirs(func, True)):  # A call such as reshape or to may have to copy.
            with self:
                return composite(*args, **kwargs)
        if is_view:
            return self.view(name, func, args, kwargs)
        if name == "copy_":
            return self._overwrite(args[0], args[1])
        if func.namespace == "prims":
            with self:
                return func.impl_aten(*args, **kwargs)
        if in_place and name.startswith("_foreach_") and hasattr(aten, name[:-1]):
            with self:
                results = getattr(aten, name[:-1])(*args, **kwargs)
            for target, result in zip(args[0], results, strict=True):
                self._overwrite(target, result)
            return None
        if name.startswith("_foreach_") and hasattr(aten, item_name := name.removeprefix("_foreach_")):
            by_item = functools.partial(_for_each, getattr(aten, item_name))
            if (result := self._decomposed(item_name, by_item, args, kwargs)) is not NotImplemented:
                return result
        if "out" in kwargs or (in_place and hasattr(aten, name[:-1])):
            target = kwargs.get("out", args[0] if args else None)
            with self:
                pure = getattr(aten, name.removesuffix("_"))
                result = pure(*args, **{key: value for key, value in kwargs.items() if key != "out"})
            return self._overwrite(target.resize_(result.shape) if target.shape != result.shape else target, result)
        return self.call(name, func, args, kwargs)

    def call(self, name: str, func: Overload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Makes a call. Our own decomposition comes first, then a rule, and then torch's decomposition."""
        across = self.owners and self.owners.spelt_out(name, func, args, kwargs)
        if across and (result := self._decomposed(name, across, (), {})) is not NotImplemented:
            return result
        rule = RULES.get(name) or (pointwise.library if torch.Tag.pointwise in func.tags else None)
        ours = self.decompositions.get(name)
        for steps in filter(None, (ours, None if rule else _theirs(func, bool(ours)))):
            if (result := self._decomposed(name, steps, args, kwargs)) is not NotImplemented:
                return result
        result = func(*args, **kwargs)
        if tensors_in(result):
            kwargs = _unstated_constants(func, len(args)) | kwargs
            if self.owners and self.owners.adds_across(name, args):
                self.added_across_ranks(func, args, kwargs, result)
            else:
                self.computed(name, rule, func, args, kwargs, result)
            if self.owners:
                self.owners.note(name, func, args, kwargs, result)
        return result

    def _decomposed(self, name: str, steps: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        outer, self.inside = self.inside, self.inside or name
        try:
            with self:
                return steps(*args, **kwargs)
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, TypeError, ValueError, AssertionError, IndexError):
            # PyTorch's decompositions do not cover every call.
            return NotImplemented
        finally:
            self.inside = outer

    def _overwrite(self, target: Tensor, source: Any) -> Tensor:
        if not isinstance(source, Tensor):
            source = torch.as_tensor(source, device=target.device)
        if source.dtype != target.dtype:
            with self:
                source = aten._to_copy(source, dtype=target.dtype)
        if self.owners:
            self.owners.write(target, self.owners.of(source))
        return self.copy(target, source)


class _Exits(torch.overrides.TorchFunctionMode):
    """Tells the watcher when values leave torch, which the dispatcher never sees."""

    def __init__(self, watcher: Decomposing) -> None:
        super().__init__()
        self.watcher = watcher

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if (name in _WHOLE_TENSORS or name in NUMBERS) and isinstance(args[0], Tensor):
            self.watcher.note_exit(args[0], name)
            with unwatched():
                return func(*args, **(kwargs or {}))
        return func(*args, **(kwargs or {}))
