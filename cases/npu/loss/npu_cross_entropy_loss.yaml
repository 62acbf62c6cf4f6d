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
golden:
  log_prob: log_softmax(x, -1)
  loss: cross_entropy(x, target, weight, ignore_index=3, reduction=how, label_smoothing=smoothing).view(-1)
reduction: C
outputs:
  loss: {reduction: C if how == 'none' else C + N}
  log_prob:
  z_loss: ignore
  z_lse: ignore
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
golden:
  # `change` is zero. It carries log_softmax's gradient, so that the baseline's starts from the rounded log_prob.
  log_prob: log_softmax(x, -1).detach()
  change: x - x.detach()
  loss: nll_loss(log_prob + change - (exp(log_prob) * change).sum(-1, True), target, reduction=how).view(-1)
baseline: {round: [log_prob]}
reduction: C
grad: {wrt: [x], of: loss}
outputs:
  loss: {reduction: C if how == 'none' else C + N}
  log_prob:
  z_loss: ignore
  z_lse: ignore
