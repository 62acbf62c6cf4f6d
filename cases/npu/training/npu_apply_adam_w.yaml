# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_apply_adam_w(0.9 ** step, 0.999 ** step, 0.05, 0.1, 0.9, 0.999, 1e-8, slope, None, False, maximize,
  out=(weights, m, v))
requires: {soc: Ascend910B}
dtype: fp32
matrix:
  problem: [{shape: [33, 1001], step: 1, maximize: false}, {shape: [67], step: 100, maximize: true}]
inputs:
  slope: shape
  weights: shape
  m: shape
  v: {shape: shape, uniform: [0.01, 1]}
---
name: narrow
description: The numbers are rounded to the dtype too, which changes 1 - 0.99 by 17 % in bf16
op: >-
  torch_npu.npu_apply_adam_w(0.9 ** 30, 0.99 ** 30, 0.05, 0.1, 0.9, 0.99, 1e-4, slope, None, False, False,
  out=(weights, m, v))
requires: {soc: Ascend910B}
dtype: [fp16, bf16]
inputs:
  slope: [1001]
  weights: [1001]
  m: [1001]
  v: {shape: [1001], uniform: [0.01, 0.1]}
