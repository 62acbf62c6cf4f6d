# yaml-language-server: $schema=../../schemas/case.schema.json
# torch.compile runs NumPy calls as torch ops. The golden is NumPy itself, in float64.
name: unary
op: (np.exp(x), np.log1p(x), np.sqrt(x), np.sin(x), np.tanh(x), np.reciprocal(x), np.floor(x))
dtype: [fp16, fp32]
mode: compile
compile: {backend: aot_eager, graphs: 1}
inputs:
  x: {shape: [5, 33], uniform: [0.1, 4], as: numpy}
outputs: [exp, log1p, sqrt, sin, tanh, reciprocal, floor]
---
name: binary
op: (np.add(a, b), np.multiply(a, b), np.divide(a, b), np.maximum(a, b), np.arctan2(a, b), np.less(a, b))
dtype: [fp16, fp32]
mode: compile
compile: {backend: aot_eager, graphs: 1}
matrix:
  other: [[5, 33], [33]]
inputs:
  a: {shape: [5, 33], as: numpy}
  b: {shape: other, uniform: [0.5, 2], as: numpy}
outputs: [add, multiply, divide, maximum, arctan2, less]
---
name: integers
# The shift is an array, because a number would become a tensor on the host, which torch_npu's left shift refuses.
op: (np.floor_divide(a, b), np.remainder(a, b), np.gcd(a, b), np.bitwise_xor(a, b), np.left_shift(b, b))
dtype: [int32, int64]
mode: compile
compile: {backend: aot_eager, graphs: 1}
inputs:
  a: {shape: [67], integers: [-99, 99], as: numpy}
  b: {shape: [67], integers: [1, 12], as: numpy}
outputs: [floor_divide, remainder, gcd, xor, shift]
---
name: special-values
op: (np.isnan(x), np.isfinite(x), np.signbit(x[4:-4]), np.abs(x), np.minimum(x, 0.5))
dtype: fp32
mode: compile
compile: {backend: aot_eager}
inputs:
  x: {shape: [33], special: [nan, inf, -inf, -0.0], as: numpy}
outputs: [isnan, isfinite, signbit, abs, minimum]
standard: exact
---
name: fmin
op: np.fmin(x, 0.5)
dtype: fp32
mode: compile
compile: {backend: aot_eager}
inputs:
  x: {shape: [33], special: [nan, inf, -inf, -0.0], as: numpy}
skip: {reason: torch_npu has no kernel for fmin, when: device == 'npu'}
standard: exact
