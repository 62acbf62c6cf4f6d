# yaml-language-server: $schema=../schemas/standard.schema.json
description: Relative error, with an absolute limit near zero
source: Triton-Ascend, acc_util (default mode)
departures:
  - The share of bad elements is held to etol. The original used small_value there by mistake.
  - A tolerated element may be off by at most `outlier` times the largest golden. The original set no bound.
  - NaN and Inf must match the golden. The original refused a correct Inf, and let a NaN golden accept anything.
params:
  all: {outlier: 100}
  fp16: {rtol: 1e-3, small_value: 1e-3, small_value_atol: 1e-5, etol: 1e-3}
  bf16: {rtol: 4e-3, small_value: 1e-3, small_value_atol: 1e-5, etol: 1e-3}
  fp32: {rtol: 1e-6, small_value: 1e-6, small_value_atol: 1e-9, etol: 1e-4}
let:
  bad: where(abs(golden) < small_value, error > small_value_atol, error > rtol * abs(golden))
checks:
  mismatches: count(bad) == 0 or count(bad) < etol * n
  outliers: max(error, where=bad) <= outlier * maximum(max(abs(golden)), small_value)
sentences:
  mismatches: fewer than {limit} may miss the tolerance, and the worst is off by {max(error, where=bad)}
  outliers: a few elements may miss the tolerance, but the worst is off by {value}, and the limit is {limit}
