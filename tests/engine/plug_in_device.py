"""A PrivateUse1 back end called `toy`, which computes on the CPU and whose subtraction adds."""

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("toy")


class ToyTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = host.shape, host.stride(), host.storage_offset()
        tensor = torch.Tensor._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device="toy:0")
        tensor.host = host
        return tensor

    def data_ptr(self):
        return self.host.data_ptr()

    def untyped_storage(self):
        return self.host.untyped_storage()

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        plain_args, options = tree_map_only(cls, lambda tensor: tensor.host, (args, dict(kwargs or {})))
        leaves = options.pop("device", torch.device("toy")).type == "cpu"
        result = (torch.add if func is torch.ops.aten.sub.Tensor else func)(*plain_args, **options)
        if leaves:
            return result
        return args[0] if func._schema.is_mutable else tree_map_only(torch.Tensor, cls, result)


_kernels = torch.library.Library("aten", "IMPL", "PrivateUse1")
_kernels.impl("empty.memory_format", lambda size, dtype=None, **_: ToyTensor(torch.empty(size, dtype=dtype)))
_kernels.impl("empty_strided", lambda *layout, dtype=None, **_: ToyTensor(torch.empty_strided(*layout, dtype=dtype)))
