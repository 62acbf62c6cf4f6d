# yaml-language-server: $schema=../../schemas/chip.schema.json
description: NVIDIA Volta
matches: [V100]
matrix_unit:
  - {operands: [fp16], block: 4, term_bits: 23, rounding: toward-zero, source: "Volta in mmasim 2.1.1"}
