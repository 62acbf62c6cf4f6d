# yaml-language-server: $schema=../../schemas/chip.schema.json
description: NVIDIA Ada Lovelace
matches: [L4, L20, L40, RTX 4090, Ada]
matrix_unit:
  - {operands: [fp16, bf16], block: 8, term_bits: 24, rounding: toward-zero, source: "Ada Lovelace in mmasim 2.1.1"}
  - {operands: [tf32], block: 4, term_bits: 24, rounding: toward-zero, source: "Ada Lovelace in mmasim 2.1.1"}
  - operands: [fp8]
    block: 16
    term_bits: 13
    sum_bits: 13
    rounding: toward-zero
    chain: 128
    source: Ada Lovelace in mmasim 2.1.1. The DeepSeek-V3 report, section 3.3.2, moves the sum into float32 every 128 terms
