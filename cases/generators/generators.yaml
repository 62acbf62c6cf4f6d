# yaml-language-server: $schema=../../schemas/case.schema.json
name: dropout
op: dropout(x, p)
dtype: [bf16, fp32]
matrix: {p: [0.5, 0.75]}
inputs:
  x: {shape: [65, 257], uniform: [1, 2]}
golden: where(got.out != 0, x / (1 - p), 0)
follows: {got.out != 0: bernoulli(1 - p)}
grad: [x]
repeat: 2
---
name: normal
op: torch.randn_like(x)
dtype: [fp16, bf16, fp32]
inputs: {x: [65, 257]}
follows: {got.out: "normal(0, 1)"}
---
name: uniform
op: torch.rand_like(x)
dtype: [fp16, bf16, fp32]
inputs: {x: [65, 257]}
follows: {got.out: "uniform(0, 1)"}
---
name: exponential
description: Samplers divide probabilities by these, and take the largest
op: x.exponential_()
inputs: {x: [65, 257]}
mutates: [x]
follows: {got.x: exponential(1)}
---
name: sampling
op: torch.multinomial(p, 4000, True)
inputs:
  p: {shape: [4, 33], values: "softmax(normal(0, 2), -1) * bernoulli(0.8)"}
follows: {got.out: categorical(p)}
