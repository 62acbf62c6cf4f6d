# yaml-language-server: $schema=../schemas/standard.schema.json
description: The largest difference from the rounded golden, at most a multiple of the baseline's
source: >-
  The tests of FlashAttention 2 and 3. They use factor 3 for gradients. fa3 adds version 3's absolute term; with
  softcap, version 3 uses factor 3, and atol 3e-4 on gradients
departures:
  - The baseline counts as off by at least `floor` ulps of the largest value. Version 2 has no floor.
  - NaN and Inf must match the golden, and a baseline that is not finite excuses nothing.
params:
  all: {factor: 2, floor: 0.5, fa3: false, atol: 0}
let:
  shifted: round_to(round_to(rounded + 0.3, dtype) - 0.3, dtype)
  absolute: atol + (2 * max(abs(shifted - rounded)) if fa3 else 0)
checks:
  largest: max(abs(actual - rounded)) <= factor * maximum(max(abs(baseline - rounded)), floor * max(ulp)) + absolute
sentences:
  largest: the largest error is {times} times what the standard allows, given the baseline's
