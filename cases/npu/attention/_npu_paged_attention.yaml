# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu._npu_paged_attention(q, k_cache, v_cache, Nkv, Nq, D ** -0.5, table, lengths.cpu(), result)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  problem: [{Nq: 8, Nkv: 2, D: 128, lens: [1, 128, 129]}, {Nq: 3, Nkv: 3, D: 64, lens: [250, 17]}]
inputs:
  q: [len(lens), Nq, D]
  k_cache: [8, 128, Nkv, D]
  v_cache: [8, 128, Nkv, D]
  table: {shape: [len(lens), 2], dtype: int32, values: "distinct(0, 7)"}
  lengths: {dtype: int32, values: lens}
  result: [len(lens), Nq, D]
