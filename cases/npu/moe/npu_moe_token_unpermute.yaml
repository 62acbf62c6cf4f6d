# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_moe_token_unpermute(rows, place, probs)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
matrix:
  size: [{T: 19, H: 1024, K: 8}, {T: 37, H: 200, K: 2}]
inputs:
  rows: [T * K, H]
  place: {shape: [T * K], dtype: int32, values: "distinct(0, T * K - 1)"}
  probs: {shape: [T, K], uniform: [0, 1]}
grad: [rows, probs]
---
name: some-experts
description: Some picks lie past the rows, and those of other ranks' experts have a weight of 0 and rows of garbage
op: torch_npu.npu_moe_token_unpermute(rows, place, probs)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
let: {T: 19, H: 200, K: 4, written: 50, kept: 64}
inputs:
  rows: {shape: [kept, H], values: "where(arange(kept)[:, None] < written, normal(0, 1), nan)"}
  place: {shape: [T * K], dtype: int32, values: "distinct(0, T * K - 1)"}
  probs: {shape: [T, K], values: "uniform(0, 1) * ((place < written) | (place >= kept)).view(T, K)"}
