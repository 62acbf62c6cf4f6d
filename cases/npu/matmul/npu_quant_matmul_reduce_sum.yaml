# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_quant_matmul_reduce_sum(x1, x2, x1_scale=x1_scale, x2_scale=x2_scale)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
matrix:
  size: [{B: 2, M: 16, K: 512, N: 128}, {B: 5, M: 33, K: 96, N: 64}]
inputs:
  x1: {shape: [B, M, K], dtype: int8, integers: [-128, 127]}
  x2: {shape: [B, K, N], dtype: int8, integers: [-128, 127], format: FRACTAL_NZ}
  x1_scale: {shape: [B, M], dtype: fp32, uniform: [0.002, 0.008]}
  x2_scale: {shape: [N], uniform: [0.001, 0.004]}
