"""Puts a wrapper in place of a function, by its dotted name, as soon as that name exists."""

import contextlib
import gc
import importlib.abc
import importlib.machinery
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from types import CellType, ModuleType
from typing import Any

Wrap = Callable[[Any], Any]


def module_name(space: dict[str, Any]) -> str:
    """The name by which a case imports the module that has these globals. A script goes by its file's name."""
    name = space.get("__name__", "")
    if name in ("__main__", "__mp_main__"):
        return str(getattr(space.get("__spec__"), "name", "") or Path(space.get("__file__") or name).stem)
    return str(name)


def _owner_of(dotted: str, script: str) -> Any:
    """The module, class or object that has this attribute by now. Nothing lazy is made to load."""
    parts = dotted.split(".")
    owner: Any = sys.modules.get(parts[0]) or (sys.modules["__main__"] if parts[0] == script else None)
    for part in parts[1:-1]:
        owner = getattr(owner, "__dict__", {}).get(part)
    has_it = hasattr(owner, parts[-1]) if isinstance(owner, type) else parts[-1] in getattr(owner, "__dict__", ())
    return owner if has_it else None


class Rebinding(importlib.abc.MetaPathFinder):
    """Looks again after each import that could bring a name, and whenever `poll` is called."""

    def __init__(self, wraps: dict[str, Wrap]) -> None:
        self._waiting: dict[str, dict[str, Wrap]] = {}  # by package
        for name, wrap in wraps.items():
            self._waiting.setdefault(name.partition(".")[0], {})[name] = wrap
        self._script = module_name(vars(sys.modules["__main__"]))
        self._undo = contextlib.ExitStack()
        self._searching = False
        sys.meta_path.insert(0, self)
        self._undo.callback(sys.meta_path.remove, self)
        self.poll()

    def poll(self) -> None:
        for package, names in self._waiting.items():
            if names and (package in sys.modules or package == self._script):
                for name in list(names):
                    if (owner := _owner_of(name, self._script)) is not None and (wrap := names.pop(name, None)):
                        self._rebind(owner, name.rpartition(".")[2], wrap)

    def close(self) -> None:
        self._waiting = {}
        self._undo.close()

    def _rebind(self, owner: Any, name: str, wrap: Wrap) -> None:
        original, raw = getattr(owner, name), inspect.getattr_static(owner, name)
        if (wrapper := wrap(original)) is None:
            return
        if not isinstance(owner, type):
            _redirect([original], [wrapper])
            self._undo.callback(_redirect, [wrapper], [original])
            return
        self._undo.callback(setattr, owner, name, raw) if name in vars(owner) else self._undo.callback(
            delattr, owner, name
        )
        setattr(owner, name, staticmethod(wrapper) if isinstance(raw, staticmethod | classmethod) else wrapper)
        if inspect.ismethod(original):  # as after `norm = Norm.apply`
            bound = [one for one in gc.get_referrers(owner) if inspect.ismethod(one) and one == original]
            _redirect(bound, [wrapper])
            self._undo.callback(_redirect, [wrapper], [original])

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        names = self._waiting.get(name.partition(".")[0], ())
        if self._searching or not any(one.startswith(f"{name}.") for one in names):
            return None
        self._searching = True
        try:
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in sys.meta_path)), None)
        finally:
            self._searching = False
        if spec and isinstance(
            spec.loader, importlib.machinery.SourceFileLoader | importlib.machinery.ExtensionFileLoader
        ):
            execute = spec.loader.exec_module

            def execute_and_poll(module: ModuleType) -> None:
                execute(module)
                if parent := sys.modules.get(name.rpartition(".")[0]):  # which Python does only afterwards
                    setattr(parent, name.rpartition(".")[2], module)
                self.poll()

            spec.loader.exec_module = execute_and_poll  # type: ignore[method-assign]
        return spec


def _redirect(old: list[Any], new: list[Any]) -> None:
    """Points every global, attribute, table and closure that holds one of `old` at the item of `new`.

    So a function is seen under whatever name it was imported. The wrapper's own hold on it stays.
    """
    (target,) = new
    own = [getattr(target, "__dict__", None), *(getattr(target, "__closure__", None) or ())]
    own += [
        part for one in old for part in (getattr(one, "__dict__", None), *(getattr(one, "__closure__", None) or ()))
    ]
    for holder in gc.get_referrers(*old):
        if any(holder is one for one in own):
            continue
        if type(holder) is CellType:
            holder.cell_contents = target
            continue
        table = holder if isinstance(holder, dict) else getattr(holder, "__dict__", None)
        if isinstance(table, dict) and not any(table is one for one in own):
            table.update({key: target for key, value in list(table.items()) if any(value is one for one in old)})
