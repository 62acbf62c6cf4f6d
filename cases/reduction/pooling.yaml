# yaml-language-server: $schema=../../schemas/case.schema.json
name: avg-pool2d
op: avg_pool2d(x, 3, stride=2, padding=1, count_include_pad=padded)
dtype: [fp16, bf16, fp32]
matrix:
  padded: [true, false]
  view: [contiguous, channels_last]
inputs:
  x: {shape: [2, 5, 13, 17], layout: view}
---
name: max-pool2d
op: max_pool2d(x, 3, stride=2, padding=1, ceil_mode=True)
dtype: [fp16, bf16, fp32]
matrix:
  view: [contiguous, channels_last]
inputs:
  x: {shape: [2, 5, 13, 18], uniform: [-9, -1], layout: view}
standard: exact
---
name: adaptive-avg-pool
description: Windows of constant data, long enough to stall a sum in bf16 (256 terms) and in fp16 (2048)
op: adaptive_avg_pool2d(x, (2, 1)) if rank == 2 else adaptive_avg_pool3d(x[:, :, :, None], (2, 1, 1))
dtype: [fp16, bf16, fp32]
matrix:
  rank: [2, 3]
  window: [64, 512, 4096]
inputs:
  x: {shape: [1, 3, 2, window], values: 1}
xfail:
  reason: PyTorch's CPU kernel adds in the input's dtype (https://github.com/pytorch/pytorch/pull/165534)
  when: >-
    device == 'cpu' and rank == 3 and dtype != fp32
    and (window > (256 if dtype == bf16 else 2048) or variant == 'x.2-past-a-block')
