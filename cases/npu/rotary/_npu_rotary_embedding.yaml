# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu._npu_rotary_embedding(positions, q, k, D, cache, neox)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  neox: [true, false]
  D: [64, 128]
inputs:
  positions: {shape: [19], dtype: int64, integers: [0, 99]}
  q: [19, 4 * D]
  k: [19, 2 * D]
  angle: {shape: [100, D // 2], dtype: fp32, uniform: [-pi, pi]}
  cache: {values: "cat([angle.cos(), angle.sin()], -1)"}
