"""How a sound kernel may round, and the variance that each kind of rounding adds."""

import math
from dataclasses import dataclass
from typing import Any

from runner.dtypes import FP32, FP64, DType
from runner.tensors.torch_bridge import torch, torch_dtype

Tensor = torch.Tensor
Variance = Tensor | None  # None where every element is exact

# One rounding is uniform within half an ulp, and an ulp is between eps / 2 and eps of the value.
ROUNDING = 1 / 20  # its variance, in squares of eps times the value
LIBRARY = 1.5**2  # the same for a function such as exp, which good libraries get within about 4 ulps


_LARGE = 1 << 15  # elements


def widest(t: Tensor) -> Tensor:
    """In the dtype of the variances, which is torch's default: float64, or float32 for a large golden."""
    return t.to(torch.get_default_dtype())


def square(t: Tensor) -> Tensor:
    """The squared magnitude, as a real number."""
    if t.is_complex():
        return widest(t.real).square() + widest(t.imag).square()
    wide = widest(t)
    return wide * wide


def sample_of(t: Tensor, size: int = 512) -> Tensor:
    """Some elements from all over a tensor, the same ones each time; all of a small one."""
    if t.numel() <= size:
        return t.reshape(-1)
    return t.take(torch.arange(size, device=t.device) * 2654435761 % t.numel())


def is_whole(t: Tensor) -> bool:
    return not t.is_complex() and all(bool((part == part.round()).all()) for part in (sample_of(t, 8), t))


def total(*terms: Variance) -> Variance:
    """The variance of a sum of independent errors."""
    known = [term for term in terms if term is not None]
    return sum(known[1:], known[0]) if known else None


def times(variance: Variance, factor: Any) -> Variance:
    return None if variance is None else variance * factor


def finite(t: Tensor) -> Tensor:
    """With 0 for NaN and Inf; the tensor itself if a large one has none, which its sum shows sooner than a copy."""
    return t if t.numel() > _LARGE and t.sum().isfinite() else t.nan_to_num(0, 0, 0)


def at_least(squares: Tensor, least: float) -> Tensor:
    """Raises those that are not 0, in place: below the smallest normal number, an ulp shrinks no further."""
    if not squares.numel() or squares.amin() >= least:
        return squares
    return torch.maximum(squares, squares.sign().mul_(least), out=squares)


def nearest(t: Tensor, dtype: DType) -> Tensor:
    """The nearest values that a format holds. For float64, whose roundings cannot be seen, those of float32."""
    if t.is_complex():
        return torch.complex(nearest(t.real, dtype), nearest(t.imag, dtype))
    return t.to(torch_dtype(FP32 if dtype is FP64 else dtype)).to(t.dtype)


@dataclass(frozen=True)
class Arithmetic:
    """What a kernel is allowed."""

    working: DType = FP32  # in which it computes and adds
    stored: DType | None = None  # in which it may keep any intermediate value
    operand_bits: int = 32  # of its narrowest float input, which decides how a matrix unit adds
    tf32: bool = False  # products may cut their operands to 10 fraction bits
    split_in: DType | None = None  # a product's partial sums may be kept in this
    golden_rounds: bool = False  # the golden is no wider than `working`, so its own rounding counts too

    @property
    def unit(self) -> float:
        """The largest relative error of one rounding in the working format."""
        return self.working.eps / 2 * (math.sqrt(2) if self.golden_rounds else 1)

    def eps_of(self, dtype: DType | None) -> float:
        return 2 * self.unit if dtype is None or dtype is self.working else dtype.eps

    def rounding(self, t: Tensor, dtype: DType | None = None) -> Tensor:
        """Of rounding values like these once, to the working format unless another is given."""
        factor = ROUNDING * self.eps_of(dtype) ** 2
        return at_least(square(t), (dtype or self.working).tiny ** 2).mul_(factor)

    def rounding_of(self, t: Tensor, dtype: DType) -> Tensor:
        """Of rounding these very values. Those that the format holds lose nothing."""
        t = widest(t) if t.element_size() == 1 else t  # torch has no arithmetic for 8-bit floats
        variance = self.rounding(t, dtype)
        if dtype is FP32 and torch.get_default_dtype() is torch.float32:  # which no longer shows what it has lost
            return variance
        if t.numel() > _LARGE:  # nearly always no value is exact, and a sample shows that
            sample = sample_of(t)
            error = nearest(sample, dtype) - sample
            if not (((error == 0) & (sample != 0)).sum() > len(sample) / 64 or error.isinf().any()):
                return variance
        error = nearest(t, dtype) - t
        variance.masked_fill_(error == 0, 0)
        if dtype is FP32:  # an overflow, as of exp(-x) in a sigmoid's tail, which then gives 0
            variance = torch.where(error.isinf(), square(t), variance)
        return variance

    def inner_step(self, t: Tensor) -> Variance:
        """Of one stored step inside a call, whose value is a factor of these."""
        return self.rounding(t, self.stored) if self.stored else None

    def library(self, t: Tensor) -> Tensor:
        """Of a library function that gave these values. Its error is smooth, so it does not average out."""
        return at_least(square(t), self.working.tiny**2 / LIBRARY).mul_(LIBRARY * (2 * self.unit) ** 2)
