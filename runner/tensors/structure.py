"""Finds and replaces the tensors inside a Python value: in containers, dataclasses, modules and other objects."""

import contextlib
import copy
import dataclasses
import sys
from collections.abc import Callable
from types import CellType, FunctionType, MemberDescriptorType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from runner.tensors.torch_bridge import torch
from runner.tensors.trail import is_users

Path = tuple[Any, ...]  # A path holds the positions, keys and attributes that lead to a tensor.
Replace = Callable[[Path, Any], Any]


def substituted(value: Any, replace: Replace, path: Path = (), seen: dict[int, Any] | None = None) -> Any:
    """Returns the value with `replace(path, tensor)` in place of each tensor or array. The value itself is not changed.

    Containers, modules and plain objects of the user's are always copied, since a call may put a tensor into them. Any
    other object is copied only if it holds a tensor.
    """
    if isinstance(value, torch.Tensor | np.ndarray):
        return replace(path, value)
    if value is None or isinstance(value, str | int | float | type | ModuleType):
        return value
    seen = {} if seen is None else seen
    if id(value) not in seen:
        seen[id(value)] = value  # This ends a cycle.
        seen[id(value)] = _rebuilt(value, lambda key, item: substituted(item, replace, (*path, key), seen))
    return seen[id(value)]


def _rebuilt(value: Any, visit: Callable[[Any, Any], Any]) -> Any:
    if isinstance(value, MethodType):
        return MethodType(value.__func__, visit("self", value.__self__))
    if isinstance(value, tuple):
        items = [
            visit(key, item) for key, item in zip(getattr(value, "_fields", range(len(value))), value, strict=True)
        ]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if isinstance(value, list | dict):
        rebuilt = copy.copy(value)
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            rebuilt[key] = visit(key, item)
        return rebuilt
    kind: Any = type(value)
    is_plain = kind.__new__ is object.__new__ and not hasattr(kind, "__del__")
    is_state = is_plain and not callable(value) and _is_users_class(kind)
    always = is_state or dataclasses.is_dataclass(value) or isinstance(value, torch.nn.Module | SimpleNamespace)
    if not (always or _has_tensors(value, set())):
        return value
    rebuilt = object.__new__(kind) if is_plain else copy.copy(value)  # A parametrised module refuses `copy`.
    for name, item in _attributes(value).items():
        object.__setattr__(rebuilt, name, visit(name, item))
    return rebuilt


def _is_users_class(kind: type) -> bool:
    return kind.__module__.partition(".")[0] not in {*sys.stdlib_module_names, "torch", "numpy"}


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, type | ModuleType | FunctionType):
        return {}
    slots = [name for kind in type(value).__mro__ if "__slots__" in vars(kind) for name in _slots_of(kind)]
    return {**getattr(value, "__dict__", {}), **{name: getattr(value, name) for name in slots if hasattr(value, name)}}


def _slots_of(kind: type) -> list[str]:
    return [name for name, member in vars(kind).items() if isinstance(member, MemberDescriptorType)]


def _has_tensors(value: Any, seen: set[int]) -> bool:
    if isinstance(value, torch.Tensor | np.ndarray) or id(value) in seen:
        return id(value) not in seen
    seen.add(id(value))
    items = value if isinstance(value, list | tuple | dict) else _attributes(value)
    return any(_has_tensors(item, seen) for item in (items.values() if isinstance(items, dict) else items))


def tensors_by_path(value: Any) -> dict[Path, Any]:
    found: dict[Path, Any] = {}
    substituted(value, lambda path, tensor: found.setdefault(path, tensor))
    return found


def with_variables(function: Any, replace: Replace, seen: frozenset[int] = frozenset()) -> Any:
    """Does as `substituted`, but also in the globals and closure of a user's function, and of those that it names.

    A variable in which nothing is replaced stays the very same object, and so does a function with no other.
    """
    if not (isinstance(function, FunctionType) and is_users(function.__code__.co_filename)):
        return substituted(function, replace)
    if id(function) in seen:
        return function
    code, new = function.__code__, {}
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    named = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    for name, cell in cells.items():
        with contextlib.suppress(ValueError):  # The cell may still be empty.
            named[name] = cell.cell_contents
    for name, value in named.items():
        if isinstance(value, FunctionType):
            if (other := with_variables(value, replace, seen | {id(function)})) is not value:
                new[name] = other
        elif any(replace((name, *path), tensor) is not tensor for path, tensor in tensors_by_path(value).items()):
            new[name] = substituted(value, replace, (name,))
    if not new:
        return function
    closure = tuple(CellType(new.pop(name)) if name in new else cell for name, cell in cells.items())
    scope = function.__globals__ | new if new else function.__globals__
    rebuilt = FunctionType(code, scope, function.__name__, function.__defaults__, closure)
    rebuilt.__kwdefaults__ = function.__kwdefaults__
    return rebuilt
