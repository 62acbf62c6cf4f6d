"""The faults that verifying.py plants in real models. Each is a context in which the model is wrong."""

import contextlib
import ctypes
import functools
import subprocess
import tempfile
from pathlib import Path

import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
KINDS = ("silu", "gelu", "relu")
NEAR_MISSES = {
    functional.silu: lambda x: functional.hardswish(x),
    functional.gelu: lambda x: x * torch.sigmoid(1.702 * x),
    functional.relu: lambda x: functional.leaky_relu(x, 0.01),
}
c_is_faulty = False


class Mended(TorchDispatchMode):
    """Runs in float32 the three CPU kernels of PyTorch that otherwise keep their sums in bf16."""

    NARROW = (aten.embedding_dense_backward, aten.native_layer_norm_backward, aten.max_pool2d_with_indices_backward)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.overloadpacket not in self.NARROW:
            return function(*args, **kwargs or {})
        dtype = args[0].dtype
        results = function(*(value.float() if getattr(value, "dtype", None) == dtype else value for value in args))
        if torch.is_tensor(results):
            return results.to(dtype)
        return tuple(None if result is None else result.to(dtype) for result in results)


@contextlib.contextmanager
def replaced(name, kernel):
    """One of PyTorch's CPU kernels, as a faulty back end would replace it."""
    library = torch.library.Library("aten", "IMPL")
    library.impl(name, kernel, "CPU")
    try:
        yield
    finally:
        library._destroy()


def saturating(name, limit):
    """Its results stop at a limit that only later layers reach."""
    kernels = {
        "pow.Tensor_Scalar": lambda x, power: aten.pow.Tensor_Scalar_out(x, power, out=torch.empty_like(x)),
        "gelu": lambda x, **options: aten.gelu.out(x, **options, out=torch.empty_like(x)),
        "convolution": lambda *args: aten._convolution(*args, False, False, True, True),
    }
    return replaced(name, lambda *args, **options: kernels[name](*args, **options).clamp_(max=limit))


def narrow_accumulator(name):
    """It rounds its sum to 16 bits after every 32 terms."""

    def product(a, b, start=0):
        total = a.new_zeros(len(a), b.shape[1]) + start
        for left, right in zip(a.split(32, 1), b.split(32), strict=True):
            total = (total + aten.mm.out(left.float(), right.float(), out=torch.empty(0))).to(a.dtype)
        return total

    return replaced(name, product if name == "mm" else lambda bias, a, b: product(a, b, bias))


@functools.cache
def _library():
    with tempfile.TemporaryDirectory() as folder:
        source = Path(__file__).with_name("activation.c")
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", source, "-o", f"{folder}/a.so", "-lm"], check=True)
        return ctypes.CDLL(f"{folder}/a.so")


def activation_in_c(x, kind):
    wide = x.float().contiguous()
    y = torch.empty_like(wide)
    pointers = [ctypes.c_void_p(tensor.data_ptr()) for tensor in (wide, y)]
    _library().activate(*pointers, ctypes.c_long(y.numel()), KINDS.index(kind), c_is_faulty)
    return y.to(x.dtype)


class ActivationInC(torch.nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind

    def forward(self, x):
        return activation_in_c(x, self.kind)


def careless_inductor(graph, examples):
    """Inductor, after a pass that puts a cheaper function in place of each activation."""
    for node in graph.graph.nodes:
        if node.target in NEAR_MISSES:
            node.target, node.args, node.kwargs = NEAR_MISSES[node.target], node.args[:1], {}
    graph.recompile()
    return torch._inductor.compile(graph, examples)
