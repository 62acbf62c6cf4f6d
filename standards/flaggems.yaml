# yaml-language-server: $schema=../schemas/standard.schema.json
description: torch's rule, with an absolute tolerance that grows with the reduction
source: FlagGems, src/flag_gems/testing/__init__.py
departures:
  - NaN pairs with NaN, and fp8 can be judged; torch 2.13 refuses the original's fp8 tolerances.
extends: torch
params:
  all: {atol: 1e-4}
  float8_e4m3fn: &fp8 {rtol: 1e-3}
  float8_e4m3fnuz: *fp8
  float8_e5m2: *fp8
  float8_e5m2fnuz: *fp8
let:
  absolute: atol * k
