"""Ascend 950's small floats, and the quantisers whose blocks share a power of two."""

import itertools
import math

import torch

from .common import held, wide
from .norm import normalise

float8_e5m2, float8_e4m3fn, float8_e8m0fnu, float4_e2m1fn_x2 = 291, 292, 293, 296
FP8 = {float8_e5m2: torch.float8_e5m2, float8_e4m3fn: torch.float8_e4m3fn}
FP4_LEVELS = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def to_fp4(t, round_mode="rint"):
    """Of two levels that are as near, the one that is tried first wins."""
    tried = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7] if round_mode == "rint" else [7, 6, 5, 4, 3, 2, 1, 0])
    nibbles = tried[(t.abs().unsqueeze(-1) - torch.tensor(FP4_LEVELS)[tried]).abs().argmin(-1)] + 8 * (t < 0)
    return (nibbles[..., 0::2] + 16 * nibbles[..., 1::2]).to(torch.uint8)


def from_fp4(packed):
    """The pairs lie along the axis that is contiguous in memory."""
    if packed.stride(-1) != 1 and packed.mT.stride(-1) == 1:
        return from_fp4(packed.mT).mT
    levels = torch.tensor(FP4_LEVELS + [-level for level in FP4_LEVELS])
    return torch.stack([levels[(packed % 16).long()], levels[(packed // 16).long()]], -1).flatten(-2)


def small_values(t):
    return from_fp4(t) if t.dtype == torch.uint8 else wide(t)


def fp8_in_steps(t, dtype):
    top = torch.finfo(dtype).max
    peak = t.abs().max(-1).values
    return (t * (top / peak).unsqueeze(-1)).nan_to_num(0).clamp(-top, top).to(dtype), peak / top


def power_of(exponents):
    return 2 ** (wide(exponents.view(torch.uint8)) - 127)


def mx_product(a, a_exponents, b, b_exponents):
    """One block of K after another. Either operand may come with no exponents."""
    a, b, total = small_values(a), small_values(b), 0
    for block, start in enumerate(range(0, len(b), 32)):
        pair, which = divmod(block, 2)
        partial = a[:, start : start + 32] @ b[start : start + 32]
        if a_exponents is not None:
            partial = partial * power_of(a_exponents)[:, pair, which, None]
        total = total + partial * power_of(b_exponents)[pair, :, which]
    return total


def npu_dynamic_mx_quant(x, *, dst_type, block_size=32, round_mode="rint", scale_alg=0):
    target = FP8.get(dst_type, dst_type)
    largest = 6 if target == float4_e2m1fn_x2 else torch.finfo(target).max
    top_fraction, top_exponent = math.frexp(largest)
    scaled = wide(x).reshape(-1, x.shape[-1]).clone()
    rows, columns = scaled.shape
    codes = torch.full((rows, 2 * math.ceil(columns / block_size / 2)), 77, dtype=torch.uint8)
    for row, start in itertools.product(range(rows), range(0, columns, block_size)):
        block = scaled[row, start : start + block_size]
        fraction, exponent = math.frexp(block.abs().max().item())
        shift = exponent - top_exponent + (scale_alg == 1 and fraction > top_fraction) if fraction else -127
        is_finite = math.isfinite(fraction)
        codes[row, start // block_size] = shift + 127 if is_finite else 255
        block.mul_(2.0**-shift if is_finite else math.nan).clamp_(-largest, largest)
    y = to_fp4(scaled, round_mode) if target == float4_e2m1fn_x2 else scaled.to(target)
    return y.view(*x.shape[:-1], -1), codes.view(*x.shape[:-1], -1, 2)


def npu_rms_norm_dynamic_mx_quant(x, gamma, *, beta, epsilon, **options):
    stored = held(normalise(wide(x), gamma, epsilon)[0] * gamma + (0 if beta is None else beta), x)
    return *npu_dynamic_mx_quant(stored, **options), torch.empty(0)


def npu_add_rms_norm_dynamic_mx_quant(x1, x2, gamma, *, epsilon, **options):
    unrounded = wide(x1) + wide(x2)
    y, exponents = npu_dynamic_mx_quant(held(normalise(unrounded, gamma, epsilon)[0] * gamma, x1), **options)
    return y, unrounded.to(x1.dtype), exponents, torch.empty(0)
