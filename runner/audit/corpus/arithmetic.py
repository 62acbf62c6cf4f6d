"""The corpus's kernels are written in this float32 arithmetic, which can be made to differ in one trait at a time."""

from collections.abc import Callable

import numpy as np

from runner.tensors.torch_bridge import torch

Tensor = torch.Tensor

STEPS = "16-bit steps"
SOUND = ("sequential", "blocked", "pairwise", "loose functions", "other formula", "rounded twice", "matrix unit", STEPS)

# This gives each fault the diagnosis that it should get, if it has one, and the others that may be true of it.
FAULTS: dict[str, tuple[str, tuple[str, ...]]] = {
    "dropped term": ("", ("factor",)),
    "dropped tail": ("", ("factor",)),
    "narrow accumulator": ("", ("bits",)),
    "tf32": ("bits", ()),
    "coarse function": ("", ("bits",)),
    "wrong constant": ("", ("factor",)),
    "wrong eps": ("", ("factor",)),
    "wrong formula": ("", ("factor",)),
}


class SimulatedArithmetic:
    """A kernel computes through this object, which has at most one trait.

    A run with no trait notes in `asked` the traits that would have made a difference to that kernel.
    """

    def __init__(self, dtype: torch.dtype, trait: str = "") -> None:
        self.dtype, self.trait = dtype, trait
        self.asked: dict[str, None] = {}

    def has(self, trait: str) -> bool:
        self.asked[trait] = None
        return trait == self.trait

    def sum(self, terms: Tensor) -> Tensor:
        """Sums along the last dimension, and keeps that dimension."""
        count = terms.shape[-1]
        if self.has("dropped term"):
            terms = terms[..., :-1]
        if count > 16 and self.has("dropped tail"):
            terms = terms[..., : (count - 1) // 16 * 16]
        if count > 4 and self.has("narrow accumulator"):
            total = torch.zeros_like(terms[..., :1])
            for block in terms.chunk(32, -1):
                total = self.narrow(total + block.sum(-1, True))
            return total
        if self.has("sequential"):
            return running(terms)[..., -1:]
        if count > 64 and self.has("blocked"):
            return running(_padded(terms, 64).unflatten(-1, (-1, 64)).sum(-1))[..., -1:]
        if self.has("pairwise"):
            while terms.shape[-1] > 1:
                terms = _padded(terms, 2)
                terms = terms[..., ::2] + terms[..., 1::2]
        return terms.sum(-1, True)

    def mean(self, terms: Tensor) -> Tensor:
        return self.stored(self.sum(terms) / terms.shape[-1])

    def matmul(self, left: Tensor, right: Tensor) -> Tensor:
        if self.dtype is torch.float32 and self.has("tf32"):
            left, right = (((side.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32) for side in (left, right))
        terms = self.stored(left).unsqueeze(-2) * self.stored(right).mT.unsqueeze(-3)
        if self.dtype.itemsize < 4 and self.has("matrix unit"):
            return _cut_sum(terms)
        return self.stored(self.sum(terms)[..., 0])

    def call(self, function: Callable[[Tensor], Tensor], argument: Tensor) -> Tensor:
        """Calls a transcendental function, whose error is a fixed but erratic function of its argument."""
        result = function(argument)
        wobble = torch.sin(argument.double() * 12345.678)
        if self.has("loose functions"):
            return (result * (1 + 2.0**-22 * wobble)).float()
        if self.has("coarse function"):
            return (result * (1 + max(2.0**-12, 4 * torch.finfo(self.dtype).eps) * wobble)).float()
        return self.stored(result)

    def constant(self, value: float) -> float:
        return float(f"{value:.2g}") if self.has("wrong constant") else value

    def eps(self, value: float) -> float:
        return 10 * value if self.has("wrong eps") else value

    def held(self, value: Tensor) -> Tensor:
        """Passes on a factor of the result, which a kernel may store in the output's dtype before it multiplies."""
        return value.to(self.dtype).float() if self.dtype.itemsize < 4 and self.has("rounded twice") else value

    def stored(self, value: Tensor) -> Tensor:
        """Passes on the value of any step, which eager code would store in the output's dtype."""
        return value.to(self.dtype).float() if self.dtype.itemsize < 4 and self.has(STEPS) else value

    def narrow(self, value: Tensor) -> Tensor:
        return value.to(torch.float16 if self.dtype is torch.float32 else self.dtype).float()


def running(terms: Tensor) -> Tensor:
    """Returns every partial sum, computed in float32. The cumsum of torch itself works in float64 on a CPU."""
    return torch.from_numpy(np.cumsum(terms.numpy(), -1, dtype=np.float32))


def _cut_sum(terms: Tensor) -> Tensor:
    """Sums as a matrix unit does: it adds 16 terms at a time, and cuts each running sum toward zero."""
    total = torch.zeros(terms.shape[:-1], dtype=torch.float64)
    for block in _padded(terms, 16).double().unflatten(-1, (-1, 16)).sum(-1).unbind(-1):
        total = ((total + block).view(torch.int64) & -(1 << 29)).view(torch.float64)
    return total.float()


def _padded(terms: Tensor, multiple: int) -> Tensor:
    return torch.nn.functional.pad(terms, (0, -terms.shape[-1] % multiple))
