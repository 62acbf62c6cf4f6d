"""Drives Ascend NPUs through torch_npu."""

import contextlib
import importlib
import importlib.metadata
import importlib.util
import os
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any

from runner.devices.base import Accelerator
from runner.devices.custom_packages import custom_folders
from runner.errors import CaseStopped, Lacking, Unavailable, describe
from runner.shapes import Shape
from runner.spec.case import FORMATS
from runner.tensors.torch_bridge import torch
from runner.tensors.torch_private import backend_of

_REFUSE_FALLBACK = "TORCH_NPU_FALLBACK_CPU_DISABLE"
_SILENCERS = ("TORCH_NPU_WARNING_DISABLE", "TORCH_NPU_DISABLED_WARNING", "RANK")
_FALLBACK = re.compile(rf"^.*(fall ?back.*CPU|{_REFUSE_FALLBACK}).*$", re.MULTILINE)
_FELL_BACK = "the op fell back to the CPU, so the NPU was not tested: "
_MISSING_KERNEL = re.compile(r"(aclnn\w+) or \1GetWorkspaceSize not in libopapi")
_INSTALL = "Run `pip install torch=={}+cpu --index-url https://download.pytorch.org/whl/cpu`"
_RECORDED = ("TORCH_NPU_USE_COMPATIBLE_IMPL", "ACL_PRECISION_MODE", "ASCEND_LAUNCH_BLOCKING", "TASK_QUEUE_ENABLE")
_BASE_FORMATS = {FORMATS[name] for name in ("ND", "NCHW", "NCDHW", "NC", "NCL")}  # All of these are row-major.


def _torch_npu() -> Any:
    os.environ[_REFUSE_FALLBACK] = "1"  # This is read once, when torch_npu starts.
    for name in _SILENCERS:
        os.environ.pop(name, None)
    try:
        return importlib.import_module("torch_npu")
    except Exception as error:
        raise Unavailable(
            f"torch_npu is installed but cannot start: {describe(error, 400)}\n"
            f"{_remedy()}, or pass --device cpu to test PyTorch's CPU kernels"
        ) from None


def _remedy() -> str:
    """Returns the advice that is most likely to let torch_npu start."""
    release = str(torch.__version__).partition("+")[0]
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        built_for = ".".join(importlib.metadata.version("torch_npu").split(".")[:3])
        if built_for.split(".")[:2] != release.split(".")[:2]:
            return f"It was built for torch {built_for}, not {release}. {_INSTALL.format(built_for)}"
    if torch.version.cuda:
        return f"It refuses a CUDA build of torch. {_INSTALL.format(release)}"
    return "Source CANN's set_env.sh"


class Npu(Accelerator):
    """Stands for an Ascend NPU, with its switches and formats, and refuses an op that falls back to the CPU."""

    kind = "npu"
    has_float64 = False
    backend = "npu"
    can_pad = False  # Many kernels copy a tensor that does not fill its storage.
    allocator_pad = 32

    def __init__(self, index: int) -> None:
        custom_folders()  # This refuses a wrong folder, past which torch_npu would go to the stock operator.
        self.vendor = _torch_npu()
        super().__init__(index)
        self._jit: bool | None = None  # This is the mode as it was last set.
        self._jit_by_default = self._jit_is_on()
        self._internal_format: bool | None = None  # torch_npu lets this be written but not read.
        self._fell_back: dict[str, str] = {}

    @classmethod
    def count(cls) -> int:
        if "torch_npu" not in sys.modules and importlib.util.find_spec("torch_npu") is None:
            return 0
        _torch_npu()
        if count := int(getattr(torch, cls.kind).device_count()):
            return count
        raise Unavailable(
            "torch_npu is installed but finds no NPU. Check the driver, and that ASCEND_RT_VISIBLE_DEVICES is in "
            "rising order with no spaces, or pass --device cpu to test PyTorch's CPU kernels"
        )

    def environment(self) -> dict[str, Any]:
        # An older torch_npu lacks this function.
        cann = getattr(self.vendor.npu.utils, "get_cann_version", lambda: "unknown")()
        return super().environment() | {
            "torch_npu_version": str(self.vendor.__version__),
            "cann_version": str(cann),
            "variables": {name: os.environ[name] for name in _RECORDED if name in os.environ},
        }

    def switches(self) -> dict[str, Any]:
        return super().switches() | {
            "hf32": self.runtime.matmul.allow_hf32,
            "jit_compile": self._jit_is_on(),
            "internal_format": bool(self._internal_format),
            "inf_nan": bool(self.vendor.npu.utils.is_support_inf_nan()),
        }

    def _set_switches(self, wanted: Mapping[str, Any]) -> None:
        npu, jit = self.runtime, wanted.get("jit_compile", self._jit_by_default)
        if jit != self._jit or jit != self._jit_is_on():
            npu.set_compile_mode(jit_compile=jit)
            self._jit = jit
        if jit != self._jit_is_on():
            raise CaseStopped(f"this chip does not let jit_compile be {str(jit).lower()}", "skip")
        internal = wanted.get("internal_format", False)
        if internal != self._internal_format:
            npu.config.allow_internal_format = self._internal_format = internal
        super()._set_switches(wanted)

    def _set_precision(self, wanted: Mapping[str, Any]) -> None:
        npu, hf32 = self.runtime, wanted.get("hf32", False)
        npu.matmul.allow_hf32 = npu.conv.allow_hf32 = hf32
        if (npu.matmul.allow_hf32, npu.conv.allow_hf32) != (hf32, hf32):
            raise Unavailable(f"allow_hf32 did not become {hf32} when it was set")

    def _following_flags(self) -> list[tuple[Any, str]]:
        return [(self.runtime.conv, "allow_hf32")]

    def _jit_is_on(self) -> bool:
        is_off = getattr(self.runtime, "is_jit_compile_false", None)
        return not is_off() if is_off else bool(self._jit)

    def name_of_group(self, group: Any, rank: int) -> str:
        return str(backend_of(group, self.kind).get_hccl_comm_name(rank))

    def format_of(self, tensor: torch.Tensor) -> str | None:
        code = FORMATS["ND"] if tensor.is_cpu else int(self.vendor.get_npu_format(tensor))
        return next((name for name, number in FORMATS.items() if number == code and code not in _BASE_FORMATS), None)

    def stored_shape(self, tensor: torch.Tensor) -> Shape:
        return tuple(self.vendor._C._tensor_construct_from_storage(tensor.untyped_storage()).shape)

    def cast_format(self, tensor: torch.Tensor, name: str) -> torch.Tensor:
        cast: torch.Tensor = self.vendor.npu_format_cast(tensor, FORMATS[name])
        return cast

    def confirm_format(self, tensor: torch.Tensor, name: str) -> None:
        code = int(self.vendor.get_npu_format(tensor))
        if code != FORMATS[name] and not {code, FORMATS[name]} <= _BASE_FORMATS:
            found = next((other for other, number in FORMATS.items() if number == code), code)
            raise CaseStopped(f"the format is {found} on the device, not {name}, so another kernel would be tested")

    @contextlib.contextmanager
    def running(self, code: str, user_code: bool = False) -> Iterator[None]:
        """Wraps work on the device, and raises Lacking if it fell back to the CPU.

        Native code prints the notice of a fallback only once in a process, so it is read and remembered.
        """
        heard: list[str] = []
        try:
            with _listening(heard), super().running(code, user_code):
                yield
        except Exception as error:
            if notice := _FALLBACK.search(str(error)):  # The fallback was refused, and will be each time.
                raise Lacking(_FELL_BACK + notice[0].strip()[:300]) from error
            missing = _MISSING_KERNEL.search(str(error))
            if missing and "torch_npu" in code and not user_code:  # A user's own kernel that is missing is an error.
                raise CaseStopped(f"needs a newer CANN: this one has no {missing[1]}", "skip") from error
            raise
        finally:
            if notice := _FALLBACK.search("\n".join(heard)):
                self.needs_restart = True
                for name in (code, *re.findall(r"\w+::(\w+)", notice[0])):
                    self._fell_back[name] = notice[0].strip()[:300]
            for name in self._fell_back.keys() & {code, *re.findall(r"[^\W_]\w*", code.replace("__", " "))}:
                raise Lacking(_FELL_BACK + self._fell_back[name])


@contextlib.contextmanager
def _listening(heard: list[str]) -> Iterator[None]:
    """Adds to `heard` what is written to standard error, by native code too, and lets it through."""
    with contextlib.ExitStack() as stack:
        try:
            os.pread(2, 1, 0)  # A worker's log can be read where it lies, and then survives a crash.
            original = None
        except OSError:
            original = os.dup(2)
            os.dup2(stack.enter_context(tempfile.TemporaryFile()).fileno(), 2)
        start = os.fstat(2).st_size
        try:
            yield
        finally:
            sys.stderr.flush()
            text = os.pread(2, max(os.fstat(2).st_size - start, 0), start)
            heard.append(text.decode(errors="replace"))
            if original is not None:
                os.dup2(original, 2)
                os.close(original)
                os.write(2, text)
