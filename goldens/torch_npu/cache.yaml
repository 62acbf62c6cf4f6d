# yaml-language-server: $schema=../../schemas/definition.schema.json
define: slot_places(cache, page, width, strip)
description: >-
  Where each slot's elements lie in a flat cache, as [slots, width]. A page holds `page` slots, in strips of `strip`
  columns; a strip as wide as a slot is the plain order
golden: arange(cache.numel()).view(-1, width // strip, page, strip).transpose(1, 2).reshape(-1, width)
---
define: with_slots(cache, slots, rows, in_strips=False)
description: A cache of [pages, slots, N, D], or [pages, strips, slots, strip], with rows written. Slot -1 takes none
golden:
  width: rows[0].numel()
  places: slot_places(cache, cache.shape[2 if in_strips else 1], width, cache.shape[3] if in_strips else width)
  out: cache.put(places[slots[slots >= 0]], rows[slots >= 0])
---
define: torch_npu.npu_scatter_pa_kv_cache(key, value, key_cache, value_cache, slot_mapping, *, cache_mode='PA_NZ')
description: Without compression
covers: [key.dim() == 3, "cache_mode in [None, 'Norm', 'PA_NZ']"]
golden:
  keys: with_slots(key_cache, slot_mapping, key, cache_mode == 'PA_NZ')
  values: with_slots(value_cache, slot_mapping, value, cache_mode == 'PA_NZ')
mutates: {key_cache: keys, value_cache: values}
outputs:
  key_cache: {standard: bitwise}
  value_cache: {standard: bitwise}
---
define: torch_npu._npu_reshape_and_cache(key, value, key_cache, value_cache, slot_indices)
covers: key_cache.shape[2:] == key.shape[1:]  # not the NZ order
golden:
  keys: with_slots(key_cache, slot_indices, key)
  values: with_slots(value_cache, slot_indices, value)
mutates: {key_cache: keys, value_cache: values}
outputs:
  key_cache: {standard: bitwise}
  value_cache: {standard: bitwise}
---
define: >-
  torch_npu.npu_gather_pa_kv_cache(key_cache, value_cache, block_tables, seq_lens, key, value, *, seq_offset=None,
  is_seq_lens_cumsum=False)
covers:
  - key_cache.shape[2:] == key.shape[1:]  # not the NZ order
  - len(key) == (seq_lens[-1] if is_seq_lens_cumsum else seq_lens.sum())
  - seq_offset is None or not (seq_offset % key_cache.shape[1]).any()
golden:
  page: key_cache.shape[1]
  lens: (seq_lens.diff() if is_seq_lens_cumsum else seq_lens).tolist()
  sequence: group_of_rows(lens, len(key))
  position: plus(cat([arange(n) for n in lens]), None if seq_offset is None else seq_offset[sequence])
  pages: block_tables[sequence, position // page]
  keys: key_cache[pages, position % page]
  values: value_cache[pages, position % page]
mutates: {key: keys, value: values}
outputs:
  key: {standard: bitwise}
  value: {standard: bitwise}
---
define: >-
  torch_npu.npu_kv_rmsnorm_rope_cache(kv, gamma, cos, sin, index, k_cache, ckv_cache, *, k_rope_scale=None,
  c_kv_scale=None, epsilon=1e-5, cache_mode='Norm', is_output_kv=False)
description: It overwrites both caches, though its schema does not say so. Without offsets or `v`
covers: ["cache_mode in ['Norm', 'PA', 'PA_BNSD', 'PA_NZ']", (index >= 0).all()]
golden:
  latent: torch_npu.npu_rms_norm(kv[..., :len(gamma)], gamma, epsilon)[0]
  key: torch_npu.npu_interleave_rope(kv[..., len(gamma):], cos, sin)
  paged: cache_mode != 'Norm'
  page: k_cache.shape[1 if paged else 2]
  slots: index if paged else (index + arange(len(kv))[:, None] * page).flatten()
  places: >-
    [slot_places(cache, page, cache.shape[3],
    cache.shape[3] if cache_mode != 'PA_NZ' else 32 if cache.dtype == int8 else 16)[slots]
    for cache in [k_cache, ckv_cache]]
  k_out: k_cache.put(places[0], key if k_rope_scale is None else saturated(key * k_rope_scale))
  ckv_out: ckv_cache.put(places[1], latent if c_kv_scale is None else saturated(latent * c_kv_scale))
  k_written: zeros(k_cache.shape, dtype=bool).put(places[0], places[0] >= 0)
  ckv_written: zeros(ckv_cache.shape, dtype=bool).put(places[1], places[1] >= 0)
mutates: {k_cache: k_out, ckv_cache: ckv_out}
outputs:
  k_out: {valid: k_written}
  ckv_out: {valid: ckv_written}
  key: {ignore: not (paged and is_output_kv)}
  latent: {ignore: not (paged and is_output_kv)}
  k_cache: {valid: k_written}
  ckv_cache: {valid: ckv_written}
assert:  # the other slots keep their very values
  - ((got.k_cache == k_cache) & (got.k_out == k_cache) | k_written).all()
  - ((got.ckv_cache == ckv_cache) & (got.ckv_out == ckv_cache) | ckv_written).all()
---
define: torch_npu.npu_scatter_nd_update_(input, indices, updates)
covers: len(indices.flatten(0, -2).unique(dim=0)) == indices[..., 0].numel()  # of repeated ones, any may win
golden:
  out: input.index_put(indices.unbind(-1), updates)
mutates: {input: out}
outputs:
  out: {standard: bitwise}
  input: {standard: bitwise}
---
define: with_spans(x, starts, updates, axis)
description: x with each batch's updates written along an axis, from that batch's start on
golden:
  steps: arange(updates.shape[axis]).view([-1] + [1] * (x.dim() - axis % x.dim() - 1))
  out: x.scatter(axis, (starts.long().view([-1] + [1] * (x.dim() - 1)) + steps).expand(updates.shape), updates)
---
define: torch_npu.scatter_update_(input, indices, updates, axis)
covers: [indices.dim() == 1, axis % input.dim() > 0]
golden:
  out: with_spans(input, indices, updates, axis)
mutates: {input: out}
outputs:
  out: {standard: bitwise}
  input: {standard: bitwise}
---
define: >-
  torch_npu.npu_quant_scatter_(input, indices, updates, quant_scales, quant_zero_points=None, axis=-2, quant_axis=-1,
  reduce='update')
covers: [input.dtype == int8, indices.dim() == 1, "quant_axis in [-1, input.dim() - 1]", reduce == 'update']
golden:
  out: with_spans(input, indices, saturated(plus(updates / quant_scales, quant_zero_points)), axis)
outputs: [out]
mutates: {input: out}
