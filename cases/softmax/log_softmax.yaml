# yaml-language-server: $schema=../../schemas/case.schema.json
name: widths
op: log_softmax(x, axis)
dtype: [fp16, bf16, fp32]
matrix:
  n: [257, 1025]
  axis: [0, 1]
inputs:
  x: {shape: "[n, 67] if axis == 0 else [67, n]", normal: [0, 1]}
---
name: one-logit-leads
description: The sum of exponentials is just above 1, and the leader's result is all in its last digits
op: log_softmax(x, axis)
dtype: [fp16, bf16, fp32]
matrix:
  axis: [0, 1]
inputs:
  x: {shape: [33, 33], values: "normal(0, 0.5) + 8 * eye(33)"}
standard: derived-strict
xfail:
  reason: Along the last axis, PyTorch's CPU kernel rounds the sum of exponentials to the input's dtype
  when: device == 'cpu' and dtype != fp32 and axis == 1
---
name: vocabulary
description: Most logits are equal, so the sum of exponentials is about the row's length
op: log_softmax(x, -1)
dtype: [fp16, bf16, fp32]
matrix:
  n: [32000, 151936]
inputs:
  x: {values: "where(arange(n) % 100 == 1, -16, 0)"}
xfail:
  reason: PyTorch's CPU kernel rounds the sum of exponentials to fp16, where it overflows, so every result is -Inf
  when: device == 'cpu' and dtype == fp16 and n > 65504
