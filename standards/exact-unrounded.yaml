# yaml-language-server: $schema=../schemas/standard.schema.json
description: Equal in value to the golden as it is, without rounding
source: Triton-Ascend, acc_util (ABS mode)
departures:
  - Integers, empty tensors and a float64 golden are accepted, and NaN and Inf must match the golden.
params:
  all: {}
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
  bool: {}
checks:
  mismatches: count(actual != golden) == 0
sentences:
  mismatches: each must equal the golden, which is not rounded first, but the worst is off by {max(error)}
