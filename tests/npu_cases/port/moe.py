import bisect
import itertools
import math

import torch

from .common import spans, wide
from .mx import float4_e2m1fn_x2, float8_e4m3fn, float8_e5m2, npu_dynamic_mx_quant


def best(scores, count):
    """Of equal scores the last wins, which is not torch's order."""
    return sorted(range(len(scores)), key=lambda i: (scores[i], i), reverse=True)[:count]


def npu_moe_gating_top_k_softmax(x, finished, k):
    p = torch.softmax(wide(x), -1).to(x.dtype).flatten(0, -2)
    expert = torch.tensor([best(row, k) for row in p.tolist()])
    weight = p.gather(1, expert)
    if finished is not None:
        expert[finished.flatten()] = x.shape[-1]
    row = torch.tensor([[pick * len(p) + token for pick in range(k)] for token in range(len(p))])
    return [t.view(*x.shape[:-1], k) for t in (weight, expert.int(), row.int())]


def npu_moe_gating_top_k(
    x, k, *, norm_type, out_flag, routed_scaling_factor, bias=0, k_group=1, group_count=1, group_select_mode=0
):
    p = torch.sigmoid(wide(x)) if norm_type == 1 else torch.softmax(wide(x), -1)
    size, picks = x.shape[1] // group_count, []
    for scores in (p + bias).tolist():
        groups = [sorted(scores[g * size : (g + 1) * size]) for g in range(group_count)]
        kept = best([group[-1] + (group[-2] if group_select_mode else 0) for group in groups], k_group)
        picks.append(best([score if i // size in kept else -math.inf for i, score in enumerate(scores)], k))
    weight = p.gather(1, torch.tensor(picks))
    weight = weight / weight.sum(1, keepdim=True) if norm_type == 1 else weight
    return (weight * routed_scaling_factor).to(x.dtype), torch.tensor(picks).int(), p.detach()


def by_expert(expert_idx):
    """Each expert's picks, numbered row by row."""
    picks = {}
    for pick, expert in enumerate(expert_idx.flatten().tolist()):
        picks.setdefault(expert, []).append(pick)
    return dict(sorted(picks.items()))


def npu_moe_init_routing(x, row_idx, expert_idx, active_num):
    k, numbers = expert_idx.shape[1], row_idx.flatten().tolist()
    sent = [(expert, pick) for expert, picks in by_expert(expert_idx).items() for pick in picks]
    places = [0] * len(sent)
    for place, (_, pick) in enumerate(sent):
        places[numbers[pick]] = place
    rows = x[[pick // k for _, pick in sent[: active_num * k]]]
    return rows, torch.tensor(places).int(), torch.tensor([expert for expert, _ in sent]).int()


def npu_moe_init_routing_v2(x, expert_idx, *, active_expert_range, expert_tokens_num_type, scale=None, **options):
    (low, high), k, picks = active_expert_range, expert_idx.shape[1], by_expert(expert_idx)
    capacity, mode = options.get("expert_capacity"), options.get("quant_mode", -1)
    if mode > 1:
        x, scale = npu_dynamic_mx_quant(x, dst_type={2: float8_e5m2, 3: float8_e4m3fn, 9: float4_e2m1fn_x2}[mode])
    quantised = mode == 1
    rows = torch.full((high * capacity if capacity else expert_idx.numel(), x.shape[1]), 0 if capacity else 99)
    rows, scales = rows.to(torch.int8 if quantised else x.dtype), torch.full((len(rows),), math.nan)
    if scale is not None and scale.dtype == torch.uint8:
        scales = scale.new_full((len(rows), *scale.shape[1:]), 255)
    places, place = [12345 if options.get("row_idx_type") else -1] * expert_idx.numel(), 0
    for expert in range(low, high):
        place = expert * capacity if capacity else place
        for pick in picks.get(expert, [])[:capacity]:
            if quantised:
                row = wide(x[pick // k]) * (1 if scale is None else scale[expert - low])
                scales[place] = row.abs().max() / 127
                rows[place] = (row / scales[place] + row.sign() / 2).trunc()  # a half goes away from zero
            else:
                rows[place], scales[place] = x[pick // k], 0 if scale is None else scale[pick // k]
            at, value = (place, pick) if options.get("row_idx_type") else (pick, place)
            places[at] = value
            place += 1
    counts = torch.tensor([len(picks.get(expert, [])) for expert in range(low, high)])
    rows = rows.view(high, capacity, -1) if capacity else rows
    scales = scales.flatten(1).view(torch.float8_e8m0fnu) if mode in (2, 3) else scales
    return rows, torch.tensor(places).int(), counts if expert_tokens_num_type else counts.cumsum(0), scales


def npu_moe_finalize_routing(rows, skip1, skip2, bias, scales, places, experts, drop_pad_mode, k=1):
    inside = torch.half if rows.dtype == torch.half else torch.get_default_dtype()
    scales = torch.ones(len(places) // k, k) if scales is None else scales
    (tokens, k), flat = scales.shape, rows.flatten(0, -2).to(inside)
    out = sum((skip for skip in (skip1, skip2) if skip is not None), flat.new_zeros(tokens, flat.shape[1]))
    for token, pick in itertools.product(range(tokens), range(k)):
        place = int(places[token * k + pick if drop_pad_mode > 1 else pick * tokens + token])
        if place != -1:
            out[token] += scales[token, pick] * (flat[place] + (0 if bias is None else bias[experts[token, pick]]))
    return out.to(rows.dtype)


def npu_moe_token_permute(tokens, indices, num_out_tokens=None):
    sent = [pick for picks in by_expert(indices).values() for pick in picks]
    places = {pick: place for place, pick in enumerate(sent)}
    rows = wide(tokens)[[pick // indices.shape[1] for pick in sent[:num_out_tokens]]]
    return rows.to(tokens.dtype), torch.tensor([places[pick] for pick in range(len(sent))]).int()


def npu_moe_token_unpermute(rows, places, probs):
    k, padded = probs.shape[1], torch.cat([wide(rows), torch.zeros(1, rows.shape[1])])
    places = torch.where(places < len(rows), places, -1)
    if not probs.requires_grad:
        places = torch.where(probs.flatten() != 0, places, -1)
    return sum(padded[places[pick::k]] * wide(probs)[:, pick, None] for pick in range(k)).to(rows.dtype)


def npu_moe_compute_expert_tokens(experts, num_expert):
    listed = experts.tolist()
    return torch.tensor([bisect.bisect_right(listed, expert) for expert in range(num_expert)]).int()


def npu_moe_re_routing(tokens, counts, *, per_token_scales):
    arrived, experts = spans(counts.flatten(), True), counts.shape[1]
    source = [i for expert in range(experts) for span in arrived[expert::experts] for i in range(span.start, span.stop)]
    scales = torch.empty(len(tokens)) if per_token_scales is None else per_token_scales[source]
    return tokens[source], scales, torch.tensor(source).int(), sum(counts)


def npu_moe_gating_top_k_backward():
    """Only its name is asked for: here autograd finds the gradient."""
