# yaml-language-server: $schema=../../schemas/definition.schema.json
# A `source` names wrappers of op-plugin, and kernels of ops-transformer.
define: rotated(x, cos, sin, mode='half')
description: Turns pairs of elements, which lie half a row apart or, with 'interleave', side by side
golden:
  middle: x.shape[-1] // 2
  partner: >-
    cat([-x[..., middle:], x[..., :middle]], -1) if mode == 'half'
    else stack([-x[..., 1::2], x[..., 0::2]], -1).flatten(-2)
  out: x * cos + partner * sin
---
define: rotated_heads(x, angles, head_size, mode)
description: Turns the start of each head of each token. A token's `angles` are its cosines, then its sines
golden:
  width: angles.shape[-1]
  tables: >-
    [(part.repeat(1, 2) if mode == 'half' else part.repeat_interleave(2, -1))[:, None] for part in angles.chunk(2, -1)]
  heads: x.reshape(len(x), -1, head_size)
  out: cat([rotated(heads[..., :width], tables[0], tables[1], mode), heads[..., width:]], -1).view(x.shape)
---
define: torch_npu.npu_rotary_mul(input, r1, r2, rotary_mode='half', rotate=None)
description: Tables of another dtype are first cast to the input's
source: RotaryMulKernelNpuOpApi.cpp, and for what is held in float32 the kernels in rotary_position_embedding
covers: ["rotary_mode in ['half', 'interleave']", rotate is None]
golden:
  tables: "[one if dtype_of(one) == dtype_of(input) else round_to(one, dtype_of(input)) for one in [r1, r2]]"
  out: rotated(input, tables[0], tables[1], rotary_mode)
outputs:
  out: {dtype: input.dtype}
---
define: torch_npu.npu_apply_rotary_pos_emb(query, key, cos, sin, layout='BSND', rotary_mode='half')
description: It overwrites query and key, though its schema does not say so
source: ApplyRotaryPosEmbNpuOpApi.cpp and apply_rotary_pos_emb_small.h
covers: ["rotary_mode in ['half', 'interleave']", "cos.shape[-1] == query.shape[-1]"]
golden:
  query_out: rotated(query, cos, sin, rotary_mode)
  key_out: rotated(key, cos, sin, rotary_mode)
outputs: [query_out, key_out]
mutates: {query: query_out, key: key_out}
---
define: torch_npu.npu_interleave_rope(x, cos, sin)
source: InterleaveRopeNpuOpApi.cpp and interleave_rope_split_s.h
golden: rotated(cat([x[..., 0::2], x[..., 1::2]], -1), cos, sin)
---
define: >-
  torch_npu.npu_mrope(positions, query, key, cos_sin_cache, head_size, *, mrope_section=None, rotary_mode='half',
  cache_mode='default')
source: >-
  RopeWithSinCosCacheKernelNpuOpApi.cpp and rope_with_sin_cos_cache_f_bf16.h. For the interleaved cache, only op-plugin's
  page
covers:
  - rotary_mode in [None, 'half', 'interleave']
  - cache_mode in [None, 'default', 'interleave']
  - (positions.dim() == 1) == (mrope_section is None or mrope_section[0] == 0)  # by which the kernel tells plain RoPE
  - positions.dim() == 1 or 2 * sum(mrope_section) == cos_sin_cache.shape[-1]
  - cache_mode != 'interleave' or (len(positions) == 3 and mrope_section[1] == mrope_section[2])
golden:
  pair: arange(cos_sin_cache.shape[-1] // 2)
  # The row of `positions` from which each pair takes its angle.
  source: >-
    0 * pair if positions.dim() == 1
    else group_of_rows(mrope_section, len(pair)) if cache_mode != 'interleave'
    else where(pair < 3 * mrope_section[1], pair % 3, 0)
  angles: cos_sin_cache.gather(0, atleast_2d(positions).long()[source.repeat(2)].T)
  query_out: rotated_heads(query, angles, head_size, rotary_mode or 'half')
  key_out: rotated_heads(key, angles, head_size, rotary_mode or 'half')
outputs: [query_out, key_out]
---
define: torch_npu._npu_rotary_embedding(positions, query, key, head_size, cos_sin_cache, is_neox_style)
description: >-
  The real one keeps the first cos_sin_cache that a process gives it, and ignores later ones. So give all the cases of a run
  the same table, in one dtype
source: RopeAtb.cpp, and ascend-transformer-boost's rotary_pos_emb.cpp, which widens bf16 and not fp16
covers: [positions.dim() == 1, "cos_sin_cache.shape[-1] == head_size"]
golden:
  pairing: "'half' if is_neox_style else 'interleave'"
  query_out: rotated_heads(query, cos_sin_cache[positions], head_size, pairing)
  key_out: rotated_heads(key, cos_sin_cache[positions], head_size, pairing)
mutates: {query: query_out, key: key_out}
