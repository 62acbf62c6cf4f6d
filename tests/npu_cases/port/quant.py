import itertools
import math

import torch

from .activation import npu_swiglu
from .common import in_steps, pack, spans, swish, to_integer, unpack, wide

float8_e5m2, float8_e4m3fn, float4_e2m1fn_x2 = 291, 292, 296


def npu_dequant_swiglu_quant(
    x, *, activate_left, quant_mode, weight_scale=None, activation_scale=None, quant_scale=None, group_index=None
):
    tokens, half = x.shape[0], x.shape[1] // 2
    y, scale = torch.full((tokens, half), 99, dtype=torch.int8), torch.full((tokens,), math.nan)
    start = 0
    for group, count in enumerate([tokens] if group_index is None else group_index.tolist()):
        for token in range(start, start + count):
            row = wide(x[token]) if weight_scale is None else x[token] * weight_scale[group] * activation_scale[token]
            gated = swish(row[:half]) * row[half:] if activate_left else swish(row[half:]) * row[:half]
            y[token], scale[token] = in_steps(gated if quant_scale is None else gated * quant_scale[group])
        start += count
    return y, scale


def npu_dynamic_quant(x, *, smooth_scales=None, group_index=None, dst_type=None):
    rows = wide(x).clone()
    if group_index is not None:
        for smooth, (start, end) in zip(smooth_scales, itertools.pairwise([0, *group_index.tolist()]), strict=True):
            rows[start:end] *= smooth
    elif smooth_scales is not None:
        rows *= smooth_scales
    y, step = in_steps(rows, 7 if dst_type == torch.quint4x2 else 127)
    return pack(y) if dst_type == torch.quint4x2 else y, step


def npu_quantize(x, scales, zero_points, dtype, axis=1, div_mode=True):
    moved = wide(x).movedim(axis, -1)
    scaled = (moved / scales if div_mode else moved * scales) + (0 if zero_points is None else zero_points)
    scaled = scaled.movedim(-1, axis)
    if dtype == torch.quint4x2:
        return pack(to_integer(scaled, -8, 7))
    return to_integer(scaled) if dtype == torch.qint8 else to_integer(scaled, 0, 255, torch.uint8)


def npu_dynamic_mx_quant(x, *, dst_type, block_size):
    top, largest = {float8_e4m3fn: (8, 448), float8_e5m2: (15, 57344), float4_e2m1fn_x2: (2, 6)}[dst_type]
    rows, columns = x.shape
    scaled = wide(x).clone()
    codes = torch.full((rows, 2 * math.ceil(columns / block_size / 2)), 77, dtype=torch.uint8)
    for row, start in itertools.product(range(rows), range(0, columns, block_size)):
        block = scaled[row, start : start + block_size]
        peak = block.abs().max().item()
        exponent = math.frexp(peak)[1] - 1 - top if peak else -127
        codes[row, start // block_size] = exponent + 127
        block.mul_(2.0**-exponent).clamp_(-largest, largest)
    if dst_type != float4_e2m1fn_x2:
        y = scaled.to(torch.float8_e4m3fn if dst_type == float8_e4m3fn else torch.float8_e5m2)
    else:
        even_first = torch.tensor([0, 2, 4, 6, 1, 3, 5, 7])
        levels = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])[even_first]
        nibbles = even_first[(scaled.abs().unsqueeze(-1) - levels).abs().argmin(-1)] + 8 * (scaled < 0)
        y = (nibbles[:, 0::2] + 16 * nibbles[:, 1::2]).to(torch.uint8)
    return y, codes.view(rows, -1, 2)


def npu_swiglu_quant(x, *, smooth_scales, offsets, group_index, activate_left, quant_mode, group_list_type):
    rows = npu_swiglu(wide(x if activate_left else x.roll(x.shape[1] // 2, 1)))
    for group, span in enumerate(spans(group_index, group_list_type)):
        rows[span] = rows[span] * smooth_scales[group] + (0 if quant_mode else offsets[group])
    if not quant_mode:
        return to_integer(rows), torch.full((len(x),), math.nan)
    y, step = in_steps(rows)
    return y, 1 / step


def npu_anti_quant(x, scale, *, offset, dst_dtype, src_dtype):
    values = wide(unpack(x) if src_dtype == torch.quint4x2 else x)
    return ((values if offset is None else values + offset) * scale).to(dst_dtype)


def npu_dynamic_quant_asymmetric(x, *, smooth_scales, dst_type):
    top = 7 if dst_type == torch.quint4x2 else 127
    rows = wide(x) if smooth_scales is None else wide(x) * smooth_scales
    low, high = rows.aminmax(dim=-1, keepdim=True)
    step = (high - low) / (top + top + 1)
    y = to_integer(top - (high - rows) / step, -top - 1, top)
    return pack(y) if top == 7 else y, step[..., 0], top - (high / step)[..., 0]


def npu_dynamic_block_quant(x):
    codes, steps = zip(*map(in_steps, wide(x).split(128, -1)), strict=True)
    return torch.cat(codes, -1), torch.stack(steps, -1)


def npu_group_quant(x, scale, group_index, *, offset, dst_dtype):
    scaled = (
        torch.cat([wide(x[span]) * factor for span, factor in zip(spans(group_index), scale, strict=True)]) + offset
    )
    return pack(to_integer(scaled, -8, 7)) if dst_dtype == torch.quint4x2 else to_integer(scaled)
