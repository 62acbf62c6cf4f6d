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
---
name: static
op: >-
  torch_npu.npu_dequant_swiglu_quant(x, weight_scale=weight_scale, activation_scale=token_scale, bias=bias,
  quant_scale=step, quant_offset=offset, activate_left=True)
requires: {soc: [Ascend910B, Ascend910_93]}
matrix:
  form: [{bias_dtype: int32, reach: 9000}, {bias_dtype: fp32, reach: 2}]
inputs:
  x: {shape: [9, 256], dtype: int32, integers: [-20000, 20000]}
  weight_scale: {shape: [1, 256], uniform: [0.005, 0.02]}
  token_scale: {shape: [9, 1], uniform: [0.005, 0.02]}
  bias: {shape: [1, 256], dtype: bias_dtype, integers: [-reach, reach]}
  step: {shape: [1], uniform: [0.05, 0.1]}
  offset: {shape: [1], uniform: [-9, 9]}
