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
---
name: some-experts
description: With expert parallelism the groups end before the rows do
op: >-
  torch_npu.npu_grouped_matmul([x], [weight], group_list=rows, group_list_type=1, group_type=0, split_item=2)[0]
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
inputs:
  rows: {shape: [4], dtype: int64, values: partition(21)}
  x: {shape: [40, 64], values: "where(arange(40)[:, None] < 21, normal(0, 1), nan)"}
  weight: [4, 64, 48]
---
name: to-int32
op: >-
  torch_npu.npu_grouped_matmul([x], weights, group_list=rows, group_list_type=1, group_type=0, split_item=3,
  output_dtype=int32)
requires: {soc: [Ascend910B, Ascend910_93]}
inputs:
  rows: {shape: [3], dtype: int64, values: partition(21)}
  x: {shape: [24, 96], dtype: int8, integers: [-128, 127]}
  weights: {for: {expert: range(3)}, shape: [96, 48], dtype: int8, integers: [-128, 127]}
---
name: float-bias
op: >-
  torch_npu.npu_grouped_matmul([x], [weight], bias=[bias], scale=[scale], per_token_scale=[token_scale],
  group_list=rows, group_list_type=1, group_type=0, split_item=2, output_dtype=dtype)
requires: {soc: Ascend950}
dtype: bf16
matrix:
  kind: [int8, float8_e4m3fn]
let: {M: 21, K: 96, N: 48, E: 3}
inputs:
  rows: {shape: [E], dtype: int64, values: partition(M)}
  x: {shape: [M, K], dtype: kind, integers: [-128, 127]}
  weight: {shape: [E, K, N], dtype: kind, integers: [-128, 127]}
  bias: {shape: [E, N], dtype: fp32}
  scale: {shape: [E, N], dtype: fp32, uniform: [0.001, 0.004]}
  token_scale: {shape: [M], dtype: fp32, uniform: [0.002, 0.008]}
---
name: int8-by-int4
op: >-
  torch_npu.npu_grouped_matmul([x], [packed], bias=[assist], scale=[scale], per_token_scale=[token_scale],
  group_list=rows, group_list_type=1, group_type=0, split_item=2, output_dtype=dtype)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  G: [1, 4]  # groups of K, each with its own scales
let: {M: 21, K: 1024, N: 32, E: 2}
inputs:
  rows: {shape: [E], dtype: int64, values: partition(M)}
  x: {shape: [M, K], dtype: int8, integers: [-128, 127]}
  weight: {shape: [E, K, N], dtype: int8, integers: [-8, 7]}
  packed: {dtype: int32, values: pack_int4(weight)}
  factor: {shape: [E, G, N], dtype: bf16, uniform: [0.01, 0.04]}
  scale: {dtype: int64, values: factor.float().view(int32)}
  assist: {dtype: fp32, values: "8 * (weight * factor.repeat_interleave(K // G, 1)).sum(1)"}
  token_scale: {shape: [M], dtype: fp32, uniform: [0.002, 0.008]}
---
name: mx
description: The weight's exponents go in as antiquant_scale where it is narrower than x
op: >-
  torch_npu.npu_grouped_matmul([x], [weight.mT], scale=[exponents.transpose(1, 2)] if x_bits == w_bits else None,
  antiquant_scale=None if x_bits == w_bits else [exponents.transpose(1, 2)], per_token_scale=[token_exponents],
  group_list=rows.cumsum(0), group_type=0, split_item=2, output_dtype=dtype,
  x_dtype=torch_npu.float4_e2m1fn_x2 if x_bits == 4 else None,
  weight_dtype=torch_npu.float4_e2m1fn_x2 if w_bits == 4 else None,
  scale_dtype=torch_npu.float8_e8m0fnu if x_bits == w_bits else None, per_token_scale_dtype=torch_npu.float8_e8m0fnu)
requires: {soc: Ascend950}
dtype: bf16
matrix:
  bits: [{x_bits: 8, w_bits: 8}, {x_bits: 8, w_bits: 4}, {x_bits: 4, w_bits: 4}]
skip:
  reason: fp8 by fp4 needs a weight that npu_format_cast has made with customize_dtype, which a case cannot ask for
  when: device == 'npu' and x_bits > w_bits
let: {M: 21, K: 128, N: 48, E: 3}
inputs:
  rows: {shape: [E], dtype: int64, values: partition(M - 4)}
  x:
    shape: [M, K * x_bits // 8]
    dtype: float8_e4m3fn if x_bits == 8 else uint8
    values: normal(0, 1) if x_bits == 8 else integers(0, 255)
  weight:
    shape: [E, N, K * w_bits // 8]
    dtype: float8_e4m3fn if w_bits == 8 else uint8
    values: normal(0, 1) if w_bits == 8 else integers(0, 255)
  token_exponents: {shape: [M, K // 64, 2], dtype: uint8, integers: [124, 128]}
  exponents: {shape: [E, N, K // 64, 2], dtype: uint8, integers: [124, 128]}
