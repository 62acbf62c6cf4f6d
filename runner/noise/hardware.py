"""Models the noise that a chip adds in its matrix unit, and by flushing subnormal numbers to zero.

A matrix unit aligns a block of products and its running sum to the largest of them, cuts each toward zero, adds them,
and cuts the total again. Both cuts shrink the sum, in proportion to the number of terms.

In this file a unit is a matrix unit, `count` is the number of terms in a sum, and a chain is the terms that go into one
running sum. Most functions give `Weights`, which state a sum's variance as multiples of the sum of its terms' squares
and of its own square. Scatter counts toward both, and a shrink mainly toward the second.
"""

from typing import Any

from runner.dtypes import FP32, DType
from runner.noise.arithmetic import ROUNDING, Arithmetic, Tensor, Variance, Weights, nearest, square
from runner.noise.call import AtenCall
from runner.spec.chip import MatrixUnit, Part
from runner.tensors.torch_bridge import torch

# A cut loses half of its last place. That place is 0.72 of 2**-bits of a running sum, which is half the result.
_CUT = 0.2
_WANDER = 0.55  # This is the same for a running sum that wanders about zero, beside the root of the terms' squares.
_SCATTER = 1 / 24  # This is the variance of one term's cut, in squares of 2**-bits of that root.
_SPLITS = 8  # A sum is split into this many partial sums, where a case lets them be stored.
UNDEFINED = (16 * FP32.largest) ** 2  # This is the variance of a value that a flush turns into NaN or Inf.

_PRODUCTS = frozenset({"mm", "bmm", "mv", "dot", "vdot", "convolution"})
_ARITHMETIC = frozenset({"add", "sub", "rsub", "mul", "sum", "cumsum"})


def _chain(arithmetic: Arithmetic, unit: MatrixUnit, count: float) -> float:
    """Returns how many terms are aligned to one running sum. A sum that is rounded to nearest takes no part in that."""
    longest = unit.block if unit.rounding == "nearest" else None if arithmetic.reduced else unit.chain
    return min(count, longest or count)


def _is_narrow(unit: MatrixUnit) -> bool:
    """Returns whether a unit loses so much that it is worth finding out how far the terms have one sign."""
    return unit.term_bits is not None and unit.term_bits < FP32.mantissa


def of_unit(arithmetic: Arithmetic, unit: MatrixUnit, count: float) -> Weights:
    """Returns the variance that one matrix unit's cuts or roundings give a sum of `count` products."""
    chain, of_term = _chain(arithmetic, unit, count), 2.0**-unit.term_bits if unit.term_bits else 0
    of_sum = max(2.0**-unit.sum_bits - of_term, 0)  # This is what the cut of the terms has left to lose.
    if unit.rounding == "nearest":
        each = (unit.sum_bits < FP32.mantissa) * ROUNDING * of_sum**2 * min(count, unit.chain or count) / unit.block
        return Weights(each + _SCATTER * chain * of_term**2, each + (_CUT * chain * of_term) ** 2)
    scatter = (1 + _SCATTER * chain) * of_term**2
    shrink = _CUT * chain * (of_sum / unit.block + (0 if _is_narrow(unit) else of_term))
    return Weights((_WANDER * chain * of_sum / unit.block) ** 2 + scatter, shrink**2 + scatter)


def of_matrix_unit(arithmetic: Arithmetic, count: float, groups: float) -> Weights:
    """Returns the variance that hardware may add to a sum of products.

    It leaves out the rounding of the additions, and `of_aligned_terms`.
    """
    weights = sum((of_unit(arithmetic, unit, count) for unit in arithmetic.units), Weights())
    if arithmetic.tf32:  # The operands are cut, not rounded, so both shrink.
        each = 4.0 ** -arithmetic.chip.units["tf32"].operand_bits
        weights += Weights(each / 4, each / 2)
    if arithmetic.split_in:
        each = arithmetic.random(ROUNDING * arithmetic.split_in.eps**2, groups)
        weights += Weights(each * (1 + _SPLITS / 2), each * _SPLITS / 3)
    return weights


def shrink_of_one_sign(arithmetic: Arithmetic, count: float) -> float:
    """Returns the share that a narrow unit cuts from a sum of equal terms. Cuts of terms of opposite signs cancel."""
    narrow = [unit for unit in arithmetic.units if _is_narrow(unit)]
    return sum(1.25 * _CUT * _chain(arithmetic, unit, count) * 2.0 ** -(unit.term_bits or 0) for unit in narrow)


def of_aligned_terms(arithmetic: Arithmetic, count: float, squares: Tensor, result: Tensor) -> Variance:
    """Returns the variance of the shrink that a narrow unit gives a sum, as far as its terms have one sign.

    `squares` is the sum of the terms' squares, and `result` is the sum's own square.
    """
    if not (shrink := shrink_of_one_sign(arithmetic, count)):
        return None
    return (result / squares).nan_to_num_(0, 0, 0).mul_(result).mul_(shrink**2 / count)


def of_flushing(call: AtenCall) -> Variance:
    """Returns the squared change of a computed result if the chip takes subnormal operands, or the result, for zero.

    A matrix unit takes its operands in a narrow format. Elsewhere a narrow format's flush counts only for an operand
    that the kernel is given in that format, since it can keep a step that small in float32.
    """
    part: Part = "matrix_unit" if call.name in _PRODUCTS else "arithmetic" if call.name in _ARITHMETIC else "functions"
    least, out = call.arithmetic.flushed_below(part), call.out
    if not (least and out.is_floating_point()):
        return None

    def flushed(value: Any) -> Any:
        if not (isinstance(value, Tensor) and value.is_floating_point()):
            return value
        below = [
            dtype.tiny
            for dtype in call.arithmetic.flushed_formats(part)
            if part == "matrix_unit" or dtype.bits >= FP32.bits or _holds(dtype, value)
        ]
        return torch.where(value.abs() < max(below, default=0), value * 0, value)

    variance = None
    if any(not torch.equal(flushed(t), t) for t in call.operands) and isinstance(other := call.again(flushed), Tensor):
        variance = torch.where(other.isfinite() | ~out.isfinite(), square(other - out).double(), UNDEFINED)
    if part != "matrix_unit" and (lost := square(out).where(out.abs() < least, 0)).any():  # A unit gives float32.
        variance = lost if variance is None else torch.maximum(variance, lost)
    return variance


def _holds(dtype: DType, t: Tensor) -> bool:
    """Says whether a format holds these values exactly, as it does an input's and not a computed step's."""
    return bool(((nearest(t, dtype) == t) | t.isnan()).all())
