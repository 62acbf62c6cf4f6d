# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_dynamic_quant_asymmetric(x, smooth_scales=smooth if smoothed else None,
  dst_type=torch.quint4x2 if bits == 4 else None)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  data:
    - {shape: [17, 4096], smoothed: false, bits: 8}
    - {shape: [3, 5, 1001], smoothed: true, bits: 8}
    - {shape: [33, 72], smoothed: false, bits: 4}
inputs:
  x: {shape: shape, normal: [1, 1]}
  smooth: {shape: "shape[-1:]", uniform: [0.5, 2]}
