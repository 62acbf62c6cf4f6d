# yaml-language-server: $schema=../../../schemas/case.schema.json
name: dropless
op: >-
  torch_npu.npu_moe_finalize_routing(rows, skip1 if skips > 0 else None, skip2 if skips > 1 else None,
  bias if skips else None, weight, place, expert, drop_pad_mode=2 if by_row else 0)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {T: 37, H: 1024, K: 8, E: 64, skips: 2}
    - {T: 19, H: 1001, K: 2, E: 4, skips: 1}
    - {T: 5, H: 33, K: 3, E: 4, skips: 0}
  by_row: [false, true]
inputs:
  rows: [T * K, H]
  skip1: [T, H]
  skip2: [T, H]
  bias: [E, H]
  weight: {shape: [T, K], uniform: [0, 1]}
  place: {shape: [T * K], dtype: int32, values: "distinct(0, T * K - 1)"}
  expert: {shape: [T, K], dtype: int32, values: "distinct(0, E - 1, along=-1)"}
---
name: dropped
op: torch_npu.npu_moe_finalize_routing(rows, skip, None, bias, weight, place, expert, drop_pad_mode=3 if by_row else 1)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  by_row: [false, true]
let: {T: 19, H: 200, K: 4, E: 8, C: 10}
inputs:
  rows: [E, C, H]
  skip: [T, H]
  bias: [E, H]
  weight: {shape: [T, K], uniform: [0, 1]}
  place: {shape: [T * K], dtype: int32, values: "where(bernoulli(0.3), -1, distinct(0, E * C - 1))"}
  expert: {shape: [T, K], dtype: int32, values: "distinct(0, E - 1, along=-1)"}
---
name: unweighted
op: torch_npu.npu_moe_finalize_routing(rows, skip, None, None, None, place, None, drop_pad_mode=0, k=K)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  K: [1, 4]
skip:
  reason: k needs aclnnMoeFinalizeRoutingV4, and the first CANN that has it is not known
  when: device == 'npu' and K > 1
inputs:
  rows: [19 * K, 200]
  skip: [19, 200]
  place: {shape: [19 * K], dtype: int32, values: "distinct(0, 19 * K - 1)"}
---
name: eight-picks
description: With no residual, nothing hides how the picks are added up
op: torch_npu.npu_moe_finalize_routing(rows, None, None, None, weight, place, None, drop_pad_mode=2)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
inputs:
  rows: [16 * 8, 2048]
  weight: {shape: [16, 8], uniform: [0, 0.25]}
  place: {shape: [16 * 8], dtype: int32, values: "distinct(0, 16 * 8 - 1)"}
