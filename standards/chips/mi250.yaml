# yaml-language-server: $schema=../../schemas/chip.schema.json
description: AMD CDNA 2
matches: [MI210, MI250]
matrix_unit:
  - {operands: [fp16, bf16], source: "CDNA2 in mmasim 2.1.1, which adds in float32"}
flushes:
  - {in: matrix_unit, dtypes: [fp16, bf16], source: "CDNA2 in mmasim 2.1.1"}
