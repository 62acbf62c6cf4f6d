# yaml-language-server: $schema=../schemas/standard.schema.json
description: RMS difference from the rounded golden, relative to the largest value
source: TensileLite, in ROCm/rocm-libraries, client/include/ResultComparison.hpp
departures:
  - NaN and Inf must match the golden. The original passed NaN.
  - The original leaves the threshold to its caller. The defaults here are the tolerances of `tensile`.
params:
  fp64: {threshold: 1e-12}
  fp32: {threshold: 1e-4}
  fp16: {threshold: 0.01}
  bf16: {threshold: 0.1}
  float8_e4m3fn: {threshold: 0.125}
  float8_e4m3fnuz: {threshold: 0.125}
  float8_e5m2: {threshold: 0.25}
  float8_e5m2fnuz: {threshold: 0.25}
checks:
  rms: rms(actual - rounded) <= threshold * max(max(abs(actual)), max(abs(rounded)), 2**-1022)
sentences:
  rms: the RMS difference from the rounded golden is {value}, and the limit is {limit}
