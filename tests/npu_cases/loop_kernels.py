"""CPU stand-ins for the NPU operators, written from their documentation with loops and sharing nothing with the cases.

They work in float32, or in float64 where that is the default dtype, and `held` marks what a sound kernel may keep in
the input's dtype.
"""

import itertools
import math

import torch

float8_e5m2, float8_e4m3fn, float4_e2m1fn_x2 = 291, 292, 296


def wide(t):
    return t.to(torch.get_default_dtype())


def held(t, like):
    return wide(t.to(like.dtype))


def to_integer(t, low=-128, high=127, dtype=torch.int8):
    return t.round().clamp(low, high).to(dtype)


def pack(t):
    words = sum((t[..., i::8].long() & 15) << 4 * i for i in range(8))
    return torch.where(words >= 2**31, words - 2**32, words).int()


def unpack(t):
    nibbles = torch.stack([t >> 4 * i & 15 for i in range(8)], -1).flatten(-2)
    return torch.where(nibbles > 7, nibbles - 16, nibbles)


def in_steps(t, largest=127):
    step = t.abs().max(-1).values / largest
    return to_integer(t / step.clamp(min=1e-30).unsqueeze(-1), -largest - 1, largest), step


def swish(t):
    return t * torch.sigmoid(t)


def normalise(x, gamma, epsilon):
    squares = (x * x).flatten(-gamma.dim()).sum(-1)
    rstd = (1 / (squares / gamma.numel() + epsilon).sqrt()).reshape(squares.shape + (1,) * gamma.dim())
    return x * rstd, rstd


def npu_rms_norm(x, gamma, epsilon=1e-6):
    normed, rstd = normalise(wide(x), gamma, epsilon)
    normed = normed + (held(normed, x) - normed).detach()
    return (normed * wide(gamma)).to(x.dtype), rstd.detach()


def npu_add_rms_norm(x1, x2, gamma, epsilon=1e-6):
    return *npu_rms_norm(x1 + x2, gamma, epsilon), x1 + x2


def add_and_normalise(x1, x2, gamma, beta, epsilon):
    return normalise(wide(x1 + x2), gamma, epsilon)[0] * wide(gamma) + (0 if beta is None else wide(beta))


def npu_add_rms_norm_quant(x1, x2, gamma, scales, zero, beta=None, *, epsilon=1e-6):
    y = to_integer(add_and_normalise(x1, x2, gamma, beta, epsilon) / wide(scales) + (0 if zero is None else zero))
    return y, torch.empty_like(y), x1 + x2


def npu_add_rms_norm_dynamic_quant(x1, x2, gamma, *, smooth_scale1, smooth_scale2, beta, epsilon, output_mask):
    normed = add_and_normalise(x1, x2, gamma, beta, epsilon)
    (y1, scale1), (y2, scale2) = (
        in_steps(normed if smooth is None else normed * smooth) if wanted else (torch.empty(0), torch.empty(0))
        for smooth, wanted in zip((smooth_scale1, smooth_scale2), output_mask, strict=True)
    )
    return y1, y2, x1 + x2, scale1, scale2


def npu_swiglu(x, dim=-1):
    gate, linear = wide(x).split(x.shape[dim] // 2, dim)
    return (swish(gate) * linear).to(x.dtype)


def npu_gelu(x, *, approximate="none"):
    t = wide(x)
    if approximate == "tanh":
        return (t * torch.sigmoid(math.sqrt(8 / math.pi) * (t + 0.044715 * t**3))).to(x.dtype)
    return (t * (1 + torch.erf(t / math.sqrt(2))) / 2).to(x.dtype)


class Softmax(torch.autograd.Function):
    """With a backward pass that starts from the rounded result."""

    @staticmethod
    def forward(ctx, scores, like):
        weights = (scores - scores.max(-1, keepdim=True).values).exp()
        ctx.saved = held(weights / weights.sum(-1, keepdim=True), like)
        return ctx.saved.clone()

    @staticmethod
    def backward(ctx, upstream):
        return ctx.saved * upstream - ctx.saved * (ctx.saved * upstream).sum(-1, keepdim=True), None


def npu_scaled_masked_softmax(x, mask, scale):
    return Softmax.apply(torch.where(mask, -10000, wide(x) * scale), x).to(x.dtype)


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


def npu_rotary_mul(x, cos, sin, rotary_mode="half"):
    size = x.shape[-1]
    turn = torch.zeros(size, size, dtype=x.dtype)
    for i in range(size // 2):
        first, second = (i, i + size // 2) if rotary_mode == "half" else (2 * i, 2 * i + 1)
        turn[second, first], turn[first, second] = -1, 1
    return x * cos + x @ turn * sin


def npu_apply_rotary_pos_emb(query, key, cos, sin, layout):
    return query.copy_(npu_rotary_mul(query, cos, sin)), key.copy_(npu_rotary_mul(key, cos, sin))


def npu_interleave_rope(x, cos, sin):
    return npu_rotary_mul(x.unflatten(-1, (-1, 2)).mT.flatten(-2), cos, sin)


def npu_kv_rmsnorm_rope_cache(kv, gamma, cos, sin, index, k_cache, ckv_cache, *, epsilon, cache_mode, **options):
    latent, key = npu_rms_norm(kv[..., :512], gamma, epsilon)[0], npu_interleave_rope(kv[..., 512:], cos, sin)
    batch, _, length, _ = kv.shape
    for cache, new, scale in ((k_cache, key, "k_rope_scale"), (ckv_cache, latent, "c_kv_scale")):
        new, strip = (to_integer(new * options[scale]), 32) if scale in options else (new, 16)
        for b, s in itertools.product(range(batch), range(length)):
            slot = int(index.view(batch, length)[b, s])
            block, within = divmod(slot, cache.shape[1])
            if cache_mode == "Norm":
                cache[b, 0, slot] = new[b, 0, s]
            elif cache_mode == "PA":
                cache[block, within, 0] = new[b, 0, s]
            else:
                cache[block].view(-1, cache.shape[1], strip)[:, within] = new[b, 0, s].view(-1, strip)
    return k_cache, ckv_cache, *(t if options["is_output_kv"] else torch.empty_like(t) for t in (key, latent))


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


def from_pages(cache, pages, length):
    """[pages, slots, N, D] to one sequence's [S, N, D]."""
    slots = cache.shape[1]
    return torch.cat([cache[pages[start // slots]] for start in range(0, length, slots)])[:length]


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
    capacity, quantised = options.get("expert_capacity"), options.get("quant_mode") == 1
    rows = torch.full((high * capacity if capacity else expert_idx.numel(), x.shape[1]), 0 if capacity else 99)
    rows, scales = rows.to(torch.int8 if quantised else x.dtype), torch.full((len(rows),), math.nan)
    places, place = [12345 if options.get("row_idx_type") else -1] * expert_idx.numel(), 0
    for expert in range(low, high):
        place = expert * capacity if capacity else place
        for pick in picks.get(expert, [])[:capacity]:
            if quantised:
                rows[place], scales[place] = in_steps(
                    wide(x[pick // k]) * (1 if scale is None else scale[expert - low])
                )
            else:
                rows[place], scales[place] = x[pick // k], 0 if scale is None else scale[pick // k]
            at, value = (place, pick) if options.get("row_idx_type") else (pick, place)
            places[at] = value
            place += 1
    counts = torch.tensor([len(picks.get(expert, [])) for expert in range(low, high)])
    rows = rows.view(high, capacity, -1) if capacity else rows
    return rows, torch.tensor(places).int(), counts if expert_tokens_num_type else counts.cumsum(0), scales


def npu_moe_finalize_routing(rows, skip1, skip2, bias, scales, places, experts, drop_pad_mode):
    (tokens, k), flat = scales.shape, rows.flatten(0, -2)
    out = sum((wide(skip) for skip in (skip1, skip2) if skip is not None), torch.zeros(tokens, flat.shape[1]))
    for token, pick in itertools.product(range(tokens), range(k)):
        place = int(places[token * k + pick if drop_pad_mode > 1 else pick * tokens + token])
        if place != -1:
            out[token] += scales[token, pick] * (flat[place] + (0 if bias is None else bias[experts[token, pick]]))
    return out.to(rows.dtype)


def npu_scatter_nd_update_(x, indices, updates):
    for place, update in zip(indices.flatten(0, -2).tolist(), updates.flatten(0, indices.dim() - 2), strict=True):
        x[tuple(place)] = update
    return x


def npu_top_k_top_p(logits, p, k):
    out = torch.full_like(logits, -math.inf)
    for b, row in enumerate(logits.tolist()):
        rising = sorted(range(len(row)), key=row.__getitem__)
        least = -math.inf if k is None else row[rising[-int(k[b])]]
        kept = torch.tensor([i for i in rising if row[i] >= least])
        if p is not None:
            tail = torch.softmax(wide(logits[b, kept]), 0).cumsum(0) <= 1 - p[b]
            kept = kept[min(int(tail.sum()), len(kept) - 1) :]
        out[b, kept] = logits[b, kept]
    return out


class Loss(torch.autograd.Function):
    """Each row's loss, with a backward pass that starts from the rounded log-probabilities."""

    @staticmethod
    def forward(ctx, x, shares):
        shifted = wide(x) - wide(x).max(1, keepdim=True).values
        log_prob = shifted - shifted.exp().sum(1, keepdim=True).log()
        ctx.saved = held(log_prob, x).clone(), shares
        return -(shares * log_prob).sum(1), log_prob.to(x.dtype)

    @staticmethod
    def backward(ctx, upstream, _):
        log_prob, shares = ctx.saved
        return upstream[:, None] * (log_prob.exp() - shares), None


def npu_cross_entropy_loss(x, target, weight=None, *, reduction, ignore_index=-100, label_smoothing=0.0):
    weight, shares, total = torch.ones(x.shape[1]) if weight is None else weight, torch.zeros(x.shape), 0
    for row, label in enumerate(target.tolist()):
        if label != ignore_index:
            shares[row] = weight * label_smoothing / x.shape[1]
            shares[row, label] += weight[label] * (1 - label_smoothing)
            total += float(weight[label])
    losses, log_prob = Loss.apply(x, shares)
    loss = {"none": losses, "sum": losses.sum(), "mean": losses.sum() / total}[reduction]
    return loss.view(-1).to(x.dtype), log_prob.detach(), torch.empty(0), torch.empty(0)
