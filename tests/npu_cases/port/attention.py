import itertools
import math

import torch

from .common import from_pages, held, wide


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


def npu_fused_infer_attention_score(q, k, v, *, input_layout, scale, sparse_mode=0, block_table=None, **options):
    lengths = options.get("actual_seq_lengths_kv")
    if input_layout == "TND":
        out, peak, total = attend_packed(q, k, v, options["actual_seq_lengths"], lengths, scale, sparse_mode)
        return out, peak + total.log()
    parts = []
    for b in range(len(q)):
        if block_table is None:
            parts.append(attend(q[b], k[b], v[b], scale, hidden_by(sparse_mode, q.shape[1], k.shape[1])))
        else:
            ks, vs = (from_pages(cache.transpose(1, 2), block_table[b], lengths[b]) for cache in (k, v))
            parts.append(attend(q[b].transpose(0, 1), ks, vs, scale))
    out, peak, total = (torch.stack(part) for part in zip(*parts, strict=True))
    return out.transpose(1, 2) if input_layout == "BNSD" else out, (peak + total.log()).transpose(1, 2)


def npu_incre_flash_attention(q, k, v, *, actual_seq_lengths, num_heads, scale_value, block_table=None, **options):
    if options.get("antiquant_scale") is not None:
        shift, factor = options["antiquant_offset"], options["antiquant_scale"]
        k, v = (k + shift[0]) * factor[0], (v + shift[1]) * factor[1]
    rows = []
    for b, length in enumerate(actual_seq_lengths):
        query = q[b].reshape(1, num_heads, -1)
        if block_table is None:
            ks, vs = (t[b, :, :length].transpose(0, 1) for t in (k, v))
        else:
            ks, vs = (from_pages(t.unflatten(2, (-1, query.shape[2])), block_table[b], length) for t in (k, v))
        rows.append(attend(query, ks, vs, scale_value)[0])
    return torch.stack(rows).view(q.shape)


def npu_prompt_flash_attention(q, k, v, *, atten_mask, scale_value, sparse_mode, pre_tokens, **options):
    results = []
    for b in range(len(q)):
        hidden = atten_mask[b, 0] if sparse_mode == 1 else hidden_by(sparse_mode, q.shape[2], k.shape[2], pre_tokens)
        results.append(attend(*(t[b].transpose(0, 1) for t in (q, k, v)), scale_value, hidden)[0])
    return torch.stack(results).transpose(1, 2)


def npu_fused_infer_attention_score_v2(q, k, v, *, actual_seq_qlen, actual_seq_kvlen, softmax_scale, **options):
    if "block_table" in options:
        tables = list(zip(options["block_table"], actual_seq_kvlen, strict=True))
        k, v = (torch.cat([from_pages(t.unflatten(2, (-1, q.shape[2])), *one) for one in tables]) for t in (k, v))
        actual_seq_kvlen = list(itertools.accumulate(actual_seq_kvlen))
    sparse_mode = options.get("sparse_mode", 0)
    out, peak, total = attend_packed(q, k, v, actual_seq_qlen, actual_seq_kvlen, softmax_scale, sparse_mode)
    if "learnable_sink" in options:
        drained = (wide(options["learnable_sink"])[:, None] - peak).exp()
        out = (out * (total / (total + drained))).to(q.dtype)
    return out, total.log() + peak


def _npu_paged_attention(q, k, v, num_kv_heads, num_heads, scale_value, block_table, context_lens, out):
    for b, length in enumerate(context_lens.tolist()):
        out[b] = attend(q[b : b + 1], *(from_pages(t, block_table[b], length) for t in (k, v)), scale_value)[0][0]


def npu_attention_update(lse, local_out, update_type):
    joined, out = lse[0], wide(local_out[0])
    for more, part in zip(lse[1:], local_out[1:], strict=True):
        out = out * torch.sigmoid(joined - more)[:, None] + part * torch.sigmoid(more - joined)[:, None]
        joined = torch.logaddexp(joined, more)
    return out.to(local_out[0].dtype), joined if update_type else torch.empty(0)
