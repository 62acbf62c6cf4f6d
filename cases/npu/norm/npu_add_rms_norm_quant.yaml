# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_add_rms_norm_quant(x1, x2, gamma, scales, zero if shifted else None, beta if shifted else None,
  epsilon=eps)
requires: {soc: [Ascend910B, Ascend910_93]}
matrix:
  types:
    - {dtype: fp16, scale_dtype: fp32, zero_dtype: int32}
    - {dtype: bf16, scale_dtype: bf16, zero_dtype: bf16}
  size: [{rows: [37], H: 4096}, {rows: [2, 5], H: 1001}, {rows: [1], H: 33}]
  shifted: [false, true]
let: {eps: 1e-5}
inputs:
  x1: rows + [H]
  x2: rows + [H]
  gamma: {shape: [H], uniform: [0.5, 2]}
  beta: [H]
  scales: {shape: [H], dtype: scale_dtype, uniform: [0.03, 0.1]}  # a few results saturate
  zero: {shape: [H], dtype: zero_dtype, integers: [-10, 10]}
