# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_add_rms_norm_dynamic_quant(x1, x2, gamma, smooth_scale1=smooth1 if smoothed > 0 else None,
  smooth_scale2=smooth2 if smoothed > 1 else None, beta=beta if shifted else None, epsilon=eps,
  output_mask=[True, smoothed > 1])
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  size: [{rows: [37], H: 4096}, {rows: [3, 11], H: 1001}]
  options: [{smoothed: 0, shifted: false}, {smoothed: 1, shifted: true}, {smoothed: 2, shifted: false}]
let: {eps: 1e-5}
inputs:
  x1: rows + [H]
  x2: rows + [H]
  gamma: {shape: [H], uniform: [0.5, 2]}
  beta: [H]
  smooth1: {shape: [H], uniform: [0.5, 2]}
  smooth2: {shape: [H], uniform: [0.5, 2]}
