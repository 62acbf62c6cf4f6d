"""Machine code for a fused pass, compiled once and kept on disk."""

import contextlib
import ctypes
import functools
import hashlib
import os
import subprocess
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from runner.storage import write_atomically

SYMBOL = "runner_kernel"
_ROOT = Path(__file__).parents[2]  # the user's folder might hold another `runner`, which -m would prefer
_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)


def _folder() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("RUNNER_CACHE") or Path(home, "op-precision-runner"))


def host_features() -> str:
    """LLVM avoids the widest vectors unless told otherwise; these loops are long enough to gain from them."""
    import llvmlite.binding as llvm

    features: str = llvm.get_host_cpu_features().flatten()
    return f"{features},-prefer-256-bit" if "+avx512f" in features else features


def target_machine() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), host_features(), opt=3, jit=True)


@functools.cache
def load(source: str) -> Callable[..., None] | None:
    """The kernel, or None with a warning if it cannot be had; NumPy then does the work."""
    try:
        import llvmlite.binding as llvm

        machine = target_machine()
        host = (llvm.llvm_version_info, llvm.get_host_cpu_name(), host_features())
        compiler = Path(__file__).with_name("numba_compile.py").read_text()
        code = _object_code(source, hashlib.sha256(repr((source, host, compiler)).encode()).hexdigest())
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
    except (ImportError, OSError, RuntimeError) as error:
        warnings.warn(f"going on without a fused pass, which could not be built: {error}", stacklevel=2)
        return None
    kernel: Any = _SIGNATURE(engine.get_function_address(SYMBOL))
    kernel.engine = engine  # it owns the code
    return kernel  # type: ignore[no-any-return]


def _object_code(source: str, key: str) -> bytes:
    path = _folder() / f"{key}.o"
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            return stored[32:]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")} | {
        "NUMBA_CPU_FEATURES": host_features(),
        "NUMBA_DISABLE_INTEL_SVML": "1",
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    command = [sys.executable, "-m", "runner.measure.numba_compile"]
    done = subprocess.run(command, input=source.encode(), capture_output=True, env=environment, cwd=_ROOT, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr.decode(errors="replace")[-600:])
    with contextlib.suppress(OSError), write_atomically(path) as stream:
        stream.write(hashlib.sha256(done.stdout).digest() + done.stdout)
    return done.stdout
