# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_grouped_matmul_swiglu_quant_v2(x, [weight], [weight_scale], x_scale,
  rows if as_counts else rows.cumsum(0), dequant_dtype=fp32, group_list_type=int(as_counts))
requires: {soc: [Ascend910B, Ascend910_93]}
matrix:
  size:
    - {M: 67, used: 67, K: 512, N: 256, E: 2, as_counts: false}
    - {M: 16, used: 5, K: 128, N: 128, E: 8, as_counts: true}
inputs:
  x: {shape: [M, K], dtype: int8, integers: [-128, 127]}
  weight: {shape: [E, K, N], dtype: int8, integers: [-128, 127], format: FRACTAL_NZ}
  rows: {shape: [E], dtype: int64, values: partition(used)}
  weight_scale: {shape: [E, N], uniform: [0.001, 0.004]}
  x_scale: {shape: [M], uniform: [0.002, 0.008]}
---
name: fp8
op: >-
  torch_npu.npu_grouped_matmul_swiglu_quant_v2(x, [weight], [weight_scale], x_scale, ends, dequant_dtype=fp32,
  quant_dtype=float8_e4m3fn)
requires: {soc: Ascend950}
let: {M: 21, K: 64, N: 128, E: 3}
inputs:
  x: {shape: [M, K], dtype: float8_e4m3fn}
  weight: {shape: [E, K, N], dtype: float8_e4m3fn}
  ends: {shape: [E], dtype: int64, values: running_sum(partition(M - 4))}
  weight_scale: {shape: [E, N], dtype: fp32, uniform: [0.1, 0.4]}
  x_scale: {shape: [M], dtype: fp32, uniform: [0.5, 2]}
---
name: mx
op: >-
  torch_npu.npu_grouped_matmul_swiglu_quant_v2(x, [weight.mT], [exponents.transpose(1, 2)], token_exponents, ends,
  dequant_mode=2, dequant_dtype=fp32, quant_mode=2, quant_dtype=float8_e4m3fn,
  x_dtype=torch_npu.float4_e2m1fn_x2 if bits == 4 else None,
  weight_dtype=torch_npu.float4_e2m1fn_x2 if bits == 4 else None, weight_scale_dtype=torch_npu.float8_e8m0fnu,
  x_scale_dtype=torch_npu.float8_e8m0fnu)
requires: {soc: Ascend950}
matrix:
  bits: [8, 4]
let: {M: 21, K: 128, N: 256, E: 2, kind: float8_e4m3fn if bits == 8 else uint8}
inputs:
  x: {shape: [M, K * bits // 8], dtype: kind, values: "normal(0, 2) if bits == 8 else integers(0, 255)"}
  weight: {shape: [E, N, K * bits // 8], dtype: kind, values: "normal(0, 2) if bits == 8 else integers(0, 255)"}
  ends: {shape: [E], dtype: int64, values: running_sum(partition(M - 4))}
  token_exponents: {shape: [M, K // 64, 2], dtype: uint8, integers: [123, 125]}
  exponents: {shape: [E, N, K // 64, 2], dtype: uint8, integers: [123, 125]}
