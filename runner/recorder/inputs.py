"""Describes a tensor that a model gave to an operator as an input of a case.

Its values are examined on the host, because the device's own operators are the ones in doubt.
"""

import decimal
import math
import sys
from typing import Any

import torch

from runner.dtypes import DType, find_dtype
from runner.recorder.store import TensorStore, codes_of
from runner.shapes import contiguous_strides
from runner.spec.case import FORMATS
from runner.tensors.array import Array

_ALIGNMENT = 32  # Kernels choose their paths by an address's remainder after this many bytes.
_INLINE_INTEGERS, _INLINE_FLOATS = 32, 4  # A tensor with up to this many elements is written out.
_PLAIN_FORMATS = ("ND", "NCHW", "NHWC", "NCDHW")
_SAMPLE = 1 << 14
_OUTLIER = 6  # An outlier lies more than this many standard deviations from the mean.
_POWERS = (1, 1.5, 2, 2.5, 3, 4, 5, 6)
_DIGITS = {1: 4, 2: 5, 4: 9, 8: 17}  # So many digits give back a float of so many bytes exactly.


class NotACase(Exception):
    """A call cannot be written as a case, and the message says why."""


def dtype_of(dtype: torch.dtype) -> DType:
    found = find_dtype(dtype)
    if found is None:
        raise NotACase(f"cases have no dtype {dtype}")
    return found


def array_of(tensor: torch.Tensor) -> Array:
    """Brings a tensor to the host. Raises NotACase if no case could hold it."""
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_quantized:
        raise NotACase("it gives a sparse, nested or quantised tensor")
    return Array(codes_of(tensor), dtype_of(tensor.dtype))


def misalignment(tensor: torch.Tensor) -> int:
    """Returns by how many elements a tensor starts past an aligned place in its storage."""
    return int(tensor.storage_offset()) % max(_ALIGNMENT // tensor.element_size(), 1)


def layout_of(tensor: torch.Tensor) -> str | dict[str, Any] | None:
    """Describes a tensor's layout, by name where it has a name. A contiguous tensor gives None."""
    offset = misalignment(tensor)
    if tensor.numel() == 0 or (tensor.is_contiguous() and not offset):
        return None
    strides = list(tensor.stride())
    if not offset and tensor.dim() >= 2 and tensor.mT.is_contiguous():
        return "transposed"
    if not offset and tensor.dim() >= 3 and tensor.movedim(1, -1).is_contiguous():
        return "channels_last"
    layout: dict[str, Any] = {} if tuple(strides) == contiguous_strides(tuple(tensor.shape)) else {"strides": strides}
    return layout | ({"offset": offset} if offset else {})


def format_of(tensor: torch.Tensor) -> str | None:
    """Returns a tensor's Ascend format, unless that is a plain one."""
    if not getattr(tensor, "is_npu", False):
        return None
    code = sys.modules["torch_npu"].get_npu_format(tensor)
    return next((name for name, known in FORMATS.items() if known == code and name not in _PLAIN_FORMATS), None)


def count_constant(tensors: list[torch.Tensor]) -> int:
    """Counts the tensors that have several elements and one value, like those of a warm-up run or a new layer."""
    return sum(_is_constant(tensor.cpu()) for tensor in tensors if tensor.numel() > 1 and any(tensor.stride()))


def _is_constant(tensor: torch.Tensor) -> bool:
    first, last = tensor[(0,) * tensor.dim()], tensor[(-1,) * tensor.dim()]
    return bool(first == last and (tensor == first).all())  # The ends nearly always settle it.


def values_of(tensor: torch.Tensor, store: TensorStore, store_floats: bool) -> dict[str, Any]:
    """Returns the keys that give the input its values: the real ones, or a draw that is like them."""
    if tensor.numel() == 0:
        return {}
    if tensor.is_complex():
        file = store.keep(tensor, compress=False) if store_floats else None
        return {"file": file} if file else {}
    unrepeated = tensor[tuple(slice(1) if stride == 0 else slice(None) for stride in tensor.stride())].cpu()
    tensor = unrepeated.expand(tensor.shape)
    if tensor.is_floating_point():
        return _floats(tensor, unrepeated, store, store_floats)
    if tensor.numel() <= _INLINE_INTEGERS:
        return {"values": tensor.tolist()}
    host = codes_of(unrepeated)
    low, high = host.min().item(), host.max().item()
    if low == high:
        return {"values": low}
    file = store.keep(tensor, compress=True)
    return {"file": file} if file else {"integers": [int(low), int(high)]}


def _floats(tensor: torch.Tensor, unrepeated: torch.Tensor, store: TensorStore, store_floats: bool) -> dict[str, Any]:
    digits = _DIGITS[tensor.element_size()]
    if tensor.numel() <= _INLINE_FLOATS:
        return {"values": _shortened(tensor.tolist(), digits)}
    # Reading in the order of its memory spares a copy.
    as_stored = unrepeated.permute(sorted(range(tensor.dim()), key=unrepeated.stride, reverse=True))
    flat = (as_stored.bfloat16() if tensor.element_size() == 1 else as_stored).reshape(-1)
    low, high = (bound.item() for bound in flat.aminmax())
    if low == high:
        return {"values": _shortened(low, digits)}
    sample = flat[:: flat.numel() // _SAMPLE | 1].double()
    # A draw would lose the pattern of a mask, and of whatever else holds only two values, or NaN or Inf.
    has_pattern = not math.isfinite(high - low) or bool(((sample == low) | (sample == high)).all())
    file = store.keep(tensor, compress=has_pattern) if has_pattern or store_floats else None
    if file:
        return {"file": file}
    if math.isfinite(high - low):
        return _draw(sample, low, high)
    finite = sample[sample.isfinite()]
    special = [value for value in dict.fromkeys(map(str, (low, high))) if not math.isfinite(float(value))]
    drawn = _draw(finite, finite.min().item(), finite.max().item()) if finite.numel() else {"values": 0}
    return drawn | {"special": special}


def _draw(sample: torch.Tensor, low: float, high: float) -> dict[str, Any]:
    """Fits a normal draw to the sample, or a power of a normal if the sample has one sign and a long tail.

    The bounds are the draw's own, so a plan can scale it past them. What is never negative stays so.
    """
    scale = max(abs(low), abs(high)) or 1.0  # Dividing by this keeps any square from overflowing.
    sample = sample / scale
    # The outliers go under `special`.
    bulk = sample[(sample - sample.mean()).abs() <= _OUTLIER * sample.std(correction=0)]
    spread, mean = (value.item() * scale for value in torch.std_mean(bulk if bulk.numel() else sample, correction=0))
    if low == high:
        return {"values": low}
    spread = spread or (high - low) / _OUTLIER
    lowest, highest = _rounded(low, spread, decimal.ROUND_CEILING), _rounded(high, spread, decimal.ROUND_FLOOR)
    if low >= 0 and 0 < (rise := mean - float(lowest)) < 1.5 * spread:
        power = min(_POWERS, key=lambda p: abs(_moment(2 * p) / _moment(p) ** 2 - 1 - (spread / rise) ** 2))
        std, limit = (rise / _moment(power)) ** (1 / power), 0.99 * float(highest - lowest) ** (1 / power)
        draw = f"{lowest:g} + abs(normal(0, {std:.3g}, {-limit:.3g}, {limit:.3g})) ** {power:g}".removeprefix("0 + ")
    else:
        draw = f"normal({_rounded(mean, spread, decimal.ROUND_HALF_EVEN):g}, {spread:.3g}, {lowest:g}, {highest:g})"
        draw = f"abs({draw})" if low >= 0 else draw
    table: dict[str, Any] = {"values": draw}
    outliers = [float(bound) for bound in (lowest, highest) if abs(float(bound) - mean) > _OUTLIER * spread]
    return table | ({"special": outliers} if outliers else {})


def _moment(power: float) -> float:
    """Returns the mean of this power of a standard normal's size."""
    return float(2 ** (power / 2) * math.gamma((power + 1) / 2) / math.sqrt(math.pi))


def _rounded(value: float, spread: float, direction: str) -> decimal.Decimal:
    """Rounds to three digits, and to more where the value is large beside the spread."""
    digits = 3 + max(math.floor(math.log10(abs(value) / spread or 1)), 0)
    return decimal.Context(digits, direction).create_decimal_from_float(value)


def _shortened(values: Any, digits: int) -> Any:
    if isinstance(values, list):
        return [_shortened(item, digits) for item in values]
    return float(f"{values:.{digits}g}") if math.isfinite(values) else str(values)
