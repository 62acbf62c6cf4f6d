# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_add_layer_norm(x1, x2, gamma, beta, 1e-5, True)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  data:
    - {shape: [17, 4096], mean: 0}
    - {shape: [2, 5, 1001], mean: 10}
    - {shape: [33, 8], mean: 0}
inputs:
  x1: {shape: shape, normal: [mean, 1]}
  x2: shape
  gamma: {shape: "shape[-1:]", uniform: [0.5, 2]}
  beta: shape[-1:]
---
name: mixed
op: torch_npu.npu_add_layer_norm(x1, x2, gamma, beta, 1e-5, True)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
inputs:
  x1: [9, 200]
  x2: {shape: [9, 200], dtype: fp32}
  gamma: {shape: [200], dtype: fp32, uniform: [0.5, 2]}
  beta: {shape: [200], dtype: fp32}
