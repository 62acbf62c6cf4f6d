# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_mm_reduce_scatter_base(x, w, group_name, world_size, reduce_op='sum')
requires: {soc: [Ascend910B, Ascend910_93]}
ranks: [2, 8]
dtype: [fp16, bf16]
matrix:
  size:  # each rank gets M rows
    - {M: 16, K: 512, N: 64, view: contiguous}
    - {M: 5, K: 257, N: 33, view: transposed}
inputs:
  x: [world_size * M, K]
  w: {shape: [K, N], layout: view}
---
name: int8
op: >-
  torch_npu.npu_mm_reduce_scatter_base(x, w, group_name, world_size, x1_scale=per_token, x2_scale=scale,
  output_dtype=dtype, comm_mode='aiv')
requires: {soc: [Ascend910B, Ascend910_93], functions: torch_npu.npu_mm_reduce_scatter_base.comm_mode}
ranks: 2
dtype: [fp16, bf16]
inputs:
  x: {shape: [32, 256], dtype: int8, integers: [-128, 127]}
  w: {shape: [256, 64], dtype: int8, integers: [-128, 127]}
  per_token: {shape: [32, 1], dtype: fp32, uniform: [0.005, 0.02]}
  scale: {shape: [1, 64], dtype: fp32, uniform: [0.001, 0.004]}
