# yaml-language-server: $schema=../../../schemas/case.schema.json
name: forward
op: torch_npu.npu_rms_norm(x, gamma, epsilon=eps)
requires: {soc: [Ascend910B, Ascend910_93]}
matrix:
  types:
    - {dtype: fp16, gamma_dtype: fp16}
    - {dtype: fp16, gamma_dtype: fp32}
    - {dtype: bf16, gamma_dtype: bf16}
    - {dtype: bf16, gamma_dtype: fp32}
    - {dtype: fp32, gamma_dtype: fp32}
  data:
    - {rows: [37], cols: [4096], std: 1, view: contiguous}
    - {rows: [2, 5], cols: [1001], std: 1, view: strided}
    - {rows: [3], cols: [4, 33], std: 1, view: contiguous}
    - {rows: [9], cols: [257], std: 0.003, view: contiguous}  # epsilon matters
    - {rows: [9], cols: [257], std: 300, view: contiguous}  # squares overflow fp16
let: {eps: 1e-5}
inputs:
  x: {shape: rows + cols, normal: [0, std], layout: view}
  gamma: {shape: cols, dtype: gamma_dtype, uniform: [0.5, 2]}
---
name: backward
op: torch_npu.npu_rms_norm(x, gamma)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  size: [{T: 64, H: 1024}, {T: 7, H: 1001}]
inputs:
  x: [T, H]
  gamma: {shape: [H], uniform: [0.5, 2]}
grad: {wrt: [x, gamma], of: y}
