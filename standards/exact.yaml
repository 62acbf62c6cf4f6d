# yaml-language-server: $schema=../schemas/standard.schema.json
description: Equal in value to the correctly rounded golden
source: The project's own; msprobe's binary standard, but NaN pairs with NaN
params:  # listed, so that as a required standard it binds whole numbers too
  {all: {}, bool: {}, int4: {}, int8: {}, int16: {}, int32: {}, int64: {}, uint4: {}, uint8: {}, uint16: {}, uint32: {}, uint64: {}}
checks:
  mismatches: count(actual != rounded) == 0
sentences:
  mismatches: each must equal the correctly rounded golden, but the worst is off by {max(abs(actual - rounded))}
