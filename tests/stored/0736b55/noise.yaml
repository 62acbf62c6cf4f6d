name: steps
op: (x * y + x) * factor
dtype: bf16
matrix: {factor: [1, 1.02]}
inputs: {x: [6, 20], y: {shape: [6, 20], uniform: [1, 2]}}
golden: x * y + x
---
name: defined
op: torch.ops.aten._softmax(x, -1, False)
inputs: {x: [3, 20]}
---
name: asks-for-nan
op: exp(x)
dtype: fp16
inputs: {x: {shape: [8], values: nan}}
