# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_moe_re_routing(x, counts, per_token_scales=scales if dtype == int8 else None)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, int8]
matrix:
  size: [{T: 130, H: 1001, ranks: 4, E: 3}, {T: 40, H: 64, ranks: 2, E: 8}]
inputs:
  x: [T, H]
  flat: {shape: [ranks * E], dtype: int64, values: partition(T - ranks * E) + 1}  # documented as above 0
  counts: {dtype: int64, values: "flat.view(ranks, E)"}
  scales: {shape: [T], dtype: fp32, uniform: [0.5, 2]}
