# yaml-language-server: $schema=../schemas/standard.schema.json
description: Every normal element within rtol, and every small one within atol
source: Ascend/msprobe, api_accuracy_checker/precision_standard (absolute threshold)
departures:
  - bf16's atol is 2**-16. The original's 1e-16 flags correctly rounded small values.
  - A one-sided Inf is clamped to the largest value and judged by its own error, so 0 does not pass for Inf.
params:
  fp64: &default {small_value: 2**-20, rtol: 2**-20, atol: 2**-30, guard: 2**-52}
  fp32: *default
  fp16: {small_value: 2**-10, rtol: 2**-10, atol: 2**-16, guard: 2**-52}
  bf16: {small_value: 2**-10, rtol: 2**-8, atol: 2**-16, guard: 2**-8}
nonfinite: clamp
let:
  small: abs(golden) <= small_value
checks:
  relative: max(error / (abs(golden) + guard), where=not small) <= rtol
  small_values: max(error, where=small) <= atol
sentences:
  relative: the largest relative error is {value}, and the limit is {limit}
  small_values: where the golden is near zero, the largest error is {value}, and the limit is {limit}
