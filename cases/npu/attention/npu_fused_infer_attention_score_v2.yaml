# yaml-language-server: $schema=../../../schemas/case.schema.json
name: chunked-prefill
description: New tokens of several requests over a paged cache, as a server batches them
op: >-
  torch_npu.npu_fused_infer_attention_score_v2(q, k_cache, v_cache, atten_mask=mask, block_table=table, block_size=page,
  actual_seq_qlen=running_sum(q_lens), actual_seq_kvlen=kv_lens, num_query_heads=Nq, num_key_value_heads=Nkv,
  softmax_scale=D ** -0.5, input_layout='TND', sparse_mode=3, return_softmax_lse=True)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  lens: [{q_lens: [1, 20, 1], kv_lens: [129, 33, 128]}, {q_lens: [40], kv_lens: [200]}]
let: {Nq: 4, Nkv: 2, D: 128, page: 128, pages: 8}
inputs:
  q: [sum(q_lens), Nq, D]
  k_cache: [pages, page, Nkv * D]
  v_cache: [pages, page, Nkv * D]
  table: {shape: [len(q_lens), 2], dtype: int32, values: "distinct(0, pages - 1)"}
  mask: {dtype: bool, values: "arange(2048) > arange(2048)[:, None]"}
---
name: sinks
op: >-
  torch_npu.npu_fused_infer_attention_score_v2(q, k, v, learnable_sink=sink, actual_seq_qlen=[5, 42],
  actual_seq_kvlen=[5, 42], num_query_heads=8, softmax_scale=128 ** -0.5, input_layout='TND')
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
inputs:
  q: [42, 8, 128]
  k: [42, 8, 128]
  v: [42, 8, 128]
  sink: {shape: [8], uniform: [0, 3]}
---
name: latent-decode
description: MLA's decode, where the latent cache holds both keys and values, and the heads come first in the result
op: >-
  torch_npu.npu_fused_infer_attention_score_v2(q, latent, latent, query_rope=q_rope, key_rope=k_rope, block_table=table,
  block_size=16, actual_seq_kvlen=[1, 32, 19], num_query_heads=4, num_key_value_heads=1, softmax_scale=576 ** -0.5,
  input_layout='BSND_NBSD' if in_strips else 'BNSD_NBSD')
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  in_strips: [false, true]
let:
  rows: "[3, 1, 4] if in_strips else [3, 4, 1]"
  caches: "[[6, 1, D // 16, 16, 16] if in_strips else [6, 1, 16, D] for D in [512, 64]]"
inputs:
  q: rows + [512]
  q_rope: rows + [64]
  latent: caches[0]
  k_rope: caches[1]
  table: {shape: [3, 2], dtype: int32, values: "distinct(0, 5)"}
---
name: into-buffers
description: MLA's decode of several tokens for each request
op: >-
  torch_npu.npu_fused_infer_attention_score_v2.out(q, latent, latent, query_rope=q_rope, key_rope=k_rope, atten_mask=mask,
  block_table=table, block_size=16, actual_seq_qlen=[2, 5], actual_seq_kvlen=[32, 7], num_query_heads=4,
  num_key_value_heads=1, softmax_scale=576 ** -0.5, input_layout='TND_NTD', sparse_mode=3, out=[buffer, unused])
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
inputs:
  q: [5, 4, 512]
  q_rope: [5, 4, 64]
  latent: [4, 1, 16, 512]
  k_rope: [4, 1, 16, 64]
  table: {shape: [2, 2], dtype: int32, values: "distinct(0, 3)"}
  mask: {dtype: bool, values: "arange(2048) > arange(2048)[:, None]"}
  buffer: [4, 5, 512]
  unused: [1]
