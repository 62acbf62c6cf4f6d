# yaml-language-server: $schema=../schemas/standard.schema.json
description: cann-relative against the rounded golden, or else three regions, each held to the baseline
source: hicann/cann-bench, src/kernel_eval/utils/compare.py
departures:
  - A baseline that is not finite leaves the case unjudged. The original calls that a failure of its own kind.
  - A threshold of 0 asks for the same bits, but any two NaNs are equal.
  - An output need not be contiguous. The original fails one that is not.
  - hifloat32 has 10 fraction bits here. HF32 on the 910B keeps 11.
params:
  all: {mare: 5, mere: 1.5, count_ratio: 2}
  fp64: &fp32 {threshold: 2**-13, small_value: 2**-14, small_value_atol: 2**-30, near_zero: 2**-8}
  fp32: *fp32
  fp16: {threshold: 2**-10, small_value: 2**-11, small_value_atol: 2**-16, near_zero: 2**-5}
  bf16: {threshold: 2**-7, small_value: 2**-8, small_value_atol: 2**-16, near_zero: 2**-3}
  hifloat32: {threshold: 2**-11, small_value: 2**-12, small_value_atol: 2**-28, near_zero: 2**-8}
  float8_e4m3fn: {threshold: 2**-3, small_value: 2**-4, small_value_atol: 2**-6, near_zero: 2**-1}
  float8_e5m2: {threshold: 2**-2, small_value: 2**-3, small_value_atol: 2**-5, near_zero: 1}
nonfinite: clamp
baseline: optional
let:
  difference: abs(actual - rounded)
  baseline_difference: abs(baseline - rounded)
  relative: difference / (abs(rounded) + 1e-7)
  baseline_relative: baseline_difference / (abs(rounded) + 1e-7)
  small: abs(rounded) < small_value
  cancelled: not small and abs(rounded) < near_zero and abs(actual) < near_zero
  normal: not small and not cancelled
  at_once: mean(relative) < threshold and max(relative) < 10 * threshold
  normal_at_once: mean(relative, where=normal) < threshold and max(relative, where=normal) < 10 * threshold
  like_baseline: >-
    max(relative, where=normal) <= mare * maximum(max(baseline_relative, where=normal), small_value)
    and mean(relative, where=normal) <= mere * maximum(mean(baseline_relative, where=normal), small_value)
  same_bits: count(actual != rounded or signbit(actual) != signbit(rounded)) == 0
checks:
  normal: >-
    same_bits if threshold == 0 else
    at_once or normal_at_once or (like_baseline if has_baseline else max(relative, where=normal) <= 10 * threshold)
  small_values: >-
    at_once or count(difference > small_value_atol, where=small)
    <= count_ratio * maximum(count(baseline_difference > small_value_atol, where=small), 1)
  cancellation: >-
    at_once or count(relative > 10 * threshold, where=cancelled)
    <= count_ratio * maximum(count(baseline_relative > 10 * threshold, where=cancelled), 1)
sentences:
  normal: elements of ordinary size are further from the rounded golden than the standard allows
  small_values: >-
    among the elements whose golden is near zero, {value} missed the absolute tolerance, and the limit is {limit}
  cancellation: among the elements near zero, {value} had a large relative error, and the limit is {limit}
