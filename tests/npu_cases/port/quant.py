import itertools
import math

import torch

from .activation import npu_swiglu
from .common import held, in_steps, pack, spans, swish, to_integer, unpack, wide
from .mx import FP8, float4_e2m1fn_x2, fp8_in_steps, npu_dynamic_mx_quant


def dequantised_row(sums, weight_scale, token_scale, bias):
    if bias is not None and not bias.is_floating_point():
        sums, bias = sums + bias, None
    return sums * weight_scale * token_scale + (0 if bias is None else bias)


def npu_dequant_swiglu_quant(x, *, activate_left, quant_mode=0, quant_scale=None, group_index=None, **given):
    weight_scale, bias = given.get("weight_scale"), given.get("bias")
    tokens, half = x.shape[0], x.shape[1] // 2
    y, scale = torch.full((tokens, half), 99, dtype=torch.int8), torch.full((tokens,), math.nan)
    start = 0
    for group, count in enumerate([tokens] if group_index is None else group_index.tolist()):
        for token in range(start, start + count):
            row = wide(x[token])
            if weight_scale is not None:
                own_bias = None if bias is None else bias[group]
                row = dequantised_row(x[token], weight_scale[group], given["activation_scale"][token], own_bias)
            gated = swish(row[:half]) * row[half:] if activate_left else swish(row[half:]) * row[:half]
            if quant_mode:
                y[token], scale[token] = in_steps(gated if quant_scale is None else gated * quant_scale[group])
            else:
                y[token] = to_integer(gated * (1 / quant_scale)[group] + given["quant_offset"][group])
        start += count
    return y, scale


def npu_dynamic_quant(x, *, smooth_scales=None, group_index=None, dst_type=None):
    rows = wide(x).clone()
    if group_index is not None:
        for smooth, (start, end) in zip(smooth_scales, itertools.pairwise([0, *group_index.tolist()]), strict=True):
            rows[start:end] *= smooth
    elif smooth_scales is not None:
        rows *= smooth_scales
    if dst_type in FP8.values():
        return fp8_in_steps(rows, dst_type)
    y, step = in_steps(rows, 7 if dst_type == torch.quint4x2 else 127)
    return pack(y) if dst_type == torch.quint4x2 else y, step


def npu_quantize(x, scales, zero_points, dtype, axis=1, div_mode=True):
    if not div_mode:
        axis = min(axis, -1)
    moved = wide(x).movedim(axis, -1)
    scaled = (moved / scales if div_mode else moved * scales) + (0 if zero_points is None else zero_points)
    scaled = scaled.movedim(-1, axis)
    if dtype == torch.quint4x2:
        return pack(to_integer(scaled, -8, 7))
    return to_integer(scaled) if dtype == torch.qint8 else to_integer(scaled, 0, 255, torch.uint8)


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


def npu_dynamic_block_quant(x, *, dst_type=None):
    blocks = wide(x).split(128, -1)
    codes, steps = zip(*(fp8_in_steps(one, dst_type) if dst_type else in_steps(one) for one in blocks), strict=True)
    return torch.cat(codes, -1), torch.stack(steps, -1)


def npu_kronecker_quant(x, left, right, clip_ratio=1.0, dst_dtype=torch.int32):
    turned = torch.stack([wide(left) @ held(wide(token) @ wide(right), x) for token in x])
    if dst_dtype == float4_e2m1fn_x2:
        return npu_dynamic_mx_quant(turned.bfloat16().flatten(1), dst_type=dst_dtype)
    turned = turned if x.dtype == torch.float64 else wide(turned.half())
    peak = turned.abs().flatten(1).max(1).values
    return pack(to_integer(turned * (7 / clip_ratio / peak).view(-1, 1, 1), -8, 7)), peak * clip_ratio / 7


def npu_group_quant(x, scale, group_index, *, offset, dst_dtype):
    scaled = (
        torch.cat([wide(x[span]) * factor for span, factor in zip(spans(group_index), scale, strict=True)]) + offset
    )
    return pack(to_integer(scaled, -8, 7)) if dst_dtype == torch.quint4x2 else to_integer(scaled)
