# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_gelu(x, approximate=form)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  form: [none, tanh]
  data:
    - {shape: [8, 4096], reach: 3, view: contiguous}
    - {shape: [3, 5, 67], reach: 10, view: transposed}
    - {shape: [1001], reach: 100, view: offset}  # the cube overflows fp16
inputs:
  x: {shape: shape, uniform: [-reach, reach], special: [0], layout: view}
grad: [x]
