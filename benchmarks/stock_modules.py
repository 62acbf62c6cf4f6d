"""PyTorch's own modules as cases, on the samples that its tests use."""

import random
import re

import torch
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_flatten, tree_map_only

from runner.devices.base import CPU
from runner.engine.functions import FunctionCase
from runner.reference.inputs import Inputs
from runner.tensors.torch_bridge import torch_dtype

MODULES = {info.name: info for info in module_db if not re.search("Fractional|Lazy", info.name)}  # random, or unwritten


def size_of(sample):
    return sum(one.numel() for one in tree_flatten(sample.forward_input.args)[0] if torch.is_tensor(one))


def module_inputs(name, dtype, direction, seed):
    """With seed 0 the largest sample, and otherwise any. Weights become arguments, so that they are widened."""
    torch.manual_seed(seed)
    info, dtype = MODULES[name], torch_dtype(dtype)
    samples = info.module_inputs_func(info, device="cpu", dtype=dtype, requires_grad=False, training=False)
    sample = random.Random(f"{name} {seed}").choice(samples) if seed else max(samples, key=size_of)
    module = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs).to(dtype).eval()

    def function(args, kwargs, state):
        return torch.func.functional_call(module, state, args, kwargs)

    state = dict(module.named_parameters()) | dict(module.named_buffers())
    arguments = (tuple(sample.forward_input.args), sample.forward_input.kwargs, state)
    arguments = tree_map_only(torch.Tensor, torch.Tensor.detach, arguments)
    if direction == "backward":
        next(one for one in tree_flatten(arguments)[0] if torch.is_tensor(one) and one.dtype is dtype).requires_grad_()
    call = FunctionCase(function, function, arguments, {}, {})
    return Inputs(call.described()[0], seed, given=call.arguments.hosts(CPU))
