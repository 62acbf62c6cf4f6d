"""Calls of PyTorch's own operators and modules, on the samples that its tests use. Needs `pip install expecttest`."""

import random
import re
import zlib
from functools import partial
from itertools import islice

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.common_modules import module_db
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from runner.reference.outputs import flatten

PARTS = ("tuning", "held-out", "modules")  # the operators are split in two by a hash of their names
DTYPES = {
    "fp32": torch.float32,
    "bf16": torch.bfloat16,
    "fp16": torch.float16,
    "fp64": torch.float64,
    "c64": torch.complex64,
}


# Random, unwritten, sparse, or with more than one right answer (signs of vectors, pivots); or a cast by another name.
LEFT_OUT = re.compile(
    r"rand|dropout|empty|bernoulli|normal$|uniform|multinomial|cauchy|exponential|geometric|rrelu|fractional|sparse|jiterator"
    r"|svd$|eig$|eigh|eigvals$|lowrank|qr$|geqrf|ldl|lu$|lu_factor|lstsq|mode$|resize|as_strided|nextafter|histogram|hash"
    r"|^(half|float|double|bfloat16|chalf|cfloat|cdouble|to|item|view_as_complex|allclose|isclose|equal)$|attention_forward"
    r"|Fractional|Lazy"
)


def backward_of(function, args, kwargs):
    """A function that gives the gradients of the float arguments, from upstream gradients that every dtype holds."""

    def gradients(*args, **kwargs):
        leaves, structure = tree_flatten((args, kwargs))
        first = next(
            i
            for i, leaf in enumerate(leaves)
            if torch.is_tensor(leaf) and (leaf.is_floating_point() or leaf.is_complex())
        )
        leaves[first] = leaves[first].detach().requires_grad_()
        args, kwargs = tree_unflatten(leaves, structure)
        results = [one for one in flatten(function(*args, **kwargs)) if getattr(one, "requires_grad", False)]
        upstreams = [((torch.arange(one.numel()) * 37 % 61 - 30) / 16).to(one).view(one.shape) for one in results]
        return torch.autograd.grad(results, leaves[first], upstreams)

    return gradients


def chosen(samples, tensors_of, name, seed):
    """With seed 0 the largest of the samples, and otherwise any."""
    if seed:
        return random.Random(f"{name} {seed}").choice(samples)
    return max(samples, key=lambda one: sum(t.numel() for t in tree_flatten(tensors_of(one))[0] if torch.is_tensor(t)))


def operator_call(operator, dtype, seed):
    """A function, its arguments and its keyword arguments."""
    torch.manual_seed(seed)
    found = operator.sample_inputs("cpu", dtype, set_seed=not seed)
    samples = [one for one in islice(found, 24) if "dtype" not in one.kwargs and not one.kwargs.get("dropout_p")]
    sample = chosen(samples, lambda one: one.input, operator.full_name, seed)
    return operator.op, (sample.input, *sample.args), sample.kwargs


def module_call(info, dtype, seed):
    """The same for a module, whose weights become arguments so that the golden gets them widened."""
    torch.manual_seed(seed)
    samples = info.module_inputs_func(info, device="cpu", dtype=dtype, requires_grad=False, training=False)
    sample = chosen(samples, lambda one: one.forward_input.args, info.name, seed)
    module = info.module_cls(*sample.constructor_input.args, **sample.constructor_input.kwargs).to(dtype).eval()

    def function(args, kwargs, state):
        return torch.func.functional_call(module, state, args, kwargs)

    state = dict(module.named_parameters()) | dict(module.named_buffers())
    arguments = (tuple(sample.forward_input.args), sample.forward_input.kwargs, state)
    return function, tree_map_only(torch.Tensor, torch.Tensor.detach, arguments), {}


def subjects(part):
    """The name of each operator or module in one of PARTS, what makes its call, and whether it has gradients."""
    if part == "modules":
        return [(info.name, partial(module_call, info), True) for info in module_db if not LEFT_OUT.search(info.name)]
    return [
        (operator.full_name, partial(operator_call, operator), operator.supports_autograd)
        for operator in op_db
        if not LEFT_OUT.search(operator.name) and PARTS[zlib.crc32(operator.name.encode()) % 2] == part
    ]
