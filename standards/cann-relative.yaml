# yaml-language-server: $schema=../schemas/standard.schema.json
description: Mean relative error below a threshold, and the largest below ten times that
source: hicann/opbase, docs/en/ops_precision_standard/experimental_standard.md; TTK, stat_rel_err.py
departures:
  - Errors are relative to at least the smallest normal number. The original fails correctly rounded subnormal values.
  - The fnuz formats take their twins' thresholds.
  - hifloat32 has 10 fraction bits here. HF32 on the 910B keeps 11.
params:
  all: {max_factor: 10}
  fp64: {threshold: 2**-13}
  fp32: {threshold: 2**-13}
  fp16: {threshold: 2**-10}
  bf16: {threshold: 2**-7}
  hifloat32: {threshold: 2**-11}
  float8_e4m3fn: {threshold: 2**-3}
  float8_e4m3fnuz: {threshold: 2**-3}
  float8_e5m2: {threshold: 2**-2}
  float8_e5m2fnuz: {threshold: 2**-2}
let:
  relative: error / maximum(abs(golden) + 1e-7, tiny)
checks:
  mare: max(relative) < max_factor * threshold
  mere: mean(relative) < threshold
sentences:
  mare: the largest relative error is {value}, and it must be below {limit}
  mere: the mean relative error is {value}, and it must be below {limit}
