# yaml-language-server: $schema=../../../schemas/case.schema.json
name: paged-decode
op: >-
  torch_npu.npu_fused_infer_attention_score(q, k_cache, v_cache, block_table=table, block_size=page,
  actual_seq_lengths_kv=lens, num_heads=Nq, num_key_value_heads=Nkv, input_layout='BNSD', scale=D ** -0.5,
  softmax_lse_flag=True)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  heads: [{Nq: 8, Nkv: 2, D: 128}, {Nq: 3, Nkv: 3, D: 64}]
  lens: [[1, 128, 129], [300, 17]]
let:
  page: 128
  B: len(lens)
  per_seq: ceil_div(max(lens), page)
  pages: B * per_seq + 2
inputs:
  q: [B, Nq, 1, D]
  k_cache: [pages, Nkv, page, D]
  v_cache: [pages, Nkv, page, D]
  table: {shape: [B, per_seq], dtype: int32, values: "distinct(0, pages - 1)"}
---
name: prefill
op: >-
  torch_npu.npu_fused_infer_attention_score(q, k, v, atten_mask=mask if sparse_mode else None, num_heads=Nq,
  num_key_value_heads=Nkv, input_layout='BSND', scale=D ** -0.5, sparse_mode=sparse_mode)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  problem:
    - {Nq: 2, Nkv: 2, Sq: 33, Skv: 257, D: 64, std: 1, sparse_mode: 0}
    - {Nq: 4, Nkv: 1, Sq: 37, Skv: 70, D: 128, std: 1, sparse_mode: 2}
    - {Nq: 4, Nkv: 2, Sq: 37, Skv: 130, D: 128, std: 1, sparse_mode: 3}
    - {Nq: 2, Nkv: 2, Sq: 65, Skv: 65, D: 64, std: 6, sparse_mode: 3}  # exp overflows unless the largest is taken off
inputs:
  q: {shape: [2, Sq, Nq, D], normal: [0, std]}
  k: {shape: [2, Skv, Nkv, D], normal: [0, std]}
  v: [2, Skv, Nkv, D]
  mask: {dtype: bool, values: "arange(2048) > arange(2048)[:, None]"}
---
name: packed-prefill
op: >-
  torch_npu.npu_fused_infer_attention_score(q, k, v, atten_mask=mask, actual_seq_lengths=running_sum(q_lens),
  actual_seq_lengths_kv=running_sum(kv_lens), num_heads=Nq, num_key_value_heads=Nkv, input_layout='TND',
  scale=D ** -0.5, sparse_mode=3, softmax_lse_flag=True)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  lens: [{q_lens: [5, 64, 17], kv_lens: [5, 64, 17]}, {q_lens: [1, 20], kv_lens: [140, 33]}]
let: {Nq: 4, Nkv: 2, D: 128}
inputs:
  q: [sum(q_lens), Nq, D]
  k: [sum(kv_lens), Nkv, D]
  v: [sum(kv_lens), Nkv, D]
  mask: {dtype: bool, values: "arange(2048) > arange(2048)[:, None]"}
