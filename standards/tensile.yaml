# yaml-language-server: $schema=../schemas/standard.schema.json
description: Every difference from the rounded golden below tolerance * (|actual| + |golden| + 1)
source: TensileLite, in ROCm/rocm-libraries, client/include/Reference.hpp
departures:
  - A tolerance of 1 or more would accept any pair, so it fails instead. Set per_sqrt_k to 0.01 for TF32, or 0.3 for bf16 products.
  - NaN pairs with NaN, and two empty tensors pass. The original refused both.
  - fp32 is 1e-4; some revisions have 2e-4.
params:
  all: {per_sqrt_k: 0}
  fp64: {tolerance: 1e-12}
  fp32: {tolerance: 1e-4}
  fp16: {tolerance: 0.01}
  bf16: {tolerance: 0.1}
  float8_e4m3fn: {tolerance: 0.125}
  float8_e4m3fnuz: {tolerance: 0.125}
  float8_e5m2: {tolerance: 0.25}
  float8_e5m2fnuz: {tolerance: 0.25}
let:
  limit: per_sqrt_k * sqrt(k) if per_sqrt_k > 0 else tolerance
  difference: ratio(abs(actual - rounded), minimum(abs(actual) + abs(rounded) + 1, 1.79e308))
checks:
  difference: max(difference) == 0 or limit < 1 and max(difference) < limit
sentences:
  difference: the largest scaled difference is {max(difference)}, and it must be below the tolerance, which must be below 1
