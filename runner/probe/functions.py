"""Finds how exact a library's functions are, and where subnormal numbers are flushed outside the matrix unit."""

import math

from runner.dtypes import FP32, DType
from runner.probe.library import LibraryFault, ProbedLibrary
from runner.spec.chip import Part
from runner.tensors.formats import ulp
from runner.tensors.torch_bridge import torch, torch_dtype

INSTRUCTIONS = ("exp", "log", "sqrt", "div")  # Hardware has these. The others are a library's, or can be done without.
RANGES = {
    "exp": (-1, 1),  # Further out, a kernel's own scaling of the argument would count too.
    "log": (2, 100),
    "sqrt": (0.01, 100),
    "div": (0.5, 2),
    "rsqrt": (0.01, 100),
    "reciprocal": (0.01, 100),
    "tanh": (0.5, 3),
    "sigmoid": (-1, 3),
}
FLUSHING: dict[Part, tuple[str, ...]] = {"functions": ("exp", "sqrt", "div"), "arithmetic": ("add", "mul")}
_MOST_ULPS = 32  # That is five bits. The instructions that vendors document are within a few ulps.
_COUNT = 4096


def ulps_of(library: ProbedLibrary, name: str) -> float:
    """Returns a function's largest error in float32, in ulps. Raises LibraryFault or Unmeasured."""
    source = torch.Generator().manual_seed(0)
    arguments = [torch.empty(_COUNT).uniform_(*RANGES[name], generator=source) for _ in range(1 + (name == "div"))]
    exact = getattr(torch, name)(*(t.double() for t in arguments))
    error = (library.call(name, *arguments).double() - exact).abs() / torch.from_numpy(ulp(exact.numpy(), FP32))
    if not (worst := float(error.max())) <= _MOST_ULPS:
        raise LibraryFault(f"{name} is off by {worst:.3g} ulps, which a kernel can avoid")
    return math.ceil(worst * 2) / 2


def flushes(library: ProbedLibrary, name: str, dtype: DType) -> bool:
    """Returns whether the function takes or gives zero for a subnormal number.

    Raises LibraryFault if it does so for a normal one.
    """
    x = dtype.tiny * torch.tensor([0.25, 4], dtype=torch.float64).repeat(_COUNT // 2)
    arguments = {"exp": [x.log()], "sqrt": [x], "add": [x, x]}.get(name, [x, torch.ones_like(x)])
    subnormal, normal = library.call(name, *(t.to(torch_dtype(dtype)) for t in arguments)).double()[:2]
    if not normal:
        raise LibraryFault(f"{name} takes a small normal number for zero")
    return not subnormal
