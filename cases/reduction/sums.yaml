# yaml-language-server: $schema=../../schemas/case.schema.json
name: sum-and-mean
description: Along the fast axis and the slow one, at lengths around a vector width
op: (x.sum(axis), x.mean(axis))
dtype: [fp16, bf16, fp32]
matrix:
  n: [1, 15, 33, 1025]
  axis: [0, 1]
inputs:
  x: "[n, 37] if axis == 0 else [37, n]"
outputs: [sum, mean]
---
name: long
description: Constant or same-sign data stalls a narrow accumulator
op: (x.sum(axis), x.mean(axis))
dtype: [fp16, bf16, fp32]
matrix:
  data: [{centre: 0.1, spread: 0}, {centre: 0.5, spread: 0.25}]
  axis: [0, 1]
let: {n: 40001}
inputs:
  x: {shape: "[n, 3] if axis == 0 else [3, n]", normal: [centre, spread]}
outputs: [sum, mean]
---
name: mean-of-a-sum-that-overflows
op: x.mean(-1)
dtype: fp16
inputs:
  x: {shape: [5, 4097], uniform: [30000, 60000]}
---
name: several-axes
op: x.sum(axes, keepdim=True)
dtype: [fp16, bf16, fp32]
matrix:
  axes: [[0, 2], [1, 2, 3]]
  view: [strided, channels_last]
inputs:
  x: {shape: [3, 5, 17, 9], layout: view}
---
name: empty
description: A sum of nothing is 0, and a product of nothing is 1
op: (x.sum(1), x.prod(1))
dtype: [fp16, fp32]
inputs:
  x: [5, 0]
outputs: [sum, prod]
standard: exact
---
name: counts
description: Small integers are widened before they are added
op: x.sum(-1)
dtype: [bool, uint8, int8, int32]
inputs:
  x: {shape: [3, 70001], integers: [0, 1]}
golden: wide(x).sum(-1).long()
---
name: cumsum
op: x.cumsum(axis)
dtype: [fp16, bf16, fp32]
matrix:
  axis: [0, 1]
let: {n: 1027}
inputs:
  x: {shape: "[n, 5] if axis == 0 else [5, n]", uniform: [0, 1]}
xfail:
  reason: PyTorch's CUDA kernels keep the running sum in the tensor's dtype
  when: device == 'cuda' and dtype != fp32
