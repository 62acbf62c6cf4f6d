# yaml-language-server: $schema=../../schemas/case.schema.json
name: addmm
description: Both scalars at once, on an output wider than a tile
op: addmm(c, a, b, beta=beta, alpha=alpha)
dtype: [fp16, bf16, fp32]
matrix:
  scalars: [{alpha: 1, beta: 1}, {alpha: -0.75, beta: 2.5}]
  added: [[257], [33, 257]]
inputs:
  c: added
  a: [33, 65]
  b: [65, 257]
---
name: addmm-ignores-c
description: With beta = 0, not even a NaN in c may reach the result
op: addmm(c, a, b, beta=0)
dtype: [fp16, bf16, fp32]
inputs:
  c: {shape: [17, 33], special: [nan, inf]}
  a: [17, 40]
  b: [40, 33]
golden: a @ b
---
name: linear
op: linear(x, weight, bias)
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {rows: [1], K: 768, N: 257}
    - {rows: [3, 11], K: 255, N: 64}
    - {rows: [0], K: 16, N: 8}
inputs:
  x: rows + [K]
  weight: {shape: [N, K], normal: [0, K ** -0.5]}
  bias: [N]
---
name: linear-gradients
op: linear(x, weight, bias)
dtype: [fp16, bf16, fp32]
let: {M: 70, K: 129, N: 33}
inputs:
  x: [M, K]
  weight: {shape: [N, K], normal: [0, K ** -0.5]}
  bias: [N]
grad: [x, weight, bias]
