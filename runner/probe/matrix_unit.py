"""Finds how a matrix unit adds. A 16-bit result hides that, until a large term is cancelled and leaves a small one."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from runner.dtypes import FP32, DType
from runner.probe.library import LibraryFault, ProbedLibrary
from runner.tensors.torch_bridge import torch, torch_dtype

Terms = Mapping[int, float]  # These are the terms of one dot product, by their places.

_LARGE = 2.0**15
_DEPTHS = range(1, 28)  # A small term is the large one over 2**depth, which two normal factors reach in every format.
_ROWS = 32  # Each product has this many rows, so that the library takes its matrix unit for it.
_APART = 32  # Terms this many places apart share no block.
_SHORT, _LONG = 4 * _APART, 4096  # These are counts of terms.
_CHAINS = (64, 128, 256, 512)  # A sum that is first moved later than this has been split for speed, not for precision.
# The key is the operands' width. No unit is known that keeps fewer bits of each term.
_LEAST_BITS = {8: 12, 16: 22, 32: 22}


class MatrixProbe:
    """Measures the products whose operands have one format."""

    def __init__(self, library: ProbedLibrary, dtype: DType) -> None:
        self.library, self.dtype = library, dtype

    def unit(self) -> dict[str, Any]:
        """Returns the keys of an entry of `matrix_unit`. Raises LibraryFault or Unmeasured."""
        orders = ((0, 1, 2), (0, 2, 1), (1, 2, 0))  # One of them shows the small term to any adder that takes turns.
        term_bits = max(self._bits_kept(*places, _SHORT) for places in orders)
        sum_bits = min(self._bits_kept(0, 2 * _APART, _APART, _SHORT), self._bits_kept(0, _LONG - 1, _APART, _LONG))
        sum_bits = min(sum_bits, FP32.mantissa)
        least = _LEAST_BITS[self.dtype.bits]
        if min(term_bits, sum_bits) < least:
            kept = f"keeps only {min(term_bits, sum_bits)} bits of its sum, where hardware keeps {least} or more"
            raise LibraryFault(f"matmul {kept}; it may add in a 16-bit float")
        facts: dict[str, Any] = {}
        if term_bits < _DEPTHS[-1]:
            lost = self._lost([{0: _LARGE, 1: -_LARGE, place: _small(term_bits + 1)} for place in range(2, _APART + 2)])
            facts = {"block": 2 + sum(lost), "term_bits": term_bits}
        facts |= {"sum_bits": sum_bits, "rounding": self._rounding(sum_bits)}
        if sum_bits < FP32.mantissa:
            lost = self._lost(
                [{0: _LARGE, chain: _small(sum_bits + 2), _LONG - 1: -_LARGE} for chain in _CHAINS], _LONG
            )
            facts |= {} if all(lost) else {"chain": _CHAINS[lost.index(False)]}
        return facts

    def operand_bits(self) -> int:
        """Returns the fraction bits of an operand that reach the product."""
        values = 1 + 2.0 ** -torch.arange(self.dtype.mantissa + 1, dtype=torch.float64)
        values[0] = 1
        products = self._diagonal_of(values, 1)
        return int((products[1:] != products[0]).sum())

    def flushes(self) -> bool:
        """Returns whether a subnormal operand counts as zero. Raises LibraryFault if a normal one does."""
        subnormal, normal = self._diagonal_of(self.dtype.tiny * torch.tensor([0.5, 1], dtype=torch.float64), 2.0**14)
        if not normal:
            raise LibraryFault("matmul takes the smallest normal number for zero")
        return not subnormal

    def _diagonal_of(self, values: torch.Tensor, factor: float) -> torch.Tensor:
        """Returns each value times the factor, as the only term of a dot product."""
        a, b = torch.zeros(_ROWS, _SHORT, dtype=torch.float64), torch.full((_SHORT, _ROWS), float(factor))
        a[: len(values), 0] = values
        return self._product(a, b).diagonal()[: len(values)]

    def _rounding(self, sum_bits: int) -> str:
        """Finds how the sum is rounded.

        Three quarters of an ulp are added to a large sum of each sign, and only a cut loses them.
        """
        small = 3 * _small(sum_bits + 2)
        sums = self._sums(
            [{0: sign * _LARGE, _APART: sign * small, 2 * _APART: -sign * _LARGE} for sign in (1, -1)], _SHORT
        )
        return "nearest" if all(sums) else "toward-zero"

    def _bits_kept(self, large: int, cancelling: int, small: int, count: int) -> int:
        """Returns how many bits below a large term a small one can lie and still be added.

        The first three arguments are the terms' places.
        """
        lost = self._lost([{large: _LARGE, cancelling: -_LARGE, small: _small(depth)} for depth in _DEPTHS], count)
        return lost.index(True) if any(lost) else len(lost)

    def _lost(self, rows: Sequence[Terms], count: int = _SHORT) -> list[bool]:
        """Returns whether each sum has lost its small term.

        A sum that is wrong in another way is left to a later check.
        """
        return [
            not abs(total / sum(terms.values()) - 1) < 0.25
            for total, terms in zip(self._sums(rows, count), rows, strict=True)
        ]

    def _sums(self, rows: Sequence[Terms], count: int) -> list[float]:
        """Returns the sum of each row. Each term is made of two factors, the second a power of two near its root."""
        a, b = (torch.zeros(_ROWS, count, dtype=torch.float64) for _ in range(2))
        for row, terms in enumerate(rows):
            for place, term in terms.items():
                b[row, place] = 2.0 ** (math.floor(math.log2(abs(term))) // 2)
                a[row, place] = term / b[row, place]
        return self._product(a, b.mT.contiguous()).diagonal()[: len(rows)].tolist()

    def _product(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return self.library.matmul(*(t.to(torch_dtype(self.dtype)) for t in (a, b))).double()


def _small(depth: int) -> float:
    return _LARGE / 2.0**depth
