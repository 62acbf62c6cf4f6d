# yaml-language-server: $schema=../../schemas/case.schema.json
name: correctly-rounded
description: IEEE 754 leaves one right answer, at lengths on both sides of each vector width
op: (a + b, a - b, a * b)
dtype: [fp16, bf16, fp32]
matrix:
  n: [1, 7, 17, 31, 33, 64, 1025]
inputs:
  a: [n]
  b: [n]
outputs: [add, sub, mul]
standard: exact
---
name: special-values
description: Every pair of them
op: (a + b, a * b, a / b, maximum(a, b), minimum(a, b), a < b, a == b)
dtype: [fp16, bf16, fp32]
let:
  edges: [nan, inf, -inf, 0.0, -0.0, 1, -2, finfo(dtype).max, finfo(dtype).tiny]
inputs:
  a: {values: "tensor(edges)[:, None]"}
  b: {values: edges}
outputs: [add, mul, div, maximum, minimum, less, equal]
---
name: broadcast-and-views
op: (a / b, addcmul(a, a, b, value=0.5), lerp(a, b, 0.25))
dtype: [fp16, bf16, fp32]
matrix:
  view: [contiguous, transposed, strided, offset]
inputs:
  a: {shape: [3, 17, 33], layout: view}
  b: {shape: [17, 1], uniform: [0.5, 2]}
outputs: [div, addcmul, lerp]
---
name: in-place
op: a.add_(b, alpha=2)
dtype: [fp16, bf16, fp32]
matrix:
  view: [transposed, strided]
inputs:
  a: {shape: [19, 33], layout: view}
  b: [19, 33]
mutates: [a]
standard: exact
---
name: integers
op: (a + b, a * b, a // b, a % b, fmod(a, b), a & b, a >> 2)
dtype: [int8, int32, int64]
inputs:
  a: {shape: [259], integers: [-11, 11]}
  b: {shape: [259], values: "integers(1, 11) * (2 * integers(0, 1) - 1)"}
golden:
  down: floor(wide(a) / wide(b))
  out: "[t.to(dtype) for t in (wide(a) + b, wide(a) * b, down, a - down * b, a - trunc(wide(a) / b) * b, a & b, floor(wide(a) / 4))]"
outputs: [add, mul, floor_divide, remainder, fmod, and_, shift]
---
name: floor-divide
description: Quotients that the dtype holds exactly, of dividends that are too large for it to hold every integer
op: torch.floor_divide
dtype: [fp16, bf16, fp32]
matrix:
  n: [7, 64, 257]
  operands:
    - {top: 100, bottom: 3}
    - {top: 560, bottom: 3}
    - {top: 4520, bottom: 3}
where: top < 1000 or dtype != bf16
inputs:
  a: {shape: [n], values: top}
  b: {shape: [n], values: bottom}
xfail:
  reason: >-
    PyTorch's CPU kernel rounds the dividend less the remainder to the input's dtype, so 560 // 3 is 187 in bf16
    (https://github.com/pytorch/pytorch/issues/193754)
  when: device == 'cpu' and (dtype == bf16 and top > 256 or dtype == fp16 and top > 2048)
standard: exact
---
name: rounding
description: Halves go to the even neighbour
op: (round(x), floor(x), ceil(x), trunc(x))
dtype: [fp16, bf16, fp32]
inputs:
  x: {values: "arange(-130, 131) / 4"}
outputs: [round, floor, ceil, trunc]
standard: bitwise
