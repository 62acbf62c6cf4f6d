# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_interleave_rope(x, cos, sin)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16]
matrix:
  size:
    - {B: 32, N: 32, S: 1, positions: 1}
    - {B: 2, N: 3, S: 37, positions: 37}
    - {B: 3, N: 5, S: 7, positions: 1}
inputs:
  x: [B, N, S, 64]
  angle: {shape: [B, 1, positions, 64], dtype: fp32, uniform: [-pi, pi]}
  cos: {values: angle.cos()}
  sin: {values: angle.sin()}
