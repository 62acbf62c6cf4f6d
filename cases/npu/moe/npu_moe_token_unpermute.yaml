# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_moe_token_unpermute(rows, place, probs)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
matrix:
  size: [{T: 19, H: 1024, K: 8}, {T: 37, H: 200, K: 2}]
inputs:
  rows: [T * K, H]
  place: {shape: [T * K], dtype: int32, values: "distinct(0, T * K - 1)"}
  probs: {shape: [T, K], uniform: [0, 1]}
grad: [rows, probs]
