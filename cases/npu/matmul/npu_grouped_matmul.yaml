# yaml-language-server: $schema=../../../schemas/case.schema.json
name: stacked
op: >-
  torch_npu.npu_grouped_matmul([x], [weight], bias=[bias], group_list=rows if as_counts else rows.cumsum(0),
  group_list_type=int(as_counts), group_type=0, split_item=2)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {M: 67, K: 1024, N: 128, E: 4, view: contiguous}
    - {M: 130, K: 77, N: 33, E: 3, view: transposed}
    - {M: 3, K: 128, N: 64, E: 8, view: contiguous}  # most groups must be empty
  as_counts: [false, true]
inputs:
  rows: {shape: [E], dtype: int64, values: partition(M)}
  x: [M, K]
  weight: {shape: [E, K, N], layout: view}
  bias: {shape: [E, N], dtype: fp16 if dtype == fp16 else fp32}
---
name: lists
op: torch_npu.npu_grouped_matmul(x, weight, group_type=-1, split_item=0)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
let:
  Ms: [1, 33, 128]
  Ks: [256, 77, 16]
  Ns: [64, 130, 7]
inputs:
  x: {for: {m: Ms, k: Ks}, shape: [m, k]}
  weight: {for: {k: Ks, n: Ns}, shape: [k, n]}
---
name: int8
op: >-
  torch_npu.npu_grouped_matmul([x], [weight], bias=[bias], scale=[scale], per_token_scale=[token_scale],
  group_list=rows, group_list_type=1, group_type=0, split_item=2, act_type=act_type, output_dtype=dtype)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  size: [{M: 67, K: 1024, N: 128, E: 4}, {M: 5, K: 96, N: 80, E: 8}]
  act_type: [0, 1, 5]  # none, ReLU, SiLU
inputs:
  rows: {shape: [E], dtype: int64, values: partition(M)}
  x: {shape: [M, K], dtype: int8, integers: [-128, 127]}
  weight: {shape: [E, K, N], dtype: int8, integers: [-128, 127]}
  bias: {shape: [E, N], dtype: int32, integers: [-50000, 50000]}
  scale: {shape: [E, N], dtype: bf16 if dtype == bf16 else fp32, uniform: [0.001, 0.004]}
  token_scale: {shape: [M], dtype: fp32, uniform: [0.002, 0.008]}
---
name: quantised-weights
op: >-
  torch_npu.npu_grouped_matmul([x], [packed if bits == 4 else weight], bias=[bias], antiquant_scale=[scale],
  antiquant_offset=[shift], group_list=rows.cumsum(0), group_type=0, split_item=2)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  size:  # G rows of a weight share a scale; int8 has one scale for each column only
    - {bits: 8, M: 67, K: 256, N: 128, E: 4, G: 256}
    - {bits: 4, M: 67, K: 256, N: 128, E: 4, G: 64}
    - {bits: 4, M: 3, K: 128, N: 64, E: 8, G: 32}
let:
  limit: 2 ** (bits - 1)
  scales: "[E, N] if G == K else [E, K // G, N]"
inputs:
  rows: {shape: [E], dtype: int64, values: partition(M)}
  x: [M, K]
  weight: {shape: [E, K, N], dtype: int8, integers: [-limit, limit - 1]}
  packed: {dtype: int32, values: pack_int4(weight) if bits == 4 else 0}
  scale: {shape: scales, uniform: [0.05 / limit, 0.2 / limit]}
  shift: {shape: scales, uniform: [-1, 1]}
  bias: {shape: [E, N], dtype: fp16 if dtype == fp16 else fp32}
