# yaml-language-server: $schema=../../schemas/definition.schema.json
# The attention of the ATB library, over packed tokens of [T, N, D]. Each operator writes its result into `out`.
# A `source` names wrappers and tests of op-plugin, and kernels of ascend-transformer-boost.
define: plain_mask(mask)
description: A mask as [rows, columns]. Ascend 310P takes it in the NZ order, as [1, strips, rows, 16]
covers: mask.dim() == 2 or (mask.dim() == 4 and len(mask) == 1 and mask.shape[3] == 16)
golden: mask if mask.dim() == 2 else mask[0].transpose(0, 1).flatten(1)
---
define: only_hides(mask)
description: Whether each entry of a mask that is added to the scores either leaves its key alone or hides it
golden: ((mask == 0) | (mask < -9000)).all()
---
define: packed_self_attention(query, key, value, seq_len, scale, heads, kv_heads, mask=None, sparse_mode=0)
description: Each sequence attends to itself. All of them read a mask from its top left corner
covers: [seq_len.dim() == 1, seq_len.sum() == len(query)]
golden:
  ends: running_sum(seq_len)
  rows: None if mask is None else mask[places_in_groups(seq_len.tolist(), len(query))]
  parts: >-
    attention_in_layout(query.reshape(len(query), heads, -1), key.reshape(len(key), kv_heads or heads, -1),
    value.reshape(len(value), kv_heads or heads, -1), 'TND', heads, kv_heads, scale, q_lens=ends, kv_lens=ends,
    mask=rows, sparse_mode=sparse_mode)
  out: wholly_defined(parts)
---
define: >-
  packed_paged_attention(query, key_cache, value_cache, block_table, seq_len, context_lens, scale, heads, kv_heads,
  mask=None, sparse_mode=0)
description: A cache is [pages, slots, N, D] or, in the NZ order of Ascend 310P, [pages, strips, slots, 16]
covers: [seq_len.sum() == len(query), key_cache.dtype == query.dtype]
golden:
  is_plain: key_cache.shape[2:] == (kv_heads or heads, query.shape[2])
  caches: "[(one if is_plain else one.transpose(1, 2)).flatten(2) for one in [key_cache, value_cache]]"
  parts: >-
    attention_in_layout(query, caches[0], caches[1], 'TND', heads, kv_heads, scale, q_lens=running_sum(seq_len),
    kv_lens=context_lens, block_table=block_table, mask=mask, sparse_mode=sparse_mode)
  out: wholly_defined(parts)
---
define: torch_npu._npu_flash_attention_unpad(query, key, value, seq_len, scale_value, num_heads, num_kv_heads, out)
source: SelfAttentionUnpadAtb.cpp, and the sources of _npu_flash_attention
golden:
  result: packed_self_attention(query, key, value, seq_len, scale_value, num_heads, num_kv_heads).reshape(out.shape)
mutates: {out: result}
---
define: >-
  torch_npu._npu_flash_attention_unpad_v2(query, key, value, seq_len, scale_value, num_heads, num_kv_heads, *,
  kernel_type=0, out)
source: SelfAttentionUnpadAtbV2.cpp, which differs from SelfAttentionUnpadAtb.cpp only in kernel_type. Ascend 310P's kernel was not read
covers: kernel_type in [None, 0]  # 2 approximates exp, by no stated amount
golden:
  result: packed_self_attention(query, key, value, seq_len, scale_value, num_heads, num_kv_heads).reshape(out.shape)
mutates: {out: result}
---
define: torch_npu._npu_flash_attention(query, key, value, mask, seq_len, scale_value, num_heads, num_kv_heads, out)
description: >-
  With one mask for all. An fp16 mask is added to the scores, and a bf16 one holds 1 for a hidden key. In fp16, the
  scores and the last division are in fp16 too
source: SelfAttentionAtb.cpp, test_atb_flash_attention.py, unpad_flash_attention_mix.cce and unpad_flashattention_bf16_mix.cce
covers: ((mask == 0) | (mask == 1)).all() if mask.dtype == bf16 else only_hides(mask)
golden:
  result: >-
    packed_self_attention(query, key, value, seq_len, scale_value, num_heads, num_kv_heads, plain_mask(mask),
    1).reshape(out.shape)
mutates: {out: result}
---
define: >-
  torch_npu._npu_flash_attention_v3(query, key, value, mask, seq_len, scale_value, num_heads, num_kv_heads, *,
  mask_type=3, out)
description: Causal, with one fixed triangle for a mask
source: SelfAttentionAtbV3.cpp and test_atb_flash_attention_v3.py. Ascend 310P's kernel was not read
covers: ["mask_type in [None, 3]", only_hides(mask), is_triangle(plain_mask(mask))]
golden:
  result: >-
    packed_self_attention(query, key, value, seq_len, scale_value, num_heads, num_kv_heads, None, 2).reshape(out.shape)
mutates: {out: result}
---
define: >-
  torch_npu._npu_paged_attention(query, key_cache, value_cache, num_kv_heads, num_heads, scale_value, block_table,
  context_lens, out, *, workspace=None)
description: One new token of each sequence
source: >-
  PagedAttentionAtb.cpp; for what is held in float32, paged_attention_decoder_nd_common.cce; and for the NZ order, only
  test_atb_paged_attention_splitfuse_v2.py
golden:
  result: >-
    packed_paged_attention(query, key_cache, value_cache, block_table, ones_like(context_lens), context_lens,
    scale_value, num_heads, num_kv_heads)
mutates: {out: result, workspace: workspace}
outputs: {workspace: ignore}
---
define: >-
  torch_npu._npu_paged_attention_splitfuse(query, key_cache, value_cache, block_table, context_lens, mask, seq_len,
  num_kv_heads, num_heads, scale_value, out)
description: Several new tokens of each sequence. Each token has a row of the mask, which is added to its scores
source: PagedAttentionSplitfuse.cpp and test_atb_paged_attention_splitfuse.py. Its branch of the paged kernel was not read
covers: only_hides(mask)
golden:
  result: >-
    packed_paged_attention(query, key_cache, value_cache, block_table, seq_len, context_lens, scale_value, num_heads,
    num_kv_heads, plain_mask(mask), 1)
mutates: {out: result}
---
define: >-
  torch_npu._npu_paged_attention_splitfuse_v2(query, key_cache, value_cache, block_table, context_lens, mask, seq_len,
  num_kv_heads, num_heads, scale_value, *, mask_type=5, out)
description: Causal from the bottom right, with one fixed triangle for a mask
source: PagedAttentionSplitfuseV2.cpp and test_atb_paged_attention_splitfuse_v2.py. Ascend 310P's kernel was not read
covers: ["mask_type in [None, 5]", only_hides(mask), is_triangle(plain_mask(mask))]
golden:
  result: >-
    packed_paged_attention(query, key_cache, value_cache, block_table, seq_len, context_lens, scale_value, num_heads,
    num_kv_heads, None, 3)
mutates: {out: result}
