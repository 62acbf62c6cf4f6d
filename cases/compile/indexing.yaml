# yaml-language-server: $schema=../../schemas/case.schema.json
name: reading
op: (x[2], x[1:-1, ::3], x[..., None, 4], x[index], x[index, index], np.take_along_axis(x, index[None], 1))
dtype: [fp32, int64]
mode: compile
compile: {backend: aot_eager, graphs: 1}
inputs:
  x: {shape: [9, 17], as: numpy}
  index: {shape: [5], dtype: int64, integers: [0, 8], as: numpy}
outputs: [row, slices, new_axis, rows, pairs, take_along_axis]
standard: bitwise
---
name: reading-with-gradient
description: Rows that are read twice get the sum of two gradients
op: x[index, 1::2]
dtype: fp32
mode: compile
compile: {backend: aot_eager, graphs: 1}
inputs:
  x: [9, 17]
  index: {shape: [30], dtype: int64, integers: [-9, 8]}
grad: [x]
outputs:
  out: {standard: bitwise}
  grad.x: {reduction: 30}
---
name: assigning-to-a-slice
description: The write must reach the caller's own memory
op: setitem(x, (slice(1, None, 2), slice(3, 8)), rows)
dtype: [fp16, fp32]
mode: compile
compile: {backend: aot_eager, graphs: 1}
matrix:
  form: [numpy, tensor]
inputs:
  x: {shape: [9, 17], as: form}
  rows: {shape: [4, 5], as: form}
mutates: [x]
standard: bitwise
---
name: assigning-by-index
op: setitem(x, index, rows)
dtype: fp32
mode: compile
compile: {backend: aot_eager, graphs: 1}
matrix:
  form: [numpy, tensor]
inputs:
  x: {shape: [9, 17], as: form}
  index: {shape: [4], dtype: int64, values: "distinct(0, 8)", as: form}
  rows: {shape: [4, 17], as: form}
mutates: [x]
standard: bitwise
---
name: assigning-by-mask
op: setitem(x, x < 0, 0.5)
dtype: fp32
mode: compile
compile: {backend: aot_eager, graphs: 1}
inputs:
  x: [9, 17]
mutates: [x]
standard: bitwise
---
name: assigning-with-gradients
description: What is overwritten gets no gradient
op: setitem(x * 2, index, rows)
dtype: fp32
mode: compile
compile: {backend: aot_eager, graphs: 1}
inputs:
  x: [9, 17]
  index: {shape: [4], dtype: int64, values: "distinct(0, 8)"}
  rows: [4, 17]
grad: [x, rows]
standard: exact
