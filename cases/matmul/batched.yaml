# yaml-language-server: $schema=../../schemas/case.schema.json
name: bmm
op: torch.bmm
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {B: 1, M: 32, K: 64, N: 32}
    - {B: 5, M: 17, K: 129, N: 31}
    - {B: 67, M: 3, K: 5, N: 2}
    - {B: 0, M: 4, K: 4, N: 4}
inputs:
  a: [B, M, K]
  b: [B, K, N]
---
name: broadcast
op: torch.matmul
dtype: [fp16, bf16, fp32]
matrix:
  batch:
    - {left: [2, 1], right: [3]}
    - {left: [4], right: []}
inputs:
  a: left + [9, 65]
  b: right + [65, 15]
