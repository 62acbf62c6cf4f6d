# yaml-language-server: $schema=../../../schemas/case.schema.json
op: torch_npu.npu_apply_rotary_pos_emb(q, k, cos, sin, layout='BSND' if len(tokens) == 2 else 'TND')
requires: {soc: [Ascend910B, Ascend910_93, Ascend950]}
dtype: [fp16, bf16, fp32]
matrix:
  size:
    - {tokens: [2, 33], Nq: 8, Nk: 2, D: 128}
    - {tokens: [5, 1], Nq: 3, Nk: 3, D: 64}
    - {tokens: [37], Nq: 4, Nk: 1, D: 128}
inputs:
  q: tokens + [Nq, D]
  k: tokens + [Nk, D]
  angle: {shape: "tokens + [1, D]", dtype: fp32, uniform: [-pi, pi]}
  cos: {values: angle.cos()}
  sin: {values: angle.sin()}
