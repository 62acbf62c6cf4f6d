# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.scatter_update_(cache, starts, updates, axis)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32, int8]
matrix:
  size:
    - {shape: [3, 2, 40, 64], new: [3, 2, 1, 64], axis: -2}
    - {shape: [2, 40, 3, 32], new: [2, 7, 3, 32], axis: 1}
inputs:
  cache: shape
  starts: {shape: "shape[:1]", dtype: int64, integers: [1, "40 - new[axis]"]}
  updates: new
