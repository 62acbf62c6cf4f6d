# yaml-language-server: $schema=../schemas/standard.schema.json
description: At most one representable value away from the rounded golden; for quantised outputs
source: TTK, ttk/core_modules/comparison (quant and requant)
departures:
  - Steps are counted in the order of values. The original subtracted raw codes, so a flipped sign passed.
  - NaN and Inf must match the golden.
params:
  all: {max_steps: 1, ptol: 0}
  float8_e4m3fn: &fp8 {ptol: 1e-3}
  float8_e4m3fnuz: *fp8
  float8_e5m2: *fp8
  float8_e5m2fnuz: *fp8
  hifloat8: *fp8
  int4: {}
  int8: {}
  int16: {}
  int32: {}
  int64: {}
  uint4: {}
  uint8: {}
  uint16: {}
  uint32: {}
  uint64: {}
checks:
  mismatches: count(steps > max_steps) <= ptol * n
sentences:
  mismatches: the worst is {max(steps)} representable values from the rounded golden, and the limit is {max_steps}
