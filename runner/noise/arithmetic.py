"""Says how a sound kernel may round, and how much variance each kind of rounding adds.

All the rules speak in these terms:

- The variance of an element is the expected square of its error, and its deviation is the root of that.
- The working format is the one in which the kernel computes and adds, which is usually float32.
- A stored step is an intermediate value that the kernel keeps in a narrower format, such as bf16.
- An ulp is the gap between a format's numbers at some value, and eps is that gap at 1.
- The unit is the largest relative error of one rounding in the working format, which is half of its eps.
"""

import functools
import math
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from runner.dtypes import BF16, FP16, FP32, FP64, DType
from runner.load.chips import generic_chip
from runner.spec.chip import Chip, MatrixUnit, Operands, Part
from runner.tensors.formats import Numbers
from runner.tensors.torch_bridge import torch, torch_dtype

Tensor = torch.Tensor
Number = TypeVar("Number", float, Tensor)
Variance = Tensor | None  # It is None where every element is exact.

# One rounding is uniform within half an ulp, and an ulp is between eps / 2 and eps of the value.
ROUNDING = 1 / 20  # This is its variance, in squares of eps times the value.
_PER_ULP = 0.375  # This is the deviation of a function, in eps times its value, for each ulp of its largest error.

_LARGE = 1 << 15  # A tensor with more elements than this is worth a shortcut.


def widest(t: Tensor) -> Tensor:
    """Converts to the dtype of the variances, which is torch's default: float64, or float32 for a large golden."""
    dtype = torch.get_default_dtype()
    return t if t.dtype is dtype else t.to(dtype)


def square(t: Tensor) -> Tensor:
    """Returns the squared magnitude, as a real number."""
    if t.is_complex():
        return widest(t.real).square() + widest(t.imag).square()
    wide = widest(t)
    return wide * wide


def sample_of(t: Tensor, size: int = 512) -> Tensor:
    """Returns some elements from all over a tensor, the same ones each time, or all of a small tensor."""
    if t.numel() <= size:
        return t.reshape(-1)
    return t.take(torch.from_numpy(_places(size, t.numel())).to(t.device))


@functools.lru_cache(maxsize=256)
def _places(size: int, among: int) -> Numbers:
    return np.arange(size) * 2654435761 % among


def is_whole(t: Tensor) -> bool:
    return not t.is_complex() and all(bool((part == part.round()).all()) for part in (sample_of(t, 8), t))


def total(*terms: Variance) -> Variance:
    """Returns the variance of a sum of independent errors."""
    known = [term for term in terms if term is not None]
    return sum(known[1:], known[0]) if known else None


def times(variance: Variance, factor: Tensor | float) -> Variance:
    return None if variance is None else variance * factor


def finite(t: Tensor) -> Tensor:
    """Replaces NaN and Inf with 0.

    A large tensor that has none is returned as it is, which its sum shows sooner than a copy would.
    """
    return t if t.numel() > _LARGE and t.sum().isfinite() else t.nan_to_num(0, 0, 0)


def at_least(squares: Tensor, least: float) -> Tensor:
    """Raises the squares that are not 0 to `least`, in place, since an ulp shrinks no further among subnormals."""
    if not squares.numel() or float(squares.amin()) >= least:
        return squares
    return torch.maximum(squares, squares.sign().mul_(least), out=squares)


def nearest(t: Tensor, dtype: DType) -> Tensor:
    """Returns the nearest values that a format holds. Float32 stands in for float64, whose roundings cannot be seen."""
    if t.is_complex():
        return torch.complex(nearest(t.real, dtype), nearest(t.imag, dtype))
    return t.to(torch_dtype(FP32 if dtype is FP64 else dtype)).to(t.dtype)


@dataclass(frozen=True)
class Weights:
    """States a sum's own variance, as multiples of the sum of its terms' squares and of its own square."""

    of_terms: Any = 0.0
    of_result: Any = 0.0

    def __add__(self, other: "Weights") -> "Weights":
        return Weights(self.of_terms + other.of_terms, self.of_result + other.of_result)


@dataclass(frozen=True)
class Arithmetic:
    """Describes the roundings that a kernel is allowed."""

    working: DType = FP32  # The kernel computes and adds in this format.
    stored: DType | None = None  # It may keep any intermediate value in this format.
    # The formats of its inputs and of its integer results decide what hardware it uses.
    formats: frozenset[DType] = frozenset()
    chip: Chip = field(default_factory=generic_chip)
    tf32: bool = False  # Products may cut their float32 operands.
    reduced: bool = False  # A product's partial sums may be kept in 16 bits, and an fp8 sum need not leave the unit.
    travels: DType | None = None  # A sum across ranks may run in this format.
    golden_rounds: bool = False  # The golden is no wider than `working`, so its own rounding counts too.
    shared: bool = False  # Only what does not average out over a tensor is counted.
    in_order: bool = False  # A sum's terms may be sorted, so its partial sums are measured and not estimated.

    @property
    def unit(self) -> float:
        """Returns the largest relative error of one rounding in the working format."""
        return self.working.eps / 2 * (math.sqrt(2) if self.golden_rounds else 1)

    @property
    def operands(self) -> list[Operands]:
        """Returns the kinds that its matrix unit may be given. 8-bit floats may first be widened to 16 bits."""
        has_fp8 = any(dtype.inexact and dtype.bits <= 8 for dtype in self.formats)
        present: dict[Operands, bool] = {
            "fp16": FP16 in self.formats or has_fp8,
            "bf16": BF16 in self.formats or has_fp8,
            "fp32": FP32 in self.formats and not self.tf32,
            "tf32": self.tf32,
            "fp8": has_fp8,
        }
        return [kind for kind, is_present in present.items() if is_present and self.working.bits == 32]

    @property
    def units(self) -> list[MatrixUnit]:
        return list(dict.fromkeys(self.chip.units[kind] for kind in self.operands))

    @property
    def split_in(self) -> DType | None:
        """Returns the format in which a product's partial sums may be kept."""
        return next((dtype for dtype in (BF16, FP16) if self.reduced and dtype in self.formats), None)

    @property
    def cast_through(self) -> DType | None:
        """Returns the narrow float by way of which a value may become an integer."""
        return next((through for to, through in self.chip.casts.items() if to in self.formats), None)

    def flushed_formats(self, part: Part) -> list[DType]:
        """Returns the case's formats whose subnormal numbers this part of the chip takes for zero."""
        used = {self.working, self.stored, *self.formats}
        return [dtype for where, dtype in self.chip.flushes if where == part and dtype in used]

    def flushed_below(self, part: Part) -> float:
        """Returns the least magnitude that this part of the chip does not take for zero, or 0 if it flushes nothing."""
        return max((dtype.tiny for dtype in self.flushed_formats(part)), default=0)

    @property
    def of_functions(self) -> float:
        """Returns the relative variance of a library function's value."""
        return (_PER_ULP * self.chip.function_ulps * 2 * self.unit) ** 2

    def random(self, variance: Number, count: float) -> Number:
        """Returns what counts of an error that is drawn anew for each of `count` values.

        With `shared`, it averages out.
        """
        return variance / max(count, 1) if self.shared else variance

    def eps_of(self, dtype: DType | None) -> float:
        return 2 * self.unit if dtype is None or dtype is self.working else dtype.eps

    def rounding(self, t: Tensor, dtype: DType | None = None) -> Tensor:
        """Returns the variance of rounding values like these once, to the working format unless another is given."""
        factor = self.random(ROUNDING * self.eps_of(dtype) ** 2, t.numel())
        return at_least(square(t), (dtype or self.working).tiny ** 2).mul_(factor)

    def rounding_of(self, t: Tensor, dtype: DType) -> Tensor:
        """Returns the variance of rounding these very values. Those that the format holds lose nothing."""
        t = widest(t) if t.element_size() == 1 else t  # PyTorch has no arithmetic for 8-bit floats.
        variance = self.rounding(t, dtype)
        # A float32 value no longer shows what it has lost.
        if dtype is FP32 and torch.get_default_dtype() is torch.float32:
            return variance
        if t.numel() > _LARGE and not self.shared:  # Nearly always no value is exact, and a sample shows that.
            sample = sample_of(t)
            error = nearest(sample, dtype) - sample
            if not (((error == 0) & (sample != 0)).sum() > len(sample) / 64 or error.isinf().any()):
                return variance
        error = nearest(t, dtype).sub(t)
        variance.masked_fill_(error.logical_not(), 0)
        # A value may overflow, as exp(-x) does in a sigmoid's tail, which then gives 0.
        if dtype is FP32 and not math.isfinite(abs(error.sum().item())):
            variance = torch.where(error.isinf(), square(t), variance)
        if self.shared and t.numel() and dtype is not FP64:  # A small term that is always lost is lost one way.
            underflows = t.abs() < dtype.tiny  # These say nothing of the other values.
            relative = (error / t).real.nan_to_num(0, 0, 0).masked_fill_(underflows, 0)
            lean = torch.maximum(relative.mean().abs(), (relative * t.real.sign()).mean().abs())
            variance += torch.where(error == -t, square(t), square(t) * lean**2)
        return variance

    def inner_step(self, t: Tensor) -> Variance:
        """Returns the variance that `t` gains if a factor of it is stored inside the call, or None if none may be."""
        return self.rounding(t, self.stored) if self.stored else None

    def library(self, t: Tensor) -> Tensor:
        """Returns the variance of a library function that gave `t`. Its error is smooth, so it does not average out."""
        least = (self.working.tiny * 2 * self.unit) ** 2 / self.of_functions
        return at_least(square(t), least).mul_(self.of_functions)
