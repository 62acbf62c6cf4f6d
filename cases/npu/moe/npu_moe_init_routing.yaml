# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_moe_init_routing(x, row_idx, expert, active)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {T: 333, H: 64, K: 4, E: 8, active: 333}  # long runs of one expert, which must keep their order
    - {T: 37, H: 1001, K: 2, E: 256, active: 37}
    - {T: 37, H: 200, K: 3, E: 16, active: 20}
    - {T: 1, H: 33, K: 8, E: 64, active: 1}
inputs:
  x: [T, H]
  row_idx: {dtype: int32, values: "arange(T * K).view(K, T).T"}
  expert: {shape: [T, K], dtype: int32, values: "distinct(0, E - 1, along=-1)"}
