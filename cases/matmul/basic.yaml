# yaml-language-server: $schema=../../schemas/case.schema.json
name: basic
description: Sizes on and off the usual tiles, under a standard of fixed tolerances
op: torch.matmul
dtype: [fp16, bf16]
matrix:
  size:
    - {M: 1, K: 64, N: 33}
    - {M: 16, K: 16, N: 16}
    - {M: 128, K: 64, N: 128}
    - {M: 127, K: 65, N: 129}
    - {M: 33, K: 1, N: 47}
inputs:
  a: {shape: [M, K], uniform: [-1, 1]}
  b: {shape: [K, N], uniform: [-1, 1]}
reduction: K
standard: small-value
---
name: against-a-baseline
description: The error as a ratio to that of a float32 product, rounded once
op: torch.matmul
dtype: [fp16, bf16]
matrix:
  M: [7, 128]
  K: [64, 1023]
  N: [33]
inputs:
  a: {shape: [M, K], uniform: [-0.5, 1]}
  b: {shape: [K, N], uniform: [-0.5, 1]}
reduction: K
standard: benchmark
---
name: against-a-plain-loop
description: In fp32 the default baseline would be the CPU's own kernel, so this one adds the products one by one
op: torch.matmul
dtype: fp32
matrix:
  K: [64, 255, 1000]
inputs:
  a: {shape: [37, K], uniform: [0.5, 1.5]}
  b: {shape: [K, 65], uniform: [0.5, 1.5]}
baseline:
  op: sum([outer(a[:, i], b[i]) for i in range(K)])
reduction: K
standard: benchmark
---
name: whole-numbers
description: Every partial sum is exact in float32, so only the last rounding is left, and one lost term shows
op: torch.matmul
dtype: [fp16, bf16, fp32]
matrix:
  K: [31, 257, 4099]
inputs:
  a: {shape: [17, K], integers: [-4, 4]}
  b: {shape: [K, 35], integers: [-4, 4]}
standard: exact
