# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_quant_scatter_(cache, starts, updates, scales, zero if shifted else None)
requires: {soc: Ascend910B}
matrix:
  types:
    - {dtype: fp16, scale_dtype: fp32, zero_dtype: int32}
    - {dtype: bf16, scale_dtype: bf16, zero_dtype: bf16}
  size: [{S: 1, shifted: false}, {S: 7, shifted: true}]
inputs:
  cache: {shape: [3, 20, 256], dtype: int8, integers: [-128, 127]}
  starts: {shape: [3], dtype: int32, integers: [0, 20 - S]}
  updates: [3, S, 256]
  scales: {shape: [1, 1, 256], dtype: scale_dtype, uniform: [0.015, 0.05]}  # a few results saturate
  zero: {shape: [1, 1, 256], dtype: zero_dtype, integers: [-10, 10]}
