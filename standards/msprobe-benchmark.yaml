# yaml-language-server: $schema=../schemas/standard.schema.json
description: Error ratios to the baseline at CANN's level L0, over a fixed floor
source: Ascend/msprobe, api_accuracy_checker/precision_standard (benchmark)
departures:
  - The atol of fp16 and bf16 is 2**-16. The original's 1e-16 flags correctly rounded small values.
  - NaN and Inf must match the golden. The original dropped them unchecked.
  - The mean square is a plain mean over the normal region.
  - >-
    Every operator is held to level L0. msprobe 26.2.0 holds matmul, mm, layer_norm, sum and npu_rms_norm to L2
    (mare 2, mere 1.2, rmse 1.2) and npu_fusion_attention to L1 (5, 1.5, 1.5); set those parameters for them.
params:
  all: {mare: 10, mere: 2, rmse: 2, small_ratio: 2}
  fp64: &default {small_value: 2**-20, atol: 2**-30, floor: 2**-14, guard: 2**-52}
  fp32: *default
  fp16: {small_value: 2**-10, atol: 2**-16, floor: 2**-11, guard: 2**-52}
  bf16: {small_value: 2**-10, atol: 2**-16, floor: 2**-8, guard: 2**-8}
let:
  small: abs(golden) <= small_value
  normal: not small
  relative: error / (abs(golden) + guard)
  baseline_relative: baseline_error / (abs(golden) + guard)
  baseline_small: maximum(count(baseline_error > atol, where=small), floor * count(small))
checks:
  mare: max(relative, where=normal) <= mare * maximum(max(baseline_relative, where=normal), floor)
  mere: mean(relative, where=normal) <= mere * maximum(mean(baseline_relative, where=normal), floor)
  rmse: rms(error, where=normal) <= rmse * maximum(rms(baseline_error, where=normal), floor)
  small_values: count(error > atol, where=small) <= small_ratio * baseline_small
sentences:
  mare: the largest relative error is {times} times what the standard allows, given the baseline's
  mere: the mean relative error is {times} times what the standard allows, given the baseline's
  rmse: the RMS error is {times} times what the standard allows, given the baseline's
  small_values: >-
    among the elements whose golden is near zero, {value} missed the absolute tolerance, and the limit is {limit}
