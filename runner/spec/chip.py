"""Says what a chip's hardware does to numbers, which no kernel can avoid. standards/chips/ holds the facts."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from runner.dtypes import DType

GENERIC = "generic"  # A device that matches no other chip gets this one, which every other extends.

Operands = Literal["fp16", "bf16", "fp32", "tf32", "fp8"]
Part = Literal["matrix_unit", "functions", "arithmetic"]  # The last is addition and multiplication outside a product.


@dataclass(frozen=True)
class MatrixUnit:
    """Says how products of one kind of operands are added. With the defaults, that is as good as float32 addition."""

    block: int = 1  # This many products are aligned to the largest and added in one go.
    term_bits: int | None = None  # Each of them is cut below this many fraction bits of the largest.
    sum_bits: int = 23  # The running sum has this many fraction bits.
    rounding: str = "nearest"  # This is how the running sum is rounded.
    chain: int | None = None  # After this many terms, the running sum can be moved into a float32 one at little cost.
    operand_bits: int = 10  # TF32 keeps this many fraction bits.


@dataclass(frozen=True)
class KnownLimit:
    """Describes an error of the vendor's library, which explains a failure but excuses none."""

    calls: frozenset[str]  # These aten calls of the golden, or these operators, have the error.
    dtypes: frozenset[DType]
    relative: float
    absolute: float
    text: str


@dataclass(frozen=True, eq=False)
class Chip:
    """Holds a chip's file, with the one that it extends worked in."""

    name: str
    digest: str
    definition: Mapping[str, Any]  # This is as it stands in the file.
    units: Mapping[Operands, MatrixUnit]
    flushes: frozenset[tuple[Part, DType]]  # Subnormal numbers count as zero in these parts and formats.
    function_ulps: float  # This is the largest error of any float32 function.
    casts: Mapping[DType, DType]  # Each integer format here is reached by way of a narrow float.
    known_limits: tuple[KnownLimit, ...]


def chip_for(device_name: str, candidates: Sequence[Chip]) -> Chip:
    """Returns the first chip that matches a word of the device's name, or the start of one, or else the last chip.

    An A10 does not match an A100.
    """
    for chip in candidates:
        if any(_matches(word, device_name) for word in chip.definition.get("matches", ())):
            return chip
    return candidates[-1]


@functools.cache
def _matches(word: str, device_name: str) -> bool:
    ending = r"(?!\d)" if re.search(r"[a-z]\d+$", word, re.IGNORECASE) else ""
    return bool(re.search(rf"\b{re.escape(word)}{ending}", device_name, re.IGNORECASE))
