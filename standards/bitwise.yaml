# yaml-language-server: $schema=../schemas/standard.schema.json
description: The same bits as the correctly rounded golden; any two NaNs are equal
source: TTK, ttk/core_modules/comparison (binary)
params:  # listed, so that as a required standard it binds whole numbers too
  {all: {}, bool: {}, int4: {}, int8: {}, int16: {}, int32: {}, int64: {}, uint4: {}, uint8: {}, uint16: {}, uint32: {}, uint64: {}}
checks:
  mismatches: count(actual != rounded or signbit(actual) != signbit(rounded)) == 0
sentences:
  mismatches: each must have the very bits of the correctly rounded golden
