# yaml-language-server: $schema=../schemas/standard.schema.json
description: As close as a kernel that works in float32 and rounds at the end; needs no per-op tolerance
source: The project's own. docs/calibrated.md explains it and gives its measured rates
params:
  all:
    unit: 2**-24  # the relative rounding of the kernel's own arithmetic
    max_ulps: 2  # rounding to the output's dtype, twice or so
    rms_ulps: 0.55
    bias_ulps: 0.1
    max_noise: 8  # the same three bounds in units of `noise`
    rms_noise: 2.5
    growth: 0.25  # of the noise, with the square root of the terms summed
    longest: 4096  # the most terms assumed where a case states no `reduction`
    baseline_cap: 32  # the most noise, in `unit`s, that a float32 baseline can vouch for
  fp64: {unit: 2**-53, baseline_cap: 0}
  hifloat32: {unit: 2**-12, growth: 0}  # products of rounded operands, added in float32
  # In these formats an ulp is a large share of the value, so a second rounding is not excused.
  float8_e4m3fn: &coarse {max_ulps: 1}
  float8_e4m3fnuz: *coarse
  float8_e5m2: *coarse
  float8_e5m2fnuz: *coarse
  hifloat8: *coarse
  e8m0: &coarsest {max_ulps: 0.5}
  fp4_e2m1: *coarsest
  fp4_e1m2: *coarsest
baseline: advisory
let:
  # Most results are correctly rounded, or nearly. They need neither the sensitivity nor the baseline.
  least_noise: unit * abs(golden)
  plain: count(error > ulp / 2 + 4 * least_noise) == 0

  # The size of what each element is made from. A share of the typical size covers cancellation inside the op.
  size: sqrt(sensitivity**2 + golden**2) if unit > 2**-53 else maximum(sensitivity, abs(golden))
  middle: 2 ** mean(log2(size), where=size > 0)
  scale: size + rms(size, where=size <= maximum(16, 4096 * middle)) / 2
  terms: k if k > 1 else minimum(fan_in, longest)

  # What the baseline shows beyond its final rounding, capped so that a wrong baseline excuses nothing.
  shown: ratio(baseline_error, scale)**2 - ratio(rounded - golden, scale)**2
  shown_noise: sqrt(max(mean(shown), max(shown) / 36, 0))
  baseline_noise: minimum(shown_noise, maximum(baseline_cap * unit, baseline_eps / 2)) if baseline_cap else 0

  noise: least_noise if plain else scale * (unit * (1 + growth * sqrt(terms)) + baseline_noise)

  # The signed error of the elements that are worse than rounding can explain.
  inexact: error > 0
  excess: where(error - abs(rounded - golden) > rms_noise * noise, actual - rounded, 0)
  lean: ratio(excess, ulp + rms_noise * noise)
  bias_limit: bias_ulps + 2 / sqrt(maximum(count(inexact), 1))
checks:
  largest: max(ratio(error, max_ulps * ulp + max_noise * noise)) <= 1
  rms: rms(ratio(error, rms_ulps * ulp + rms_noise * noise)) <= 1 + 2 / sqrt(maximum(n, 1))
  bias: maximum(abs(mean(lean * sign(golden), where=inexact)), abs(mean(lean, where=inexact))) <= bias_limit
