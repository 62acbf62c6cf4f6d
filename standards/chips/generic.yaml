# yaml-language-server: $schema=../../schemas/chip.schema.json
description: Any chip. It allows an A100's matrix unit, which errs twice as much as an H100's, and an H100's for fp8
matrix_unit:
  - {operands: [fp16, bf16], block: 8, term_bits: 24, rounding: toward-zero, source: "The A100 in mmasim 2.1.1"}
  - {operands: [tf32], block: 8, term_bits: 24, rounding: toward-zero, operand_bits: 10, source: "The A100 in mmasim 2.1.1"}
  - {operands: [fp32], source: "GPUs and CPUs multiply float32 matrices with fused multiply-adds"}
  - operands: [fp8]
    block: 32
    term_bits: 13
    sum_bits: 13
    rounding: toward-zero
    source: The H100 in mmasim 2.1.1, with a sum that is never moved into float32
functions:
  - names: [all]
    ulps: 4
    source: The largest error that CUDA's programming guide gives for common float32 functions, such as tan and pow
