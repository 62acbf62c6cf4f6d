# yaml-language-server: $schema=../../../schemas/case.schema.json
op: >-
  torch_npu.npu_grouped_matmul_finalize_routing(x, weight, rows, scale=scale,
  pertoken_scale=token_scale if sharing else None, shared_input=shared if sharing else None, logit=logit,
  row_index=token, shared_input_weight=0.5, shared_input_offset=T // 2, output_bs=T)
requires: {soc: [Ascend910B, Ascend910_93]}
matrix:
  sharing: [true, false]
let: {T: 16, picks: 4, K: 128, N: 256, E: 4, M: T * picks}
inputs:
  x: {shape: [M, K], dtype: int8, integers: [-128, 127]}
  weight: {shape: [E, K, N], dtype: int8, integers: [-128, 127], format: FRACTAL_NZ}
  rows: {shape: [E], dtype: int64, values: partition(M)}
  scale: {shape: [E, N], uniform: [0.001, 0.004]}
  token_scale: {shape: [M], uniform: [0.002, 0.008]}
  shared: {shape: [T // 4, N], dtype: bf16}
  logit: {shape: [M], uniform: [0, 1]}
  token: {shape: [M], dtype: int64, values: "distinct(0, M - 1) // picks"}
---
name: some-experts
description: The groups end before the rows do, and with no output_bs the result has as many rows as x
op: >-
  torch_npu.npu_grouped_matmul_finalize_routing(x, weight, rows, scale=scale, pertoken_scale=token_scale,
  shared_input=None, logit=logit, row_index=token, output_bs=0)
requires: {soc: [Ascend910B, Ascend910_93]}
let: {M: 16, used: 11, K: 128, N: 256, E: 2}
inputs:
  x: {shape: [M, K], dtype: int8, integers: [-128, 127]}
  weight: {shape: [E, K, N], dtype: int8, integers: [-128, 127], format: FRACTAL_NZ}
  rows: {shape: [E], dtype: int64, values: partition(used)}
  scale: {shape: [E, N], uniform: [0.001, 0.004]}
  token_scale: {shape: [M], values: "where(arange(M) < used, uniform(0.002, 0.008), nan)"}
  logit: {shape: [M], uniform: [0, 1]}
  token: {shape: [M], dtype: int64, values: "distinct(0, M - 1)"}
