# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_scaled_masked_softmax(x, mask, scale)
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {shape: [2, 3, 32, 96], mask_shape: [2, 3, 32, 96]}
    - {shape: [2, 2, 64, 160], mask_shape: [2, 1, 64, 160]}
    - {shape: [1, 1, 32, 2080], mask_shape: [1, 1, 32, 2080]}
  data: [{scale: 0.125, std: 8, hidden: 0.2}, {scale: 1.0, std: 1, hidden: 0.8}]
inputs:
  x: {shape: shape, normal: [0, std]}
  # Each row keeps its first place: what a fully masked row gives is not documented.
  mask: {shape: mask_shape, dtype: bool, values: "bernoulli(hidden) & (arange(shape[-1]) > 0)"}
grad: [x]
