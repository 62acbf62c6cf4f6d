# yaml-language-server: $schema=../../../schemas/case.schema.json
description: The second sequence has fewer keys than are asked for
op: >-
  torch_npu.npu_lightning_indexer(q, k, weights, actual_seq_lengths_query=q_lengths, actual_seq_lengths_key=k_lengths,
  block_table=table if paged else None, layout_query='TND' if paged else 'BSND',
  layout_key='PA_BSND' if paged else 'BSND', sparse_mode=sparse_mode, sparse_count=32)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  form: [{paged: true, sparse_mode: 3}, {paged: false, sparse_mode: 0}]
let:
  lens: [70, 10]
  rows: "[6] if paged else [2, 3]"
  slots: "[10, 16] if paged else [2, 70]"
inputs:
  q: rows + [64, 128]
  k: slots + [1, 128]
  weights: {shape: "rows + [64]", uniform: [-1, 1]}
  table: {shape: [2, 5], dtype: int32, values: "distinct(0, 9)"}
  q_lengths: {dtype: int32, values: "[2, 6] if paged else [3, 3]"}
  k_lengths: {dtype: int32, values: lens}
