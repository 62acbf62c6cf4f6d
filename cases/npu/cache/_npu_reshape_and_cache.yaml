# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu._npu_reshape_and_cache(key, value, key_cache, value_cache, slots)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, int8]
matrix:
  size: [{T: 37, N: 2, D: 128, page: 16}, {T: 9, N: 3, D: 80, page: 128}]
inputs:
  key: [T, N, D]
  value: [T, N, D]
  key_cache: [4, page, N, D]
  value_cache: [4, page, N, D]
  slots: {shape: [T], dtype: int32, values: "distinct(0, 4 * page - 1)", special: [-1]}  # padding has no slot
