# yaml-language-server: $schema=../../schemas/case.schema.json
name: narrowing
description: To nearest, over the whole range of fp16 and past both its ends
op: x.to(target)
matrix:
  target: [fp16, bf16]
  n: [15, 33, 4099]
inputs:
  x: {shape: [n], values: "normal(0, 1) * 2 ** uniform(-28, 18)", special: [nan, inf, -inf, -0.0]}
golden: x
outputs:
  out: {dtype: target}
standard: bitwise
---
name: ties
description: Values halfway between two neighbours, and the float32 on each side of them
op: x.to(target)
matrix:
  format:
    - {target: fp16, bits: 10}
    - {target: bf16, bits: 7}
    - {target: float8_e4m3fn, bits: 3}
    - {target: float8_e5m2, bits: 2}
  side: [1, -1]
inputs:
  halfway: {values: 1 + (arange(2 ** bits) + 0.5) / 2 ** bits}
  x: {values: "side * (halfway[:, None] + tensor([-1, 0, 1]) * 2 ** -23)"}
golden: x
outputs:
  out: {dtype: target}
standard: bitwise
---
name: between-half-types
op: x.to(target)
matrix:
  types:
    - {dtype: fp16, target: bf16}
    - {dtype: bf16, target: fp16}
    - {dtype: fp16, target: fp32}
    - {dtype: bf16, target: fp32}
  view: [contiguous, strided]
inputs:
  x: {shape: [1031], values: "normal(0, 1) * 2 ** uniform(-28, 18)", special: [nan, inf, -0.0], layout: view}
golden: x
outputs:
  out: {dtype: target}
standard: bitwise
---
name: from-integers
description: Integers that the target cannot hold are rounded, not cut
op: x.to(target)
dtype: [int32, int64]
matrix:
  format:
    - {target: fp16, reach: 70000}
    - {target: bf16, reach: 70000}
    - {target: fp32, reach: 2_000_000_000}
inputs:
  x: {shape: [1031], integers: [-reach, reach]}
golden: wide(x)
outputs:
  out: {dtype: target}
standard: exact
---
name: to-integers
description: Towards zero
op: x.to(target)
dtype: [fp16, bf16, fp32]
matrix:
  target: [int8, int32, int64]
inputs:
  x: {shape: [259], uniform: [-127, 127], special: [0.5, -0.5, -1.5]}
golden: x.trunc().to(target)
---
name: to-bool
op: x.bool()
dtype: [fp16, bf16, fp32]
inputs:
  x: {shape: [67], integers: [-1, 1], special: [nan, inf, -0.0, 0.25]}
golden: x != 0
