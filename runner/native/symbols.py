"""Opens shared libraries, and finds which file a function really comes from."""

import ctypes
import os
from pathlib import Path
from typing import Any


class _SymbolInfo(ctypes.Structure):
    """This is the structure that dladdr fills in."""

    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


def open_library(path: Path | str, shared: bool = False) -> ctypes.CDLL:
    """Opens a library, or raises OSError. With `shared`, libraries that are opened later can use its symbols."""
    return ctypes.CDLL(str(path), os.RTLD_LAZY | (os.RTLD_GLOBAL if shared else os.RTLD_LOCAL))


def find_function(library: ctypes.CDLL, name: str) -> Any:
    """Finds a function in the library or in one that it depends on, or returns None."""
    try:
        return library[name]
    except AttributeError:
        return None


def file_of(function: Any) -> Path:
    """Returns the library that holds a function's code."""
    place = _SymbolInfo()
    ctypes.CDLL(None).dladdr(ctypes.cast(function, ctypes.c_void_p), ctypes.byref(place))
    return Path(os.fsdecode(place.file or b"")).resolve()
