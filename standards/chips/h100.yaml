# yaml-language-server: $schema=../../schemas/chip.schema.json
description: NVIDIA Hopper
matches: [H100, H200, H800, H20, GH200]
matrix_unit:
  - {operands: [fp16, bf16], block: 16, term_bits: 25, rounding: toward-zero, source: "Hopper in mmasim 2.1.1"}
  - {operands: [tf32], block: 8, term_bits: 25, rounding: toward-zero, source: "Hopper in mmasim 2.1.1"}
  - operands: [fp8]
    block: 32
    term_bits: 13
    sum_bits: 13
    rounding: toward-zero
    chain: 128
    source: Hopper in mmasim 2.1.1. The DeepSeek-V3 report, section 3.3.2, moves the sum into float32 every 128 terms
