# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_swiglu_quant(x, smooth_scales=smooth, offsets=None if dynamic else offsets,
  group_index=counts if as_counts else counts.cumsum(0).int(), activate_left=left, quant_mode=int(dynamic),
  group_list_type=int(as_counts))
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  dynamic: [true, false]
  size:
    - {T: 37, H: 1024, E: 4, left: true, as_counts: false}
    - {T: 9, H: 200, E: 8, left: false, as_counts: true}
inputs:
  x: [T, 2 * H]
  smooth: {shape: [E, H], dtype: fp32, uniform: [10, 40]}
  offsets: {shape: [E, H], dtype: fp32, uniform: [-5, 5]}
  counts: {shape: [E], dtype: int32, values: partition(T)}
