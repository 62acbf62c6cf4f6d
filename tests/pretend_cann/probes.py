"""Ops that tell what the real torch_npu was given, or that misbehave on it."""

import ctypes
import sys
from pathlib import Path

import torch
import torch_npu

from runner.devices.discovery import open_device


def describe(x):
    facts = [*x.stride(), x.storage_offset(), int(torch_npu.get_npu_format(x)), not torch.npu.is_jit_compile_false()]
    return torch.tensor(facts).to(x.device)


def cube_math_type(result):
    """What the kernel that gave this result was allowed: 0 keeps the dtype, 1 may lower it, 3 is HF32."""
    torch.npu.synchronize()
    return torch.tensor(ctypes.c_int8.in_dll(ctypes.CDLL("libopapi.so"), "last_cube_math_type").value).to(result.device)


def checks_a_convolution(x):
    """What a convolution is allowed in a Python caller's check, and after it. The caller has torch_npu's defaults."""
    image, device = x.view(1, 1, 1, 1), open_device(str(x.device))
    torch.npu.conv.allow_hf32 = True
    with device.lent():
        assert device.switch({})["hf32"] is False
        during = cube_math_type(torch.conv2d(image, image)).item()
    return torch.tensor([during, cube_math_type(torch.conv2d(image, image)).item()]).to(x.device)


def nz_storage(x):
    """The shape of the storage that CANN was last given with a FRACTAL_NZ tensor."""
    torch.npu.synchronize()
    shape = (ctypes.c_int64 * 6).in_dll(ctypes.CDLL("libopapi.so"), "last_nz_storage")
    return torch.tensor([size for size in shape if size]).to(x.device)


def scribble(x):
    x.as_strided([2 * len(x) - 1], [1]).zero_()
    return torch.zeros_like(x)


def loaded_compilers(x):
    """Whether torch_npu has loaded its support for Inductor, and whether it has tried to load torchair."""
    torchair = vars(sys.modules["torchair"])
    tried = any(torchair.get(name) is not None for name in ("_torchair", "_exception", "__file__"))
    return torch.tensor(["torch_npu._inductor" in sys.modules, tried]).to(x.device)


def write_schemas(x):
    """Writes down the schemas that the wheel's binaries have registered."""
    schemas = [str(schema) for schema in torch._C._jit_get_all_schemas() if schema.name.startswith(("npu::", "atb::"))]
    Path("schemas.txt").write_text("\n".join(schemas))
    return x.clone()


def run_eagerly(graph, examples):
    """The `npu` backend of a torch_npu that was built without torchair."""
    return torch_npu.dynamo._eager_npu_backend(graph, examples)
