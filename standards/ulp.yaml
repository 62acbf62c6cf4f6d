# yaml-language-server: $schema=../schemas/standard.schema.json
description: Few elements more than some ulps off, or fewer than in the baseline
source: Ascend/msprobe, api_accuracy_checker/precision_standard (ULP)
departures:
  - The ulp of 0 is the smallest subnormal. The original took the ulp of 1.
  - fp8 errors are unsigned and in the format's own ulps. NaN and Inf must match the golden.
params:
  all: {ulps: 1, share: 0.001, mean_ulps: 0}
  fp32: {ulps: 32, share: 0.05, mean_ulps: 64, floor: 2**-14, use_baseline: true}
  fp16: {floor: 2**-11, use_baseline: true}
  bf16: {floor: 2**-8, use_baseline: true}
  float8_e4m3fn: &fp8 {floor: 0, use_baseline: false}
  float8_e4m3fnuz: *fp8
  float8_e5m2: *fp8
  float8_e5m2fnuz: *fp8
  hifloat8: *fp8
baseline: optional
let:
  bad: count(error > ulps * ulp)
  baseline_bad: maximum(count(baseline_error > ulps * ulp), floor * n) if use_baseline else 0
checks:
  ulps: mean(error / ulp) < mean_ulps or bad < share * maximum(n, 1) or bad < maximum(baseline_bad, share * n)
sentences:
  ulps: fewer than {limit} may be off by more than {ulps} ulp, and the worst is off by {max(error / ulp)}
