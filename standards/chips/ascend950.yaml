# yaml-language-server: $schema=../../schemas/chip.schema.json
description: Ascend 950PR and 950DT. All of this was read from documents, and no card has confirmed it
extends: ascend
matches: [Ascend950, Ascend910_95]
flushes:
  - in: functions
    dtypes: [fp16, fp32]
    source: asc-devkit's table of the precision of register instructions, for Exp, Ln, Sqrt and Div
functions:
  - {names: [exp, log, sqrt, div], ulps: 1, source: "asc-devkit's table of the precision of register instructions"}
