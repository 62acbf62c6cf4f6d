# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_gelu_mul(x, approximate=form)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  form: [none, tanh]
  shape: [[33, 1024], [3, 5, 96]]
inputs:
  x: {shape: shape, normal: [0, 2]}
