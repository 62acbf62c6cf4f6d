# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu._npu_paged_attention_splitfuse(q, k_cache, v_cache, table, lengths.cpu(), mask, counts.cpu(), 2, 4, 0.125,
  result)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
let: {lens: [129, 33, 17], new: [1, 20, 17]}
inputs:
  q: [sum(new), 4, 64]
  k_cache: [6, 128, 2, 64]
  v_cache: [6, 128, 2, 64]
  table: {shape: [3, 2], dtype: int32, values: "distinct(0, 5)"}
  lengths: {dtype: int32, values: lens}
  counts: {dtype: int32, values: new}
  result: [sum(new), 4, 64]
  mask: {values: "-10000 * (arange(144) > cat([arange(n - m, n) for n, m in zip(lens, new)])[:, None])"}
