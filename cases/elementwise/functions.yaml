# yaml-language-server: $schema=../../schemas/case.schema.json
name: everywhere-defined
op: (exp(x), expm1(x), sin(x), cos(x), tanh(x), atan(x), sigmoid(x))
dtype: [fp16, bf16, fp32]
matrix:
  n: [15, 1031]
  reach: [0.001, 1, 10]
inputs:
  x: {shape: [n], uniform: [-reach, reach]}
outputs: [exp, expm1, sin, cos, tanh, atan, sigmoid]
---
name: erf
op: torch.erf
dtype: [fp16, bf16, fp32]
matrix:
  reach: [0.0001, 4]
inputs:
  x: {shape: [1031], uniform: [-reach, reach]}
xfail:
  reason: PyTorch's vectorised CPU kernel is good to 1e-7 in absolute terms only, which is many ulps of a small result
  when: >-
    device == 'cpu' and dtype != fp32 and cpu_capability != 'DEFAULT'
    and (reach < 0.001 or variant in ('x-tiny', 'x-subnormal', 'x-vanishing'))
---
name: power-of-a-scalar
description: No half type holds this exponent. PyTorch rounds it to the tensor's dtype, which is a stored step
op: x ** 0.7
dtype: [fp16, bf16, fp32]
inputs:
  x: {shape: [1031], uniform: [30000, 60000]}
---
name: of-positive-numbers
op: (log(x), log2(x), log1p(x), sqrt(x), rsqrt(x), reciprocal(x), x ** 0.75)
dtype: [fp16, bf16, fp32]
matrix:
  n: [15, 1031]
  octaves: [1, 13]
inputs:
  x: {shape: [n], values: "2 ** uniform(-octaves, octaves)"}
outputs: [log, log2, log1p, sqrt, rsqrt, reciprocal, pow]
---
name: special-values
op: (exp(x), log(x), sqrt(x), tanh(x), sigmoid(x), abs(x), relu(x))
dtype: [fp16, bf16, fp32]
inputs:
  x: {shape: [67], special: [nan, inf, -inf, 0.0, -0.0]}
outputs: [exp, log, sqrt, tanh, sigmoid, abs, relu]
---
name: hyperbolic-near-overflow
description: exp(x) overflows a little before sinh(x) and cosh(x) do
op: sinh(x) if function == 'sinh' else cosh(x)
matrix:
  function: [sinh, cosh]
  edge:
    - {dtype: fp16, at: 11.5}
    - {dtype: bf16, at: 88}
    - {dtype: bf16, at: 89}
    - {dtype: fp32, at: 88}
    - {dtype: fp32, at: 89}
    - {dtype: fp32, at: -89}
  n: [3, 64]
inputs:
  x: {shape: [n], values: at}
xfail:
  reason: PyTorch's vectorised CPU kernel gives Inf for 2.245e38 (https://github.com/pytorch/pytorch/issues/48641)
  when: device == 'cpu' and abs(at) > 88.7 and n >= (32 if dtype == fp32 else 64) and cpu_capability != 'DEFAULT'
---
name: near-overflow
description: The results are finite, though the squares or exponentials inside them are not
op: (logaddexp(a, b), a / b)
dtype: [fp16, bf16, fp32]
let:
  large: finfo(dtype).max / 2
inputs:
  a: {shape: [67], values: "large * uniform(0.25, 1)"}
  b: {shape: [67], values: "large * uniform(0.25, 1)"}
outputs: [logaddexp, div]
---
name: hypot-near-overflow
op: hypot(a, b)
dtype: [fp16, bf16, fp32]
let:
  large: finfo(dtype).max / 2
inputs:
  a: {shape: [67], values: "large * uniform(0.25, 1)"}
  b: {shape: [67], values: "large * uniform(0.25, 1)"}
skip: {reason: torch_npu has no kernel for hypot, when: device == 'npu'}
---
name: atan2-gradient
description: The squares in the denominator leave fp16's range long before the gradient does. Powers of 2 keep them exact
op: torch.atan2
dtype: [fp16, bf16, fp32]
matrix:
  octave: [-9, 0, 9]
inputs:
  y: {shape: [67], values: "where(bernoulli(0.5), 1, -1) * 2 ** octave"}
  x: {shape: [67], values: "where(bernoulli(0.5), 1, -1) * 2 ** octave"}
grad: [y, x]
xfail:
  reason: >-
    PyTorch's autograd formula forms 1 / (x * x + y * y) in fp16, so the gradient is Inf or 0
    (https://github.com/pytorch/pytorch/issues/193040)
  when: device in ('cpu', 'cuda') and dtype == fp16 and abs(octave) > 8
