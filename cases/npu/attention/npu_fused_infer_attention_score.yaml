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
---
name: latent-prefill
description: MLA's prefill, with the defaults that vllm-ascend spells out
op: >-
  torch_npu.npu_fused_infer_attention_score(q, k, v, query_rope=q_rope, key_rope=k_rope, actual_seq_lengths=[5, 22],
  actual_seq_lengths_kv=[40, 47], num_heads=2, num_key_value_heads=2, input_layout='TND', scale=192 ** -0.5,
  atten_mask=None, sparse_mode=0, antiquant_mode=0, antiquant_scale=None, softmax_lse_flag=True)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
inputs:
  q: [22, 2, 128]
  k: [47, 2, 128]
  v: [47, 2, 128]
  q_rope: [22, 2, 64]
  k_rope: [47, 2, 64]
---
name: int8-cache
op: >-
  torch_npu.npu_fused_infer_attention_score(q, k_cache, v_cache, key_antiquant_scale=k_step, value_antiquant_scale=v_step,
  block_table=table, block_size=128, actual_seq_lengths_kv=[130, 17], num_heads=10, num_key_value_heads=1,
  input_layout='BNSD', scale=128 ** -0.5, inner_precise=1)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
inputs:
  q: [2, 10, 1, 128]
  k_cache: &cache {shape: [4, 1, 4, 128, 32], dtype: int8, integers: [-128, 127]}  # in the NZ order
  v_cache: *cache
  k_step: &step {shape: [1, 1, 128], uniform: [0.005, 0.02]}
  v_step: *step
  table: {shape: [2, 2], dtype: int32, values: "distinct(0, 3)"}
---
name: into-buffers
op: >-
  torch_npu.npu_fused_infer_attention_score.out(q, k, v, actual_seq_lengths=[5, 22], actual_seq_lengths_kv=[40, 47],
  num_heads=4, num_key_value_heads=2, input_layout='TND', scale=128 ** -0.5, softmax_lse_flag=True, out=[buffer, sums])
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
inputs:
  q: [22, 4, 128]
  k: [47, 2, 128]
  v: [47, 2, 128]
  buffer: [22, 4, 128]
  sums: {shape: [22, 4, 1], dtype: fp32}
