# yaml-language-server: $schema=../../schemas/chip.schema.json
description: NVIDIA Ampere
matches: [A100, A800, A10, A30, A40]
matrix_unit:
  - {operands: [fp16, bf16], block: 8, term_bits: 24, rounding: toward-zero, source: "Ampere in mmasim 2.1.1"}
  - {operands: [tf32], block: 4, term_bits: 24, rounding: toward-zero, source: "Ampere in mmasim 2.1.1"}
