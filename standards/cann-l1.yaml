# yaml-language-server: $schema=../schemas/standard.schema.json
description: CANN's commercial standard at level L1, for one case; error ratios to the baseline, small values counted apart
source: hicann/opbase at 3e62966, docs/zh/ops_precision_standard/commercial_standard.md; TTK, cross_check.py
departures:
  - The source was deleted upstream in April 2026, so it is cited at an earlier commit.
  - >-
    The baseline counts as having at least one element off by `floor` ulps, which follows the output's scale. The sources
    use a fixed floor, available as fixed_floor: 0, 1e-7 (opbase) or small_value (TTK, which hides fp32 errors).
  - Where only the baseline overflowed, a correctly rounded result passes and any other is not judged.
  - The bootstrap re-check over new seeds is made only under --plan.
  - hifloat32 has 10 fraction bits here. HF32 on the 910B keeps 11.
params:
  all: {mare: 5, mere: 1.5, rmse: 1.5, small_ratio: 2, floor: 1, fixed_floor: 0}
  fp32: {small_value: 2**-14, small_value_atol: 2**-30}
  fp16: {small_value: 2**-11, small_value_atol: 2**-16}
  bf16: {small_value: 2**-8, small_value_atol: 2**-16}
  hifloat32: {small_value: 2**-12, small_value_atol: 2**-28}
  float8_e4m3fn: {small_value: 2**-4, small_value_atol: 2**-6}
  float8_e5m2: {small_value: 2**-3, small_value_atol: 2**-5}
nonfinite: baseline
let:
  small: abs(golden) < small_value
  normal: not small
  size: maximum(count(normal), 1)
  relative: error / (abs(golden) + 1e-7)
  baseline_relative: baseline_error / (abs(golden) + 1e-7)
  baseline_mare: max(max(baseline_relative, where=normal), floor * eps, fixed_floor)
  baseline_mere: max(mean(baseline_relative, where=normal), floor * eps / size, fixed_floor)
  baseline_rmse: max(rms(baseline_error, where=normal), floor * max(ulp, where=normal) / sqrt(size), fixed_floor)
  baseline_small: maximum(count(baseline_error > small_value_atol, where=small), 1)
checks:
  mare: max(relative, where=normal) <= mare * baseline_mare
  mere: mean(relative, where=normal) <= mere * baseline_mere
  rmse: rms(error, where=normal) <= rmse * baseline_rmse
  small_values: count(error > small_value_atol, where=small) <= small_ratio * baseline_small
sentences:
  mare: the largest relative error is {times} times what the standard allows, given the baseline's
  mere: the mean relative error is {times} times what the standard allows, given the baseline's
  rmse: the RMS error is {times} times what the standard allows, given the baseline's
  small_values: >-
    among the elements whose golden is near zero, {value} missed the absolute tolerance, and the limit is {limit}
