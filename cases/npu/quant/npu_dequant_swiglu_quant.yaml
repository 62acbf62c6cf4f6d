# yaml-language-server: $schema=../../../schemas/case.schema.json
name: grouped
op: >-
  torch_npu.npu_dequant_swiglu_quant(x, weight_scale=weight_scale, activation_scale=token_scale, quant_scale=smooth,
  group_index=counts, activate_left=left, quant_mode=1)
requires: {soc: [Ascend910B, Ascend910_93]}
matrix:
  size:
    - {T: 67, used: 67, H: 1024, E: 4}
    - {T: 40, used: 29, H: 192, E: 3}
    - {T: 5, used: 5, H: 64, E: 8}  # some groups must be empty
  left: [false, true]
inputs:
  x: {shape: [T, 2 * H], dtype: int32, integers: [-20000, 20000]}
  weight_scale: {shape: [E, 2 * H], uniform: [0.005, 0.02]}
  token_scale: {shape: [T, 1], uniform: [0.005, 0.02]}
  smooth: {shape: [E, H], uniform: [0.5, 2]}
  counts: {shape: [E], dtype: int64, values: partition(used)}
---
name: float-input
op: torch_npu.npu_dequant_swiglu_quant(x, activate_left=left, quant_mode=1)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  size: [{T: 33, H: 1024}, {T: 7, H: 1001}]
  left: [false, true]
inputs:
  x: [T, 2 * H]
