# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_grouped_matmul_swiglu_quant(x, weight, ends, weight_scale, x_scale)
requires: {soc: [Ascend910B, Ascend910_93]}
matrix:
  size: [{M: 67, used: 67, K: 512, N: 256, E: 2}, {M: 16, used: 5, K: 128, N: 128, E: 8}]
inputs:
  x: {shape: [M, K], dtype: int8, integers: [-128, 127]}
  weight: {shape: [E, K, N], dtype: int8, integers: [-128, 127], format: FRACTAL_NZ}
  ends: {shape: [E], dtype: int64, values: running_sum(partition(used))}
  weight_scale: {shape: [E, N], uniform: [0.001, 0.004]}
  x_scale: {shape: [M], uniform: [0.002, 0.008]}
