# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu._npu_paged_attention_splitfuse_v2(q, k_cache, v_cache, table, lengths, mask, counts.cpu(), 2, 4, 0.125,
  mask_type=5, out=result)
requires: {soc: Ascend310P}
dtype: fp16
let: {lens: [129, 33, 17], new: [1, 20, 17]}
inputs:
  q: [sum(new), 4, 64]
  k_cache: &cache {shape: [6, 2 * 64 // 16, 128, 16], format: FRACTAL_NZ}
  v_cache: *cache
  table: {shape: [3, 2], dtype: int32, values: "distinct(0, 5)"}
  lengths: {dtype: int32, values: lens}
  counts: {dtype: int32, values: new}
  result: [sum(new), 4, 64]
  mask: {values: "-10000 * ones(2048, 2048).triu(1)"}
