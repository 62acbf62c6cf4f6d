# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_add_rms_norm_cast(x1, x2, gamma)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  shape: [[17, 4096], [2, 5, 1001]]
inputs:
  x1: shape
  x2: shape
  gamma: {shape: "shape[-1:]", uniform: [0.5, 2]}
