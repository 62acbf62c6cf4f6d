"""Puts a wrapper in place of a function, by its dotted name, as soon as that name exists."""

import contextlib
import gc
import importlib.abc
import importlib.machinery
import inspect
import itertools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import CellType, FrameType, ModuleType
from typing import Any

Wrap = Callable[[Any], Any]


def module_name(space: dict[str, Any]) -> str:
    """Returns the name by which a case imports the module with these globals. A script goes by its file's name."""
    name = space.get("__name__", "")
    if name in ("__main__", "__mp_main__"):
        return str(getattr(space.get("__spec__"), "name", "") or Path(space.get("__file__") or name).stem)
    return str(name)


def _owner_of(dotted: str, script: str) -> Any:
    """Returns the module, class or object that has this attribute by now. Nothing lazy is made to load."""
    parts = dotted.split(".")
    owner: Any = sys.modules.get(parts[0]) or (sys.modules["__main__"] if parts[0] == script else None)
    for part in parts[1:-1]:
        owner = getattr(owner, "__dict__", {}).get(part)
    has_it = hasattr(owner, parts[-1]) if isinstance(owner, type) else parts[-1] in getattr(owner, "__dict__", ())
    return owner if has_it else None


class Rebinding(importlib.abc.MetaPathFinder):
    """Wraps each name once it exists. It looks after each import that could bring a name, and on each `poll`."""

    def __init__(self, wraps: dict[str, Wrap]) -> None:
        self._waiting: dict[str, dict[str, Wrap]] = {}  # The key is the name of a package.
        for name, wrap in wraps.items():
            self._waiting.setdefault(name.partition(".")[0], {})[name] = wrap
        self._script = module_name(vars(sys.modules["__main__"]))
        self._undo = contextlib.ExitStack()
        self._searching = False
        sys.meta_path.insert(0, self)
        self._undo.callback(sys.meta_path.remove, self)
        self.poll()
        self._follow_script()

    def poll(self) -> None:
        for package, names in self._waiting.items():
            if names and (package in sys.modules or package == self._script):
                for name in list(names):
                    if (owner := _owner_of(name, self._script)) is not None and (wrap := names.pop(name, None)):
                        self._rebind(owner, name.rpartition(".")[2], wrap)

    def replace(self, pairs: list[tuple[Any, Any]]) -> None:
        """Puts the second function of each pair in place of the first, under every name, until `close`."""
        _redirect(pairs)
        self._undo.callback(_redirect, [(new, old) for old, new in pairs])

    def close(self) -> None:
        self._waiting = {}
        self._undo.close()

    def _rebind(self, owner: Any, name: str, wrap: Wrap) -> None:
        original, raw = getattr(owner, name), inspect.getattr_static(owner, name)
        if (wrapper := wrap(original)) is None:
            return
        if isinstance(owner, type):
            undo = (setattr, owner, name, raw) if name in vars(owner) else (delattr, owner, name)
            self._undo.callback(*undo)
            setattr(owner, name, staticmethod(wrapper) if isinstance(raw, staticmethod | classmethod) else wrapper)
        if not isinstance(owner, type) or inspect.ismethod(original):
            self.replace([(alias, wrapper) for alias in _aliases(original)])

    def _follow_script(self) -> None:
        """A script may call a function on the line after it defines it, so this looks again at each of its lines."""
        frame: FrameType | None = sys._getframe()
        while frame and not (frame.f_code.co_name == "<module>" and frame.f_globals is vars(sys.modules["__main__"])):
            frame = frame.f_back

        def at_a_line(*_: Any) -> Any:
            self.poll()
            if self._waiting.get(self._script):
                return at_a_line
            return sys.settrace(None)

        if frame and self._waiting.get(self._script) and sys.gettrace() is None:
            frame.f_trace = at_a_line
            sys.settrace(lambda *_: None)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        names = self._waiting.get(name.partition(".")[0], ())
        if self._searching or not any(wanted.startswith(f"{name}.") for wanted in names):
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
                # Python itself binds the module in its parent only afterwards.
                if parent := sys.modules.get(name.rpartition(".")[0]):
                    setattr(parent, name.rpartition(".")[2], module)
                self.poll()

            spec.loader.exec_module = execute_and_poll  # type: ignore[method-assign]
        return spec


def _aliases(function: Any) -> list[Any]:
    """Finds the objects that stand for a function.

    A method is a new object each time that it is named, as in `norm = Norm.apply`.
    """
    if not inspect.ismethod(function):
        return [function]
    return list(filter(function.__eq__, filter(inspect.ismethod, gc.get_referrers(function.__self__))))


def _redirect(pairs: list[tuple[Any, Any]]) -> None:
    """Points every global, attribute, table and closure that holds the first of a pair at the second.

    So a function is seen under whatever name it was imported. The pairs' own attributes and closures are left alone.
    """
    own = {
        id(part)
        for function in itertools.chain(*pairs)
        for part in (getattr(function, "__dict__", 0), *(getattr(function, "__closure__", None) or ()))
    }
    new = {id(old): function for old, function in pairs}
    for holder in gc.get_referrers(*(old for old, _ in pairs)):
        table = holder if isinstance(holder, dict) else getattr(holder, "__dict__", None)
        if type(holder) is CellType and id(holder) not in own:
            holder.cell_contents = new[id(holder.cell_contents)]
        elif isinstance(table, dict) and id(table) not in own:
            table.update({key: new[id(value)] for key, value in list(table.items()) if id(value) in new})
