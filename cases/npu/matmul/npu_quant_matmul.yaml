# yaml-language-server: $schema=../../../schemas/case.schema.json
name: to-float
op: >-
  torch_npu.npu_quant_matmul(x1, x2, scale, pertoken_scale=token_scale if per_token else None, bias=bias,
  output_dtype=dtype)
requires: {soc: [Ascend910B, Ascend910_93]}
matrix:
  types:
    - {dtype: fp16, scale_dtype: fp32, bias_dtype: int32, per_token: false}
    - {dtype: fp16, scale_dtype: fp32, bias_dtype: fp32, per_token: true}
    - {dtype: bf16, scale_dtype: bf16, bias_dtype: bf16, per_token: false}
    - {dtype: bf16, scale_dtype: fp32, bias_dtype: int32, per_token: true}
  size:
    - {batch: [], M: 1, K: 4096, N: 128, scales: 128, view: contiguous}
    - {batch: [], M: 67, K: 1001, N: 33, scales: 33, view: transposed}
    - {batch: [3], M: 17, K: 64, N: 80, scales: 1, view: contiguous}
inputs:
  x1: {shape: "batch + [M, K]", dtype: int8, integers: [-128, 127]}
  x2: {shape: [K, N], dtype: int8, integers: [-128, 127], layout: view}
  scale: {shape: [scales], dtype: scale_dtype, uniform: [0.001, 0.004]}
  token_scale: {shape: [M], dtype: fp32, uniform: [0.5, 2]}
  bias: {shape: [N], dtype: bias_dtype, values: "integers(-50000, 50000) if bias_dtype == int32 else normal(0, 100)"}
---
name: to-integer
op: torch_npu.npu_quant_matmul(x1, x2, scale, offset=shift if target == int8 else None, bias=bias, output_dtype=target)
requires: {soc: [Ascend910B, Ascend910_93]}
matrix:
  target: [int8, int32]
  size: [{M: 33, K: 2048, N: 128}, {M: 67, K: 1001, N: 33}]
inputs:
  x1: {shape: [M, K], dtype: int8, integers: [-128, 127]}
  x2: {shape: [K, N], dtype: int8, integers: [-128, 127]}
  scale: {shape: [N], values: "uniform(1e-4, 3e-4) if target == int8 else 1"}
  shift: {shape: [N], uniform: [-10, 10]}
  bias: {shape: [N], dtype: int32, integers: [-50000, 50000]}
---
name: int4
op: torch_npu.npu_quant_matmul(packed1, packed2, scale, output_dtype=dtype)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: fp16
matrix:
  size: [{M: 16, K: 1024, N: 128}, {M: 33, K: 72, N: 40}]
inputs:
  x1: {shape: [M, K], dtype: int8, integers: [-8, 7]}
  x2: {shape: [K, N], dtype: int8, integers: [-8, 7]}
  packed1: {dtype: int32, values: pack_int4(x1)}
  packed2: {dtype: int32, values: pack_int4(x2)}
  scale: {shape: [N], dtype: fp32, values: "round_to(uniform(0.01, 0.04), hifloat32)"}
---
name: nz-weight
op: torch_npu.npu_quant_matmul(x1, x2, scale, pertoken_scale=token_scale, output_dtype=dtype)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  size: [{M: 16, K: 512, N: 256}, {M: 33, K: 200, N: 72}]
inputs:
  x1: {shape: [M, K], dtype: int8, integers: [-128, 127]}
  x2: {shape: [K, N], dtype: int8, integers: [-128, 127], format: FRACTAL_NZ}
  scale: {shape: [N], dtype: fp32, uniform: [0.001, 0.004]}
  token_scale: {shape: [M], dtype: fp32, uniform: [0.5, 2]}
---
name: int4-transposed
description: The weight is packed along K
op: torch_npu.npu_quant_matmul(packed1, packed2.T, scale, pertoken_scale=token_scale, output_dtype=dtype)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: fp16
inputs:
  packed1: {shape: [9, 16], dtype: int32, integers: [-2 ** 31, 2 ** 31 - 1]}
  packed2: {shape: [40, 16], dtype: int32, integers: [-2 ** 31, 2 ** 31 - 1]}
  scale: {shape: [40], dtype: fp32, uniform: [0.01, 0.04]}
  token_scale: {shape: [9], dtype: fp32, uniform: [0.5, 2]}
---
name: packed-scale
description: The scale holds the bits of a float32, of which the top 19 count
op: torch_npu.npu_quant_matmul(x1, x2, scale, bias=bias, output_dtype=dtype)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: fp16
inputs:
  x1: {shape: [33, 128], dtype: int8, integers: [-128, 127]}
  x2: {shape: [128, 64], dtype: int8, integers: [-128, 127]}
  scale: {shape: [64], dtype: int64, integers: [0x3A800000, 0x3B800000]}  # from 0.001 to 0.004
  bias: {shape: [64], dtype: int32, integers: [-50000, 50000]}
---
name: fp8
op: torch_npu.npu_quant_matmul(x1, x2, scale, pertoken_scale=token_scale, bias=bias, output_dtype=dtype)
requires: {soc: Ascend950}
dtype: [fp16, bf16]
inputs:
  x1: {shape: [17, 128], dtype: float8_e4m3fn}
  x2: {shape: [128, 48], dtype: float8_e4m3fn}
  scale: {shape: [48], dtype: fp32, uniform: [0.1, 0.4]}
  token_scale: {shape: [17], dtype: fp32, uniform: [0.5, 2]}
  bias: {shape: [48], dtype: fp32}
---
name: mx
op: >-
  torch_npu.npu_quant_matmul(x1, x2.T, exponents.transpose(0, 1), pertoken_scale=token_exponents, bias=bias,
  output_dtype=dtype, x1_dtype=torch_npu.float4_e2m1fn_x2 if x_bits == 4 else None,
  x2_dtype=torch_npu.float4_e2m1fn_x2 if w_bits == 4 else None, scale_dtype=torch_npu.float8_e8m0fnu,
  pertoken_scale_dtype=torch_npu.float8_e8m0fnu, group_sizes=[1, 1, 32])
requires: {soc: Ascend950}
dtype: [fp16, bf16]
matrix:
  bits: [{x_bits: 8, w_bits: 8}, {x_bits: 8, w_bits: 4}, {x_bits: 4, w_bits: 4}]
skip:
  reason: fp8 by fp4 needs a weight that npu_format_cast has made with customize_dtype, which a case cannot ask for
  when: device == 'npu' and x_bits > w_bits
let: {M: 17, K: 128, N: 48}
inputs:
  x1:
    shape: [M, K * x_bits // 8]
    dtype: float8_e4m3fn if x_bits == 8 else uint8
    values: normal(0, 1) if x_bits == 8 else integers(0, 255)
  x2:
    shape: [N, K * w_bits // 8]
    dtype: float8_e4m3fn if w_bits == 8 else uint8
    values: normal(0, 1) if w_bits == 8 else integers(0, 255)
  token_exponents: {shape: [M, K // 64, 2], dtype: uint8, integers: [124, 128]}
  exponents: {shape: [N, K // 64, 2], dtype: uint8, integers: [124, 128]}
  bias: {shape: [N], dtype: fp32}
