# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_kv_quant_sparse_flash_attention(q, cache, cache, picks, 576 ** -0.5, 2, 2, block_table=table,
  actual_seq_lengths_query=q_lengths, actual_seq_lengths_kv=k_lengths, sparse_block_size=1, layout_query='TND',
  layout_kv='PA_BSND', sparse_mode=3, attention_mode=2, quant_scale_repo_mode=1)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
inputs:
  q: [5, 4, 576]
  codes: {shape: [6, 16, 1, 512], dtype: int8, integers: [-127, 127]}
  k_rope: [6, 16, 1, 64]
  steps: {shape: [6, 16, 1, 4], dtype: fp32, uniform: [0.005, 0.02]}
  cache: {dtype: int8, values: "cat([codes, k_rope.to(bf16).view(int8), steps.float().view(int8)], -1)"}
  table: {shape: [2, 3], dtype: int32, values: "distinct(0, 5)"}
  q_lengths: {dtype: int32, values: [2, 5]}
  k_lengths: {dtype: int32, values: [48, 35]}
  picks: {shape: [5, 1, 16], dtype: int32, values: "distinct(0, 32, along=-1)"}
