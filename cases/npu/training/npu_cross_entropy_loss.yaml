# yaml-language-server: $schema=../../../schemas/case.schema.json
name: forward
op: torch_npu.npu_cross_entropy_loss(x, target, weight, reduction=how, ignore_index=3, label_smoothing=smoothing)
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
dtype: [fp16, bf16, fp32]
matrix:
  how: [mean, sum, none]
  data:
    - {N: 33, C: 4099, mean: 0, smoothing: 0.0}
    - {N: 257, C: 10, mean: 100, smoothing: 0.0}  # exp overflows unless the largest is taken off
    - {N: 19, C: 257, mean: 0, smoothing: 0.1}
inputs:
  x: {shape: [N, C], normal: [mean, 2]}
  target: {shape: [N], dtype: int64, integers: [0, C - 1], special: [3, 0, C - 1]}
  weight: {shape: [C], dtype: fp32, uniform: [0.1, 1]}
---
name: backward
description: With a gradient, the documentation allows the other options only at their defaults
op: torch_npu.npu_cross_entropy_loss(x, target, reduction=how)
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
dtype: [fp16, bf16, fp32]
matrix:
  how: [mean, sum, none]
  size: [{N: 9, C: 1001}, {N: 130, C: 10}]
inputs:
  x: {shape: [N, C], normal: [0, 2]}
  target: {shape: [N], dtype: int64, integers: [0, C - 1]}
grad: {wrt: [x], of: loss}
