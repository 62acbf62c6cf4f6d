# yaml-language-server: $schema=../../schemas/case.schema.json
# Random shapes, with the input mix of level L1 of CANN's precision standard: 10% U(-0.001, 0.001), 30% U(-5, 5),
# 40% normal with a random mean and spread, and 20% with outliers. Each --seed draws other cases.
name: elementwise
op: (a + b, a * b, tanh(a))
dtype: [fp16, bf16, fp32]
seeds: 10
let:
  size: "[choice([1, 2, 7, 8, 9, 15, 16, 17, 21]) for axis in range(between(1, 4))]"
  kind: choice(['tiny', 'uniform', 'normal', 'outliers'], [1, 3, 4, 2])
  centre: between(-100.0, 100.0)
  spread: between(1.0, 25.0)
inputs:
  a: &mixed
    shape: size
    values: >-
      uniform(-0.001, 0.001) if kind == 'tiny' else uniform(-5, 5) if kind == 'uniform'
      else normal(centre, spread) if kind == 'normal' else outliers(uniform(-5, 5), 0.001, 1000)
  b: *mixed
outputs: [add, mul, tanh]
---
name: rows
op: (x.mean(-1), softmax(x, -1), layer_norm(x, [n]))
dtype: [fp16, bf16, fp32]
seeds: 10
let:
  rows: between(1, 40)
  n: round(2 ** between(2.0, 11.0))
  kind: choice(['tiny', 'uniform', 'normal', 'outliers'], [1, 3, 4, 2])
  centre: between(-100.0, 100.0)
  spread: between(1.0, 25.0)
inputs:
  x:
    shape: [rows, n]
    values: >-
      uniform(-0.001, 0.001) if kind == 'tiny' else uniform(-5, 5) if kind == 'uniform'
      else normal(centre, spread) if kind == 'normal' else outliers(uniform(-5, 5), 0.001, 1000)
outputs: [mean, softmax, layer_norm]
---
name: matmul
op: torch.matmul
dtype: [fp16, bf16, fp32]
seeds: 10
let:
  M: between(1, 70)
  K: round(2 ** between(0.0, 10.0))
  N: between(1, 70)
  kind: choice(['tiny', 'uniform', 'normal', 'outliers'], [1, 3, 4, 2])
  centre: between(-100.0, 100.0)
  spread: between(1.0, 25.0)
inputs:
  a:
    shape: [M, K]
    values: >-
      uniform(-0.001, 0.001) if kind == 'tiny' else uniform(-5, 5) if kind == 'uniform'
      else normal(centre, spread) if kind == 'normal' else outliers(uniform(-5, 5), 0.001, 1000)
  b: {shape: [K, N], normal: [0, K ** -0.5]}
