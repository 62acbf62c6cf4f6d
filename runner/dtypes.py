"""This module describes the number formats as data. Nothing here imports torch or NumPy."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from runner.errors import BadInput, suggest


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    """This is one number format. There is a single instance of each, whatever its spelling."""

    name: str
    kind: Literal["float", "integer", "bool", "complex"]
    bits: int
    carrier: str  # This NumPy dtype holds its bits.
    torch: str | None  # This is its name in torch, if torch can compute with it.
    largest: float
    lowest: float
    mantissa: int = 0  # This counts the stored bits.
    min_exponent: int = 0  # This is the exponent of the smallest normal number.
    has_inf: bool = False
    has_nan: bool = False
    signed_zero: bool = False
    ties: str = "even"
    part: str | None = None  # This names a complex format's real counterpart.

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return dtype_named, (self.name,)

    @property
    def real(self) -> "DType":
        return DTYPES[self.part] if self.part else self

    @property
    def inexact(self) -> bool:
        return self.kind in ("float", "complex")

    @property
    def eps(self) -> float:
        """This is the gap between 1 and the next value."""
        return 2.0**-self.real.mantissa

    @property
    def tiny(self) -> float:
        """This is the smallest normal value."""
        return 2.0**self.real.min_exponent

    # Torch's dtypes offer these too, so an expression means the same when a file is loaded and when it runs.
    @property
    def itemsize(self) -> int:
        return math.ceil(self.bits / 8)

    @property
    def is_floating_point(self) -> bool:
        return self.kind == "float"

    @property
    def is_complex(self) -> bool:
        return self.kind == "complex"


def _float(
    name: str, bits: int, carrier: str, torch: str | None, mantissa: int, min_exponent: int, largest: float, **rest: Any
) -> DType:
    traits: dict[str, Any] = {"has_inf": True, "has_nan": True, "signed_zero": True, "lowest": -largest, **rest}
    return DType(name, "float", bits, carrier, torch, largest, mantissa=mantissa, min_exponent=min_exponent, **traits)


def _integer(bits: int, signed: bool) -> DType:
    name = f"{'' if signed else 'u'}int{bits}"
    lowest = -(2 ** (bits - 1)) if signed else 0
    carrier, torch = (name, name) if bits > 4 else ("uint8", None)
    return DType(name, "integer", bits, carrier, torch, lowest + 2**bits - 1, lowest)


def _complex(part: DType, carrier: str) -> DType:
    name = f"complex{2 * part.bits}"
    return DType(name, "complex", 2 * part.bits, carrier, name, part.largest, part.lowest, part=part.name)


FP64 = _float("fp64", 64, "float64", "float64", 52, -1022, (2 - 2**-52) * 2.0**1023)
FP32 = _float("fp32", 32, "float32", "float32", 23, -126, (2 - 2**-23) * 2.0**127)
FP16 = _float("fp16", 16, "float16", "float16", 10, -14, 65504.0)
BF16 = _float("bf16", 16, "uint16", "bfloat16", 7, -126, (2 - 2**-7) * 2.0**127)
HIFLOAT8 = _float("hifloat8", 8, "uint8", None, 3, -22, 2.0**15, signed_zero=False, ties="away")
E8M0 = _float("e8m0", 8, "uint8", None, 0, -127, 2.0**127, has_inf=False, signed_zero=False, lowest=2.0**-127)
BOOL = DType("bool", "bool", 8, "bool", "bool", 1, 0)

DTYPES = {
    dtype.name: dtype
    for dtype in (
        FP64,
        FP32,
        FP16,
        BF16,
        _float("hifloat32", 32, "float32", None, 10, -126, (2 - 2**-10) * 2.0**127, ties="away"),
        _float("float8_e4m3fn", 8, "uint8", "float8_e4m3fn", 3, -6, 448.0, has_inf=False),
        _float("float8_e5m2", 8, "uint8", "float8_e5m2", 2, -14, 57344.0),
        _float("float8_e4m3fnuz", 8, "uint8", "float8_e4m3fnuz", 3, -7, 240.0, has_inf=False, signed_zero=False),
        _float("float8_e5m2fnuz", 8, "uint8", "float8_e5m2fnuz", 2, -15, 57344.0, has_inf=False, signed_zero=False),
        E8M0,
        HIFLOAT8,
        _float("fp4_e2m1", 4, "uint8", None, 1, 0, 6.0, has_inf=False, has_nan=False),
        _float("fp4_e1m2", 4, "uint8", None, 2, 0, 1.75, has_inf=False, has_nan=False),
        *(_integer(bits, signed) for signed in (True, False) for bits in (4, 8, 16, 32, 64)),
        BOOL,
        _complex(FP16, "uint32"),
        _complex(FP32, "complex64"),
        _complex(FP64, "complex128"),
    )
}

_ALIASES = {
    "fp64": "float64 double f64",
    "fp32": "float32 float f32",
    "fp16": "float16 half f16",
    "bf16": "bfloat16",
    "hifloat32": "hf32 tf32",
    "float8_e4m3fn": "fp8_e4m3fn fp8_e4m3 e4m3fn e4m3",
    "float8_e5m2": "fp8_e5m2 e5m2",
    "float8_e4m3fnuz": "fp8_e4m3fnuz e4m3fnuz",
    "float8_e5m2fnuz": "fp8_e5m2fnuz e5m2fnuz",
    "e8m0": "float8_e8m0fnu float8_e8m0 fp8_e8m0",
    "hifloat8": "hif8",
    "fp4_e2m1": "float4_e2m1 float4_e2m1fn e2m1",
    "fp4_e1m2": "float4_e1m2 float4_e1m2fn e1m2",
    "int16": "short",
    "int32": "int",
    "int64": "long",
    "complex32": "chalf c32",
    "complex64": "cfloat c64",
    "complex128": "cdouble c128",
}
SPELLINGS = DTYPES | {alias: DTYPES[name] for name, aliases in _ALIASES.items() for alias in aliases.split()}


def find_dtype(spelling: object) -> DType | None:
    """Returns the format that a name, a torch dtype or a NumPy dtype stands for, if there is one."""
    if isinstance(spelling, DType):
        return spelling
    return SPELLINGS.get(str(spelling).lower().removeprefix("torch."))


def dtype_named(spelling: object) -> DType:
    if dtype := find_dtype(spelling):
        return dtype
    raise BadInput(f"unknown dtype '{spelling}'{suggest(str(spelling), SPELLINGS)}")
