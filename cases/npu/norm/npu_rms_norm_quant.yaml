# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_rms_norm_quant(x, gamma, beta, scale, offset, 1e-5)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  shape: [[17, 4096], [2, 5, 1008]]
inputs:
  x: shape
  gamma: {shape: "shape[-1:]", uniform: [0.5, 2]}
  beta: shape[-1:]
  scale: {shape: [1], uniform: [0.033, 0.05]}  # a few results saturate
  offset: {shape: [1], dtype: int8, integers: [3, 10]}
