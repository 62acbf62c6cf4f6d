import itertools
import math

import torch

from .activation import npu_swiglu
from .common import in_steps, pack, spans, swish, to_integer, unpack, wide


def restore(weight, scale, shift, size):
    """A quantised weight in which `size` rows share a scale."""
    groups = enumerate(weight.to(scale.dtype).split(size))
    scale, shift = (None if t is None else t.view(-1, t.shape[-1]) for t in (scale, shift))
    return torch.cat([(rows if shift is None else rows + shift[i]) * scale[i] for i, rows in groups])


def npu_grouped_matmul(x, weight, *, group_type, split_item, group_list=None, group_list_type=0, bias=None, **options):
    if group_type == -1:
        return [(wide(a) @ wide(w)).to(a.dtype) for a, w in zip(x, weight, strict=True)]
    ends = list(itertools.accumulate(group_list.tolist())) if group_list_type == 1 else group_list.tolist()
    weights = unpack(weight[0]) if weight[0].dtype == torch.int32 else weight[0]
    out = torch.zeros(len(x[0]), weights.shape[2])
    for group, (start, end) in enumerate(itertools.pairwise([0, *ends])):
        w = weights[group]
        if "antiquant_scale" in options:
            scale, shift = options["antiquant_scale"][0][group], options["antiquant_offset"][0][group]
            w = restore(w, scale, shift, w.numel() // scale.numel())
        out[start:end] = wide(x[0][start:end]) @ wide(w) + bias[0][group]
        if "scale" in options:
            out[start:end] *= options["scale"][0][group] * options["per_token_scale"][0][start:end, None]
    out = {0: out, 1: out.clamp(min=0), 5: swish(out)}[options.get("act_type", 0)]
    return [out.to(options.get("output_dtype", x[0].dtype))]


def npu_quant_matmul(x1, x2, scale, *, output_dtype, offset=None, pertoken_scale=None, bias=None):
    x1, x2 = (unpack(t) if t.dtype == torch.int32 else t.int() for t in (x1, x2))
    early = bias is not None and bias.dtype == torch.int32
    sums = x1 @ x2 + (bias if early else 0)
    if output_dtype == torch.int32:
        return sums
    if scale.dtype == torch.float32 and pertoken_scale is None:
        scale = (scale.view(torch.int32) & -(1 << 13)).view(torch.float32)
    out = wide(sums) * scale * (1 if pertoken_scale is None else pertoken_scale[:, None])
    if output_dtype == torch.int8:
        return to_integer(out + offset)
    return (out if early or bias is None else out + bias).to(output_dtype)


def npu_convert_weight_to_int4pack(weight):
    return pack(weight)


def npu_weight_quant_batchmatmul(x, weight, scale, shift, *, bias, antiquant_group_size):
    weight = unpack(weight) if weight.dtype == torch.int32 else weight
    product = wide(x) @ wide(restore(weight, scale, shift, antiquant_group_size or len(weight)))
    return (product if bias is None else product + bias).to(x.dtype)


def npu_transpose_batchmatmul(x, weight, *, perm_x1, perm_x2, perm_y, batch_split_factor):
    products = [(wide(x.select(perm_x1[0], b)) @ wide(w)).to(x.dtype) for b, w in enumerate(weight)]
    if batch_split_factor == 1:
        return torch.stack(products, 1)
    return torch.stack(torch.cat(products, 1).chunk(batch_split_factor, 1))


def dequantised_products(x, weight, groups, weight_scale, x_scale):
    out = torch.full((len(x), weight.shape[2]), math.nan)
    for group, span in enumerate(groups):
        out[span] = (x[span].int() @ weight[group].int()) * x_scale[span, None] * weight_scale[group]
    return out


def npu_grouped_matmul_swiglu_quant(x, weight, group_list, weight_scale, x_scale):
    products = dequantised_products(x, weight, spans(group_list), weight_scale, x_scale)
    return *in_steps(npu_swiglu(products)), torch.empty(())


def npu_grouped_matmul_swiglu_quant_v2(x, weight, weight_scale, x_scale, group_list, *, dequant_dtype, group_list_type):
    ends = group_list.cumsum(0) if group_list_type else group_list
    return npu_grouped_matmul_swiglu_quant(x, weight[0], ends, weight_scale[0], x_scale)[:2]


def npu_grouped_matmul_add_(total, x, weight, group_list):
    for part, span in zip(total.chunk(len(group_list)), spans(group_list), strict=True):
        part.addmm_(wide(x[span]).T, wide(weight[span]))
    return total


def npu_grouped_matmul_finalize_routing(x, w, group_list, *, scale, pertoken_scale, shared_input, logit, **options):
    out = torch.zeros(options["output_bs"], w.shape[2])
    products = dequantised_products(x, w, spans(group_list, True), scale, pertoken_scale)
    for token, row, share in zip(options["row_index"].tolist(), products, logit, strict=True):
        out[token] += row * share
    if shared_input is not None:
        out[options["shared_input_offset"] :][: len(shared_input)] += (
            wide(shared_input) * options["shared_input_weight"]
        )
    return out


def npu_quant_matmul_reduce_sum(x1, x2, *, x1_scale, x2_scale):
    total = sum((a.int() @ b.int()) * factor[:, None] for a, b, factor in zip(x1, x2, x1_scale, strict=True))
    return (total * x2_scale).to(x2_scale.dtype)
