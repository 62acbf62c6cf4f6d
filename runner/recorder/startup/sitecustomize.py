"""Python runs this at start-up in each process under `capture` or `verify`. Recording starts once torch is imported."""

import atexit
import contextlib
import importlib.abc
import importlib.machinery
import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

_HERE = Path(__file__).parent


class _AfterTorch(importlib.abc.MetaPathFinder):
    """Leaves the import of torch to the model, which may first set variables that torch reads."""

    searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if name != "torch" or self.searching:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_record(module: ModuleType) -> None:
            execute(module)
            if self in sys.meta_path:
                sys.meta_path.remove(self)
                _record()

        spec.loader.exec_module = execute_and_record  # type: ignore[method-assign]
        return spec


def _take_modules_called_runner() -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == "runner"}


def _record() -> None:
    """Starts recording. The package is loaded by its path and then hidden, as the model may have its own `runner`."""
    theirs = _take_modules_called_runner()
    try:
        spec = importlib.util.spec_from_file_location("runner", _HERE.parents[1] / "__init__.py")
        assert spec
        sys.modules["runner"] = importlib.util.module_from_spec(spec)
        from runner.recorder.mode import RecordingMode
        from runner.recorder.options import options_from

        mode = RecordingMode(options_from(json.loads(os.environ["RUNNER_CAPTURE"])))
    except ImportError as error:
        raise SystemExit(f"runner: install runner for {sys.executable} too: {error}") from None
    finally:
        _take_modules_called_runner()
        sys.modules.update(theirs)
    watching = contextlib.ExitStack()
    watching.enter_context(mode.watching())
    atexit.register(watching.close)
    atexit.register(lambda: mode.finish(raised=hasattr(sys, "last_value")))


def _run_the_one_that_this_hides() -> None:
    others = [folder for folder in sys.path if Path(folder) != _HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


if "RUNNER_CAPTURE" in os.environ:
    sys.meta_path.insert(0, _AfterTorch())
_run_the_one_that_this_hides()
