"""Finds the modules and shared libraries that a user's kernels bring into a process, or that its programs load."""

import os
import re
import sys
import sysconfig
from pathlib import Path

from runner.native.program_files import take_noted

# The runner and torch load these for their own work. The versions that matter are in a run's environment.
_OWN_PACKAGES = frozenset({"runner", "torch", "functorch", "torchgen", "numpy", "sympy", "mpmath", "numba", "llvmlite"})
_INSTALLED = re.compile(r"/(?:site|dist)-packages/(\w+)")
_EXECUTABLE_MAPPING = re.compile(rb"^\S+ ..x. \S+ \S+ \S+ +(/.*)$", re.MULTILINE)
_LIBRARY_MEMORY = re.compile(rb"^VmLib:.*", re.MULTILINE)


class LoadedFiles:
    """Notices the code that this process loads from now on. Asking costs microseconds while there is none."""

    def __init__(self) -> None:
        self._state = _state()
        self._known = _files()
        take_noted()  # This drops what an earlier run in this process has noted.

    def new(self) -> list[Path]:
        """Returns what has been loaded since the last call."""
        state, found = _state(), take_noted()
        if state is None or state != self._state:
            found |= _files() - self._known
        self._state = state
        self._known |= found
        return [Path(os.path.abspath(file)) for file in sorted(found) if _is_users(file)]


def _state() -> tuple[int, bytes] | None:
    """Returns a value that changes when a module or a library is loaded, or None if the system does not tell."""
    libraries = _LIBRARY_MEMORY.search(_about_this_process("status"))
    return (len(sys.modules), libraries[0]) if libraries else None


def _files() -> set[str]:
    modules = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    libraries = map(os.fsdecode, _EXECUTABLE_MAPPING.findall(_about_this_process("maps")))
    return {file for file in (*modules, *libraries) if isinstance(file, str)}


def _about_this_process(name: str) -> bytes:
    try:
        return Path("/proc/self", name).read_bytes()
    except OSError:
        return b""


def _is_users(file: str) -> bool:
    if not os.path.isfile(file):
        return False
    if installed := _INSTALLED.search(file):
        return installed[1] not in _OWN_PACKAGES
    others = [sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]), os.environ.get("TORCHINDUCTOR_CACHE_DIR")]
    return not any(Path(file).resolve().is_relative_to(Path(folder).resolve()) for folder in others if folder)
