"""Rounds, encodes and decodes each format. Rounding from float64 happens once, which torch's casts do not promise."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from runner.dtypes import BF16, E8M0, FP16, FP64, HIFLOAT8, DType
from runner.errors import BadInput, suggest

Numbers = NDArray[Any]

EXPONENT_BITS = 0x7FF << 52
LARGEST_BINADE = 2.0**900  # This keeps the ulp of Inf finite, far beyond every narrow format.


def _away(steps: Numbers) -> Any:
    whole = np.trunc(steps)
    return np.where(np.abs(steps - whole) >= 0.5, whole + np.sign(steps), whole)


def _odd(steps: Numbers) -> Any:
    whole = np.trunc(steps)
    return np.where((steps != whole) & (whole % 2 == 0), whole + np.sign(steps), whole)


_MODES: dict[str, Callable[[Numbers], Any]] = {
    **dict.fromkeys(("even", "rint"), np.rint),
    **dict.fromkeys(("away", "round"), _away),
    **dict.fromkeys(("zero", "trunc"), np.trunc),
    **dict.fromkeys(("floor", "down"), np.floor),
    **dict.fromkeys(("ceil", "up"), np.ceil),
    "odd": _odd,
}


def _is_complex(values: Any) -> bool:
    return values.dtype.kind == "c" if type(values) is np.ndarray else isinstance(values, complex | np.complexfloating)


def _binade(values: Numbers, dtype: DType) -> Any:
    power = (np.asarray(values, np.float64).view(np.int64) & EXPONENT_BITS).view(np.float64)
    return power.clip(2.0**dtype.min_exponent, 2.0**1023 if dtype is FP64 else LARGEST_BINADE)


def _gap(values: Numbers, dtype: DType) -> Any:
    binade = _binade(values, dtype)
    if dtype is HIFLOAT8:  # It trades mantissa for range.
        exponent = np.log2(binade)
        return binade / np.select([exponent < -15, np.abs(exponent) > 7, np.abs(exponent) > 3], [1, 2, 4], 8)
    return binade * 2.0**-dtype.mantissa


def ulp(values: Numbers, dtype: DType) -> Any:
    """Returns the gap between the format's values at each value's magnitude."""
    if not dtype.inexact:
        return np.ones(np.shape(values))
    return _gap(np.abs(values) if _is_complex(values) else values, dtype.real)


def by_parts(function: Callable[[Numbers], Any], values: Numbers) -> Any:
    result = np.empty(np.shape(values), np.complex128)
    result.real, result.imag = function(values.real), function(values.imag)
    return result


def round_precision(values: Numbers, dtype: DType, mode: str | None = None) -> Any:
    """Rounds to the format's precision, as if its range had no upper end. Ties go the format's own way by default."""
    if mode is not None and mode not in _MODES:
        raise BadInput(f"unknown rounding mode '{mode}'{suggest(str(mode), _MODES)}")
    dtype = dtype.real
    if dtype is FP64:  # Only large integers come in anything wider.
        return values.astype(np.float64) if getattr(values, "dtype", None) == np.longdouble else values
    if _is_complex(values):
        return by_parts(lambda part: round_precision(part, dtype, mode), values)
    rounding = _MODES[mode or dtype.ties]
    if dtype.kind != "float":
        return rounding(values) + 0.0
    gap = _gap(values, dtype)
    result = rounding(values / gap) * gap
    if dtype is E8M0:
        return np.where(values > 0, np.maximum(result, dtype.lowest), np.nan)
    return result if dtype.signed_zero else result + 0.0


def round_to(values: Numbers, dtype: DType, mode: str | None = None, saturate: bool = False) -> Any:
    """Rounds once, correctly. Overflow gives Inf, or NaN in a format without Inf, or else the largest value."""
    if _is_complex(values):
        return by_parts(lambda part: round_to(part, dtype.real, mode, saturate), values)
    dtype = dtype.real
    if dtype.kind == "bool":
        return (values != 0).astype(np.float64)
    with np.errstate(all="ignore"):
        result = round_precision(values, dtype, mode)
    if saturate or not dtype.has_nan:
        return np.clip(result, float(dtype.lowest), float(dtype.largest))
    overflow = np.copysign(np.inf, result) if dtype.has_inf else np.nan
    if mode in ("zero", "trunc", "odd", "floor", "down", "ceil", "up"):  # These stop at the largest value on one side.
        inward = result > 0 if mode in ("floor", "down") else result < 0 if mode in ("ceil", "up") else True
        overflow = np.where(inward & np.isfinite(result), np.copysign(dtype.largest, result), overflow)
    return np.where(np.abs(result) > dtype.largest, overflow, result)


def rank(values: Numbers, dtype: DType) -> Any:
    """Returns the position of each value among the format's, in order of value, with zero at 0."""
    if not dtype.inexact:
        return values
    dtype, size = dtype.real, np.abs(values)
    if dtype is HIFLOAT8:
        return np.sign(values) * np.searchsorted(_ordered(dtype)[0], size)
    binade = _binade(size, dtype)
    below = (np.frexp(binade)[1] - 1 - dtype.min_exponent) / dtype.eps
    if dtype is FP64:  # These ranks need more than 53 bits.
        below = below.astype(np.longdouble)
    return np.sign(values) * (below + size / binade / dtype.eps)


def _hifloat8(code: int) -> float:
    bits = f"{code & 0x7F:07b}"
    if bits.startswith("0000"):
        return 2.0 ** (int(bits, 2) - 23) if code & 0x7F else np.nan if code else 0.0
    prefix, width = next(
        pair for pair in (("11", 4), ("10", 3), ("01", 2), ("001", 1), ("0001", 0)) if bits.startswith(pair[0])
    )
    exponent, mantissa = bits[len(prefix) : len(prefix) + width], bits[len(prefix) + width :]
    power = (-1 if exponent[0] == "1" else 1) * int("1" + exponent[1:], 2) if width else 0
    size = 2.0**power * (1 + int(mantissa, 2) / 2.0 ** len(mantissa))
    return np.inf if size > HIFLOAT8.largest else size


@functools.cache
def table(dtype: DType) -> Numbers:
    """Returns the value of every code of a float format of 16 bits or fewer."""
    codes = np.arange(2**dtype.bits)
    half = len(codes) // 2
    if dtype is FP16:
        with np.errstate(invalid="ignore"):
            return codes.astype(np.uint16).view(np.float16).astype(np.float64)
    if dtype is E8M0:
        return np.where(codes == 255, np.nan, 2.0 ** (codes - 127))
    if dtype is HIFLOAT8:
        sizes = np.array([_hifloat8(code) for code in codes])
    else:
        exponent, fraction = np.divmod(codes % half, 2**dtype.mantissa)
        sizes = ((exponent > 0) + fraction * dtype.eps) * dtype.tiny * 2.0 ** np.maximum(exponent - 1, 0)
        sizes = np.where(sizes > dtype.largest, np.where(dtype.has_inf & (fraction == 0), np.inf, np.nan), sizes)
        sizes[half] = 0.0 if dtype.signed_zero else np.nan
    return np.where(codes >= half, -sizes, sizes)


@functools.cache
def _ordered(dtype: DType) -> tuple[Numbers, Numbers]:
    """Returns the magnitudes in rising order, and their codes."""
    sizes = table(dtype)[: None if dtype is E8M0 else 2 ** (dtype.bits - 1)]
    codes = np.argsort(sizes)[: np.count_nonzero(~np.isnan(sizes))]
    return sizes[codes], codes


def decode(codes: Numbers, dtype: DType) -> Numbers:
    """Converts codes to float64 or complex128. Integers too large for float64 come back as exact long doubles."""
    if dtype is BF16:
        return (codes.astype(np.uint32) << 16).view(np.float32).astype(np.float64)
    if dtype.kind == "complex":
        if dtype.real is not FP16:
            return codes.astype(np.complex128, copy=False)
        halves = np.ascontiguousarray(codes).reshape(-1).view(np.uint16)
        return table(FP16).take(halves).view(np.complex128).reshape(codes.shape)
    if dtype.inexact and dtype.bits <= 16:
        return np.asarray(table(dtype).take(codes.view(np.uint16) if dtype is FP16 else codes, mode="wrap"))
    if dtype.bits == 4:
        return np.asarray(((codes & 15) ^ 8).astype(np.float64) - 8 if dtype.lowest else (codes & 15) + 0.0)
    if dtype.kind == "bool":
        return np.asarray(codes.view(np.uint8) != 0, np.float64)
    values = codes.astype(np.float64, copy=False)
    if dtype.kind == "integer" and dtype.bits == 64 and values.size and np.abs(values).max() >= 2**53:
        if np.finfo(np.longdouble).nmant < 63:
            raise BadInput("integers beyond 2**53 cannot be compared exactly on this platform")
        return codes.astype(np.longdouble)
    return values


def encode(values: Numbers, dtype: DType) -> Numbers:
    """Converts numbers to one code each, rounded once. An integer that does not fit is an error."""
    values = np.asarray(values)
    if _is_complex(values) and dtype.kind != "complex":
        raise BadInput(f"complex values do not fit {dtype}")
    if not dtype.inexact:
        return _encode_integers(values, dtype)
    if dtype.kind == "complex":
        parts = [encode(part, dtype.real) for part in (values.real, values.imag)]
        return np.stack(parts, -1).view(dtype.carrier).reshape(values.shape)
    rounded: Numbers = np.asarray(round_to(values.astype(np.float64, copy=False), dtype))
    if dtype is BF16:
        return np.asarray(rounded.astype(np.float32).view(np.uint32) >> 16, np.uint16)
    if dtype.bits >= 16:
        return rounded.astype(dtype.carrier)
    missing = np.isnan(rounded)
    if missing.any() and not dtype.has_nan:
        raise BadInput(f"{dtype} has no NaN")
    sizes, codes = _ordered(dtype)
    result = codes[np.searchsorted(sizes, np.where(missing, 0, np.abs(rounded)))] + np.signbit(rounded) * 2 ** (
        dtype.bits - 1
    )
    return np.where(missing, 0x7F if dtype.signed_zero else 0xFF if dtype is E8M0 else 0x80, result).astype(np.uint8)


def _encode_integers(values: Numbers, dtype: DType) -> Numbers:
    if dtype.kind == "bool":
        return np.asarray(values != 0)
    if values.dtype.kind == "f":
        if not np.isfinite(values).all():
            raise BadInput(f"{dtype} has no NaN or Inf")
        values = np.asarray(np.rint(values))
    for extreme in (int(values.min()), int(values.max())) if values.size else ():
        if not dtype.lowest <= extreme <= dtype.largest:
            raise BadInput(f"{extreme} does not fit {dtype}, which holds {dtype.lowest} to {dtype.largest}")
    return np.asarray(values.astype(np.int8) & 15, np.uint8) if dtype.bits == 4 else values.astype(dtype.carrier)


def pack_nibbles(codes: Numbers) -> Numbers:
    """Packs two codes to a byte along the last axis, the first in the low half. An odd count is padded with 0."""
    codes = np.atleast_1d(codes)
    codes = np.pad(codes, [(0, 0)] * (codes.ndim - 1) + [(0, codes.shape[-1] % 2)])
    return np.asarray(codes[..., 0::2] | (codes[..., 1::2] << 4), np.uint8)


def unpack_nibbles(packed: Numbers) -> Numbers:
    packed = np.atleast_1d(packed)
    return np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], 2 * packed.shape[-1])
