"""Finds and replaces the tensors inside a Python value: in containers, dataclasses, modules and other objects."""

import copy
import dataclasses
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from runner.tensors.torch_bridge import torch

Path = tuple[Any, ...]  # the positions, keys and attributes that lead to a tensor
Replace = Callable[[Path, Any], Any]


def substituted(value: Any, replace: Replace, path: Path = (), seen: dict[int, Any] | None = None) -> Any:
    """The value with `replace(path, tensor)` in place of each tensor or array. The value itself is not changed.

    Lists, dicts, dataclasses and modules are always copied, and any other object only if it holds a tensor.
    """
    if isinstance(value, torch.Tensor | np.ndarray):
        return replace(path, value)
    if value is None or isinstance(value, str | int | float | type | ModuleType):
        return value
    seen = {} if seen is None else seen
    if id(value) not in seen:
        seen[id(value)] = value  # for a cycle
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
    if not _has_tensors(value, set()) and not (dataclasses.is_dataclass(value) or isinstance(value, torch.nn.Module)):
        return value
    rebuilt = copy.copy(value)
    for name, item in _attributes(value).items():
        object.__setattr__(rebuilt, name, visit(name, item))
    return rebuilt


def _attributes(value: Any) -> dict[str, Any]:
    if isinstance(value, type | ModuleType | FunctionType):
        return {}
    slots = [name for name in getattr(type(value), "__slots__", ()) if not name.startswith("__")]
    return {**getattr(value, "__dict__", {}), **{name: getattr(value, name) for name in slots if hasattr(value, name)}}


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
