import math

import torch

from .activation import npu_swiglu
from .common import by_way_of_fp16, in_steps, is_rounding, pack, spans, swish, to_integer, unpack, wide
from .mx import fp8_in_steps, mx_product, npu_dynamic_mx_quant


def restore(weight, scale, shift, size):
    """A quantised weight in which `size` rows share a scale."""
    groups = enumerate(weight.to(scale.dtype).split(size))
    scale, shift = (None if t is None else t.view(-1, t.shape[-1]) for t in (scale, shift))
    return torch.cat([(rows if shift is None else rows + shift[i]) * scale[i] for i, rows in groups])


def low_floats(words):
    return words.view(torch.float32)[..., 0::2]


def by_nibbles(x, w, scale, assist, inside):
    """int8 by int4. The matrix unit scales each group of K, and adds it onto a total of the dtype `inside`."""
    totals, size = torch.zeros(2, len(x), w.shape[1], dtype=inside), len(w) // len(scale)
    for start, factor in zip(range(0, len(w), size), low_floats(scale), strict=True):
        codes = x[:, start : start + size].int()
        totals += (wide(torch.stack([codes >> 4, (codes & 15) - 8]) @ w[start : start + size]) * factor).to(inside)
    return wide(totals[0]) * 16 + wide(totals[1]) + assist


def one_group(x, w, x_scale, output_dtype, bias=None, scale=None, antiquant_scale=None, antiquant_offset=None):
    exponents = antiquant_scale if scale is None else scale
    if exponents is not None and exponents.dtype == torch.uint8:
        return mx_product(x, x_scale, w, exponents)
    if x.dtype == torch.int8 and w.dtype == torch.int32:
        inside = torch.float64 if output_dtype == torch.float64 else torch.half
        return by_nibbles(x, unpack(w), scale, bias, inside) * x_scale[:, None]
    w = unpack(w) if w.dtype == torch.int32 else w
    if antiquant_scale is not None:
        w = restore(w, antiquant_scale, antiquant_offset, w.numel() // antiquant_scale.numel())
    sums = x.int() @ w.int() if x.dtype == torch.int8 else wide(x) @ wide(w)
    if scale is None:
        return sums if bias is None else sums + bias
    before, after = (0, 0) if bias is None else (0, bias) if bias.is_floating_point() else (bias, 0)
    return wide(sums + before) * scale * x_scale[:, None] + after


def npu_grouped_matmul(x, weight, *, group_type, split_item, group_list=None, group_list_type=0, **options):
    if group_type == -1:
        return [(wide(a) @ wide(w)).to(a.dtype) for a, w in zip(x, weight, strict=True)]
    dtype = options.get("output_dtype", x[0].dtype)
    lists = {
        name: options[name] for name in ("bias", "scale", "antiquant_scale", "antiquant_offset") if options.get(name)
    }
    weights, *others = (one if len(weight) > 1 else one[0] for one in (weight, *lists.values()))
    parts, x_scale = [], (options.get("per_token_scale") or [None])[0]
    for group, rows in enumerate(spans(group_list, group_list_type)):
        own = {name: tensors[group] for name, tensors in zip(lists, others, strict=True)}
        parts.append(one_group(x[0][rows], weights[group], None if x_scale is None else x_scale[rows], dtype, **own))
    out = torch.cat(parts)
    out = {0: out, 1: out.clamp(min=0), 5: swish(out)}[options.get("act_type", 0)]
    return [torch.cat([out, out.new_full((len(x[0]) - len(out), out.shape[1]), 999)]).to(dtype)]


def npu_quant_matmul(x1, x2, scale, *, output_dtype, offset=None, pertoken_scale=None, bias=None, **tags):
    if tags:
        return (mx_product(x1, pertoken_scale, x2, scale) + (0 if bias is None else bias)).to(output_dtype)
    x1, x2 = (unpack(t) if t.dtype == torch.int32 else t.int() if t.dtype == torch.int8 else wide(t) for t in (x1, x2))
    early = bias is not None and bias.dtype == torch.int32
    sums = x1 @ x2 + (bias if early else 0)
    if output_dtype == torch.int32:
        return sums
    scale = low_floats(scale) if scale.dtype == torch.int64 else scale
    if pertoken_scale is None and output_dtype != torch.bfloat16:
        scale = (scale.float().view(torch.int32) & -(1 << 13)).view(torch.float32)
    out = wide(sums) * scale * (1 if pertoken_scale is None else pertoken_scale[:, None])
    if output_dtype == torch.int8:
        return to_integer(to_integer(out, -256, 255, torch.int16) + offset.round())
    return (out if early or bias is None else out + bias).to(output_dtype)


def npu_convert_weight_to_int4pack(weight):
    return pack(weight)


def by_digits(x, weight, scale, shift):
    """Each row of x as two int8 digits of its largest magnitude, so that the matrix unit multiplies integers."""
    peak, total = x.abs().amax(1, True), 0
    rest = x / peak
    for base in (127.499, 2 * 127.499**2):
        digit = (rest * base).round()
        total, rest = total + wide(digit.int() @ weight.int()) / base, rest - digit / base
    return (total * peak + (0 if shift is None else x.sum(1, True) * shift)) * scale


def npu_weight_quant_batchmatmul(x, weight, scale, shift, *, bias, antiquant_group_size):
    (k, n), is_per_column = weight.shape, scale.shape == weight.shape[1:]
    if weight.dtype == torch.int8 and is_per_column and len(x) <= 64 and k % 32 == n % 32 == 0 and is_rounding():
        product = by_digits(wide(x), weight, scale, shift)
    else:
        weight = unpack(weight) if weight.dtype == torch.int32 else weight
        product = wide(x) @ wide(restore(weight, scale, shift, antiquant_group_size or len(weight)))
    return (product if bias is None else product + bias).to(x.dtype)


def npu_transpose_batchmatmul(x, weight, *, perm_x1, perm_x2, perm_y, batch_split_factor):
    products = [(wide(x.select(perm_x1[0], b)) @ wide(w)).to(x.dtype) for b, w in enumerate(weight)]
    if batch_split_factor == 1:
        return torch.stack(products, 1)
    return torch.stack(torch.cat(products, 1).chunk(batch_split_factor, 1))


def npu_transpose_quant_batchmatmul(x1, x2, dtype, *, x1_scale, x2_scale, group_sizes, **permutations):
    out = torch.empty(len(x1), len(x2), x2.shape[2], dtype=dtype)
    for batch, w in enumerate(x2):
        if group_sizes:
            out[:, batch] = mx_product(x1[:, batch], x1_scale[:, batch], w, x2_scale[batch])
        else:
            out[:, batch] = (wide(x1[:, batch]) @ wide(w)) * x1_scale.outer(x2_scale)
    return out


def _npu_matmul_add_fp32(x, weight, total):
    total += torch.einsum("tm,tn->mn", wide(x), wide(weight))


def dequantised_products(x, weight, groups, weight_scale, x_scale):
    out = torch.full((len(x), weight_scale.shape[2 if x_scale.dim() > 1 else 1]), math.nan)
    for group, span in enumerate(groups):
        if x_scale.dim() > 1:
            out[span] = mx_product(x[span], x_scale[span], weight[group], weight_scale[group])
        else:
            out[span] = (wide(x[span]) @ wide(weight[group])) * x_scale[span, None] * weight_scale[group]
    return out


def npu_quant_grouped_matmul_dequant(x, weight, weight_scale, group_list, *, quant_mode):
    codes, steps = in_steps(wide(x))
    return dequantised_products(codes, weight.transpose(1, 2), spans(group_list), weight_scale, steps).to(x.dtype)


def npu_grouped_matmul_swiglu_quant(x, weight, group_list, weight_scale, x_scale):
    products = dequantised_products(x, weight, spans(group_list), weight_scale, x_scale)
    gated = npu_swiglu(products)
    step = gated.abs().amax(1) / 127
    return by_way_of_fp16(gated * (1 / step)[:, None]), step, torch.empty(())


def npu_grouped_matmul_swiglu_quant_v2(x, weight, weight_scale, x_scale, group_list, *, group_list_type=0, **options):
    ends = group_list.cumsum(0) if group_list_type else group_list
    if "quant_dtype" not in options:
        return npu_grouped_matmul_swiglu_quant(x, weight[0], ends, weight_scale[0], x_scale)[:2]
    activation = npu_swiglu(dequantised_products(x, weight[0], spans(ends), weight_scale[0], x_scale))
    if options.get("quant_mode") == 2:
        return npu_dynamic_mx_quant(activation.nan_to_num(9).bfloat16(), dst_type=options["quant_dtype"])
    return fp8_in_steps(activation, options["quant_dtype"])


def npu_grouped_matmul_add_(total, x, weight, group_list):
    for part, span in zip(total.chunk(len(group_list)), spans(group_list), strict=True):
        part.addmm_(wide(x[span]).T, wide(weight[span]))
    return total


def npu_grouped_matmul_finalize_routing(x, w, group_list, *, scale, pertoken_scale, shared_input, logit, **options):
    out = torch.zeros(options["output_bs"] or len(x), w.shape[2])
    pertoken_scale = torch.ones(len(x)) if pertoken_scale is None else pertoken_scale
    products = dequantised_products(x, w, spans(group_list, True), scale, pertoken_scale)[: group_list.sum()]
    for token, row, share in zip(options["row_index"].tolist(), products, logit, strict=False):
        out[token] += row * share
    if shared_input is not None:
        out[options["shared_input_offset"] :][: len(shared_input)] += (
            wide(shared_input) * options["shared_input_weight"]
        )
    return out


def npu_quant_matmul_reduce_sum(x1, x2, *, x1_scale, x2_scale):
    products = (wide(a.int() @ b.int()) * x2_scale * f[:, None] for a, b, f in zip(x1, x2, x1_scale, strict=True))
    return sum(one.to(x2_scale.dtype) for one in products)
