import functools
import itertools
import math

import torch

from .common import from_pages, held, spans, wide


class Head(torch.autograd.Function):
    """One head of FlashAttention: tiles of keys with a running maximum, and a backward pass from the statistics."""

    @staticmethod
    def forward(ctx, q, k, v, bias, scale, like):
        scores = (q @ k.T + bias) * scale
        peak, total, out = torch.full((len(q), 1), -1e30), torch.zeros(len(q), 1), torch.zeros(len(q), v.shape[1])
        for start in range(0, len(k), 64):
            tile = scores[:, start : start + 64]
            higher = torch.maximum(peak, tile.max(1, keepdim=True).values)
            weights, fade = (tile - higher).exp(), (peak - higher).exp()
            total = total * fade + weights.sum(1, keepdim=True)
            out, peak = out * fade + held(weights, like) @ v[start : start + 64], higher
        out = held(out / total, like)
        ctx.saved = q, k, v, (scores - peak).exp() / total, out.clone(), scale, like
        return out, peak, total

    @staticmethod
    def backward(ctx, upstream, *_):
        q, k, v, p, out, scale, like = ctx.saved
        slope = held(p * (upstream @ v.T - (upstream * out).sum(1, keepdim=True)), like)
        return slope @ k * scale, slope.T @ q * scale, held(p, like).T @ upstream, None, None, None


def attend(q, k, v, scale, hidden=None, bias=None):
    """One sequence, as [S, N, D]. Gives the result, and each row's maximum and sum as [S, N, 1]."""
    heads, wide_k, wide_v = [], wide(k), wide(v)
    for head in range(q.shape[1]):
        shared = head // (q.shape[1] // k.shape[1])
        added = torch.zeros(len(q), len(k)) if bias is None else wide(bias[head])
        added = added if hidden is None else added.masked_fill(hidden, -math.inf)
        heads.append(Head.apply(wide(q[:, head]), wide_k[:, shared], wide_v[:, shared], added, scale, q))
    out, peak, total = (torch.stack(parts, 1) for parts in zip(*heads, strict=True))
    return out.to(q.dtype), peak.detach(), total.detach()


def hidden_by(sparse_mode, queries, keys, before=math.inf):
    if sparse_mode == 0:
        return None
    diagonal = 0 if sparse_mode == 2 else keys - queries
    seen = torch.zeros(queries, keys, dtype=torch.bool)
    for i in range(queries):
        seen[i, max(0, i + diagonal - before) : i + diagonal + 1] = True
    return ~seen


def attend_packed(q, k, v, q_ends, kv_ends, scale, sparse_mode):
    parts = [
        attend(q[a:b], k[c:d], v[c:d], scale, hidden_by(sparse_mode, b - a, d - c))
        for (a, b), (c, d) in zip(itertools.pairwise([0, *q_ends]), itertools.pairwise([0, *kv_ends]), strict=True)
    ]
    return [torch.cat(part) for part in zip(*parts, strict=True)]


def npu_fusion_attention(q, k, v, heads, layout, *, atten_mask, scale, sparse_mode, pse=None, **options):
    if layout == "TND":
        ends = options["actual_seq_qlen"], options["actual_seq_kvlen"]
        return *attend_packed(q, k, v, *ends, scale, sparse_mode), torch.empty(0), 0, 0, 0
    swap = {"BNSD": (1, 2), "SBH": (0, 1)}.get(layout, (0, 0))
    size = q.shape[-1] if q.dim() == 4 else q.shape[-1] // heads
    parts = []
    for b, sequence in enumerate(zip(*(t.transpose(*swap) for t in (q, k, v)), strict=True)):
        qs, ks, vs = (t.reshape(len(t), -1, size) for t in sequence)
        hidden = (
            atten_mask[b, 0] if sparse_mode == 1 else hidden_by(sparse_mode, len(qs), len(ks), options["pre_tockens"])
        )
        parts.append(attend(qs, ks, vs, scale, hidden, None if pse is None else pse[0]))
    out, peak, total = (torch.stack(part) for part in zip(*parts, strict=True))
    statistics = [t.transpose(1, 2).repeat(1, 1, 1, 8) for t in (peak, total)]
    return out.transpose(*swap).reshape(q.shape), *statistics, torch.empty(0), 0, 0, 0


def by_token(t, layout):
    """One sequence of a layout, or all of a packed one, as [S, N, D]."""
    return t.transpose(0, 1) if layout in ("BNSD", "NTD") else t


def sequence_of_cache(cache, pages, length, heads):
    if cache.dim() == 5:
        cache = cache.permute(0, 3, 1, 2, 4).flatten(3)
    else:
        cache = cache.unflatten(2, (heads, -1)) if cache.dim() == 3 else cache.transpose(1, 2)
    return from_pages(cache, pages, length)


def fused_inference(q, k, v, layout, heads, scale, q_lens, kv_lens, options, steps=(None, None)):
    """Gives the result and each row's maximum and sum, sequence by sequence. The rotary terms lengthen each head."""
    given, wanted = layout.split("_")[0], layout.split("_")[-1]
    packed, table, parts = "T" in given, options.get("block_table"), []
    places = spans(torch.tensor(q_lens)) if packed else range(len(q))
    for b, place in enumerate(places):

        def own(t, place):
            return by_token(t, given)[place] if packed else by_token(t[place], given)

        def keys(t, b=b):
            if table is not None:
                return sequence_of_cache(t, table[b], kv_lens[b], heads)
            return own(t, spans(torch.tensor(kv_lens))[b] if packed else b)

        qs, ks, vs = own(q, place), keys(k), keys(v)
        if "query_rope" in options:
            qs = torch.cat([qs, own(options["query_rope"], place)], 2)
            ks = torch.cat([ks, keys(options["key_rope"])], 2)
        if steps[0] is not None:
            parts.append(attend_int8(qs, ks, vs, scale, steps))
            continue
        hidden = hidden_by(options.get("sparse_mode", 0), len(qs), len(ks), options.get("pre_tokens", math.inf))
        parts.append(attend(qs, ks, vs, scale, hidden))
    out, peak, total = ((torch.cat if packed else torch.stack)(part) for part in zip(*parts, strict=True))
    order = {"BNSD": (0, 2, 1, 3), "NBSD": (2, 0, 1, 3), "NTD": (1, 0, 2)}.get(wanted, range(out.dim()))
    return out.permute(*order), *(t if packed else t.transpose(1, 2) for t in (peak, total))


def in_int8_terms(t, like):
    """What is left of each row after it is split into two int8 terms, to be multiplied by an int8 cache."""
    if like.dtype == torch.float64:
        return t
    unit = t.abs().amax(-1, True) / 127
    first = (t / unit).round()
    return (first + ((t / unit - first) * 254).round() / 254) * unit


def attend_int8(q, k, v, scale, steps, offsets=(0, 0)):
    """The steps of the keys go into the query, and those of the values into the result."""
    group = q.shape[1] // k.shape[1]
    k, v = (wide(t).transpose(0, 1).repeat_interleave(group, 0) for t in (k, v))
    k_step, v_step, k_offset, v_offset = (
        wide(t).reshape(-1, 1, k.shape[2]).repeat_interleave(group, 0) if torch.is_tensor(t) else t
        for t in (*steps, *offsets)
    )
    query = wide(q).transpose(0, 1) * k_step
    scores = (in_int8_terms(query, q) @ k.mT + (query * k_offset).sum(2, True)) * scale
    peak = scores.amax(2, True)
    total = (scores - peak).exp().sum(2, True)
    out = (in_int8_terms((scores - peak).exp(), q) @ v / total + v_offset) * v_step
    return [t.transpose(0, 1) for t in (out.to(q.dtype), peak, total)]


def npu_fused_infer_attention_score(q, k, v, *, input_layout, scale, num_key_value_heads, **options):
    lengths = options.get("actual_seq_lengths"), options.get("actual_seq_lengths_kv")
    steps = options.get("key_antiquant_scale"), options.get("value_antiquant_scale")
    out, peak, total = fused_inference(q, k, v, input_layout, num_key_value_heads, scale, *lengths, options, steps)
    return out, peak + total.log()


def npu_fused_infer_attention_score_v2(q, k, v, *, input_layout, softmax_scale, num_key_value_heads=0, **options):
    lengths = options.get("actual_seq_qlen"), options["actual_seq_kvlen"]
    out, peak, total = fused_inference(q, k, v, input_layout, num_key_value_heads, softmax_scale, *lengths, options)
    if "learnable_sink" in options:
        drained = (wide(options["learnable_sink"])[:, None] - peak).exp()
        out = (out * (total / (total + drained))).to(q.dtype)
    return out, total.log() + peak


def write_results(operator, *arguments, out, **options):
    result, lse = operator(*arguments, **options)
    if options.get("softmax_lse_flag") or options.get("return_softmax_lse"):
        out[1].copy_(lse)
    return out[0].copy_(result), out[1]


for _operator in (npu_fused_infer_attention_score, npu_fused_infer_attention_score_v2):
    _operator.out = functools.partial(write_results, _operator)


def npu_incre_flash_attention(q, k, v, *, actual_seq_lengths, num_heads, scale_value, block_table=None, **options):
    rows = []
    for b, length in enumerate(actual_seq_lengths):
        query = q[b].reshape(1, num_heads, -1)
        if block_table is None:
            ks, vs = (t[b, :, :length].transpose(0, 1) for t in (k, v))
        else:
            ks, vs = (from_pages(t.unflatten(2, (-1, query.shape[2])), block_table[b], length) for t in (k, v))
        if options.get("antiquant_scale") is None:
            rows.append(attend(query, ks, vs, scale_value)[0])
        else:
            steps, offsets = options["antiquant_scale"], options["antiquant_offset"]
            rows.append(attend_int8(query, ks, vs, scale_value, steps, offsets)[0])
    return torch.stack(rows).view(q.shape)


def attend_in_fp16(q, k, v, scale, hidden):
    """The fast mode of Atlas A2: the scores, the scale and the running result are all kept in fp16."""
    k, v = (t.transpose(0, 1).repeat_interleave(q.shape[1] // t.shape[1], 0).float() for t in (k, v))
    scores = ((q.transpose(0, 1).float() @ k.mT).half() * torch.tensor(scale).half()).float()
    top, total, out = torch.tensor(-1e30), 0, torch.zeros(1).half()
    for tile, values in zip(scores.masked_fill(hidden, -6e4).split(128, 2), v.split(128, 1), strict=True):
        top, before = torch.maximum(top, tile.amax(2, True)), top
        shares, fade = (tile - top).exp(), (before - top).exp()
        total, out = total * fade + shares.sum(2, True), out * fade.half() + (shares.half().float() @ values).half()
    return (out / total.half()).transpose(0, 1)


def npu_prompt_flash_attention(q, k, v, *, atten_mask, pse_shift, scale_value, sparse_mode, pre_tokens, **options):
    is_fast, mode = q.dtype == torch.float16 and sparse_mode < 10 and pse_shift is None, sparse_mode % 10
    results = []
    for b in range(len(q)):
        hidden = atten_mask[b, 0] if mode == 1 else hidden_by(mode, q.shape[2], k.shape[2], pre_tokens)
        sequence = [t[b].transpose(0, 1) for t in (q, k, v)]
        if is_fast:
            results.append(attend_in_fp16(*sequence, scale_value, hidden))
        else:
            bias = None if pse_shift is None else wide(pse_shift[0]) / scale_value
            results.append(attend(*sequence, scale_value, hidden, bias)[0])
    return torch.stack(results).transpose(1, 2)


def npu_attention_update(lse, local_out, update_type):
    lse = [torch.where(one.isposinf(), -math.inf, one) for one in lse]
    joined, out = lse[0], wide(local_out[0])
    for more, part in zip(lse[1:], local_out[1:], strict=True):
        out = out * torch.sigmoid(joined - more)[:, None] + part * torch.sigmoid(more - joined)[:, None]
        joined = torch.logaddexp(joined, more)
    return out.to(local_out[0].dtype), joined if update_type else torch.empty(0)
