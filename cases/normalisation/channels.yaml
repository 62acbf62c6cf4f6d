# yaml-language-server: $schema=../../schemas/case.schema.json
name: group-norm
op: group_norm(x, 3, weight, bias)
dtype: [fp16, bf16, fp32]
matrix:
  view: [contiguous, channels_last]
  centre: [0, 300]
where: centre == 0 or dtype == fp32  # a mean near 300 that is stored in 16 bits is off by much of the spread
inputs:
  x: {shape: [2, 6, 17, 19], normal: [centre, 1], layout: view}
  weight: {shape: [6], uniform: [0.5, 2]}
  bias: [6]
xfail:
  reason: PyTorch's channels-last CPU kernel takes the variance as E[x^2] - E[x]^2, which cancels
  when: >-
    device == 'cpu' and (view == 'channels_last' or variant == 'x-channels-last') and (centre > 0 or 'mean' in variant)
---
name: batch-norm-training
description: Parameters and running statistics are fp32, as in mixed-precision training
op: batch_norm(x, running_mean, running_var, weight, bias, training=True, momentum=0.25)
dtype: [fp16, bf16, fp32]
matrix:
  view: [contiguous, channels_last]
  centre: [0, 100]
let: {C: 19}
inputs:
  x: {shape: [4, C, 9, 11], normal: [centre, 1], layout: view}
  running_mean: {shape: [C], dtype: fp32}
  running_var: {shape: [C], dtype: fp32, uniform: [0.5, 2]}
  weight: {shape: [C], dtype: fp32, uniform: [0.5, 2]}
  bias: {shape: [C], dtype: fp32}
mutates: [running_mean, running_var]
---
name: batch-norm-inference
op: batch_norm(x, running_mean, running_var, weight, bias)
dtype: [fp16, bf16, fp32]
let: {C: 19}
inputs:
  x: [4, C, 33]
  running_mean: {shape: [C], dtype: fp32}
  running_var: {shape: [C], dtype: fp32, uniform: [1e-4, 2]}
  weight: {shape: [C], dtype: fp32}
  bias: {shape: [C], dtype: fp32}
