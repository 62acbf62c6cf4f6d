# yaml-language-server: $schema=../../schemas/case.schema.json
name: each-row
op: cross_entropy(logits, target, reduction='none')
dtype: [fp16, bf16, fp32]
matrix:
  classes: [1000, 4099]
inputs:
  logits: {shape: [67, classes], normal: [0, 2]}
  target: {shape: [67], dtype: int64, values: "where(bernoulli(0.2), -100, integers(0, classes - 1))"}
---
name: confident-rows
description: The loss of a well-predicted row is close to 0, and still has all its digits
op: cross_entropy(logits, target, reduction='none')
dtype: [fp16, bf16, fp32]
inputs:
  target: {shape: [67], dtype: int64, integers: [0, 9]}
  logits: {shape: [67, 10], values: "normal(0, 0.5) + 7 * one_hot(target, 10)"}
golden:
  shifted: logits - logits.amax(-1, True)
  out: log(exp(shifted).sum(-1)) - shifted.gather(1, target[:, None])[:, 0]
standard: derived-strict
xfail:
  reason: PyTorch's CPU log_softmax rounds the sum of exponentials to the input's dtype
  when: device == 'cpu' and dtype != fp32
---
name: mean-of-many-rows
description: The mean is small, though the sum is beyond fp16
op: cross_entropy(logits, target)
dtype: [fp16, fp32]
matrix:
  rows: [64, 32768, 70001]
inputs:
  logits: {shape: [rows, 10], values: 0}
  target: {shape: [rows], dtype: int64, integers: [0, 9]}
golden:
  log_p: log_softmax(logits, -1)
  out: -log_p.gather(1, target[:, None]).mean()
xfail:
  reason: PyTorch's CPU kernel adds the losses in fp16, where they overflow (https://github.com/pytorch/pytorch/issues/85791)
  when: device == 'cpu' and dtype == fp16 and rows * log(10) > 65504
---
name: mean-of-equal-losses
op: nll_loss(log_p, target)
dtype: [fp16, bf16, fp32]
matrix:
  rows: [4, 32768]
inputs:
  log_p: {shape: [rows, 2], values: -3.625}
  target: {shape: [rows], dtype: int64, integers: [0, 1]}
xfail:
  reason: PyTorch's CPU kernel adds the losses in the input's dtype, which is 7 ulps off in bf16 and overflows in fp16
  when: device == 'cpu' and dtype != fp32 and rows > 4
