# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_grouped_matmul_add_(total, x, slope, ends)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  size: [{T: 512, M: 64, N: 128, E: 2}, {T: 67, M: 33, N: 80, E: 4}]
inputs:
  total: {shape: [E * M, N], dtype: fp32}
  x: [T, M]
  slope: [T, N]
  ends: {shape: [E], dtype: int64, values: running_sum(partition(T))}
