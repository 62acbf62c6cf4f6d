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
