"""What a chip's hardware does to numbers, which no kernel can avoid. standards/chips/ holds the facts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from runner.dtypes import DType

GENERIC = "generic"  # the chip of a device that no other matches, and the one that every other extends

Operands = Literal["fp16", "bf16", "fp32", "tf32", "fp8"]
Part = Literal["matrix_unit", "functions", "arithmetic"]  # the last is addition and multiplication outside a product


@dataclass(frozen=True)
class MatrixUnit:
    """How products of one kind of operands are added. With the defaults, it is as good as float32 addition."""

    block: int = 1  # products that are aligned to the largest and added in one go
    term_bits: int | None = None  # fraction bits of that largest one, below which each of them is cut
    sum_bits: int = 23  # fraction bits of the running sum
    rounding: str = "nearest"  # of the running sum
    chain: int | None = None  # terms, after which the running sum can be moved into a float32 one at little cost
    operand_bits: int = 10  # fraction bits that TF32 keeps


@dataclass(frozen=True)
class KnownLimit:
    """An error of the vendor's library. It explains a failure, but excuses none."""

    calls: frozenset[str]  # the golden's aten calls, or the operators, that have it
    dtypes: frozenset[DType]
    relative: float
    absolute: float
    text: str


@dataclass(frozen=True, eq=False)
class Chip:
    """A chip's file, with the one that it extends worked in."""

    name: str
    digest: str
    definition: Mapping[str, Any]  # as in the file
    units: Mapping[Operands, MatrixUnit]
    flushes: frozenset[tuple[Part, DType]]  # where subnormal numbers count as zero
    function_ulps: float  # the largest error of any float32 function
    casts: Mapping[DType, DType]  # for an integer format, the narrow float by way of which it is reached
    known_limits: tuple[KnownLimit, ...]


def chip_for(device_name: str, candidates: Sequence[Chip]) -> Chip:
    """The first that matches a word of the device's name, or the start of one; else the last. An A10 is no A100."""
    for chip in candidates:
        for word in chip.definition.get("matches", ()):
            ending = r"(?!\d)" if re.search(r"[a-z]\d+$", word, re.IGNORECASE) else ""
            if re.search(rf"\b{re.escape(word)}{ending}", device_name, re.IGNORECASE):
                return chip
    return candidates[-1]
