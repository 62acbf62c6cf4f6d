"""A stand-in for torch_npu that computes on the CPU and mimics the documented behaviours an adapter must handle.

STAND_IN holds words that choose the machine: no-cann, no-devices, saturating, ascend950, keeps-nd.
"""

import enum
import os
import sys
import types
import warnings

import torch
from torch.utils._pytree import tree_map
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

__version__ = "0.0.stand-in"
_MACHINE = os.environ.get("STAND_IN", "").split()
_REFUSES_FALLBACK = os.environ.get("TORCH_NPU_FALLBACK_CPU_DISABLE") == "1"
_SILENT = "1" in (os.environ.get("TORCH_NPU_WARNING_DISABLE"), os.environ.get("TORCH_NPU_DISABLED_WARNING"))

if "no-cann" in _MACHINE:
    raise ImportError("libhccl.so: cannot open shared object file: No such file or directory")

aten = torch.ops.aten
state = types.SimpleNamespace(device=0, jit=False, queued=None, broken=False, warned=set())


class Format(enum.IntEnum):
    NCHW = 0
    ND = 2
    FRACTAL_NZ = 29


def _synchronize(device=None):
    if state.queued or state.broken:
        state.queued, state.broken = None, True
        raise RuntimeError("The Inner error is reported as above. The process exits for this inner error. ERR00100")


def _set_compile_mode(jit_compile=False):
    state.jit = jit_compile and "ascend950" not in _MACHINE


npu = types.ModuleType("torch_npu.npu")
vars(npu).update(
    device_count=lambda: 0 if "no-devices" in _MACHINE else 4,
    is_available=lambda: npu.device_count() > 0,
    is_initialized=lambda: True,
    current_device=lambda: state.device,
    set_device=lambda index: setattr(state, "device", index),
    get_device_name=lambda index=None: "Ascend950PR" if "ascend950" in _MACHINE else "Ascend910B3",
    synchronize=_synchronize,
    set_compile_mode=_set_compile_mode,
    is_jit_compile_false=lambda: not state.jit,
    matmul=types.SimpleNamespace(allow_hf32=False),
    conv=types.SimpleNamespace(allow_hf32=True),
    config=types.SimpleNamespace(allow_internal_format=False),
    utils=types.SimpleNamespace(
        get_cann_version=lambda: "8.5.0", is_support_inf_nan=lambda: "saturating" not in _MACHINE
    ),
    _is_in_bad_fork=lambda: False,
    manual_seed_all=lambda seed: None,
)
sys.modules[npu.__name__] = npu
_setup_privateuseone_for_python_backend("npu", backend_module=npu)


class NpuTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host, npu_format=Format.ND):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, host.shape, host.stride(), host.storage_offset(), dtype=host.dtype, device=f"npu:{state.device}"
        )
        tensor.host, tensor.npu_format = host, npu_format
        return tensor

    def data_ptr(self):
        return self.host.data_ptr()

    def untyped_storage(self):
        return self.host.untyped_storage()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        if state.broken:
            _synchronize()
        given, kwargs = args, dict(kwargs or {})
        leaves = kwargs.pop("device", torch.device("npu")).type == "cpu"
        args, kwargs = tree_map(lambda value: value.host if isinstance(value, cls) else value, (args, kwargs))
        if func is aten.digamma.default:  # it has no kernel
            if _REFUSES_FALLBACK:
                raise RuntimeError("aten::digamma is not supported, and TORCH_NPU_FALLBACK_CPU_DISABLE is set")
            _notice(func, "CAUTION: The operator 'aten::digamma' will fall back to run on the CPU.")
        if func is aten.logit.default:  # its kernel has a CPU path of its own, which the variable does not stop
            _notice(
                func, "Warning: kernel [logit] is not supported by NPU currently. It will fallback to run on the CPU."
            )
        if (func is aten.convolution.default and npu.conv.allow_hf32) or (
            func is aten.mm.default and npu.matmul.allow_hf32
        ):
            args = (*(_hf32(operand) for operand in args[:2]), *args[2:])
        result = func(*args, **kwargs)
        if leaves or func._schema.is_mutable:
            return result if leaves else given[0]
        keeps_format = func in (aten.detach.default, aten.permute.default)  # as_strided falls back to a base format
        npu_format = given[0].npu_format if keeps_format else Format.ND
        return tree_map(lambda value: cls(value, npu_format) if isinstance(value, torch.Tensor) else value, result)


def _notice(func, text):
    if func not in state.warned and not _SILENT:
        state.warned.add(func)
        os.write(2, f"[W] {text}\n".encode())


def _hf32(tensor):
    return (tensor.view(torch.int32) & -(1 << 13)).view(torch.float32) if tensor.dtype == torch.float32 else tensor


def _empty(size, stride=None, dtype=None, **_):
    dtype = torch.float32 if dtype == torch.float64 else dtype
    return NpuTensor(
        torch.empty(size, dtype=dtype) if stride is None else torch.empty_strided(size, stride, dtype=dtype)
    )


_kernels = torch.library.Library("aten", "IMPL", "PrivateUse1")
_kernels.impl("empty.memory_format", _empty)
_kernels.impl("empty_strided", _empty)


def npu_format_cast(tensor, code):
    allowed = npu.config.allow_internal_format and "keeps-nd" not in _MACHINE
    return NpuTensor(tensor.host.clone(), Format(code) if allowed else Format.ND)


def get_npu_format(tensor):
    return tensor.npu_format


def npu_swiglu(x):
    first, second = x.float().chunk(2, -1)
    return (torch.nn.functional.silu(first) * second).to(x.dtype)


def npu_describe(x):
    return torch.tensor([*x.stride(), x.storage_offset(), int(x.npu_format), x.device.index, state.jit]).to(x.device)


def npu_fail_later(x):
    state.queued = True
    return x.clone()


def npu_scribble(x):
    x.host.untyped_storage().fill_(0)
    return torch.zeros_like(x)


def _without_torchair(graph, examples):
    warnings.warn("Register eager implementation for the 'npu' backend of dynamo", stacklevel=1)
    return graph


if "ascend950" in _MACHINE:  # only there, because importing dynamo takes seconds
    torch._dynamo.register_backend(_without_torchair, name="npu")
