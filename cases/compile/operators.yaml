# yaml-language-server: $schema=../../schemas/case.schema.json
name: arithmetic
op: (a + b, a - 2, 3 * a, a / b, -a, b ** 2, a >= b)
dtype: [fp16, fp32]
mode: compile
compile: {backend: aot_eager, graphs: 1}
matrix:
  form: [numpy, tensor]
inputs:
  a: {shape: [5, 33], as: form}
  b: {shape: [33], uniform: [0.5, 2], as: form}
outputs: [add, sub, mul, div, neg, pow, at_least]
---
name: integers
# The shift is an array, because a number would become a tensor on the host, which torch_npu's shifts refuse.
op: (a // b, a % b, a & b, a | b, ~a, a >> b, a > b)
dtype: [int32, int64]
mode: compile
compile: {backend: aot_eager, graphs: 1}
inputs:
  a: {shape: [67], integers: [-20, 20], as: numpy}
  b: {shape: [67], integers: [1, 7], as: numpy}
outputs: [floor_divide, remainder, and_, or_, invert, shift, greater]
---
name: matmul
op: a @ b.T
dtype: fp32
mode: compile
compile: {backend: aot_eager, graphs: 1}
inputs:
  a: {shape: [9, 65], as: numpy}
  b: {shape: [17, 65], as: numpy}
reduction: 65
---
name: mixed-inputs-with-gradients
description: A tensor, an array and a list in one graph
op: tanh(x * from_numpy(scale) + tensor(shift)) @ weight
dtype: fp32
mode: [eager, compile]
compile: {backend: aot_eager}
inputs:
  x: [9, 5]
  scale: {shape: [9, 5], as: numpy}
  shift: {shape: [5], as: list}
  weight: [5, 7]
grad: [x, weight]
reduction: 5
