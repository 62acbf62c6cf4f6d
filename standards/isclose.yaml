# yaml-language-server: $schema=../schemas/standard.schema.json
description: All but a share of elements within atol + rtol * |golden|; a wrong NaN or Inf is one bad element
source: TTK, ttk/core_modules/comparison (isclose)
departures:
  - The count is compared with ptol * n. The original divided, so 1 bad element in 1000 failed a ptol of 1e-3.
params:
  all: {rtol: 1e-4, ptol: 1e-4, atol: 1e-8}
  fp16: {rtol: 1e-3, ptol: 1e-3}
  bf16: {rtol: 1e-3, ptol: 1e-3}
nonfinite: count
complex: modulus
checks:
  mismatches: count(error > atol + rtol * abs(golden)) <= ptol * (n + n_matched)
sentences:
  mismatches: >-
    at most {limit} may miss the tolerance, and the worst error is {max(ratio(error, atol + rtol * abs(golden)))} times that tolerance
