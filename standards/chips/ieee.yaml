# yaml-language-server: $schema=../../schemas/chip.schema.json
description: A chip that needs no allowance, as most CPUs. It adds products as float32 does, and flushes nothing
matrix_unit:
  - {operands: [fp16, bf16, fp32, tf32, fp8], source: IEEE 754}
