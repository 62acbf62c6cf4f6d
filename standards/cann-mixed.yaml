# yaml-language-server: $schema=../schemas/standard.schema.json
description: 99 % of elements within atol + rtol * |golden|, and none beyond a cap (table A)
source: hicann/opbase, docs/zh/ops_precision_standard/experimental_standard.md; TTK, mix_tolerance.py
departures:
  - The cap is `cap`, or `cap_ulps` ulps of each element's own golden. A fixed cap fails large, correctly rounded values.
  - The fnuz formats take their twins' numbers. Table B is cann-mixed-b; TTK still uses A.
  - hifloat32 has 10 fraction bits here. HF32 on the 910B keeps 11.
params:
  all: {share: 0.99, cap_ulps: 32}
  fp64: &fp32 {rtol: 2**-10, atol: 2**-16, cap: 0.01}
  fp32: *fp32
  fp16: {rtol: 2**-9, atol: 2**-9, cap: 0.1}
  bf16: {rtol: 2**-6, atol: 2**-6, cap: 1}
  hifloat32: {rtol: 2**-9, atol: 2**-10, cap: 0.1}
  float8_e4m3fn: &e4m3 {rtol: 2**-2, atol: 2**-4, cap: 1}
  float8_e4m3fnuz: *e4m3
  float8_e5m2: &e5m2 {rtol: 2**-1, atol: 2**-3, cap: 0.1}
  float8_e5m2fnuz: *e5m2
checks:
  matched: count(error <= atol + rtol * abs(golden)) >= share * (n + n_matched) - n_matched
  cap: max(ratio(error, maximum(cap, cap_ulps * ulp_of(rounded)))) <= 1
sentences:
  matched: >-
    at least {limit} must be within the tolerance, and the worst error is {max(ratio(error, atol + rtol * abs(golden)))} times it
  cap: the largest error is {times} times the cap that no element may pass
