# yaml-language-server: $schema=../schemas/standard.schema.json
description: Error no worse than a multiple of the baseline's, with small values counted apart
source: Triton-Ascend, acc_util (benchmark mode), as intended
departures:
  - The small region judges the result. The original judged the baseline against itself.
  - RMSE is taken over the normal region. The original divided by the size of the small one.
  - The baseline counts as having at least one element off by `floor` ulps, so an exact one does not fail a 1-ulp error.
  - The baseline's count of bad small values is at least small_floor. At 0, as in the original, one wrong zero fails.
  - NaN and Inf must match the golden, and a baseline that is not finite excuses nothing.
params:
  all: {max_ratio: 10, sum_ratio: 2, rmse_ratio: 2, small_ratio: 2, floor: 1, small_floor: 0}
  fp16: {small_value: 1e-3, small_value_atol: 1e-5}
  bf16: {small_value: 1e-3, small_value_atol: 1e-5}
  fp32: {small_value: 1e-6, small_value_atol: 1e-9}
let:
  normal: abs(golden) > small_value
  small: not normal
  relative: error / abs(golden)
  baseline_relative: baseline_error / abs(golden)
  rmse_floor: floor * ratio(max(ulp, where=normal), sqrt(count(normal)))
  baseline_small: maximum(count(baseline_error > small_value_atol, where=small), small_floor)
checks:
  max_relative: max(relative, where=normal) <= max_ratio * maximum(max(baseline_relative, where=normal), floor * eps)
  sum_relative: sum(relative, where=normal) <= sum_ratio * maximum(sum(baseline_relative, where=normal), floor * eps)
  rmse: rms(error, where=normal) <= rmse_ratio * maximum(rms(baseline_error, where=normal), rmse_floor)
  small_values: count(error > small_value_atol, where=small) <= small_ratio * baseline_small
sentences:
  max_relative: the largest relative error is {times} times what the standard allows, given the baseline's
  sum_relative: the relative errors add up to {times} times what the standard allows, given the baseline's
  rmse: the RMS error is {times} times what the standard allows, given the baseline's
  small_values: >-
    among the elements whose golden is near zero, {value} missed the absolute tolerance, and the limit is {limit}
