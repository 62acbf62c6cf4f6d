# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_moe_compute_expert_tokens(expert, E)
requires: {soc: [Ascend910B, Ascend950]}
matrix:
  size: [{T: 1001, E: 8}, {T: 37, E: 256}]  # with many experts, most are idle
inputs:
  expert: {shape: [T], dtype: int32, values: "integers(0, E - 1).sort().values"}
