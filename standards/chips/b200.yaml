# yaml-language-server: $schema=../../schemas/chip.schema.json
description: NVIDIA Blackwell
matches: [B200, GB200]
matrix_unit:
  - {operands: [fp16, bf16], block: 16, term_bits: 25, rounding: toward-zero, source: "Blackwell in mmasim 2.1.1"}
  - {operands: [tf32], block: 8, term_bits: 25, rounding: toward-zero, source: "Blackwell in mmasim 2.1.1"}
  - {operands: [fp8], block: 32, term_bits: 25, rounding: toward-zero, source: "Blackwell in mmasim 2.1.1"}
