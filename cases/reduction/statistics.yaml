# yaml-language-server: $schema=../../schemas/case.schema.json
name: variance
description: A mean far above the spread defeats the formula E[x^2] - E[x]^2
op: (x.var(-1), x.std(-1, correction=0))
dtype: [fp16, bf16, fp32]
matrix:
  n: [17, 4099]
  centre: [0, 100]
inputs:
  x: {shape: [9, n], normal: [centre, 1]}
outputs: [var, std]
---
name: variance-of-a-constant
op: x.var(-1)
dtype: [fp16, bf16, fp32]
inputs:
  x: {shape: [3, 1025], values: 1000.5}
standard: torch
---
name: norm
op: torch.linalg.vector_norm(x, order, -1)
dtype: [fp16, bf16, fp32]
matrix:
  order: [1, 2, inf]
  n: [33, 4099]
inputs:
  x: {shape: [9, n], normal: [0, 8]}
---
name: norm-of-a-long-constant
description: Equal terms round the same way each time, so a plain running sum drifts, in float32 too
op: torch.linalg.vector_norm(x, order)
dtype: fp32
matrix:
  order: [1, 2]
  n: [1000, 2_000_000]
inputs:
  x: {shape: [n], values: 0.1}
standard:  # stricter than the default, which allows for a plain running sum in float32
  checks:
    four_digits: max(error / golden) <= 1e-4
xfail:
  reason: PyTorch's CPU kernel keeps plain running sums, and is 0.04% (order 2) to 1% (order 1) off
  when: device == 'cpu' and n > 1_000_000
---
name: near-overflow
description: The results are finite, though the squares are beyond fp16
op: (torch.linalg.vector_norm(x, 2, -1), x.std(-1))
dtype: fp16
inputs:
  x: {shape: [9, 67], normal: [0, 4000]}
outputs: [norm, std]
---
name: logsumexp
op: x.logsumexp(-1)
dtype: [fp16, bf16, fp32]
matrix:
  data:
    - {n: 33, centre: 0, spread: 3}
    - {n: 1025, centre: 500, spread: 3}
    - {n: 70001, centre: 0, spread: 0}
inputs:
  x: {shape: [3, n], normal: [centre, spread]}
xfail:
  reason: PyTorch builds logsumexp from separate ops, so the sum of exponentials is held in fp16, where it overflows
  when: device in ('cpu', 'cuda') and dtype == fp16 and n > 65504
---
name: extremes
description: All values have one sign, so a padding lane of zeros would win
op: (x.amax(-1), x.amin(-1), x.argmax(-1), x.argmin(-1))
dtype: [fp16, bf16, fp32, int32]
matrix:
  n: [2, 20, 129]
  side: [1, -1]
inputs:
  x: {shape: [19, n], values: "side * distinct(1, 250, along=1)"}
golden:
  order: x.sort(-1)
  amax: order.values[:, -1]
  amin: order.values[:, 0]
  argmax: order.indices[:, -1]
  argmin: order.indices[:, 0]
outputs: [amax, amin, argmax, argmin]
standard: exact
---
name: extremes-keep-nan
op: (x.amax(-1), x.amin(-1))
dtype: [fp16, bf16, fp32]
inputs:
  x: {shape: [9, 67], special: [nan]}
outputs: [amax, amin]
standard: exact
