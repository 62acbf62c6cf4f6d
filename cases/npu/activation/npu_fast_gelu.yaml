# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_fast_gelu(x)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  data: [{shape: [8, 4096], reach: 3}, {shape: [3, 5, 67], reach: 40}]
inputs:
  x: {shape: shape, uniform: [-reach, reach], special: [0]}
grad: [x]
