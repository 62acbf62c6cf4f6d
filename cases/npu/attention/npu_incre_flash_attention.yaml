# yaml-language-server: $schema=../../../schemas/case.schema.json
name: padded
op: >-
  torch_npu.npu_incre_flash_attention(q, k, v, actual_seq_lengths=lens, num_heads=Nq, num_key_value_heads=Nkv,
  antiquant_scale=scale if quantised else None, antiquant_offset=shift if quantised else None,
  scale_value=D ** -0.5, input_layout='BNSD')
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  problem: [{Nq: 8, Nkv: 2, D: 128, lens: [1, 128, 129]}, {Nq: 3, Nkv: 3, D: 64, lens: [513, 17]}]
  quantised: [false, true]
let:
  B: len(lens)
  S: max(lens) + 3
inputs:
  q: [B, Nq, 1, D]
  k: &cache
    shape: [B, Nkv, S, D]
    dtype: int8 if quantised else dtype
    values: integers(-128, 127) if quantised else normal(0, 1)
  v: *cache
  scale: {shape: [2, Nkv, 1, D], uniform: [0.005, 0.02]}
  shift: {shape: [2, Nkv, 1, D], integers: [-5, 5]}
---
name: paged
op: >-
  torch_npu.npu_incre_flash_attention(q, k_cache, v_cache, block_table=table, block_size=page,
  actual_seq_lengths=lens, num_heads=Nq, num_key_value_heads=Nkv, scale_value=D ** -0.5, input_layout='BSH')
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  paging: [{page: 128, lens: [1, 128, 129]}, {page: 16, lens: [100, 17]}]
let:
  Nq: 8
  Nkv: 2
  D: 128
  B: len(lens)
  per_seq: ceil_div(max(lens), page)
  pages: B * per_seq + 2
inputs:
  q: [B, 1, Nq * D]
  k_cache: [pages, page, Nkv * D]
  v_cache: [pages, page, Nkv * D]
  table: {shape: [B, per_seq], dtype: int32, values: "distinct(0, pages - 1)"}
