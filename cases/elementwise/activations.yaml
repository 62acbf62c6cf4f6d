# yaml-language-server: $schema=../../schemas/case.schema.json
name: gelu
description: A tanh built from exponentials overflows at about 11, where unit normal data never goes
op: gelu(x, approximate=form)
dtype: [fp16, bf16, fp32]
matrix:
  form: [none, tanh]
  reach: [3, 40]
inputs:
  x: {shape: [5, 413], uniform: [-reach, reach]}
golden: x / 2 * (1 + (erf(x / sqrt(2)) if form == 'none' else tanh(sqrt(2 / pi) * (x + 0.044715 * x ** 3))))
grad: [x]
skip:
  reason: Atlas A2 and A3 ignore `approximate` and use tanh, unless TORCH_NPU_USE_COMPATIBLE_IMPL=1; npu_gelu has both forms
  when: form == 'none' and 'Ascend910' in soc
---
name: silu
op: silu(x)
dtype: [fp16, bf16, fp32]
matrix:
  reach: [3, 100]
inputs:
  x: {shape: [5, 413], uniform: [-reach, reach]}
grad: [x]
---
name: softplus
description: With the smallest beta the true value is beyond fp16, and Inf is right
op: softplus(x, beta=beta)
dtype: [fp16, bf16, fp32]
matrix:
  beta: [1e-5, 1, 8]
inputs:
  x: {shape: [1031], uniform: [-30, 30]}
allow: {all-overflow: That is what the smallest beta is for}
skip:
  reason: A plan leaves out the results beyond a dtype's range, which are all that this case has
  when: variant and dtype == fp16 and beta == 1e-5
---
name: piecewise
op: (leaky_relu(x, 0.1), elu(x), hardswish(x), logsigmoid(x), mish(x))
dtype: [fp16, bf16, fp32]
inputs:
  x: {shape: [1031], normal: [0, 4], special: [0, 3, -3]}
outputs: [leaky_relu, elu, hardswish, logsigmoid, mish]
---
name: swiglu
op: silu(gate) * up
dtype: [fp16, bf16, fp32]
inputs:
  gate: {shape: [7, 259], normal: [0, 3]}
  up: [7, 259]
