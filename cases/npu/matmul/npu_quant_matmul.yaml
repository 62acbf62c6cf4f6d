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
  # torch_npu may cut a float32 scale to its top 19 bits, so these have no more.
  scale: {shape: [scales], dtype: scale_dtype, values: "round_to(uniform(0.001, 0.004), hifloat32)"}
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
  scale: {shape: [N], values: "round_to(uniform(1e-4, 3e-4), hifloat32) if target == int8 else 1"}
  shift: {shape: [N], integers: [-10, 10]}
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
