# yaml-language-server: $schema=../../../schemas/case.schema.json
name: int4
op: torch_npu.npu_kronecker_quant(x, left, right, clip_ratio=clip, dst_dtype=int32)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  size: [{T: 16, M: 16, N: 32, clip: 1.0}, {T: 9, M: 7, N: 16, clip: 0.8}]
inputs:
  x: [T, M, N]
  left: {shape: [M, M], normal: [0, M ** -0.5]}
  right: {shape: [N, N], normal: [0, N ** -0.5]}
---
name: mx
op: torch_npu.npu_kronecker_quant(x, left, right, 1.0, dst_dtype=torch_npu.float4_e2m1fn_x2)
requires: {soc: Ascend950}
dtype: [fp16, bf16]
inputs:
  x: [9, 8, 32]
  left: {shape: [8, 8], normal: [0, 0.35]}
  right: {shape: [32, 32], normal: [0, 0.18]}
