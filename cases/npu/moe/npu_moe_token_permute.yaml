# yaml-language-server: $schema=../../../schemas/case.schema.json
name: forward
op: torch_npu.npu_moe_token_permute(x, expert, kept)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
matrix:
  size:
    - {T: 333, H: 64, K: 4, E: 8, kept: null}  # long runs of one expert, which must keep their order
    - {T: 37, H: 1001, K: 2, E: 64, kept: 50}
inputs:
  x: [T, H]
  expert: {shape: [T, K], dtype: int64, values: "distinct(0, E - 1, along=-1)"}
---
name: backward
op: torch_npu.npu_moe_token_permute(x, expert)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
inputs:
  x: [37, 200]
  expert: {shape: [37, 4], dtype: int64, values: "distinct(0, 15, along=-1)"}
grad: [x]
