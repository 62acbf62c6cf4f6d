# yaml-language-server: $schema=../../schemas/case.schema.json
name: unaligned
op: torch.matmul
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {M: 1, K: 1, N: 1}
    - {M: 15, K: 17, N: 31}
    - {M: 65, K: 33, N: 1}
    - {M: 129, K: 127, N: 257}
inputs:
  a: [M, K]
  b: [K, N]
---
name: vectors
op: torch.matmul
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {left: [1001], right: [1001]}
    - {left: [67, 515], right: [515]}
    - {left: [515], right: [515, 67]}
    - {left: [3, 5, 129], right: [129]}
inputs:
  a: left
  b: right
---
name: long-k
description: With a mean, the sum grows until a narrow accumulator stops taking in terms
op: torch.matmul
dtype: [fp16, bf16, fp32]
matrix:
  K: [4096, 16385]
  centre: [0, 1]
inputs:
  a: {shape: [9, K], normal: [centre, 1]}
  b: {shape: [K, 17], normal: [centre, 1]}
---
name: empty
description: With K = 0 the result is not empty, and must be written as zeros
op: torch.matmul
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {M: 0, K: 8, N: 5}
    - {M: 5, K: 0, N: 7}
    - {M: 5, K: 8, N: 0}
inputs:
  a: [M, K]
  b: [K, N]
standard: exact
---
name: layouts
op: torch.matmul
dtype: [fp16, bf16, fp32]
matrix:
  views:
    - {left: transposed, right: contiguous}
    - {left: contiguous, right: transposed}
    - {left: strided, right: offset}
inputs:
  a: {shape: [33, 70], layout: left}
  b: {shape: [70, 19], layout: right}
---
name: nan-stays-in-its-row
description: A kernel that reads past the end of a row spreads the NaN to the row before
op: torch.matmul
dtype: [fp16, bf16, fp32]
inputs:
  a: {shape: [18, 37], values: "setitem(normal(0, 1), (5, 0), nan)"}
  b: [37, 33]
