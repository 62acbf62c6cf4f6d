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
let:
  half: shape[-1] // 2
inputs:
  x: shape
  angle: {shape: table, dtype: fp32, uniform: [-pi, pi]}
  cos: {values: angle.cos()}
  sin: {values: angle.sin()}
golden:
  partner: >-
    cat([-x[..., half:], x[..., :half]], -1) if rotary_mode == 'half'
    else stack([-x[..., 1::2], x[..., 0::2]], -1).flatten(-2)
  own: x
  cosine: cos.expand(shape)
  sine: sin.expand(shape)
  straight: own * cosine
  crossed: partner * sine
  out: straight + crossed
# Each product may be rounded. Those of the backward pass are the gradients of the factors.
baseline: {round: [own, partner, cosine, sine, straight, crossed]}
grad: [x, cos, sin]
outputs:
  out:
  grad.cos: {reduction: prod(shape) // prod(table)}
  grad.sin: {reduction: prod(shape) // prod(table)}
