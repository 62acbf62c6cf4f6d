# yaml-language-server: $schema=../../schemas/definition.schema.json
# A `source` names wrappers and tests of op-plugin, and kernels of ops-transformer, ops-nn or ascend-transformer-boost.
define: slot_places(cache, page, width, strip)
description: >-
  Where each slot's elements lie in a flat cache, as [slots, width]. A page holds `page` slots, in strips of `strip`
  columns; a strip as wide as a slot is the plain order
golden: arange(cache.numel()).view(-1, width // strip, page, strip).transpose(1, 2).reshape(-1, width)
---
define: with_tokens(cache, slots, rows, page, in_strips)
description: A cache with a row written to each slot, and where it was written. A negative slot takes none
covers: len(slots[slots >= 0].unique()) == (slots >= 0).sum()  # of repeated ones, any may win
golden:
  width: rows.numel() // len(slots)
  strip: width if not in_strips else 32 if cache.dtype == int8 else 16
  places: slot_places(cache, page, width, strip)[slots[slots >= 0]]
  written: zeros(cache.shape, dtype=bool).put(places, places >= 0)
  both: (cache.put(places, rows.reshape(-1, width)[slots >= 0]), written)
---
define: with_slots(cache, slots, rows, in_strips=False)
description: A cache of [pages, slots, N, D], or [pages, strips, slots, strip], with rows written
covers: not in_strips or cache.shape[3] == (32 if cache.dtype == int8 else 16)
golden: with_tokens(cache, slots, rows, cache.shape[2 if in_strips else 1], in_strips)[0]
---
define: torch_npu.npu_scatter_pa_kv_cache(key, value, key_cache, value_cache, slot_mapping, *, cache_mode='PA_NZ')
only_default: "*, compress_lens=None, compress_seq_offsets=None, seq_lens=None"
source: ScatterPaKvCacheNpuOpApi.cpp, scatter_pa_kv_cache_normal.h and scatter_pa_kv_cache_normal_nz_fully_load.h
covers: [key.dim() == 3, "cache_mode in [None, 'Norm', 'PA_NZ']"]
sentinels: {slot_mapping: -1}
golden:
  keys: with_slots(key_cache, slot_mapping, key, cache_mode == 'PA_NZ')
  values: with_slots(value_cache, slot_mapping, value, cache_mode == 'PA_NZ')
mutates: {key_cache: keys, value_cache: values}
outputs:
  key_cache: {standard: bitwise}
  value_cache: {standard: bitwise}
---
define: torch_npu.npu_scatter_pa_cache(key, slot_mapping, *, key_cache)
only_default: "*, compress_lens=None, compress_seq_offsets=None, seq_lens=None"
source: op_plugin_functions.yaml, test_npu_scatter_pa_cache.py and scatter_pa_kv_cache_normal_fully_load.h
covers: key.dim() == 3
sentinels: {slot_mapping: -1}
golden:
  out: with_slots(key_cache, slot_mapping, key)
mutates: {key_cache: out}
outputs:
  out: {standard: bitwise}
  key_cache: {standard: bitwise}
---
define: torch_npu._npu_reshape_and_cache(key, value, key_cache, value_cache, slot_indices)
description: The operator tells the NZ order from the caches' format, and this definition from their shape
source: ReshapeAndCachAtb.cpp, and for a negative slot the kernels in mixkernels/reshape_and_cache
sentinels: {slot_indices: -1}
golden:
  in_strips: key_cache.shape[2:] != key.shape[1:]
  keys: with_slots(key_cache, slot_indices, key, in_strips)
  values: with_slots(value_cache, slot_indices, value, in_strips)
mutates: {key_cache: keys, value_cache: values}
outputs:
  key_cache: {standard: bitwise}
  value_cache: {standard: bitwise}
---
define: >-
  torch_npu.npu_gather_pa_kv_cache(key_cache, value_cache, block_tables, seq_lens, key, value, *, seq_offset=None,
  is_seq_lens_cumsum=False)
source: GatherPaKvCacheKernelNpuOpApi.cpp and gather_pa_kv_cache_nd.h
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
only_default: "*, k_rope_offset=None, c_kv_offset=None, v=None"
description: It overwrites both caches, though its schema does not say so
source: >-
  KvRmsNormRopeCacheNpuOpApi.cpp, kv_rms_norm_rope_cache_b16_pa.h, and the same with _bnsd_quant and _nz_quant. The
  kernels of the mode Norm were not read
covers: ["cache_mode in ['Norm', 'PA', 'PA_BNSD', 'PA_NZ']", cache_mode != 'Norm' or (index >= 0).all()]
sentinels: {index: -1}
golden:
  latent: torch_npu.npu_rms_norm(kv[..., :len(gamma)], gamma, epsilon)[0]
  key: torch_npu.npu_interleave_rope(kv[..., len(gamma):], cos, sin)
  paged: cache_mode != 'Norm'
  page: k_cache.shape[1 if paged else 2]
  slots: (index if paged else index + arange(len(kv))[:, None] * page).flatten()
  keys: >-
    with_tokens(k_cache, slots, key if k_rope_scale is None else saturated(key * k_rope_scale), page,
    cache_mode == 'PA_NZ')
  latents: >-
    with_tokens(ckv_cache, slots, latent if c_kv_scale is None else saturated(latent * c_kv_scale), page,
    cache_mode == 'PA_NZ')
  k_out: keys[0]
  ckv_out: latents[0]
  k_written: keys[1]
  ckv_written: latents[1]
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
source: ScatterNdUpdateKernelNpuOpApi.cpp, and the kernels in scatter_nd_update/op_kernel/arch22
covers:
  - (indices >= 0).all()  # none counts from the end: most kernels skip such an index, and one does not check
  - len(indices.flatten(0, -2).unique(dim=0)) == indices[..., 0].numel()  # of repeated ones, any may win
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
source: ScatterUpdateKernelNpuOpApi.cpp and op-plugin's page. The kernel of Atlas A2 was not found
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
only_default: dst_type=None, round_mode='rint'
source: QuantScatterKernelNpuOpApi.cpp, and Ascend 950's kernels in quant_update_scatter. That of Atlas A2 was not found
covers: [input.dtype == int8, indices.dim() == 1, "quant_axis in [-1, input.dim() - 1]", reduce == 'update']
golden:
  out: with_spans(input, indices, saturated(plus(updates / quant_scales, quant_zero_points)), axis)
outputs: [out]
mutates: {input: out}
