"""Gives the machine code of a kernel's source, from the cache or from a compiler that runs in a process of its own.

Numba takes most of a second to import and as long to compile, and LLVM alone loads the result in a few milliseconds.
"""

import ctypes
import functools
import hashlib
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import llvmlite.binding as llvm

from runner.bundled import cache

NAME = "kernel"  # This is the symbol of the function in the machine code.
_DIGEST = hashlib.sha256().digest_size
_PATIENCE = 2  # NumPy makes this many passes while a kernel is compiled. One that is wanted more often is waited for.
# Numba passes the places for a result and for an exception first, and then the function's own arguments.
_SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * 3, *[ctypes.c_int64] * 3)
_COMPILER = Path(__file__).with_name("numba_compile.py")


def this_machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), 3, jit=True)


class Kernel:
    """Stands for one source, whose code is compiled if the cache lacks it."""

    # A standard may need a dozen kernels, so a process lets only one compiler run beside its own work.
    _latest: ClassVar["subprocess.Popen[bytes] | None"] = None

    def __init__(self, source: str) -> None:
        identity = source, _COMPILER.read_text(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
        path = cache() / f"kernel_{hashlib.sha256(repr(identity).encode()).hexdigest()[:32]}"
        self._command = [sys.executable, "-m", "runner.measure.numba_compile", str(path), source]
        self._function: Callable[..., object] | None = None
        self._compiler: subprocess.Popen[bytes] | None = None
        self._asked, self._lock = 0, threading.Lock()
        self._is_settled = os.access(path, os.R_OK) and self._load(path.read_bytes())

    def function(self) -> Callable[..., object] | None:
        """Returns the compiled function, or None until it is compiled. If it cannot be, this raises once."""
        with self._lock:
            self._asked += 1
            waits, latest = self._asked > _PATIENCE, Kernel._latest
            if not (self._is_settled or self._compiler) and (waits or not latest or latest.poll() is not None):
                self._start()
            if not self._is_settled and self._compiler and (waits or self._compiler.poll() is not None):
                self._compiler.wait()
                self._finish()
        return self._function

    def _start(self) -> None:
        self._output = output = tempfile.TemporaryFile()  # noqa: SIM115  A pipe would fill, and stall the compiler.
        Kernel._latest = self._compiler = subprocess.Popen(
            self._command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=_COMPILER.parents[2]
        )

    def _finish(self) -> None:
        with self._output as output:
            output.seek(0)
            said, self._is_settled = output.read(), True
        if not self._load(said):
            raise RuntimeError(said.decode(errors="replace").strip().rpartition("\n")[2])

    def _load(self, stored: bytes) -> bool:
        """Loads code that has its digest in front, and says whether it was whole."""
        if hashlib.sha256(code := stored[_DIGEST:]).digest() != stored[:_DIGEST]:
            return False
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), this_machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        unused = (ctypes.c_int64 * 2)()
        self._function = functools.partial(_SIGNATURE(self._engine.get_function_address(NAME)), unused, unused)
        return True
