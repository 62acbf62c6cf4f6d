# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_clipped_swiglu(x, group_index=counts if used < T else None, interleaved=interleaved)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  interleaved: [true, false]
  size: [{T: 17, used: 17, H: 2880}, {T: 40, used: 29, H: 67}]
inputs:
  x: {shape: [T, 2 * H], normal: [0, 5]}  # so that both halves are clipped
  counts: {shape: [4], dtype: int64, values: partition(used)}
