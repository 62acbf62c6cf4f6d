# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_gather_pa_kv_cache(key_cache, value_cache, table, lengths, key, value,
  seq_offset=starts if skips_a_page else None)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  lens: [[1, 16, 17], [30]]
  skips_a_page: [false, true]
inputs:
  key_cache: [12, 16, 2, 128]
  value_cache: [12, 16, 2, 64]
  table: {shape: [len(lens), 3], dtype: int32, values: "distinct(0, 11)"}
  lengths: {dtype: int32, values: lens}
  starts: {shape: [len(lens)], dtype: int32, values: 16}
  key: [sum(lens), 2, 128]
  value: [sum(lens), 2, 64]
