import itertools

from .common import from_pages, spans, to_integer, wide
from .norm import npu_rms_norm
from .rotary import npu_interleave_rope


def npu_kv_rmsnorm_rope_cache(kv, gamma, cos, sin, index, k_cache, ckv_cache, *, epsilon, cache_mode, **options):
    latent = npu_rms_norm(wide(kv[..., :512]), wide(gamma), epsilon)[0]  # the codes are made from float32
    key = npu_interleave_rope(wide(kv[..., 512:]), cos, sin)
    batch, _, length, _ = kv.shape
    for cache, new, scale in ((k_cache, key, "k_rope_scale"), (ckv_cache, latent, "c_kv_scale")):
        new, strip = (to_integer(new * options[scale]), 32) if scale in options else (new, 16)
        for b, s in itertools.product(range(batch), range(length)):
            slot = int(index.view(batch, length)[b, s])
            if slot < 0:
                continue
            block, within = divmod(slot, cache.shape[1])
            if cache_mode == "Norm":
                cache[b, 0, slot] = new[b, 0, s]
            elif cache_mode == "PA":
                cache[block, within, 0] = new[b, 0, s]
            else:
                cache[block].view(-1, cache.shape[1], strip)[:, within] = new[b, 0, s].view(-1, strip)
    return k_cache, ckv_cache, *((t * options["is_output_kv"]).to(kv.dtype) for t in (key, latent))


def npu_scatter_nd_update_(x, indices, updates):
    for place, update in zip(indices.flatten(0, -2).tolist(), updates.flatten(0, indices.dim() - 2), strict=True):
        x[tuple(place)] = update
    return x


def npu_scatter_pa_kv_cache(key, value, key_cache, value_cache, slot_mapping, *, cache_mode):
    for cache, rows in ((key_cache, key), (value_cache, value)):
        slots = cache.transpose(1, 2) if cache_mode == "PA_NZ" else cache
        for slot, row in zip(slot_mapping.tolist(), rows, strict=True):
            if slot >= 0:
                slots[divmod(slot, slots.shape[1])] = row.view(slots.shape[2:])


def npu_scatter_pa_cache(key, slot_mapping, *, key_cache):
    page, real = key_cache.shape[1], slot_mapping >= 0
    key_cache[slot_mapping[real] // page, slot_mapping[real] % page] = key[real]
    return key_cache


def _npu_reshape_and_cache(key, value, key_cache, value_cache, slot_indices):
    for token, slot in enumerate(slot_indices.tolist()):
        if slot != -1:
            key_cache.flatten(0, 1)[slot], value_cache.flatten(0, 1)[slot] = key[token], value[token]


def npu_gather_pa_kv_cache(key_cache, value_cache, block_tables, seq_lens, key, value, *, seq_offset):
    for b, span in enumerate(spans(seq_lens, True)):
        pages = block_tables[b, 0 if seq_offset is None else seq_offset[b] // key_cache.shape[1] :]
        key[span], value[span] = (from_pages(t, pages, span.stop - span.start) for t in (key_cache, value_cache))


def scatter_update_(x, indices, updates, axis):
    for b, start in enumerate(indices.tolist()):
        x[b : b + 1].narrow(axis, start, updates.shape[axis]).copy_(updates[b : b + 1])
    return x


def npu_quant_scatter_(x, indices, updates, quant_scales, quant_zero_points):
    codes = to_integer(wide(updates) / quant_scales + (0 if quant_zero_points is None else quant_zero_points))
    return scatter_update_(x, indices, codes, -2)
