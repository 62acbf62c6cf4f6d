# yaml-language-server: $schema=../schemas/standard.schema.json
description: Largest, mean and RMS error, each as a ratio to the baseline's
source: CATLASS, examples/common/golden/compare_data.hpp (error metrics)
departures:
  - The baseline counts as having at least one element off by `floor` ulps. In the original an exact baseline passed anything.
  - NaN and Inf must match the golden, and a baseline that is not finite excuses nothing.
  - Two empty tensors pass.
params:
  all: {mare: 5, mere: 1.5, rmse: 1.5, floor: 1}
let:
  weight: 1 / (abs(golden) + 1e-7)
checks:
  mare: max(error * weight) <= mare * maximum(max(baseline_error * weight), floor * eps)
  mere: mean(error * weight) <= mere * maximum(mean(baseline_error * weight), floor * eps / maximum(n, 1))
  rmse: rms(error) <= rmse * maximum(rms(baseline_error), floor * ulp_of(max(abs(golden))) / sqrt(maximum(n, 1)))
sentences:
  mare: the largest relative error is {times} times what the standard allows, given the baseline's
  mere: the mean relative error is {times} times what the standard allows, given the baseline's
  rmse: the RMS error is {times} times what the standard allows, given the baseline's
