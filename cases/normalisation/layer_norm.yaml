# yaml-language-server: $schema=../../schemas/case.schema.json
name: widths
op: layer_norm(x, [H], weight, bias)
dtype: [fp16, bf16, fp32]
matrix:
  H: [7, 33, 768, 4099]
inputs:
  x: [9, H]
  weight: {shape: [H], uniform: [0.5, 2]}
  bias: [H]
---
name: hard-data
op: layer_norm(x, [H], eps=1e-5)
dtype: [fp16, bf16, fp32]
matrix:
  data:
    - {centre: 100, spread: 1}  # the mean dwarfs the spread
    - {centre: 0, spread: 0.002}  # epsilon matters
    - {centre: 0, spread: 1000}  # squares overflow fp16
let: {H: 1025}
inputs:
  x: {shape: [9, H], normal: [centre, spread]}
---
name: constant-rows
op: layer_norm(x, [H], weight, bias)
dtype: [fp16, bf16, fp32]
matrix:
  H: [33, 1024]
inputs:
  x: {shape: [3, H], values: 3}
  weight: [H]
  bias: {shape: [H], uniform: [1, 2]}
---
name: gradients
op: layer_norm(x, cols, weight, bias)
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {rows: [3, 7], cols: [5, 13]}
    - {rows: [2051], cols: [33]}
inputs:
  x: rows + cols
  weight: {shape: cols, uniform: [0.5, 2]}
  bias: cols
grad: [x, weight, bias]
xfail:
  reason: PyTorch's CPU kernel keeps the mean, the rstd and the sums over rows in the input's dtype
  when: device == 'cpu' and dtype != fp32
