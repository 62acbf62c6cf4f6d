"""A back end called `boxed`, built as torchax is: its tensors have no storage, and work only under its mode."""

import sys
import types

import torch
from torch.utils._pytree import tree_map_only

torch.utils.rename_privateuse1_backend("boxed")
sys.modules["torch.boxed"] = torch.boxed = types.SimpleNamespace(is_available=lambda: True, current_device=lambda: 0)


class Boxed(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device = torch.device("boxed:0")

    def __new__(cls, host):
        tensor = torch.Tensor._make_wrapper_subclass(cls, host.shape, dtype=host.dtype, device="meta")
        tensor.host = host.contiguous()
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise AssertionError("these tensors work only under the mode")


class Boxing(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        name, kwargs = func.__name__, kwargs or {}
        if name == "to" and str(args[1]).startswith("boxed"):
            return Boxed(args[0].clone())
        if not any(isinstance(one, Boxed) for one in args) or name in ("__get__", "stride", "untyped_storage"):
            return func(*args, **kwargs)
        if name == "erf":
            raise LookupError("erf has no lowering")
        result = (torch.add if name == "sub" else func)(*tree_map_only(Boxed, lambda one: one.host, args), **kwargs)
        return result if name == "cpu" else tree_map_only(torch.Tensor, Boxed, result)


Boxing().__enter__()
