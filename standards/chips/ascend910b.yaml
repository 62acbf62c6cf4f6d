# yaml-language-server: $schema=../../schemas/chip.schema.json
description: Ascend's Atlas A2 and A3. All of this was read from source and documents, and no card has confirmed it
extends: ascend
matches: [Ascend910B, Ascend910_93]
casts:
  - to: [int8, uint8, int4]
    through: fp16
    source: asc-devkit's ascend_quant_pre_impl.h, and grouped_matmul_swiglu_quant_utils.h in ops-transformer
known_limits:
  - calls: [rsqrt, reciprocal, sqrt]
    dtypes: [fp16, fp32]
    relative: 4e-3
    text: The Rsqrt and Reciprocal instructions miss 1e-3 in fp16 and 1e-4 in fp32, which Sqrt and Div do not
    source: asc-devkit's pages on Rsqrt and Reciprocal. They give no upper bound, so this one, 8 bits, is assumed
