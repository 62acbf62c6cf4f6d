# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_swiglu(x, dim)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {shape: [33, 2048], dim: -1}
    - {shape: [3, 5, 2002], dim: -1}
    - {shape: [257, 2], dim: 1}
    - {shape: [6, 7, 33], dim: 0}
  std: [1, 30]  # at 30, exp overflows float32
inputs:
  x: {shape: shape, normal: [0, std]}
grad: [x]
