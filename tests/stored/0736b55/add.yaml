name: add
op: a + b
dtype: fp16
seeds: 1
let: {shape: "any_shape([1, 2], [8, 40])"}
inputs: {a: shape, b: shape}
golden: a + b
---
{name: mismatched, op: a + b, inputs: {a: [3], b: [4]}, raises: must match}
