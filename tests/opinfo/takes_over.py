"""A library that takes over some of torch's operators on the CPU, with kernels and with a Python function."""

import os

import torch

aten = torch.ops.aten


def in_float32(function):
    return lambda x, *args, **options: function(x.float() if x.itemsize < 4 else x, *args, **options).to(x.dtype)


def refuses(*args, **options):
    raise NotImplementedError(f"not yet, says process {os.getpid()}")


def eigh_with_other_signs(a, UPLO="L"):
    values, vectors = aten._linalg_eigh(a, UPLO)
    return values, -vectors


library = torch.library.Library("aten", "IMPL")
library.impl("silu", in_float32(lambda x: x * x.sigmoid()), "CPU")
library.impl(aten.gelu.default, in_float32(lambda x, approximate="none": x * (1.702 * x).sigmoid()), "CPU")
library.impl("bitwise_not", lambda x: -1 - x if x.dtype != torch.bool else x == 0, "CPU")
library.impl("mish_backward", refuses, "CPU")
library.impl("addbmm", lambda x, a, b, beta=1, alpha=1: x + a.bmm(b).sum(0), "CPU")
library.impl("linalg_eigh", eigh_with_other_signs, "CompositeImplicitAutograd")

torch.nn.functional.softsign = lambda x: x / (1 + x * x).sqrt()

# As native code does it, with no way to take it back.
native = torch._C._dispatch_library("IMPL", "aten", "CPU")
native.impl("sinh", "CPU", lambda x: x + x**3 / 6)
