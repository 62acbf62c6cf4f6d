"""Calls CANN's runtime through ctypes."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runner.errors import CaseStopped
from runner.native.packages import cann_home
from runner.native.symbols import find_function, open_library
from runner.text import decode

_ALREADY_INITIALISED = 100002
_DETERMINISTIC = 0  # This is the number of an option of the context.
_STATUSES = {
    100000: "an argument is invalid",
    107001: "there is no such device",
    107002: "the thread has no context",
    161001: "an argument that it needs is null",
    161002: "an argument is invalid, as an unsupported dtype or shape is",
    207001: "the device is out of memory",
    361001: "a call of the runtime failed",
    507014: "an AI Core ran out of time",
    507015: "an AI Core raised an exception",
    507018: "an AI CPU kernel raised an exception",
    507033: "the device cannot be opened",
    507034: "a vector core ran out of time",
    507035: "a vector core raised an exception",
    561000: "an internal error",
    561001: "shape inference failed",
    561002: "tiling failed",
    561003: "no kernel fits these arguments on this chip",
    561103: "an internal pointer is null",
    561107: "ASCEND_OPP_PATH is not set",
    561112: "the package of kernels is not installed",
}


class AclError(Exception):
    """An operator gave a status other than success."""


class Runtime:
    """Gives the functions of CANN's libraries. Each argument is a ctypes value, or a Python int for a C int."""

    def __init__(self, home: Path | None) -> None:
        def opened(name: str, shared: bool = True) -> ctypes.CDLL:
            path = home / "lib64" / name if home else None
            return open_library(path if path and path.exists() else name, shared)

        try:
            self._libraries = [opened("libascendcl.so")]
        except OSError as error:
            if home and (home / "lib64/libascendcl.so").exists():
                raise CaseStopped(f"CANN is installed but cannot start: {error}") from None
            said = "an aclnn operator needs CANN, and libascendcl.so is not found; source CANN's set_env.sh"
            raise CaseStopped(said, "skip") from None
        self._problem = ""
        try:
            self._libraries.append(opened("libnnopbase.so"))
        except OSError as error:
            self._problem = f": {error}"
            with contextlib.suppress(OSError):  # torch_npu reaches the same functions through this library.
                self._libraries.append(opened("libopapi.so", shared=False))
        self._functions: dict[str, Any] = {}
        self._stream: ctypes.c_void_p | None = None

    def has(self, name: str) -> bool:
        if name not in self._functions:
            found = (find_function(library, name) for library in self._libraries)
            self._functions[name] = next(filter(None, found), None)
        return self._functions[name] is not None

    def function(self, name: str, result: Any = ctypes.c_int) -> Any:
        if not self.has(name):
            raise CaseStopped(f"CANN's libraries have no {name}{self._problem}")
        self._functions[name].restype = result
        return self._functions[name]

    def call(self, name: str, *arguments: Any) -> None:
        """Makes a call of our own. Its failure is not the operator's, so no `raises` can take it for that."""
        if status := self.function(name)(*arguments):
            raise CaseStopped(self.explain(name, status))

    def create(self, kind: str, *arguments: Any) -> ctypes.c_void_p:
        handle = self.function(f"aclCreate{kind}", ctypes.c_void_p)(*arguments)
        if not handle:
            raise CaseStopped(f"aclCreate{kind} failed{self._message()}")
        return ctypes.c_void_p(handle)

    def explain(self, name: str, status: int) -> str:
        """Puts a status into words. Call this at once, as CANN keeps only its latest message."""
        meaning = f" ({_STATUSES[status]})" if status in _STATUSES else ""
        return f"{name} gave the status {status}{meaning}{self._message()}"

    def _message(self) -> str:
        raw = self.function("aclGetRecentErrMsg", ctypes.c_char_p)() if self.has("aclGetRecentErrMsg") else None
        text = " ".join(decode(raw or b"", errors="replace").split())
        return f". CANN says: {text}" if text else ""

    def open_card(self) -> ctypes.c_void_p:
        """Opens the first visible card, once, and gives a stream on it. Use this where torch_npu has opened none."""
        if self._stream is None:
            status = self.function("aclInit")(None)
            if status not in (0, _ALREADY_INITIALISED):
                raise CaseStopped(self.explain("aclInit", status))
            self.call("aclrtSetDevice", 0)
            stream = ctypes.c_void_p()
            self.call("aclrtCreateStream", ctypes.byref(stream))
            self._stream = stream
        return self._stream

    def soc(self) -> str:
        """Returns the chip's name, once a card is open."""
        raw = self.function("aclrtGetSocName", ctypes.c_char_p)() if self.has("aclrtGetSocName") else None
        return decode(raw or b"unknown", errors="replace")

    @contextlib.contextmanager
    def deterministic(self) -> Iterator[None]:
        self.call("aclrtCtxSetSysParamOpt", _DETERMINISTIC, ctypes.c_int64(1))
        try:
            yield
        finally:
            self.function("aclrtCtxSetSysParamOpt")(_DETERMINISTIC, ctypes.c_int64(0))


_runtime_at = functools.cache(Runtime)


def runtime() -> Runtime:
    """Returns this process's runtime. Raises CaseStopped, which is a `skip` where there is no CANN."""
    return _runtime_at(cann_home())
