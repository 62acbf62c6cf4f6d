# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_group_norm_silu(x, weight, bias, groups)
requires: {soc: Ascend910B}
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {shape: [2, 64, 16, 16], groups: 32}
    - {shape: [3, 15, 67], groups: 5}
inputs:
  x: {shape: shape, normal: [1, 2]}
  weight: {shape: "shape[1:2]", uniform: [0.5, 2]}
  bias: shape[1:2]
