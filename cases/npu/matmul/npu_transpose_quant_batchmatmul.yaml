# yaml-language-server: $schema=../../../schemas/case.schema.json
name: mx
op: >-
  torch_npu.npu_transpose_quant_batchmatmul(x1, x2, dtype, x1_scale=token_exponents.view(torch.float8_e8m0fnu),
  x2_scale=exponents.view(torch.float8_e8m0fnu), group_sizes=[0, 0, 32], perm_x1=[1, 0, 2], perm_x2=[0, 1, 2],
  perm_y=[1, 0, 2])
requires: {soc: Ascend950}
dtype: [fp16, bf16]
let: {M: 9, B: 3, K: 128, N: 48}
inputs:
  x1: {shape: [M, B, K], dtype: float8_e4m3fn}
  x2: {shape: [B, K, N], dtype: float8_e4m3fn}
  token_exponents: {shape: [M, B, K // 64, 2], dtype: uint8, integers: [124, 128]}
  exponents: {shape: [B, K // 64, N, 2], dtype: uint8, integers: [124, 128]}
---
name: per-token
op: >-
  torch_npu.npu_transpose_quant_batchmatmul(x1, x2, dtype, x1_scale=token_scale, x2_scale=scale, group_sizes=None,
  perm_x1=[1, 0, 2], perm_x2=[0, 1, 2], perm_y=[1, 0, 2])
requires: {soc: Ascend950}
dtype: [fp16, bf16]
inputs:  # this form takes no other K and N
  x1: {shape: [5, 2, 512], dtype: float8_e4m3fn}
  x2: {shape: [2, 512, 128], dtype: float8_e4m3fn}
  token_scale: {shape: [5], dtype: fp32, uniform: [0.5, 2]}
  scale: {shape: [128], dtype: fp32, uniform: [0.1, 0.4]}
