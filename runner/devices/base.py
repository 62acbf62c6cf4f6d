"""Defines the small interface behind which devices differ. The base class is the CPU."""

import contextlib
import functools
import inspect
import os
import platform
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from runner.devices.precision import cuda_matmul_has_tf32, set_cuda_tf32
from runner.devices.takeover import TAKEOVER
from runner.devices.torch_state import settings_kept
from runner.errors import CaseStopped, Lacking, Unavailable, Untested
from runner.judge.raises import is_missing
from runner.shapes import Shape
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_functions import HOST, Library
from runner.tensors.torch_private import OverloadPacket, schema_of
from runner.version import __version__

# Python and torch raise these for a call that they will not make. A device's own faults are plain RuntimeErrors.
_REFUSALS = (TypeError, ValueError, LookupError, AttributeError, NameError, AssertionError, Lacking, Untested)


class Device:
    """This is the CPU, and the base of every other device."""

    kind = "cpu"
    backend = "inductor"  # torch.compile uses this where a case names none.
    can_pad = True  # This says whether a tensor can lie inside a larger buffer without the kernel seeing a difference.
    has_float64 = True  # Without float64 arithmetic, no golden can run on the device.
    allocator_pad = 0  # The caching allocator may add this many bytes to a request.

    def __init__(self, index: int | None = None) -> None:
        self.name = self.kind if index is None else f"{self.kind}:{index}"
        self.library = HOST if index is None else Library(self.name)
        self.usual: dict[str, Any] = {}  # These are the switches of a Python caller, which then stand for the defaults.
        self.needs_restart = False  # This says whether the last case may have left this process unfit for another.
        # This goes around each call of an op. A rank waits there for the others; see engine/rank.py.
        self.around_call: Callable[..., contextlib.AbstractContextManager[None]] = lambda *_: contextlib.nullcontext()

    @classmethod
    def count(cls) -> int:
        """Counts the devices of this kind. Raises Unavailable if their software is installed but cannot start."""
        return 1

    @property
    def runtime(self) -> Any:
        """Returns torch.cuda, or its counterpart for this kind of device."""
        return getattr(torch, self.kind)

    def synchronize(self) -> None:
        pass

    def environment(self) -> dict[str, Any]:
        return {
            "device": self.name,
            "soc": _processor(),
            "runner_version": __version__,
            "python_version": platform.python_version(),
            "torch_version": str(torch.__version__),
            "numpy_version": np.__version__,
            "cpu_capability": torch.backends.cpu.get_cpu_capability(),
            "platform": f"{platform.system()} {platform.machine()}",
            "threads": torch.get_num_threads(),
            "switches": self.switch({}),
        }

    def lacks(self, functions: Iterable[str]) -> str | None:
        """Returns the reason to skip a case that needs these functions, if one of them is not installed."""
        for dotted in functions:
            package = dotted.partition(".")[0]
            module = sys.modules.get(package)
            if not is_installed(dotted):
                installed = f"{package} {getattr(module, '__version__', '')}".strip()
                return f"needs {dotted}, which {installed if module else 'this run'} lacks"
        return None

    def switch(self, wanted: Mapping[str, bool]) -> dict[str, Any]:
        """Sets every switch as it is wanted, or else to its default. Returns the state of those that exist here."""
        wanted = {**self.usual, **wanted}
        if not self.usual or wanted != self.switches():
            self._set_switches(wanted)
        self._set_precision(wanted)
        return self.switches()

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Lends the device to a check in a Python caller's process.

        The caller's switches stand for the defaults, and it gets them back afterwards.
        """
        followers = [(owner, name, getattr(owner, name)) for owner, name in self._following_flags()]
        with settings_kept():
            self.usual = self.switches()
            try:
                yield
            finally:
                self.switch({})
                self.usual = {}
                for owner, name, value in followers:
                    setattr(owner, name, value)

    def switches(self) -> dict[str, Any]:
        return {"deterministic": torch.are_deterministic_algorithms_enabled()}

    def _set_switches(self, wanted: Mapping[str, Any]) -> None:
        deterministic = wanted.get("deterministic", False)
        if torch.are_deterministic_algorithms_enabled() != deterministic:  # Setting it is slow.
            torch.use_deterministic_algorithms(deterministic)

    def _set_precision(self, wanted: Mapping[str, Any]) -> None:
        """Sets the switches that stand for several flags. Only one flag of each is read, and the others follow it."""

    def _following_flags(self) -> list[tuple[Any, str]]:
        """Returns the flags that follow another, each with its owner, except those that `settings_kept` restores."""
        return []

    def name_of_group(self, group: Any, rank: int) -> str:
        """Returns the text by which a fused operator is told of a process group."""
        return str(group.group_name)

    def format_of(self, tensor: torch.Tensor) -> str | None:
        """Returns the name of a tensor's format, if it is one of the device's own."""
        return None

    def stored_shape(self, tensor: torch.Tensor) -> Shape:
        """Returns the shape that a tensor had when it was cast to a device's own format, whatever view it is now."""
        return tuple(tensor.shape)

    def cast_format(self, tensor: torch.Tensor, name: str) -> torch.Tensor:
        if name != "ND":
            raise CaseStopped(f"the format {name} needs an NPU, and this run is on {self.kind}", "skip")
        return tensor

    def confirm_format(self, tensor: torch.Tensor, name: str) -> None:
        pass

    @contextlib.contextmanager
    def running(self, code: str, user_code: bool = False) -> Iterator[None]:
        """Wraps work on the device and waits for it, so that a late error is blamed on it. `code` names the work."""
        try:
            with settings_kept() if user_code else contextlib.nullcontext(), TAKEOVER.in_force():
                yield
                self.synchronize()
        except Exception as error:
            if user_code or TAKEOVER.ran or self.kind != "cpu":
                self.note_error(error)
            raise
        finally:
            self.needs_restart |= user_code and (
                torch.is_inference_mode_enabled() or torch.get_default_device().type != "cpu"
            )

    def note_error(self, error: Exception) -> None:
        """An error costs this worker, unless it only refused a call and the work before that call has ended well."""
        if not (isinstance(error, _REFUSALS) or is_missing(error)):
            self.needs_restart = True
            return
        try:
            self.synchronize()
        except Exception:
            self.needs_restart = True


class Accelerator(Device):
    """Stands for a device with memory of its own, which torch reaches through a module such as torch.cuda."""

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self.index = index
        if hasattr(self.runtime, "set_device"):  # A back end's module may leave out most of torch.cuda's functions.
            self.runtime.set_device(index)
        torch.zeros(1).to(self.name).cpu()

    @classmethod
    def count(cls) -> int:
        runtime = getattr(torch, cls.kind)
        if not runtime.is_available():
            return 0
        return int(runtime.device_count()) if hasattr(runtime, "device_count") else 1

    def synchronize(self) -> None:
        self.runtime.synchronize(self.index)

    def environment(self) -> dict[str, Any]:
        has_name = hasattr(self.runtime, "get_device_name")
        return super().environment() | {"soc": self.runtime.get_device_name(self.index) if has_name else self.kind}


class OtherAccelerator(Accelerator):
    """Stands for an accelerator with no class of its own, such as xpu or PrivateUse1. Discovery gives it its kind."""

    can_pad = False  # A back end need not let a storage be sliced.

    def __init__(self, index: int) -> None:
        super().__init__(index)
        try:
            unit = torch.ones(1, dtype=torch.float64).to(self.name)
            self.has_float64 = (unit + unit * 2**-50).cpu().item() == 1 + 2**-50
        except (RuntimeError, TypeError):
            self.has_float64 = False

    def synchronize(self) -> None:
        if hasattr(self.runtime, "synchronize"):
            self.runtime.synchronize()  # This waits for the current device. Some back ends take no index.


class Cuda(Accelerator):
    """Stands for a CUDA device, with its switches for TF32 and reduced accumulation."""

    kind = "cuda"

    def __init__(self, index: int) -> None:
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # Without this, `deterministic` is refused.
        super().__init__(index)

    def environment(self) -> dict[str, Any]:
        return super().environment() | {"cuda_version": torch.version.cuda}

    def switches(self) -> dict[str, Any]:
        reduced = torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction
        return super().switches() | {"hf32": cuda_matmul_has_tf32(), "reduced_accumulation": reduced}

    def _set_precision(self, wanted: Mapping[str, Any]) -> None:
        matmul = torch.backends.cuda.matmul
        hf32, reduced = wanted.get("hf32", False), wanted.get("reduced_accumulation", False)
        set_cuda_tf32(hf32)
        matmul.allow_fp16_reduced_precision_reduction = matmul.allow_bf16_reduced_precision_reduction = reduced
        if cuda_matmul_has_tf32() != hf32:
            raise Unavailable(f"TF32 cannot be set to {hf32}; unset TORCH_ALLOW_TF32_CUBLAS_OVERRIDE")

    def _following_flags(self) -> list[tuple[Any, str]]:
        return [(torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction")]


def is_installed(dotted: str) -> bool:
    """Says whether a loaded package has this name. An operator's name may be followed by that of a parameter."""
    package, *names = dotted.split(".")
    found: Any = sys.modules.get(package)
    for name in names:
        if isinstance(found, OverloadPacket) and not hasattr(found, name):
            return any(
                name == parameter.name
                for key in found.overloads()
                for parameter in schema_of(getattr(found, key)).arguments
            )
        if inspect.isfunction(found):  # This is a port, which may take its options in any way.
            return True
        found = getattr(found, name, None)
    return found is not None


@functools.cache
def _processor() -> str:
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as stream:
        if found := re.search(r"^model name\s*: (.+)", stream.read(4096), re.MULTILINE):
            return found[1]
    return platform.machine()


CPU = Device()
