# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_rotary_mul(x, cos, sin, rotary_mode)
requires: {soc: [Ascend910B, Ascend910_93]}
dtype: [fp16, bf16, fp32]
matrix:
  rotary_mode: ["half", "interleave"]
  size:
    - {shape: [2, 4, 33, 128], table: [1, 1, 33, 128]}  # BNSD
    - {shape: [2, 17, 3, 64], table: [1, 17, 1, 64]}  # BSND
    - {shape: [19, 2, 3, 34], table: [19, 1, 1, 34]}  # SBND, with halves that are not aligned
inputs:
  x: shape
  angle: {shape: table, dtype: fp32, uniform: [-pi, pi]}
  cos: {values: angle.cos()}
  sin: {values: angle.sin()}
grad: [x, cos, sin]
