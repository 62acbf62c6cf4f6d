# yaml-language-server: $schema=../../schemas/case.schema.json
name: static-shapes
description: A new dtype or shape compiles again, even with the same count of elements; new values do not
op: np.multiply(a, b)
mode: compile
sequence: true
compile: {backend: aot_eager, dynamic: false, graphs: so_far}
matrix:
  call:
    - {step: 1, dtype: fp32, size: [4, 6], so_far: 1}
    - {step: 2, dtype: fp32, size: [4, 6], so_far: 1}
    - {step: 3, dtype: fp32, size: [6, 4], so_far: 2}
    - {step: 4, dtype: int32, size: [6, 4], so_far: 3}
    - {step: 5, dtype: fp32, size: [4, 6], so_far: 3}
inputs:
  a: {shape: size, as: numpy}
  b: {shape: size, as: numpy}
standard: exact
---
name: dynamic-shapes
description: One graph serves every size above 1, small then large
op: softmax(x, -1)
dtype: fp32
mode: compile
sequence: true
compile: {backend: aot_eager, dynamic: true, graphs: so_far}
matrix:
  call:
    - {rows: 3, n: 17, so_far: 1}
    - {rows: 40, n: 259, so_far: 1}
    - {rows: 1, n: 33, so_far: 2}
inputs:
  x: [rows, n]
grad: [x]
reduction: n
---
name: layouts
description: A graph that was built for one set of strides must not be used for another
op: x.flatten() * 2
dtype: fp16
mode: compile
sequence: true
compile: {backend: aot_eager, dynamic: false, graphs: so_far}
matrix:
  call:
    - {view: contiguous, so_far: 1}
    - {view: transposed, so_far: 2}
    - {view: strided, so_far: 3}
inputs:
  x: {shape: [9, 17], layout: view}
standard: exact
