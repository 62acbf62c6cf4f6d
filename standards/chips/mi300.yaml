# yaml-language-server: $schema=../../schemas/chip.schema.json
description: AMD CDNA 3
matches: [MI300, MI308, MI325]
matrix_unit:
  - {operands: [fp16, bf16], block: 8, term_bits: 24, source: "CDNA3 in mmasim 2.1.1"}
  - {operands: [tf32], block: 4, term_bits: 24, source: "CDNA3 in mmasim 2.1.1"}
  - {operands: [fp8], block: 16, term_bits: 24, source: "CDNA3 in mmasim 2.1.1"}
