"""This is a precision test runner for accelerator operators. Importing it imports neither torch nor NumPy."""

import importlib
from typing import TYPE_CHECKING, Any

from runner.version import __version__

if TYPE_CHECKING:
    from runner.api import assert_close, assert_op, capture, check_op, compare, run, verify

__all__ = ["__version__", "assert_close", "assert_op", "capture", "check_op", "compare", "run", "verify"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'runner' has no attribute {name!r}")
    return getattr(importlib.import_module("runner.api"), name)
