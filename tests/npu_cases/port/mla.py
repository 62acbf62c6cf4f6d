"""Multi-head latent attention, token by token, with the steps that Atlas A2's kernels store in 16 bits."""

import torch

from .attention import attend
from .common import from_pages, held, spans, to_integer, wide


def projected(x, weight, row_step, column_step, like):
    """An int8 product is exact, and a bf16 one is stored."""
    product = wide(x) @ wide(weight)
    return held(product, like) if row_step is None else product * row_step * column_step


def normed_latent(t, gamma, epsilon, factor):
    return t / (t.square().mean(-1, True) + epsilon).sqrt() * wide(gamma) * factor


def turned_pairs(t, cos, sin):
    even, odd = t[..., 0::2], t[..., 1::2]
    return torch.cat([even, odd], -1) * cos + torch.cat([-odd, even], -1) * sin


def codes_by_way_of_fp16(t, like):
    unit = t.abs().amax(-1, True) / 127
    return to_integer(t / unit if like.dtype == torch.float64 else (t / unit).half()), unit


def write_token(cache, slot, row, cache_mode):
    if slot < 0:
        return
    page, within = cache[slot // cache.shape[1]], slot % cache.shape[1]
    if cache_mode == "PA_NZ":
        strip = 32 if cache.dtype == torch.int8 else 16
        page.view(-1, len(page), strip)[:, within] = row.view(-1, strip)
    else:
        page[within, 0] = row


def npu_mla_prolog_v3(x, w_dq, w_uq, w_uk, w_dkv, gamma_q, gamma_kv, sin, cos, kv_cache, kr_cache, **options):
    option, like, shape = options.get, gamma_q, x.shape[:-1]
    x, sin, cos = x.flatten(0, -2), wide(sin).flatten(0, -2), wide(cos).flatten(0, -2)
    cq = projected(x, w_dq, option("dequant_scale_x"), option("dequant_scale_w_dq"), like)
    cq, cq_unit = normed_latent(cq, gamma_q, option("rmsnorm_epsilon_cq", 1e-5), option("qc_qr_scale", 1)), None
    if w_uq.dtype == torch.int8:
        cq = cq if option("smooth_scales_cq") is None else cq * option("smooth_scales_cq")
        cq_unit = cq.abs().amax(1, True) / 127
    cq = cq.to(like.dtype) if cq_unit is None else to_integer(cq / cq_unit)
    heads = projected(cq, w_uq, cq_unit, option("dequant_scale_w_uq_qr"), like).view(len(x), len(w_uk), -1)
    query = held(torch.einsum("tnd,ndc->tnc", held(heads[..., :128], like), wide(w_uk)), like)
    query_rope = held(turned_pairs(heads[..., 128:], cos[:, None], sin[:, None]), like)

    joint = projected(x, w_dkv, option("dequant_scale_x"), option("dequant_scale_w_dkv_kr"), like)
    ckv = normed_latent(joint[:, :512], gamma_kv, option("rmsnorm_epsilon_ckv", 1e-5), option("kc_scale", 1))
    kr = turned_pairs(joint[:, 512:], cos, sin)
    ckv_factor, query_unit = option("quant_scale_ckv"), torch.empty(1)
    if x.dtype == torch.int8 and ckv_factor is not None:
        ckv_factor = ckv_factor.view(-1)[0]
        query, query_unit = codes_by_way_of_fp16(query, like)
        query_rope = query_rope * (ckv_factor / query_unit)
    for cache, rows, factor in ((kv_cache, ckv, ckv_factor), (kr_cache, kr, option("quant_scale_ckr"))):
        for slot, row in zip(options["cache_index"].view(-1).tolist(), rows, strict=True):
            write_token(cache, slot, row if factor is None else to_integer(row * factor), options["cache_mode"])
    query = query.to(like.dtype) if query.is_floating_point() else query
    query, query_rope, cq = (t.unflatten(0, shape) for t in (query, query_rope.to(like.dtype), cq))
    return query, query_rope, query_unit, cq, torch.empty(0) if cq_unit is None else cq_unit


def npu_mla_prolog_v2(*arguments, **options):
    *operands, cache_index, kv_cache, kr_cache = arguments
    query, rope, unit, _, _ = npu_mla_prolog_v3(*operands, kv_cache, kr_cache, cache_index=cache_index, **options)
    return query, rope, kv_cache, kr_cache, unit


def each_query(query, cached, q_ends, kv_lens, options):
    """Each query's place, and what it may see of each cached tensor. Queries are TND over pages, or all is BSND."""
    if query.dim() == 3:
        places = [list(range(span.start, span.stop)) for span in spans(q_ends)]
    else:
        places = [[(b, s) for s in range(query.shape[1])] for b in range(len(query))]
    for b, (own, length) in enumerate(zip(places, kv_lens.tolist(), strict=True)):
        whole = [from_pages(t, options["block_table"][b], length) if query.dim() == 3 else t[b] for t in cached]
        for i, place in enumerate(own):
            seen = length - len(own) + i + 1 if options["sparse_mode"] == 3 else length
            yield place, [t[:seen, 0] for t in whole]


def top_keys(query, cached, score, options):
    count, lengths = options["sparse_count"], (options["actual_seq_lengths_query"], options["actual_seq_lengths_key"])
    picks = torch.full((*query.shape[:-2], 1, count), -1, dtype=torch.int32)
    for place, seen in each_query(query, cached, *lengths, options):
        ranked = score(place, *seen).argsort(descending=True)[:count]
        picks[place][0, : len(ranked)] = ranked
    return picks


def npu_lightning_indexer(query, key, weights, **options):
    def score(place, keys):
        return wide(weights[place]) @ (wide(query[place]) @ wide(keys).T).clamp(min=0)

    return top_keys(query, [key], score, options), torch.empty(0, dtype=query.dtype)


def npu_quant_lightning_indexer(query, key, weights, query_steps, key_steps, query_mode, key_mode, **options):
    def score(place, keys, steps):
        products = held((wide(query[place]) @ wide(keys).T).relu() / 1024, weights)
        return wide(weights[place] * query_steps[place]) @ products * steps

    return top_keys(query, [key, key_steps], score, options)


def attend_to_picks(query, latent, key_rope, picks, scale, options):
    out, size = torch.zeros((*query.shape[:-1], 512), dtype=query.dtype), options["sparse_block_size"]
    lengths = options["actual_seq_lengths_query"], options["actual_seq_lengths_kv"]
    for place, (values, ropes) in each_query(query, [latent, key_rope], *lengths, options):
        blocks = [block for block in picks[place][0].tolist() if block != -1]
        kept = [j for block in blocks for j in range(block * size, min(block * size + size, len(values)))]
        keys = torch.cat([values, ropes], 1)[kept, None]
        out[place] = attend(query[place][None], keys, values[kept, None], scale)[0][0]
    return out


def npu_sparse_flash_attention(query, key, value, picks, scale, *, query_rope, key_rope, **options):
    out = attend_to_picks(torch.cat([query, query_rope], -1), key, key_rope, picks, scale, options)
    return out, torch.empty(0), torch.empty(0)


def npu_kv_quant_sparse_flash_attention(query, key, value, picks, scale, key_mode, value_mode, **options):
    codes, rope, steps = (part.clone() for part in key.split([512, 128, 16], -1))
    latent = (wide(codes).unflatten(-1, (4, 128)) * steps.view(torch.float32)[..., None]).flatten(-2)
    rope = rope.view(torch.bfloat16).to(query.dtype)
    return attend_to_picks(query, latent.to(query.dtype), rope, picks, scale, options)
