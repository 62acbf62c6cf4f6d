# yaml-language-server: $schema=../../../schemas/case.schema.json
description: The operator keeps the first table that a process gives it, so these cases share one table and one dtype
op: torch_npu._npu_rotary_embedding(positions, q, k, 128, cache, neox)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: bf16
matrix:
  neox: [true, false]
inputs:
  positions: {shape: [19], dtype: int64, integers: [0, 99]}
  q: [19, 4 * 128]
  k: [19, 2 * 128]
  angle: {dtype: fp32, values: "arange(100)[:, None] * 1000 ** (-arange(64) / 64)"}
  cache: {values: "cat([angle.cos(), angle.sin()], -1)"}
