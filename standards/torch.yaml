# yaml-language-server: $schema=../schemas/standard.schema.json
description: torch.testing.assert_close against the rounded golden, with equal_nan=True
source: PyTorch, torch/testing/_comparison.py
departures:
  - Formats that torch lacks are exact, as its fp8 is; hifloat32 has fp16's tolerances.
params:
  fp64: {rtol: 1e-7, atol: 1e-7}
  fp32: {rtol: 1.3e-6, atol: 1e-5}
  fp16: {rtol: 1e-3, atol: 1e-5}
  bf16: {rtol: 0.016, atol: 1e-5}
  hifloat32: {rtol: 1e-3, atol: 1e-5}
  float8_e4m3fn: &exact {rtol: 0, atol: 0}
  float8_e4m3fnuz: *exact
  float8_e5m2: *exact
  float8_e5m2fnuz: *exact
  hifloat8: *exact
  e8m0: *exact
  fp4_e2m1: *exact
  fp4_e1m2: *exact
complex: modulus
let:
  # torch works in the tensor's own dtype, which decides elements that lie at the limit. So each step is rounded.
  # It has no such arithmetic for 8 bits or fewer.
  stepwise: eps <= 2**-7
  absolute: atol
  relative: round_to((round_to(rtol, fp32) if eps >= 2**-23 else rtol) * abs(rounded), dtype)
  allowed: round_to(round_to(absolute, dtype) + relative, dtype) if stepwise else absolute + rtol * abs(rounded)
  difference: round_to(abs(actual - rounded), dtype) if stepwise else abs(actual - rounded)
checks:
  close: max(ratio(difference, allowed)) <= 1
sentences:
  close: the largest error is {times} times what the tolerance allows
