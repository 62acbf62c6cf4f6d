# yaml-language-server: $schema=../../../schemas/case.schema.json
op:
  stored: torch_npu.npu_convert_weight_to_int4pack(weight) if bits == 4 else weight
  result: >-
    torch_npu.npu_weight_quant_batchmatmul(x, stored, scale, shift if shifted else None,
    bias=bias if shifted else None, antiquant_group_size=G)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  size:  # G rows of the weight share a scale, or all of them if G is 0
    - {bits: 8, M: 1, K: 4096, N: 128, G: 0, columns: 128, view: transposed}
    - {bits: 8, M: 67, K: 1001, N: 33, G: 0, columns: 1, view: contiguous}
    - {bits: 8, M: 17, K: 200, N: 80, G: 64, columns: 80, view: contiguous}  # a short last group
    - {bits: 4, M: 16, K: 512, N: 128, G: 128, columns: 128, view: contiguous}
  shifted: [false, true]
let:
  limit: 2 ** (bits - 1)
  scales: "[ceil_div(K, G), columns] if G else [columns]"
inputs:
  x: [M, K]
  weight: {shape: [K, N], dtype: int32 if bits == 4 else int8, integers: [-limit, limit - 1], layout: view}
  scale: {shape: scales, uniform: [0.05 / limit, 0.2 / limit]}
  shift: {shape: scales, uniform: [-2, 2]}
  bias: {shape: [1, N], dtype: fp16 if dtype == fp16 else fp32}
---
name: packed-along-k
op: torch_npu.npu_weight_quant_batchmatmul(x, packed.T, scale, None, bias=None, antiquant_group_size=0)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
inputs:
  x: [9, 128]
  packed: {shape: [40, 16], dtype: int32, integers: [-2 ** 31, 2 ** 31 - 1]}
  scale: {shape: [40], uniform: [0.01, 0.04]}
