# yaml-language-server: $schema=../../schemas/case.schema.json
name: forward
op: rms_norm(x, [H], weight, eps)
dtype: [fp16, bf16, fp32]
matrix:
  data:
    - {H: 33, spread: 1}
    - {H: 4099, spread: 1}
    - {H: 257, spread: 0.002}  # epsilon matters
    - {H: 257, spread: 1000}  # squares overflow fp16
let: {eps: 1e-5}
inputs:
  x: {shape: [9, H], normal: [0, spread]}
  weight: {shape: [H], uniform: [0.5, 2]}
golden:
  normed: x * rsqrt(x.square().mean(-1, True) + eps)
  out: normed * weight
---
name: gradients
op: rms_norm(x, [H], weight, 1e-5)
dtype: [fp16, bf16, fp32]
let: {rows: 67, H: 257}
inputs:
  x: [rows, H]
  weight: {shape: [H], uniform: [0.5, 2]}
golden:
  normed: x * rsqrt(x.square().mean(-1, True) + 1e-5)
  out: normed * weight
grad: [x, weight]
